"""Turns a SPEC into an implementation: a registered name, `package.module:function` or `file.py:function`.

A function's conventions follow its name, each after a plus: `file.py:function+aten+int32`.
"""

from __future__ import annotations

import functools
from typing import Any

from .. import registry
from ..capabilities import Implementation
from ..registry import UnknownImplementationError
from .functions import as_implementation
from .operators import UnknownOperatorError, find_operator
from .signatures import STYLES
from .sources import import_source, is_file


def load(spec: str, *, op: str | None = None, style: str = "torch") -> Implementation:
    """The implementation that `spec` names. `op` (a name or SPEC) and `style` describe a plain function.

    Without `op`, the function's name chooses the operator; the implementation's summary says which.
    """
    try:
        operator = None if op is None else find_operator(op)
    except UnknownOperatorError as error:
        raise UnknownImplementationError(str(error)) from error
    if style not in STYLES:
        raise UnknownImplementationError(f"no style named {style!r}; choose from {', '.join(STYLES)}")
    if not is_function(spec):
        return registry.get(spec)
    source, name = split(spec)
    function = _function(source, name)
    conventions = spec.rpartition(":")[2].split("+")[1:]
    try:
        return as_implementation(spec, function, name, operator, style, conventions)
    except (TypeError, ValueError) as error:
        raise UnknownImplementationError(f"{spec}: {error}") from error


def is_function(spec: str) -> bool:
    """Whether `spec` points at a function rather than naming a registered implementation."""
    return ":" in spec or is_file(spec)


def split(spec: str) -> tuple[str, str]:
    """The module or file, and the function's name in it."""
    source, _, rest = spec.rpartition(":")
    name = rest.partition("+")[0]
    if not source or not all(part.isidentifier() for part in name.split(".")):
        raise UnknownImplementationError(
            f"{spec!r} names no function: write path/file.py:function or package.module:function"
        )
    return source, name


def function_name(spec: str) -> str | None:
    """The name of what `spec` points at, unless that is built in. Imports nothing."""
    if is_function(spec):
        return spec.rpartition(":")[2].partition("+")[0]
    if registry.is_built_in(spec):
        return None
    from .plugins import installed

    return next((point.value.rpartition(":")[2] for point in installed().get(spec, ())), None)


def _function(source: str, name: str) -> Any:
    try:
        function = functools.reduce(getattr, name.split("."), import_source(source))
    except ImportError as error:
        raise UnknownImplementationError(str(error)) from error
    except AttributeError:
        raise UnknownImplementationError(f"{source} has no function named {name!r}") from None
    if not callable(function):
        raise UnknownImplementationError(f"{source}:{name} is a {type(function).__name__}, not a function")
    return function
