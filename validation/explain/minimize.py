"""Makes a failure happen again on the smallest case, and finds what it needs besides its input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..cases.inputs import Literal
from ..cases.model import Case, built
from ..execute import sanitizer
from ..execute.probes import other_contents
from ..execute.sandbox import Sandbox
from ..verdict import Failure, Verdict
from .shrink import is_unwieldy, shrink

_RACE_RETRIES = 5
_CIRCUMSTANCES = {
    "repeat": "only on some of many identical calls",
    "reuse": "on a later call with the same buffer",
    "dirty": "when freshly allocated memory holds junk",
    "stream": "on a non-default CUDA stream",
    "autograd": "when the input requires grad",
    "lazy-negation": "on a lazily negated view",
}


def minimize(
    sandbox: Sandbox, failure: Failure, seconds: float, references: Sequence[Sandbox]
) -> tuple[Case, Verdict, bool]:
    """The smallest case with the same fault, its verdict, and whether it failed in a new process too."""
    unaffected = [other for other in references if not other.shows(failure.case, failure.verdict)]

    def verdict_of(case: Case, fresh: bool = False) -> Verdict | None:
        if not fresh and not sandbox.settings.filters.tags.skip.isdisjoint(case.tags()):
            return None
        if fresh:
            sandbox.child.stop()
        judged, verdict = sandbox.verdict(case, explain=fresh)
        return verdict if judged is case and verdict.cause == failure.verdict.cause else None

    def still_fails(smaller: Case) -> bool:
        definition = sandbox.target.definition
        style = sandbox.target.implementation.style
        same_kind = definition.rejects(smaller, style) == definition.rejects(failure.case, style)
        if not same_kind or verdict_of(smaller) is None:
            return False
        return not any(other.shows(smaller, failure.verdict) for other in unaffected)

    def fails_in_a_new_worker(smaller: Case) -> bool:
        sandbox.child.stop()
        return still_fails(smaller)

    def shrunk(case: Case) -> tuple[Case, Verdict | None]:
        """The shrunk case and its verdict in a new worker. A kernel's state can mislead the quick search."""
        for test in (still_fails, fails_in_a_new_worker):
            small = shrink(sandbox.target.definition, case, test, seconds)
            if verdict := verdict_of(small, fresh=True):
                return small, verdict
        return case, None

    case = failure.case
    if known := failure.verdict.defect:
        again = sandbox.run(case, explain=True)
        excused = again._replace(outcome="known_defect", defect=known) if again.law else failure.verdict
        return case, excused, True
    if case.probe == "huge" or failure.verdict.law in sanitizer.TOOLS:
        return case, failure.verdict, True
    for variant in _variants(failure):
        if verdict := verdict_of(variant, fresh=True):
            small, confirmed = shrunk(variant)
            # The probe `reuse` makes inputs of its own, on which a kernel without any state can fail.
            for plain in _plain_calls(small) if small.probe == "reuse" or small.after else ():
                if verdict_of(plain, fresh=True):
                    alone, verdict_alone = shrunk(plain)
                    if verdict_alone and not is_unwieldy(alone):
                        return alone, verdict_alone, True
            if small != variant and confirmed:
                return small, confirmed, True
            # A rare race can hit a single call by chance, and its reproducer would then pass.
            if variant.probe == "repeat" or verdict.law == "hang" or verdict_of(variant, fresh=True):
                return variant, verdict, True
    return case, failure.verdict, False


def _variants(failure: Failure) -> Iterator[Case]:
    """The case at its plainest, then with each thing that an intermittent failure may need."""
    case = failure.case
    plain = replace(case, probe="once")
    yield from dict.fromkeys((plain, case))
    if case.probe == "once" and case.elements and failure.verdict.law != "hang":
        yield from (replace(case, probe=probe) for probe in ("dirty", "repeat", "reuse"))
    if case.probe == "repeat":  # a rare race may miss one round, and an earlier call would be blamed
        yield from [case] * _RACE_RETRIES
    if failure.previous is not None:
        yield replace(case, after=replace(failure.previous, probe="once"))


def _plain_calls(case: Case) -> Iterator[Case]:
    """Each input that the case's probe gives the candidate, as a single call; nothing for a plain case."""
    if case.probe in ("once", "huge") and case.after is None:
        return
    plain = replace(case, probe="once", after=None)
    yield plain
    if case.probe == "reuse":
        yield from (replace(plain, input=Literal.of(x)) for x in other_contents(built(case.input)))


def circumstance(sandbox: Sandbox, case: Case) -> str | None:
    """What the failure needs besides its input. It is named only if each plain call is seen to pass."""
    attempts = _RACE_RETRIES if case.probe == "repeat" else 1
    for plain in _plain_calls(case):
        sandbox.child.stop()
        if not any(sandbox.run(plain).outcome == "pass" for _ in range(attempts)):
            return None
    return "after an earlier call" if case.after else _CIRCUMSTANCES.get(case.probe)
