"""Groups one target's failures by cause, and writes each group up around its smallest member."""

from __future__ import annotations

import contextlib
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from uniqbench.harness.process.child import Child, Crashed
from uniqbench.impls.contract import changed

from .. import defects
from ..cases import specials
from ..cases.inputs import Repeated
from ..cases.model import Case, built
from ..execute import sanitizer, worker
from ..execute.probes import ADVISORY
from ..execute.sandbox import Sandbox
from ..settings import Settings, Target
from ..verdict import Failure, Verdict, fails
from . import reproducer
from .shrink import shrink

_SHRINK_SECONDS, _TOTAL_SECONDS = 15.0, 45.0
_MOST_PER_CAUSE = 4
_FURTHER_ROUNDS = 5
_NOTABLE = frozenset({*specials.CONTENT_TAGS, "view", "empty", "scalar", "large"})
_CIRCUMSTANCES = {
    "repeat": "only on some of many identical calls",
    "reuse": "on a later call with the same buffer",
    "dirty": "when freshly allocated memory holds junk",
    "stream": "on a non-default CUDA stream",
    "autograd": "when the input requires grad",
    "lazy-negation": "on a lazily negated view",
}


def traits(case: Case) -> set[str]:
    """What sets a case apart from the plainest call. Those left after shrinking are what the fault needs."""
    probe = {case.probe} - {"once"}
    return (case.tags() & _NOTABLE) | set(changed(case.options)) | probe


def explain(
    target: Target, settings: Settings, failures: Sequence[Failure], child: Child
) -> Iterator[dict[str, Any]]:
    pending = sorted(failures, key=_plainest_first)
    written: list[tuple[Case, Verdict, bool, list[Failure]]] = []
    deadline = time.monotonic() + _TOTAL_SECONDS
    sandbox = Sandbox(child, target, settings)
    while pending:
        first, cause = pending[0], pending[0].verdict.cause
        sandbox.impatient = first.verdict.law == "hang"
        case, verdict, reproduced = _minimal(
            sandbox, first, min(_SHRINK_SECONDS, deadline - time.monotonic())
        )
        alike = [entry for entry in written if entry[1].cause == cause]
        last = bool(verdict.defect) or not reproduced or len(alike) >= _MOST_PER_CAUSE - 1
        # A probe that was added to make the failure repeat is not a trait of the others.
        needs = set() if last else traits(case) - ({case.probe} - {first.case.probe})
        covered = [failure is first or _explains(target, verdict, needs, failure) for failure in pending]
        members = [failure for failure, taken in zip(pending, covered, strict=True) if taken]
        pending = [failure for failure, taken in zip(pending, covered, strict=True) if not taken]
        if same := next(
            (entry for entry in alike if not reproduced or traits(entry[0]) <= traits(case)), None
        ):
            same[3].extend(members)
        else:
            written.append((case, verdict, reproduced, members))
    for entry in written:
        yield _write_up(sandbox, *entry)


def unshrunk(target: Target, failures: Sequence[Failure]) -> Iterator[dict[str, Any]]:
    """A finding for each cause, from the failures as they came. Calls no candidate."""
    causes: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in sorted(failures, key=_plainest_first):
        causes.setdefault(failure.verdict.cause, []).append(failure)
    for members in causes.values():
        finding = _finding(target, members[0].case, members[0].verdict, members)
        yield finding | {"detail": f"{finding['detail']} (not shrunk: the run was cut short)"}


def _plainest_first(failure: Failure) -> tuple[object, ...]:
    case = failure.case
    degenerate = not case.elements or not case.input.shape
    state = failure.verdict.law == "earlier-result"
    return case.family != "witness", not state, case.probe in ADVISORY, degenerate, case.elements


def _explains(target: Target, verdict: Verdict, needs: set[str], other: Failure) -> bool:
    """A notable trait, such as a NaN, can break any of the operator's own laws; an empty input, any law."""
    if degenerate := needs & {"empty", "scalar"}:
        alike = fails(other.verdict.outcome, False) == fails(verdict.outcome, False)
        return alike and not other.verdict.defect and degenerate <= other.case.tags(degenerate)
    related = other.verdict.cause == verdict.cause or (
        not needs.isdisjoint(_NOTABLE)
        and other.verdict.outcome == verdict.outcome
        and {verdict.law, other.verdict.law} <= target.definition.laws.keys()
    )
    return related and (not needs or needs <= traits(other.case))


