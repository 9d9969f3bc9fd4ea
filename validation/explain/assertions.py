"""The lines of a reproducer that test one law on the outputs of a call."""

from __future__ import annotations

import itertools
from dataclasses import replace

from uniqbench.impls.conventions import ANY_INTEGER

from ..cases.inputs import Repeated
from ..cases.model import Case
from ..execute import sanitizer
from ..execute.invocation import Invocation
from ..operators import Definition
from .calls import CallSource

SHOWN_BY_THE_CALL = ("exception", "crash", "hang", "refuses-large", *sanitizer.TOOLS)
"""The laws that need no assertion, since the call itself fails."""


def output_names(invocation: Invocation, call: CallSource) -> str:
    asked = invocation.definition.operator.outputs(invocation.case.options)
    return ", ".join(
        invocation.definition.variable(field) if field in asked else "_" for field in call.outputs
    )


def assertions_for(invocation: Invocation, law: str, call: CallSource, returned: str) -> str:
    """Lines that test `law` on the value of the expression `returned`."""
    definition = invocation.definition
    library = invocation.library
    case = replace(invocation.case, options=invocation.options)
    asked = definition.operator.outputs(case.options)
    fields = [field for field in call.outputs if field in asked]
    count = max(len(asked), len(call.outputs))
    names = list(map(definition.variable, fields))
    if law == "structure":
        test = f"isinstance(out, tuple) and len(out) == {count}"
        test = "not isinstance(out, (tuple, list)) and out is not None" if count == 1 else test
        return f"out = {returned}\nassert {test}, out"
    if law == "type":
        dense = " and {0}.layout == array.layout" if library == "torch" else ""
        test = "assert isinstance({0}, type(array)) and {0}.device == array.device" + dense + ", repr({0})"
        tests = list(map(test.format, names))
    elif law == "dtype":
        tests = []
        dtypes = definition.dtypes([recipe.dtype for recipe in case.inputs], case.options)
        for field, name in zip(fields, names, strict=True):
            wanted = invocation.conventions.dtypes.get(field, dtypes[field])
            if wanted == ANY_INTEGER:
                tests.append(f'assert "int" in str({name}.dtype), {name}.dtype')
            else:
                tests.append(f'assert str({name}.dtype).removeprefix("torch.") == "{wanted}", {name}.dtype')
            if wanted == "bool":
                stored = f"{name}.view({'torch' if library == 'torch' else 'np'}.uint8)"
                tests.append(f"assert not ({stored} > 1).any(), {stored}")
    elif isinstance(case.input, Repeated) and law != "shape":
        tests = _by_run(definition, case.input, case)
    else:
        tests = [definition.assertion(law, case)]
    return "\n".join([f"{output_names(invocation, call)} = {returned}", *tests])


def _by_run(definition: Definition, recipe: Repeated, case: Case) -> list[str]:
    tests = []
    bounds = list(itertools.pairwise(itertools.accumulate(recipe.lengths, initial=0)))
    for field, wanted in definition.oracle_by_run(recipe, case)._asdict().items():
        name = definition.variable(field)
        if wanted is not None and field == definition.per_element:
            runs = zip(bounds, wanted.tolist(), strict=True)
            tests += [f"assert ({name}[{start}:{stop}] == {value}).all()" for (start, stop), value in runs]
        elif wanted is not None:
            tests.append(f"assert {name}.tolist() == {wanted.tolist()}, {name}")
    return tests
