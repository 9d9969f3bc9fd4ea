"""Implementations that other packages register through an entry point."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from .. import conventions
from ..arrays import LIBRARIES
from ..capabilities import Backend, Implementation, Support
from ..contract import DEVICES
from .functions import as_implementation
from .operators import find_operator
from .operators import names as operator_names
from .signatures import STYLES

GROUP = "uniqbench.implementations"


class PluginError(Exception):
    """Why a plugin cannot be used."""


@functools.cache
def installed() -> dict[str, list[EntryPoint]]:
    """The entry points that claim each name. Reads every package's metadata, but imports none."""
    found: dict[str, list[EntryPoint]] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        found.setdefault(point.name, []).append(point)
    return found


def source(name: str) -> str:
    """The entry points registered under `name`, each with its package."""
    return " and ".join(f"{p.value} of {p.dist.name if p.dist else 'a package'}" for p in installed()[name])


def load(name: str) -> Implementation:
    point, *others = installed()[name]
    if others:
        raise PluginError("several packages register this name; uninstall or rename all but one")
    if not re.fullmatch(r"[\w-]+", name):
        raise PluginError("a name may only have letters, digits, _ and -")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # stdout may be carrying JSON
            target = point.load()
        return _implementation(name, target, point.attr)
    except (Exception, SystemExit) as error:
        raise PluginError(f"{type(error).__name__}: {error}") from error


def _implementation(name: str, target: object, attribute: str) -> Implementation:
    if isinstance(target, Implementation):
        _check(target)
        return dataclasses.replace(target, name=name, origin="user")
    if not callable(target):
        raise TypeError(f"it is a {type(target).__name__}, not an Implementation or a function")
    # Wrapped, since a reproducer imports an unwrapped function by its SPEC, which a plugin does not have.
    return as_implementation(name, target, attribute, None, _style(target), wrap=functools.partial)


def _style(function: Callable[..., Any]) -> str:
    """An entry point cannot pass `--style`, so the parameters' names decide."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return "torch"
    return "numpy" if "axis" in parameters or "ar" in parameters else "torch"


def _check(implementation: Implementation) -> None:
    """Rejects a bad declaration now, since it would otherwise fail later and far from its cause."""
    _require_known("style", implementation.style, STYLES)
    for device, backend in implementation.backends.items():
        _require_known("device", device, DEVICES)
        if not isinstance(backend, Backend):
            raise TypeError(f"its entry for {device} is a {type(backend).__name__}, not a Backend")
        _require_known("library", backend.library, LIBRARIES)
        for op, support in backend.operators.items():
            _require_known("operator", op, operator_names())
            operator = find_operator(op)
            if not isinstance(support, Support):
                raise TypeError(f"its entry for {op} is a {type(support).__name__}, not a Support")
            for dtype in support.dtypes:
                _require_known(f"dtype of {op}", dtype, operator.dtypes)
            for option in frozenset() | support.options:
                _require_known(f"option of {op}", option, sorted(operator.options))
            conventions.parse(support.conventions, operator)


def _require_known(what: str, name: str, known: Any) -> None:
    if name not in known:
        raise ValueError(f"no {what} named {name!r}; choose from {', '.join(known)}")
