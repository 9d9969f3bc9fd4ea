"""A reproducer of a few lines: the inputs, the call, and the one assertion that fails."""

from __future__ import annotations

import contextlib
import re
from dataclasses import replace

import numpy as np

from ..cases.inputs import Drawn, Literal
from ..cases.model import Case, built
from ..execute import probes, streams, subnormals
from ..execute.invocation import Invocation
from ..verdict import Verdict
from . import concise
from .assertions import SHOWN_BY_THE_CALL, assertions_for, output_names
from .calls import CallSource, call_for

_MAX_LISTED_ELEMENTS = 64
"""A short script for several calls lists their inputs or outputs, up to this size."""


def write(invocation: Invocation, verdict: Verdict, invalid: bool) -> str | None:
    """The inputs, any earlier calls, the call and a test, for a failure that needs no more."""
    case = invocation.case
    law = verdict.law
    inputs = _inputs(invocation, case)
    earlier = _earlier_call(invocation, case.after) if case.after else ""
    is_about_the_answer = law in ("shape", "oracle", *invocation.definition.laws)
    is_plain = case.probe == "once" or (case.probe in ("reuse", "repeat") and is_about_the_answer)
    if not is_plain or inputs is None or earlier is None or verdict.detail.endswith(subnormals.REMARK):
        return None
    call = _call(invocation, case)
    if law in ("crash", "hang") and invalid:
        lines = f"with contextlib.suppress(Exception):  # an error is the right answer\n    {call.expression}"
    elif law in SHOWN_BY_THE_CALL:
        lines = call.expression
        if invocation.device == "cuda" and invocation.library in streams.WAIT:
            lines += f"\n{streams.WAIT[invocation.library]}"
    elif law in ("structure", "type", "dtype"):
        lines = re.sub(r"\barray\b", "x", assertions_for(invocation, law, call, call.expression))
    elif is_about_the_answer and (test := _failing_calls(invocation, law, call)):
        lines = test
    else:
        return None
    return "\n".join(filter(None, [call.setup, earlier, inputs, lines]))


def _variables(invocation: Invocation, case: Case) -> list[str]:
    return ["x", *invocation.definition.operator.inputs[1 : len(case.inputs)]]


def _call(invocation: Invocation, case: Case) -> CallSource:
    operator = invocation.definition.operator
    names = _variables(invocation, case)
    return call_for(invocation.implementation, operator, invocation.device, case.options, names)


def _inputs(invocation: Invocation, case: Case) -> str | None:
    """Lines that make each input. Generated ones are built first, since their source uses the name `x`."""
    blocks: list[str] = []
    for name, (recipe, layout) in zip(_variables(invocation, case), case.laid_out, strict=True):
        lines = concise.staging(recipe, layout, invocation.library, invocation.device)
        if lines is None:
            return None
        if name != "x" and isinstance(recipe, Drawn):
            blocks.insert(0, f"{lines}\n{name} = x")
        else:
            blocks.append(re.sub(r"\bx\b", name, lines))
    return "\n".join(blocks)


def _earlier_call(invocation: Invocation, case: Case) -> str | None:
    if (inputs := _inputs(invocation, case)) is None:
        return None
    call = _call(invocation, case).expression
    names = ", ".join(_variables(invocation, case))
    return f"{inputs}\nwith contextlib.suppress(Exception):  # the earlier call\n    {call}\ndel {names}"


def _failing_calls(invocation: Invocation, law: str, call: CallSource) -> str | None:
    """Makes the case's calls until one goes wrong, and returns them as lines that end in an assertion."""
    case = invocation.case
    if case.after:
        earlier = replace(invocation, case=case.after)
        with contextlib.suppress(Exception):
            earlier.stage(valid=False)
            earlier.call()
        del earlier
    invocation.stage()
    if case.probe == "repeat":
        return _repeated_call(invocation, law, call)
    refills: list[np.ndarray | None] = [None]
    if case.probe == "reuse" and case.layout == "contiguous":
        refills += [None, *probes.other_contents(built(case.input))]
    lines = []
    for contents in refills:
        if contents is not None:
            if contents.size > _MAX_LISTED_ELEMENTS:
                return None
            invocation.refill(contents)
            source = concise.staging(
                Literal.of(contents), "contiguous", invocation.library, invocation.device
            )
            buffer = "x.data" if invocation.library == "torch" else "x"
            lines += [re.sub(r"\bx\b", "new", source or ""), f"{buffer}[...] = new"]
        if assertion := concise.assertion(invocation, law):
            return "\n".join([*lines, f"{output_names(invocation, call)} = {call.expression}", assertion])
        lines.append(call.expression)
    return None


def _repeated_call(invocation: Invocation, law: str, call: CallSource) -> str | None:
    """A race may strike anywhere, so only an assertion about a whole output will do."""
    repeats = probes.repeats(invocation.case.elements)
    if invocation.case.elements > _MAX_LISTED_ELEMENTS:
        return None
    assertion = next(filter(None, (concise.assertion(invocation, law) for _ in range(repeats))), "")
    if ".tolist() ==" not in assertion:
        return None
    named = f"{output_names(invocation, call)} = {call.expression}"
    return f"for _ in range({4 * repeats}):\n    {named}\n    {assertion}"
