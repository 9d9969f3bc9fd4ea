"""The parts of a short reproducer: the input as an expression, and the one assertion that fails."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from uniqbench.impls.contract import AnyResult

from ..cases import layouts
from ..cases.inputs import Input, Literal, Patched, dtype_source, spelled_exactly, wrap
from ..cases.model import built
from ..execute.invocation import Invocation
from ..laws import keys
from ..laws.common import first_true

_MAX_LISTED_ELEMENTS = 16
_MAX_VALUE_CHARACTERS = 400
_MAX_ORACLE_ELEMENTS = 2**21


def copy_source(a: str, dtype: str, library: str, device: str) -> str:
    """An expression for the library's copy of the NumPy array named `a`."""
    from_ml_dtypes = dtype_source(dtype).startswith("ml_dtypes")
    bits = f'{a}.view(f"i{{{a}.itemsize}}")' if from_ml_dtypes else a
    torch_view = f".view(torch.{dtype})" if from_ml_dtypes else ""
    cupy_view = f".view({a}.dtype)" if from_ml_dtypes else ""
    return {
        "numpy": f"{a}.copy()",
        "torch": f"torch.tensor({bits}{_device_argument(device)}){torch_view}",
        "cupy": f"cupy.array({bits}){cupy_view}",
        "jax": f"jax.device_put({a}, jax.devices({device!r})[0])",
    }[library]


def _device_argument(device: str) -> str:
    return "" if device == "cpu" else f", device={device!r}"


def staging(recipe: Input, layout: str, library: str, device: str) -> str | None:
    """Lines that make `x`, an array of the library. None for a view that is too long to write out."""
    if layout == "read-only":
        return f"{recipe.source()}\nx.flags.writeable = False"
    if layout == "contiguous":
        if library == "numpy":
            return recipe.source()
        if library == "torch" and (source := _in_torch(recipe, device)):
            return source
        return f"{recipe.source()}\nx = {copy_source('x', recipe.dtype, library, device)}"
    if not isinstance(recipe, Literal):
        return None
    buffer = layouts.lay_out(built(recipe), layout)[0]
    where = layouts.placement(layout, recipe.shape)
    if library == "torch":
        view = f"x.as_strided({recipe.shape}, {where.strides}, {where.offset})"
    else:
        strides = tuple(s * buffer.itemsize for s in where.strides)
        module = library.replace("numpy", "np")
        view = f"{module}.lib.stride_tricks.as_strided(x[{where.offset}:], {recipe.shape}, {strides})"
    return f"{staging(Literal.of(buffer), 'contiguous', library, device)}\nx = {view}  # a view: {layout}"


def _in_torch(recipe: Input, device: str) -> str | None:
    """Lines that make `x` with torch alone. None if they could not give the exact bits."""
    dtype = f"torch.{recipe.dtype}"
    shape = recipe.shape
    if not isinstance(recipe, Literal | Patched) or recipe.dtype.startswith(("complex", "float8")):
        return None
    if isinstance(recipe, Literal) and recipe.runs() is not None:
        return None
    given = recipe.build() if isinstance(recipe, Literal) else recipe.patch
    elements = spelled_exactly(given)
    if elements is None or ("-np.nan" in elements and given.itemsize < 4):
        return None
    extents = ", ".join(map(str, shape))
    if isinstance(recipe, Literal) and given.size:
        text = f"x = torch.tensor({elements}, dtype={dtype}{_device_argument(device)})"
        return wrap(text.replace("np.", "torch."))
    if isinstance(recipe, Patched) and recipe.background:
        if (value := spelled_exactly(recipe.constant)) is None or "-np.nan" in value:
            return None
        start = f"x = torch.full({shape}, {value}, dtype={dtype}{_device_argument(device)})"
    elif isinstance(recipe, Literal) or recipe.period == 1:
        start = f"x = torch.zeros({extents}, dtype={dtype}{_device_argument(device)})"
    else:
        ramp = recipe.ramp(f"torch.arange({math.prod(shape)}{_device_argument(device)})")
        view = f".view({extents})" if len(shape) > 1 else ""
        start = f"x = {ramp}.to({dtype}){view}"
    if isinstance(recipe, Literal):
        return start
    has_few_operators = recipe.dtype in ("uint16", "uint32", "uint64")
    if has_few_operators and (recipe.places or recipe.background):
        return None
    return "\n".join([start, *recipe.assignments()]).replace("np.", "torch.")


def assertion(invocation: Invocation, law: str) -> str | None:
    """Calls the candidate, and returns a line that its answer fails and every legal one passes, if any."""
    try:
        answer = invocation.read(invocation.call())
        return _against_oracle(invocation, answer) or invocation.definition.pinpoint(
            law, invocation.facts, invocation.options, answer
        )
    except Exception:  # it fails in more ways than one
        return None


def _against_oracle(invocation: Invocation, answer: AnyResult) -> str | None:
    if invocation.case.elements > _MAX_ORACLE_ELEMENTS:
        return None
    definition = invocation.definition
    options = invocation.options
    expected = definition.oracle(invocation.facts, options)
    fixed = set(definition.fixed_outputs(invocation.facts, options))
    if "any-index" in invocation.conventions:
        fixed.discard("first")
    got, wanted = (
        {definition.variable(f): a for f, a in r._asdict().items() if a is not None}
        for r in (answer, expected)
    )
    invariants = definition.invariants(invocation.facts, options)
    with contextlib.suppress(IndexError):  # an index out of range, or outputs of the wrong shapes
        for name, expression in _expressions(got, wanted, set(map(definition.variable, fixed)), invariants):
            value, actual = (
                eval(expression, {"x": invocation.facts.x, **outputs}) for outputs in (wanted, got)
            )
            if actual != value and len(repr(value)) < _MAX_VALUE_CHARACTERS:
                return re.sub(r"\binf\b(?!')", 'float("inf")', f"assert {expression} == {value!r}, {name}")
    return None


def _expressions(
    got: Mapping[str, np.ndarray],
    wanted: Mapping[str, np.ndarray],
    fixed: set[str],
    invariants: Iterable[str],
) -> Iterator[tuple[str, str]]:
    """Expressions with one right value, the most telling first, each after the message for its assertion.

    NaNs are left out, since they equal nothing.
    """
    for name, output in wanted.items():
        if name in fixed and 0 < output.size <= _MAX_LISTED_ELEMENTS and not keys.is_nan(output).any():
            yield name, f"{name}.tolist()"
    yield from ((f"{name}.shape", f"tuple({name}.shape)") for name in wanted)
    for name, output in wanted.items():
        with np.errstate(invalid="ignore"):
            at = first_true((got[name] != output) & ~keys.is_nan(output)) if name in fixed else None
        if at is not None:
            element = f"{name}[{', '.join(map(str, np.unravel_index(at, output.shape))) or '()'}].item()"
            yield element, element
    yield from ((f"({', '.join(wanted)})", expression) for expression in invariants)
