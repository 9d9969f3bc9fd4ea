"""The `uniqbench` command, cut down from minutes on any device to seconds on the CPU."""

import sys
from itertools import pairwise

from uniqbench import cli

SIZE = "2000"


def arguments(line):
    line = ["cpu" if word == "cuda" else word for word in line]
    smaller = {"--size": SIZE, "--threads": "1"}
    command, *rest = (smaller.get(flag, word) for flag, word in pairwise(["", *line]))
    more = ["--device", "cpu"] * (command not in ("report", "keep", "list", "init"))
    if command == "validate":
        more += ["--profile", "quick", "--jobs", "1"]
    if command == "track":
        more += ["--profile", "quick"]
    if command in ("bench", "compare"):
        more += ["--budget", "0.01", *["--size", SIZE] * {"--input", "--size"}.isdisjoint(rest)]
    if command == "run" and "--impl" not in rest:
        more += ["--impl", "thrust"]
    return [command, *rest, *more]


if __name__ == "__main__":
    sys.argv[1:] = arguments(sys.argv[1:])
    cli.main()
