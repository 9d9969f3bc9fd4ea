"""Writes a script that shows one failure, using only the candidate and its array library."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
import textwrap
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.conventions import ANY_INTEGER
from uniqbench.impls.loading.spec import is_function

from .. import operators
from ..cases import layouts
from ..cases.inputs import Drawn, Input, Literal, Repeated
from ..cases.model import Case, built
from ..execute import probes, sanitizer, streams, subnormals
from ..execute.invocation import Invocation
from ..execute.staging import BLOCKS_PER_SIZE, DIRT, M_PERTURB, SMALL_BLOCKS, junk_sizes
from ..execute.worker import LoadRequest
from ..operators import Definition
from ..verdict import Verdict
from . import concise
from .calls import CallSource, array_names, call_for, import_source

_IMPORTS = {
    r"\bcontextlib\.": "import contextlib",
    r"\bctypes\.": "import ctypes",
    r"\bfunctools\.": "import functools",
    r"\brunpy\.": "import runpy",
    r"\bsys\.": "import sys",
    r"\bCounter\(": "from collections import Counter",
    r"\bIterator\[": "from collections.abc import Iterator",
    r"\bSimpleNamespace\(": "from types import SimpleNamespace",
    r": Any\b": "from typing import Any",
    r"\bload_function\(": "from uniqbench.testing import load_function",
    r"\bcupy\.": "import cupy",
    r"\bjax\.": "import jax",
    r"\bml_dtypes\.": "import ml_dtypes",
    r"\bnp\.": "import numpy as np",
    r"\btorch\.": "import torch",
    r": Generator\b": "from numpy.random import Generator",
}
_SAVE_MODES = "modes = ctypes.create_string_buffer(128)\nctypes.CDLL(None).fegetenv(modes)"
_MAX_LISTED_ELEMENTS = 64
"""A short script for several calls lists their inputs or outputs, up to this size."""
_SHOWN_BY_THE_CALL = ("exception", "crash", "hang", "refuses-large", *sanitizer.TOOLS)


class Parent(NamedTuple):
    """The current folder and the interpreter of the process that the user started. A worker's may differ."""

    folder: str
    python: str


def write(request: LoadRequest, device: str, case: Case, verdict: Verdict, parent: Parent) -> str:
    """Runs in the worker, where the candidate's signature is known."""
    invocation = Invocation(request.load(), operators.get(request.op or ""), device, case)
    with subnormals.exact():
        invalid = bool(invocation.definition.rejects(case, request.style))
        body = _short_script(invocation, verdict, invalid) or _full_script(invocation, verdict)
    if verdict.law in sanitizer.TOOLS:
        run = " ".join([f"{sanitizer.NO_TORCH_POOL}=1", *sanitizer.command(verdict.law), "python FILE"])
        if invocation.library == "cupy":
            body = f"cupy.cuda.set_allocator(None)\n{body}"
        body = f"# Run it as: {run}\n{body}"
    heading = f"# {invocation.definition.wording(verdict.law)}"
    if request.candidate.export:
        origin, body = _at_revision(request, invocation.implementation.name, parent, body)
        heading += f"\n{textwrap.indent(origin, '# ', lambda _: True)}"
    imports = "\n".join(line for pattern, line in _IMPORTS.items() if re.search(pattern, body))
    return f"{heading}\n{imports}\n{body}\n"


def _at_revision(request: LoadRequest, loaded_spec: str, parent: Parent, body: str) -> tuple[str, str]:
    """Where the code came from, in words, and the script made independent of this run's export."""
    candidate = request.candidate
    commit = None if candidate.dirty else candidate.commit
    facts = {
        "Code": f"{f'commit {commit}' if commit else 'the working tree'} of {candidate.root}",
        "Build command": candidate.build,
        "Adapter": candidate.spec if candidate.adapter else None,
    }
    origin = "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
    if not is_function(candidate.spec) or candidate.python != parent.python:
        origin += f"\nCheck it out and build it first, and run this with {candidate.python}."
        return origin, body.replace(f"{candidate.export}/tree", candidate.root or "")
    options = {
        "folder": parent.folder,
        "revision": commit,
        "build": candidate.build,
        "adapter": candidate.adapter,
        "op": request.op,
        "style": request.style,
    }
    arguments = "".join(f"    {name}={value!r},\n" for name, value in options.items() if value)
    loading = f"kernel = load_function(\n    {candidate.spec!r},\n{arguments})"
    setup, name = import_source(loaded_spec)
    if commit:
        origin += "\nRemove `revision` to try the working tree."
    return origin, body.replace(setup, loading).replace(f"{name}(", "kernel(")


