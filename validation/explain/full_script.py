"""A reproducer for any failure. It stages the inputs and makes the calls as the probe did."""

from __future__ import annotations

import inspect
import re
import textwrap

from uniqbench.impls.arrays import numpy_dtype

from ..cases import layouts
from ..cases.inputs import Input
from ..cases.model import Case
from ..execute import probes, streams, subnormals
from ..execute.invocation import Invocation
from ..execute.staging import BLOCKS_PER_SIZE, DIRT, M_PERTURB, SMALL_BLOCKS, junk_sizes
from ..operators import Definition
from ..verdict import Verdict
from . import concise
from .assertions import SHOWN_BY_THE_CALL, assertions_for
from .calls import array_names, call_for

_SAVE_MODES = "modes = ctypes.create_string_buffer(128)\nctypes.CDLL(None).fegetenv(modes)"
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


def write(invocation: Invocation, verdict: Verdict) -> str:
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
    needs_check = verdict.law not in (*SHOWN_BY_THE_CALL, *_BY_LAW, "earlier-result")
    check = assertions_for(invocation, verdict.law, call, "returned") if needs_check else ""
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
