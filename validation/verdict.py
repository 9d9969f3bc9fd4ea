"""What came of one case."""

from __future__ import annotations

from typing import NamedTuple

from .cases.model import Case

FAILING = ("wrong", "crashed", "timed_out")
"""The outcomes that fail a run, the one that names a matrix cell first."""
TOLERATED = ("known_defect", "warning")
"""The outcomes that fail only a strict run."""
NOT_JUDGED = ("unsupported", "capped", "not_run")
TRIVIAL = "trivial"
"""The detail of a pass that computed nothing: an empty input, or a proper error."""


class Verdict(NamedTuple):
    outcome: str
    """`pass`, or one of FAILING, TOLERATED and NOT_JUDGED."""
    law: str = ""
    detail: str = ""
    expected: str = ""
    actual: str = ""
    output: str = ""
    """A traceback, or the end of what a dead worker printed."""
    defect: str = ""

    @property
    def cause(self) -> tuple[str, str, str]:
        """What two verdicts must share to be the same fault."""
        if self.defect:
            return self.outcome, "", self.defect
        return self.outcome, self.law, self.detail.partition(":")[0] if self.law == "exception" else ""


class Failure(NamedTuple):
    case: Case
    verdict: Verdict
    previous: Case | None
    """The case that ran just before."""


def fails(outcome: str, strict: bool) -> bool:
    return outcome in FAILING or (strict and outcome in TOLERATED)
