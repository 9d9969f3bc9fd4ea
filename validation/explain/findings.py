"""Groups one target's failures by cause, and writes each group up around its smallest member."""

from __future__ import annotations

import contextlib
import os
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uniqbench.harness.formats.documents import Finding
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.impls.contract import changed

from .. import defects
from ..cases import specials, stored
from ..cases.model import Case
from ..execute import worker
from ..execute.probes import ADVISORY
from ..execute.sandbox import Sandbox
from ..settings import Settings, Target
from ..verdict import Failure, Verdict, fails, without_advice
from . import advice, display, reproducer
from .minimize import circumstance, minimize

_SHRINK_SECONDS = 15.0
_TOTAL_SHRINK_SECONDS = 45.0
"""The time for shrinking one failure, and all of one target's."""
_MAX_FINDINGS_PER_CAUSE = 4
_NOTABLE_TAGS = frozenset({*specials.CONTENT_TAGS, "view", "empty", "scalar", "large"})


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
        case, verdict, reproduced = minimize(sandbox, first, seconds, references)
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


def _write_up(sandbox: Sandbox, group: _Group) -> Finding:
    case, verdict, reproduced, members = group
    finding = _finding(sandbox.target, case, verdict, members)
    finding["reproduced"] = reproduced
    finding["detail"] = advice.checked_detail(sandbox, case, verdict.detail)
    with contextlib.suppress(Crashed):
        finding["hint"] = _hint(sandbox, case, verdict)
    if reproduced:
        finding["when"] = circumstance(sandbox, case)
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
