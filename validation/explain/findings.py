"""Groups one target's failures by cause, and writes each group up around its smallest member."""

from __future__ import annotations

import contextlib
import os
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from uniqbench.harness.formats.documents import Finding
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.impls.contract import changed

from .. import defects
from ..cases import specials, stored
from ..cases.inputs import Literal
from ..cases.model import Case, built
from ..execute import sanitizer, worker
from ..execute.probes import ADVISORY, other_contents
from ..execute.sandbox import Sandbox
from ..settings import Settings, Target
from ..verdict import Failure, Verdict, fails, without_advice
from . import advice, display, reproducer
from .shrink import is_unwieldy, shrink

_SHRINK_SECONDS = 15.0
_TOTAL_SHRINK_SECONDS = 45.0
"""The time for shrinking one failure, and all of one target's."""
_MAX_FINDINGS_PER_CAUSE = 4
_RACE_RETRIES = 5
_NOTABLE_TAGS = frozenset({*specials.CONTENT_TAGS, "view", "empty", "scalar", "large"})
_CIRCUMSTANCES = {
    "repeat": "only on some of many identical calls",
    "reuse": "on a later call with the same buffer",
    "dirty": "when freshly allocated memory holds junk",
    "stream": "on a non-default CUDA stream",
    "autograd": "when the input requires grad",
    "lazy-negation": "on a lazily negated view",
}


class _Group(NamedTuple):
    """The failures of one finding, with the shrunk case that stands for them."""

    case: Case
    verdict: Verdict
    reproduced: bool
    members: list[Failure]


def traits(case: Case) -> set[str]:
    """What sets a case apart from the plainest call. Those left after shrinking are what the fault needs."""
    probe = {case.probe} - {"once"}
    return (case.tags() & _NOTABLE_TAGS) | set(changed(case.options)) | probe


def explain(
    target: Target,
    settings: Settings,
    failures: Sequence[Failure],
    child: Child,
    references: Sequence[Sandbox] = (),
) -> Iterator[Finding]:
    """`references` are other versions of the code. Shrinking keeps clear of the defects that they share."""
    pending = sorted(failures, key=_simplicity)
    groups: list[_Group] = []
    deadline = time.monotonic() + _TOTAL_SHRINK_SECONDS
    sandbox = Sandbox(child, target, settings)
    while pending:
        first = pending[0]
        sandbox.impatient = first.verdict.law == "hang"
        seconds = min(_SHRINK_SECONDS, deadline - time.monotonic())
        case, verdict, reproduced = _minimize(sandbox, first, seconds, references)
        same_cause = [group for group in groups if group.verdict.cause == first.verdict.cause]
        is_last_of_cause = verdict.defect or not reproduced or len(same_cause) >= _MAX_FINDINGS_PER_CAUSE - 1
        # A probe that was added to make the failure repeat is not a trait of the others.
        added_probe = {case.probe} - {first.case.probe}
        needs = set() if is_last_of_cause else traits(case) - added_probe
        members = [first]
        unexplained: list[Failure] = []
        for failure in pending[1:]:
            (members if _explains(target, verdict, needs, failure) else unexplained).append(failure)
        pending = unexplained
        for group in same_cause:
            if not reproduced or traits(group.case) <= traits(case):
                group.members.extend(members)
                break
        else:
            groups.append(_Group(case, verdict, reproduced, members))
    for group in groups:
        yield _write_up(sandbox, group)


def unshrunk(target: Target, failures: Sequence[Failure]) -> Iterator[Finding]:
    """A finding for each cause, from the failures as they came. Calls no candidate."""
    causes: dict[tuple[str, str, str], list[Failure]] = {}
    for failure in sorted(failures, key=_simplicity):
        causes.setdefault(failure.verdict.cause, []).append(failure)
    for members in causes.values():
        finding = _finding(target, members[0].case, members[0].verdict, members)
        finding["detail"] = f"{without_advice(finding['detail'])} (not shrunk: the run was cut short)"
        yield finding


def _simplicity(failure: Failure) -> tuple[object, ...]:
    """A sort key that puts first the failures that show their cause most plainly."""
    case = failure.case
    degenerate = not case.elements or not case.input.shape
    state = failure.verdict.law == "earlier-result"
    return case.family != "witness", not state, case.probe in ADVISORY, degenerate, case.elements