def _short_script(invocation: Invocation, verdict: Verdict, invalid: bool) -> str | None:
    """The inputs, any earlier calls, the call and a test, for a failure that needs no more."""
    case = invocation.case
    law = verdict.law
    inputs = _short_inputs(invocation, case)
    earlier = _earlier_call(invocation, case.after) if case.after else ""
    is_about_the_answer = law in ("shape", "oracle", *invocation.definition.laws)
    is_plain = case.probe == "once" or (case.probe in ("reuse", "repeat") and is_about_the_answer)
    if not is_plain or inputs is None or earlier is None or verdict.detail.endswith(subnormals.REMARK):
        return None
    call = _short_call(invocation, case)
    if law in ("crash", "hang") and invalid:
        lines = f"with contextlib.suppress(Exception):  # an error is the right answer\n    {call.expression}"
    elif law in _SHOWN_BY_THE_CALL:
        lines = call.expression
        if invocation.device == "cuda" and invocation.library in streams.WAIT:
            lines += f"\n{streams.WAIT[invocation.library]}"
    elif law in ("structure", "type", "dtype"):
        lines = re.sub(r"\barray\b", "x", _check(invocation, law, call, call.expression))
    elif is_about_the_answer and (test := _failing_calls(invocation, law, call)):
        lines = test
    else:
        return None
    return "\n".join(filter(None, [call.setup, earlier, inputs, lines]))


def _short_names(invocation: Invocation, case: Case) -> list[str]:
    return ["x", *invocation.definition.operator.inputs[1 : len(case.inputs)]]


def _short_call(invocation: Invocation, case: Case) -> CallSource:
    operator = invocation.definition.operator
    names = _short_names(invocation, case)
    return call_for(invocation.implementation, operator, invocation.device, case.options, names)


def _short_inputs(invocation: Invocation, case: Case) -> str | None:
    """Lines that make each input. Generated ones are built first, since their source uses the name `x`."""
    blocks: list[str] = []
    for name, (recipe, layout) in zip(_short_names(invocation, case), case.laid_out, strict=True):
        lines = concise.staging(recipe, layout, invocation.library, invocation.device)
        if lines is None:
            return None
        if name != "x" and isinstance(recipe, Drawn):
            blocks.insert(0, f"{lines}\n{name} = x")
        else:
            blocks.append(re.sub(r"\bx\b", name, lines))
    return "\n".join(blocks)


def _earlier_call(invocation: Invocation, case: Case) -> str | None:
    if (inputs := _short_inputs(invocation, case)) is None:
        return None
    call = _short_call(invocation, case).expression
    names = ", ".join(_short_names(invocation, case))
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
            return "\n".join([*lines, f"{_output_names(invocation, call)} = {call.expression}", assertion])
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
    named = f"{_output_names(invocation, call)} = {call.expression}"
    return f"for _ in range({4 * repeats}):\n    {named}\n    {assertion}"


