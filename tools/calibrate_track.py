"""Counts `uniqbench track`'s false alarms, and how often it pins a planted slowdown to its commit."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from uniqbench.benchmarks.compare.rules import Rules

# Every commit goes through the same loop, so that only the planted share tells them apart.
_KERNEL = """# commit {number}
import time
import numpy as np

def unique(ar, return_inverse=False, return_counts=False):
    start = time.thread_time()
    result = np.unique(ar, return_inverse=return_inverse, return_counts=return_counts)
    end = time.thread_time()
    while time.thread_time() < end + (end - start) * {share}:
        pass
    return result
"""
_OPTIONS = "kernel.py:unique --style numpy --device cpu --dtype int64 --tag shape --json history.json"


def _track(commits: int, planted: int | None, share: float, workloads: list[str]) -> str:
    """The outcome of one history, in which the commit numbered `planted` and all after it are slower."""
    with tempfile.TemporaryDirectory() as folder:
        git = ["git", "-C", folder, "-c", "user.name=calibration", "-c", "user.email=none@example.invalid"]
        subprocess.run([*git, "init", "--quiet"], check=True)
        for number in range(commits):
            slower = planted is not None and number >= planted
            Path(folder, "kernel.py").write_text(
                _KERNEL.format(number=number, share=share if slower else 0.0)
            )
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", str(number)], check=True)
        options = [*_OPTIONS.split(), "--profile=commit", f"--steps={commits}"]
        options += [f"--workload={name}" for name in workloads]
        start = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "uniqbench", "track", *options], cwd=folder, capture_output=True
        )
        history = json.loads(Path(folder, "history.json").read_text())
    numbers = {entry["commit"]: int(entry["subject"]) for entry in history["commits"]}
    changes = history["regressions"] + history["improvements"]
    found = [(numbers[c["since"]], numbers[c["commit"]], round(c["ratio"], 3)) for c in changes]
    expected = (
        [] if planted is None or share <= Rules.threshold else [(planted - 1, planted)] * len(workloads)
    )
    verdict = "right" if [step[:2] for step in found] == expected else "MISTAKEN"
    seconds, load = time.monotonic() - start, os.getloadavg()[0]
    figures = f"{len(history['dismissed'])} dismissed, {seconds:.0f} s, load {load:.1f}"
    return f"{verdict}: {commits} commits, planted at {planted}, found {found}; {figures}"


def main(
    unchanged: Annotated[int, typer.Option(help="Histories whose commits change no speed.")] = 2,
    planted: Annotated[int, typer.Option(help="Histories in which one commit is slower.")] = 10,
    commits: Annotated[int, typer.Option(min=2, help="In each history.")] = 12,
    slowdown: Annotated[float, typer.Option(metavar="PERCENT")] = 10,
    workload: Annotated[list[str] | None, typer.Option(help="Default: seed_flat.")] = None,
) -> None:
    positions = [random.randrange(1, commits) for _ in range(planted)]
    for at in [*positions, *[None] * unchanged]:
        typer.echo(_track(commits, at, slowdown / 100, workload or ["seed_flat"]))


if __name__ == "__main__":
    typer.run(main)