def _minimal(sandbox: Sandbox, failure: Failure, seconds: float) -> tuple[Case, Verdict, bool]:
    """The smallest case that fails alike in a new process, its verdict, and whether there is one."""

    def verdict_of(case: Case, fresh: bool = False) -> Verdict | None:
        if not fresh and not sandbox.settings.filters.tags.skip.isdisjoint(case.tags()):
            return None
        if fresh:
            sandbox.child.stop()
        judged, verdict = sandbox.verdict(case, explain=fresh)
        return verdict if judged is case and verdict.cause == failure.verdict.cause else None

    def still_fails(smaller: Case) -> bool:
        definition, style = sandbox.target.definition, sandbox.target.implementation.style
        same_kind = definition.rejects(smaller, style) == definition.rejects(failure.case, style)
        return same_kind and verdict_of(smaller) is not None

    case = failure.case
    if known := failure.verdict.defect:
        again = sandbox.run(case, explain=True)
        excused = again._replace(outcome="known_defect", defect=known) if again.law else failure.verdict
        return case, excused, True
    if case.probe == "huge" or failure.verdict.law in sanitizer.TOOLS:
        return case, failure.verdict, True
    for variant in _variants(failure):
        if verdict := verdict_of(variant, fresh=True):
            small = shrink(sandbox.target.definition, variant, still_fails, seconds)
            if small != variant and (confirmed := verdict_of(small, fresh=True)):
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
        yield from [case] * _FURTHER_ROUNDS
    if failure.previous is not None:
        yield replace(case, after=replace(failure.previous, probe="once"))


def _write_up(
    sandbox: Sandbox, case: Case, verdict: Verdict, reproduced: bool, members: Sequence[Failure]
) -> dict[str, Any]:
    finding = _finding(sandbox.target, case, verdict, members) | {"reproduced": reproduced}
    with contextlib.suppress(Crashed):
        finding["hint"] = _hint(sandbox, case, verdict)
    finding["reproducer"] = _reproducer(sandbox, case, verdict)
    if not reproduced:
        finding["when"] = "only in the course of the whole run: the reproducer alone did not show it"
    return finding


def _reproducer(sandbox: Sandbox, case: Case, verdict: Verdict) -> str:
    request = sandbox.time_for(case), reproducer.write, sandbox.target.device, case, verdict
    with contextlib.suppress(Crashed):
        return sandbox.ask(*request)
    try:  # in a new worker, since the candidate may have damaged the last one's memory
        return sandbox.ask(*request)
    except Crashed as error:
        return textwrap.indent(f"No reproducer could be written: {error}", "# ")


def _hint(sandbox: Sandbox, case: Case, verdict: Verdict) -> str:
    """A known defect that would excuse this failure in a library that the user's function has imported."""
    target, timeout = sandbox.target, sandbox.settings.timeout
    for defect in defects.of_any_library(target) if target.implementation.origin == "user" else ():
        control = defect.without(case) if verdict.law in defect.laws else None
        if (
            control
            and not sandbox.run(control).law
            and sandbox.ask(timeout, worker.has_imported, defect.library)
        ):
            source = f"If it calls {defect.library}, the source may be the known defect {defect.id}"
            return f"{source}: {defect.summary} {defect.link}"
    return ""


def _finding(target: Target, case: Case, verdict: Verdict, members: Sequence[Failure]) -> dict[str, Any]:
    texts = [x.source() if isinstance(x, Repeated) else worker.brief(built(x)) for x in case.inputs]
    if case.others:
        texts = list(map("{} = {}".format, target.definition.operator.inputs, texts))
    return {
        **target.identity,
        "outcome": verdict.outcome,
        "law": verdict.law,
        "rule": target.definition.wording(verdict.law),
        "detail": verdict.detail,
        "when": "after an earlier call" if case.after else _CIRCUMSTANCES.get(case.probe),
        "cases": len(members),
        "also": sorted({member.verdict.law for member in members} - {verdict.law}),
        "modes": sorted({member.case.mode for member in members}, reverse=True),
        "dtypes": sorted({member.case.input.dtype for member in members}),
        "tags": sorted(case.tags() & _NOTABLE),
        "input": {
            "dtype": case.input.dtype,
            "shape": list(case.input.shape),
            "layout": case.layout,
            "text": "\n".join(texts),
        },
        "options": ", ".join(f"{name}={value!r}" for name, value in changed(case.options).items()),
        "expected": verdict.expected,
        "actual": verdict.actual,
        "output": verdict.output,
        "reproducer": "",
        "reproduced": False,
        "defect": verdict.defect or None,
    }