def _full_script(invocation: Invocation, verdict: Verdict) -> str:
    case = invocation.case
    definition = invocation.definition
    operator = invocation.definition.operator
    names = array_names(operator, case)
    call = call_for(invocation.implementation, operator, invocation.device, case.options, names)
    blocks = [call.setup]
    if case.after is not None:
        before = array_names(operator, case.after)
        earlier = call_for(
            invocation.implementation, operator, invocation.device, case.after.options, before
        ).expression
        staging = _staging(definition, case.after, invocation.library, invocation.device)
        blocks += [
            "# The earlier call.",
            staging,
            f"try:\n    {earlier}\nexcept Exception:\n    pass",
            "del array",
        ]
    check = _check(invocation, verdict.law, call, "returned")
    if check and verdict.detail.endswith(subnormals.REMARK):
        blocks.insert(0, _SAVE_MODES)
        check = f"ctypes.CDLL(None).fesetenv(modes)  # or this check would flush subnormals too\n{check}"
    blocks += [
        _staging(definition, case, invocation.library, invocation.device),
        f"def call(array):\n    return {call.expression}",
    ]
    scenario = _scenario(case, verdict.law, invocation.library, invocation.device).replace(
        "INPUTS", ", ".join(names)
    )
    if check:
        blocks.append(f"def check(x, returned):\n{textwrap.indent(check, '    ')}")
    else:
        scenario = re.sub(r"check\(x, (.*)\)$", r"\1", scenario, flags=re.MULTILINE)
    return "\n" + "\n\n".join(block.strip() for block in (*blocks, scenario) if block)


def _staging(definition: Definition, case: Case, library: str, device: str) -> str:
    """The further inputs come first, since every input is built as `x` and `array`."""
    first, *others = (_stage(recipe, layout, library, device) for recipe, layout in case.laid_out)
    named = zip(
        others, definition.operator.inputs[1:], array_names(definition.operator, case)[1:], strict=False
    )
    return "\n\n".join([*(f"{lines}\n{name}, {array} = x, array" for lines, name, array in named), first])


def _stage(recipe: Input, layout: str, library: str, device: str) -> str:
    lines = [recipe.source(), f"put = lambda a: {concise.copy_source('a', recipe.dtype, library, device)}"]
    if layout in ("contiguous", "read-only"):
        lines.append("array = memory = put(x)")
        if layout == "read-only":
            lines.append("array.flags.writeable = False")
        return "\n".join(lines)
    shape = recipe.shape
    size = numpy_dtype(recipe.dtype).itemsize
    where = layouts.placement(layout, shape)
    offset = where.offset * size
    strides = tuple(stride * size for stride in where.strides)
    junk = layouts.junk_byte(numpy_dtype(recipe.dtype))
    view = {
        "numpy": f'np.ndarray({shape}, x.dtype, memory.view("u1"), {offset}, {strides})',
        "torch": f"memory.as_strided({shape}, {where.strides}, {where.offset})",
        "cupy": f"cupy.lib.stride_tricks.as_strided(memory[{where.offset}:], {shape}, {strides})",
    }[library]
    lines += [
        f'buffer = np.full({where.buffer_length * size}, {junk}, "u1")  # the input is a view: {layout}',
        f"seen = np.ndarray({shape}, x.dtype, buffer, {offset}, {strides})",
        "seen[...] = x",
        "x, memory = seen.copy(), put(buffer.view(x.dtype))",
        f"array = {view}",
    ]
    return "\n".join(lines)


def _output_names(invocation: Invocation, call: CallSource) -> str:
    asked = invocation.definition.operator.outputs(invocation.case.options)
    return ", ".join(
        invocation.definition.variable(field) if field in asked else "_" for field in call.outputs
    )


def _check(invocation: Invocation, law: str, call: CallSource, returned: str) -> str:
    """Lines that test `law` on the value of the expression `returned`."""
    if law in (*_SHOWN_BY_THE_CALL, *_BY_LAW, "earlier-result"):
        return ""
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
    return "\n".join([f"{_output_names(invocation, call)} = {returned}", *tests])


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


