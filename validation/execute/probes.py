"""The ways to call a candidate on a case. Each raises a Violation, or returns."""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from uniqbench.impls import arrays
from uniqbench.impls.contract import Array

from ..cases.inputs import Repeated
from ..cases.model import built
from ..check import check_dtypes
from ..laws import Violation, keys
from ..laws.common import check_shape
from . import streams
from .invocation import Invocation
from .staging import dirty_memory, footprint, overlap

ADVISORY = ("autograd", "lazy-negation")
"""Probes that only warn: stock torch records a graph too, and few kernels ever meet a lazy negation."""
MAX_CALLS = 6
"""The most calls that a probe makes, besides those that `repeat` fits into REPEAT_SECONDS."""
REPEAT_SECONDS = 3.0
_CHUNK_ELEMENTS = 2**26


def once(invocation: Invocation) -> None:
    invocation.stage()
    invocation.check(invocation.call())


def repeats(elements: int) -> int:
    return max(6, min(100, 300_000 // (elements + 1)))


def repeat(invocation: Invocation) -> None:
    """For races. Each answer must be legal; those that the contract leaves free need not match."""
    end = time.monotonic() + REPEAT_SECONDS
    _call_again(
        invocation,
        (None for n in range(repeats(invocation.case.elements)) if not n or time.monotonic() < end),
    )


def other_contents(x: np.ndarray) -> Iterator[np.ndarray]:
    """New contents for the same buffer: one element changed, then reversed, then all equal."""
    changed = x.copy()
    changed.flat[x.size * 2 // 3] = np.array(104.5).astype(x.dtype)
    yield changed
    yield np.flip(changed).copy()
    yield np.full(x.shape, 3.25).astype(x.dtype)


def reuse(invocation: Invocation) -> None:
    """The same call again, then new contents in the same buffer, while the first result is held."""
    _call_again(invocation, [None, *other_contents(built(invocation.case.input))])


def _call_again(invocation: Invocation, refills: Iterable[np.ndarray | None]) -> None:
    """One call, and then one more for each refill of the input. None leaves the input as it is."""
    invocation.stage()
    first = invocation.call()
    kept = [output.tobytes() for _, output in invocation.outputs(invocation.check(first))]
    held = [(name, footprint(output)) for name, output in invocation.outputs(first)]
    for contents in refills:
        if contents is not None:
            invocation.refill(contents)
        later = invocation.call()
        invocation.read(later)
        for (name, old), new in itertools.product(held, map(footprint, later)):
            if overlap(old, new):
                raise Violation("earlier-result", f"a later result shares memory with the earlier {name}")
        for (name, old), content in zip(invocation.outputs(first), kept, strict=True):
            if arrays.to_numpy(old).tobytes() != content:
                raise Violation("earlier-result", f"a later call changed the earlier {name}")
        invocation.check(later)


def dirty(invocation: Invocation) -> None:
    """For memory that is read before it is written: new allocations hold junk."""
    if arrays.LIBRARIES[invocation.library].immutable:
        return once(invocation)
    invocation.stage()
    with dirty_memory(invocation.library, invocation.device, invocation.case.elements):
        result = invocation.call()
    invocation.check(result)


def stream(invocation: Invocation) -> None:
    """On a side stream, the input arrives late and the outputs are read at once."""
    invocation.stage()
    invocation.check(invocation.call())  # compiles now, since compiling later would outlast the stalls
    contents = streams.copy(invocation.staged.memory)
    streams.stall(invocation.library, 1)
    for default_stall in streams.DEFAULT_STREAM_STALLS:
        invocation.staged.memory[...] = 0
        streams.synchronize(invocation.library)
        streams.stall(invocation.library, default_stall)
        with streams.side_stream(invocation.library):
            streams.stall(invocation.library, streams.STALL_CYCLES)
            invocation.staged.memory[...] = contents
            result = invocation.call()
            copies = result._make(map(streams.copy, result))
        streams.synchronize(invocation.library)
        invocation.check(copies)


def autograd(invocation: Invocation) -> None:
    invocation.stage()
    x = invocation.staged.x.detach().requires_grad_()
    result = invocation.call(x)
    invocation.check(result)
    if invocation.definition.differentiable or not result[0].requires_grad:
        return
    try:
        result[0].sum().backward()
    except (RuntimeError, NotImplementedError):
        return
    if x.grad is not None:
        raise Violation("gradient", "backward() through the values gave the input a gradient")


def lazy_negation(invocation: Invocation) -> None:
    """A view whose sign is a flag rather than a bit in memory."""
    invocation.stage()
    torch = sys.modules["torch"]
    invocation.check(
        invocation.call(
            torch.complex(torch.zeros_like(invocation.staged.x), -invocation.staged.x).conj().imag
        )
    )


def huge(invocation: Invocation) -> None:
    """A few enormous runs: the answer is checked against the oracle's for one element from each."""
    recipe = invocation.case.input
    field = invocation.definition.per_element
    assert isinstance(recipe, Repeated)
    heads = recipe.heads()
    bounds = np.cumsum((0, *recipe.lengths))
    x = arrays.convert(recipe.build(), invocation.library, invocation.device)
    result = invocation.call(
        x,
        [
            arrays.convert(built(other).copy(), invocation.library, invocation.device)
            for other in invocation.case.others
        ],
    )
    if _run_values("input-changed", x, bounds).tobytes() != heads.tobytes():
        raise Violation("input-changed", "the input holds other values after the call")
    if (per_element := getattr(result, field, None)) is not None:
        check_shape(field, per_element, recipe.shape)
        per_run = _run_values(_law_of(invocation, field), per_element, bounds)
        result = result._replace(**{field: arrays.convert(per_run, invocation.library, invocation.device)})
    answer = invocation.read(result)
    expected = invocation.definition.oracle_by_run(recipe, invocation.case)
    check_dtypes(
        invocation.definition,
        (heads, *map(built, invocation.case.others)),
        invocation.case.options,
        answer,
        invocation.conventions,
    )
    for field, got, wanted in zip(answer._fields, answer, expected, strict=True):
        if got is not None and wanted is not None and not np.array_equal(got, wanted):
            detail = (
                f"{invocation.definition.label(field)}: got {got[:8].tolist()}, expected {wanted.tolist()}"
            )
            raise Violation(_law_of(invocation, field), detail)


def _law_of(invocation: Invocation, field: str) -> str:
    """The law named after that output, if there is one."""
    return name if (name := invocation.definition.label(field)) in invocation.definition.laws else "oracle"


def _run_values(law: str, output: Array, bounds: np.ndarray) -> np.ndarray:
    """One element from each run, having checked that the run holds nothing else."""
    heads = np.concatenate([arrays.to_numpy(output[start : start + 1]) for start in bounds[:-1].tolist()])
    for head, (start, stop) in zip(keys.bits_of(heads), itertools.pairwise(bounds.tolist()), strict=True):
        for at in range(start, stop, _CHUNK_ELEMENTS):
            if (keys.bits_of(arrays.to_numpy(output[at : min(at + _CHUNK_ELEMENTS, stop)])) != head).any():
                raise Violation(
                    law, f"it is not constant over the run of equal elements from {start} to {stop}"
                )
    return heads


PROBES: dict[str, Callable[[Invocation], None]] = {
    probe.__name__.replace("_", "-"): probe
    for probe in (once, repeat, reuse, dirty, stream, autograd, lazy_negation, huge)
}