def _explains(target: Target, verdict: Verdict, needs: set[str], other: Failure) -> bool:
    """Whether `other` belongs to the finding whose shrunk case has this verdict and `needs` these traits.

    A notable trait, such as a NaN, can break any of the operator's own laws.
    An empty input can break any law at all.
    """
    if degenerate := needs & {"empty", "scalar"}:
        alike = fails(other.verdict.outcome, False) == fails(verdict.outcome, False)
        return alike and not other.verdict.defect and degenerate <= other.case.tags(degenerate)
    related = other.verdict.cause == verdict.cause or (
        not needs.isdisjoint(_NOTABLE_TAGS)
        and other.verdict.outcome == verdict.outcome
        and {verdict.law, other.verdict.law} <= target.definition.laws.keys()
    )
    return related and (not needs or needs <= traits(other.case))


def _minimize(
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


def _circumstance(sandbox: Sandbox, case: Case) -> str | None:
    """What the failure needs besides its input. It is named only if each plain call is seen to pass."""
    attempts = _RACE_RETRIES if case.probe == "repeat" else 1
    for plain in _plain_calls(case):
        sandbox.child.stop()
        if not any(sandbox.run(plain).outcome == "pass" for _ in range(attempts)):
            return None
    return "after an earlier call" if case.after else _CIRCUMSTANCES.get(case.probe)


def _write_up(sandbox: Sandbox, group: _Group) -> Finding:
    case, verdict, reproduced, members = group
    finding = _finding(sandbox.target, case, verdict, members)
    finding["reproduced"] = reproduced
    finding["detail"] = advice.checked_detail(sandbox, case, verdict.detail)
    with contextlib.suppress(Crashed):
        finding["hint"] = _hint(sandbox, case, verdict)
    if reproduced:
        finding["when"] = _circumstance(sandbox, case)
    else:
        finding["when"] = "only in the course of the whole run: the reproducer alone did not show it"
    if finding["when"]:  # the reproducer is written from calls that must start without any state
        sandbox.child.stop()
    finding["reproducer"] = _reproducer(sandbox, case, verdict)
    return finding


def _reproducer(sandbox: Sandbox, case: Case, verdict: Verdict) -> str:
    parent = reproducer.Parent(os.getcwd(), sys.executable)
    request = sandbox.time_for(case), reproducer.write, sandbox.target.device, case, verdict, parent
    with contextlib.suppress(Crashed):
        return sandbox.ask(*request)
    try:  # in a new worker, since the candidate may have damaged the last one's memory
        return sandbox.ask(*request)
    except Crashed as error:
        return textwrap.indent(f"No reproducer could be written: {error}", "# ")


def _hint(sandbox: Sandbox, case: Case, verdict: Verdict) -> str:
    """A known defect that would excuse this failure in a library that the user's function has imported."""
    target = sandbox.target
    timeout = sandbox.settings.timeout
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


def _finding(target: Target, case: Case, verdict: Verdict, members: Sequence[Failure]) -> Finding:
    names = target.definition.operator.inputs
    texts = list(map(display.input_text, case.inputs))
    if case.others:
        texts = list(map("{} = {}".format, names, texts))
    finding: Finding = {
        "id": 0,  # numbered once all the findings are in
        **target.identity,
        "outcome": verdict.outcome,
        "law": verdict.law,
        "rule": target.definition.wording(verdict.law),
        "detail": verdict.detail,
        "when": None,
        "cases": len(members),
        "also": sorted({member.verdict.law for member in members} - {verdict.law}),
        "modes": sorted({member.case.mode for member in members}, reverse=True),
        "dtypes": sorted({member.case.input.dtype for member in members}),
        "tags": sorted(case.tags() & _NOTABLE_TAGS),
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
    if case.others:
        finding["inputs"] = [
            {
                "name": names[n],
                "dtype": recipe.dtype,
                "shape": list(recipe.shape),
                "layout": layout,
                "dtypes": sorted(
                    {each.dtype for member in members for each in member.case.inputs[n : n + 1]}
                ),
            }
            for n, (recipe, layout) in enumerate(case.laid_out)
        ]
    if not verdict.defect:
        finding["failures"] = {stored.fingerprint(each.case): each.verdict.symptom for each in members}
        with contextlib.suppress(TypeError):
            finding["case"] = stored.encode(case)
    return finding