_OUTPUTS = "outputs = lambda returned: returned if isinstance(returned, tuple) else (returned,)\n"
_CONTENT = "content = lambda arrays: repr([a.tolist() for a in arrays])\n"
_WIPE = "wipe = lambda a: a.__setitem__(..., int(not any(a.reshape(-1)[:1].tolist())))\n"
_BY_LAW = {
    "must-raise": "try:\n    call(array)\nexcept Exception:\n    pass\nelse:\n    assert False, 'no error'",
    "input-changed": (
        "state = lambda: repr([(a.shape, a.dtype, a.tolist()) for a in (INPUTS, memory)])\n"
        "before = state()\ncall(array)\nassert state() == before, array"
    ),
    "aliasing": (
        f"{_OUTPUTS}{_CONTENT}{_WIPE}found = outputs(call(array))\n"
        "for n, output in enumerate(found):\n"
        "    others = [INPUTS, *found[:n], *found[n + 1 :]]\n"
        "    before = content(others)\n"
        "    wipe(output)\n"
        '    assert content(others) == before, f"writing to output {n} changed the input or another output"'
    ),
    "gradient": f"{_OUTPUTS}assert not outputs(call(array.requires_grad_()))[0].requires_grad",
}


def _scenario(case: Case, law: str, library: str, device: str) -> str:
    """The last lines of a full script, which make the calls as the case's probe did."""
    if law in _BY_LAW:
        return _BY_LAW[law]
    if case.probe == "reuse" or law == "earlier-result":
        return _reuse(law, library, probes.repeats(case.elements) if case.probe == "repeat" else 1)
    if case.probe == "stream":
        return _stream(library)
    return {
        "repeat": f"for _ in range({4 * probes.repeats(case.elements)}):\n    check(x, call(array))",
        "dirty": _dirty(case, library, device),
        "autograd": "check(x, call(array.requires_grad_()))",
        "lazy-negation": "check(x, call(torch.complex(torch.zeros_like(array), -array).conj().imag))",
    }.get(case.probe, "check(x, call(array))")


def _dirty(case: Case, library: str, device: str) -> str:
    xp = library.replace("numpy", "np")
    where = f", device={device!r}" if library == "torch" else ""
    sizes = f"[*{SMALL_BLOCKS}, *{junk_sizes(case.elements)}] * {BLOCKS_PER_SIZE}"
    lines = [
        f"junk = [{xp}.full((size,), {DIRT}, dtype={xp}.uint8{where}) for size in {sizes}]",
        "del junk",
    ]
    if device == "cpu":
        lines.append(
            f"ctypes.CDLL(None).mallopt({M_PERTURB}, {0xFF ^ DIRT})  # M_PERTURB: malloc hands out junk"
        )
    return "\n".join([*lines, "check(x, call(array))"])


def _reuse(law: str, library: str, repeats: int) -> str:
    write = "array.data[...] = put(x)" if library == "torch" else "array[...] = put(x)"
    loop = f"for x in [x] * {repeats} + list(other_contents(x)):\n    {write}\n"
    start = f"{inspect.getsource(probes.other_contents)}\n"
    if law != "earlier-result":
        return f"{start}first = call(array)\n{loop}    check(x, call(array))"
    return (
        f"{start}{_OUTPUTS}{_CONTENT}{_WIPE}first = outputs(call(array))\nbefore = content(first)\n{loop}"
        "    for output in outputs(call(array)):\n        wipe(output)\n"
        '        assert content(first) == before, "the first result has changed"'
    )


def _stream(library: str) -> str:
    wait = streams.WAIT[library]
    copy = "clone" if library == "torch" else "copy"
    stall = "torch.cuda._sleep"
    side = "torch.cuda.stream(torch.cuda.Stream())"
    if library == "cupy":
        stall = f"lambda n: cupy.RawKernel({streams.SPIN!r}, 'spin')((1,), (1,), (np.int64(n),))"
        side = "cupy.cuda.Stream(non_blocking=True)"
    return f"""\
stall, contents = {stall}, array.{copy}()
call(array), stall(1)
for default_stall in {streams.DEFAULT_STREAM_STALLS}:
    array[...] = 0
    {wait}
    stall(default_stall)
    with {side}:
        stall({streams.STALL_CYCLES})
        array[...] = contents
        returned = call(array)
        copies = tuple(a.{copy}() for a in returned) if isinstance(returned, tuple) else returned.{copy}()
    {wait}
    check(x, copies)"""
