"""Reports the share of wrong kernels that each profile of the validator catches, and lists the survivors.

python -m tools.mutation [--op OP] [--profile PROFILE] [--seed N] [--only PATTERN]
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase

from uniqbench.impls.contract import OPERATORS

from .judge import assert_passes, cases_of, catch
from .mutants import Kernel, Mutant, mutants_of

PROFILES = ("quick", "commit", "default")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.mutation", description=__doc__.splitlines()[0])
    parser.add_argument("--op", action="append", choices=OPERATORS, help="default: all")
    parser.add_argument("--profile", action="append", choices=PROFILES, help="default: all")
    parser.add_argument("--seed", type=int, default=0, help="the validator's seed")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="the mutants whose names match")
    parser.add_argument(
        "--second-batch", action="store_true", help="the mutants of edits.py, not of the rules"
    )
    parser.add_argument("--list", action="store_true", help="show each mutant, and run nothing")
    parser.add_argument(
        "--harmless",
        action="store_true",
        help="check that the kernels and their harmless mutants pass",
    )
    return parser.parse_args()


def list_mutants(mutants: Sequence[Mutant]) -> None:
    for mutant in mutants:
        print(f"{mutant.name}\n    {mutant.line}: {mutant.changed_line}")
        if mutant.why_harmless:
            print(f"    Harmless. {mutant.why_harmless}")


def measure(mutants: Sequence[Mutant], profile: str, seed: int, harmless: bool) -> int:
    """Prints each operator's share and its surprises, and returns how many mutants were caught."""
    total = 0
    for op in dict.fromkeys(mutant.op for mutant in mutants):
        own = [mutant for mutant in mutants if mutant.op == op]
        cases = cases_of(op, profile, seed)
        caught = catch(op, own, cases)
        if harmless:
            reference = Kernel.reference(op)
            for case in cases:
                assert_passes(reference, case)
        total += len(caught)
        print(f"{profile}, {op}: caught {len(caught)} of {len(own)}")
        for mutant in own:
            if harmless and mutant in caught:
                print(f"    caught: {mutant.name}, by {caught[mutant]}")
            elif not harmless and mutant not in caught:
                print(f"    survived: {mutant.name} (line {mutant.line})")
        sys.stdout.flush()
    return total


def main() -> int:
    arguments = parse_arguments()
    mutants = [
        mutant
        for op in arguments.op or OPERATORS
        for mutant in mutants_of(op, arguments.second_batch)
        if any(fnmatchcase(mutant.name, pattern) for pattern in arguments.only or ["*"])
    ]
    if arguments.list:
        list_mutants(mutants)
        return 0
    harmless = [mutant for mutant in mutants if mutant.why_harmless]
    wrong = [mutant for mutant in mutants if not mutant.why_harmless]
    print(f"{len(mutants)} mutants: {len(wrong)} wrong, and {len(harmless)} harmless (--list says why)")
    tried = harmless if arguments.harmless else wrong
    if not tried:
        sys.exit("no mutant to run")
    totals = {
        profile: measure(tried, profile, arguments.seed, arguments.harmless)
        for profile in arguments.profile or PROFILES
    }
    for profile, caught in totals.items():
        print(f"{profile}: caught {caught} of {len(tried)} ({caught / len(tried):.0%})")
    return 1 if arguments.harmless and any(totals.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
