"""Makes an implementation of a plain function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import conventions
from ..capabilities import Backend, Implementation, Support
from ..contract import OPERATORS, Function, Operator
from . import schemas
from .operators import find_operator, registered
from .signatures import STYLES, PlainFunction


def guess_operator(name: str) -> str:
    """The operator that a function's name suggests, the longest match first; else the first built-in one."""
    matches = [op.name for op in OPERATORS.values() if (op.nickname or op.name) in name.lower()]
    matches += [op for op in registered() if op in name.lower()]
    return max(matches, key=len, default=next(iter(OPERATORS)))


def as_implementation(
    label: str,
    function: Callable[..., Any],
    name: str,
    op: Operator | None,
    style: str,
    declared: Sequence[str] = (),
    wrap: Callable[[Function], Function] = lambda plain: plain,
) -> Implementation:
    """The implementation `label`. Without `op`, the function's `name` chooses the operator.

    Its conventions are those `declared`, those in its attribute `conventions`, and those of its torch schema.
    Raises TypeError if its signature cannot be satisfied, and ValueError for a bad convention.
    """
    if str(getattr(function, "__module__", "")).partition(".")[0] in ("numpy", "cupy"):
        style = "numpy"
    operator = op or find_operator(guess_operator(name))
    attribute = getattr(function, "__dict__", {}).get("conventions", ())
    names = (
        *declared,
        *([attribute] if isinstance(attribute, str) else attribute),
        *schemas.conventions(function, operator),
    )
    parsed = conventions.parse(tuple(dict.fromkeys(names)), operator)
    plain = PlainFunction(function, operator, STYLES[style], parsed)
    dtypes = [dtype for dtype in operator.dtypes if not dtype.startswith(plain.style.lacks)]
    operators = {operator.name: Support(wrap(plain), dtypes, plain.options, conventions=parsed.names)}
    backends = {device: Backend(library, operators) for device, library in plain.style.libraries.items()}
    summary = f"{operator.name}{'' if op else ' (chosen by its name)'}, in {style}'s signature"
    return Implementation(label, summary, "user", backends, plain.style.name)
