"""Finds an operator by its name or SPEC: built in, registered by a package, or defined in a file."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

from ..contract import OPERATORS, Operator
from . import search_path
from .sources import import_source, is_file

GROUP = "uniqbench.operators"


class UnknownOperatorError(ValueError):
    """A name or SPEC that leads to no operator."""


@functools.cache
def registered() -> dict[str, list[str]]:
    """The SPECs that packages register under each name. Imports none of them."""
    from importlib.metadata import entry_points

    found: dict[str, list[str]] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        found.setdefault(point.name, []).append(f"{point.module}:{point.attr}")
    return found


def names() -> tuple[str, ...]:
    """The built-in operators, then the registered ones."""
    return tuple(dict.fromkeys((*OPERATORS, *registered())))


def find_operator(spec: str) -> Operator:
    return OPERATORS.get(spec) or import_definition(spec).operator


def import_definition(spec: str) -> Any:
    """The class that defines an operator which is not built in."""
    if ":" in spec or is_file(spec):
        return _import(spec)
    if spec not in registered():
        raise UnknownOperatorError(
            f"no operator named {spec!r}; choose from {', '.join(names())}, or write path/file.py:Class"
        )
    target, *duplicates = registered()[spec]
    if duplicates:
        raise UnknownOperatorError(
            f"several packages register the operator {spec!r}: {target}, {', '.join(duplicates)}"
        )
    definition = _import(target)
    if definition.operator.name != spec:
        raise UnknownOperatorError(
            f"{target} is registered as {spec!r}, but defines {definition.operator.name!r}"
        )
    return definition


def _import(spec: str) -> Any:
    source, _, name = spec.rpartition(":")
    if not source or not name.isidentifier():
        raise UnknownOperatorError(
            f"{spec!r} names no class: write path/file.py:Class or package.module:Class"
        )
    try:
        with contextlib.redirect_stdout(sys.stderr):  # stdout may be carrying JSON
            definition: Any = getattr(import_source(source, is_operator=True), name, None)
    except ImportError as error:
        raise UnknownOperatorError(str(error)) from error
    if not isinstance(definition, type) or not hasattr(definition, "operator"):
        raise UnknownOperatorError(f"{source} has no class {name!r} that declares an `operator`")
    if definition.operator.name in OPERATORS:
        raise UnknownOperatorError(
            f"{spec} defines {definition.operator.name!r}, which is a built-in operator's name"
        )
    classes = (definition, definition.operator.options_type, definition.operator.result_type)
    search_path.operator_modules.update(each.__module__ for each in classes)
    return definition
