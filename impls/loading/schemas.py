"""Reads the signature of a torch operator, such as `torch.ops.aten._unique2`, which `inspect` cannot see."""

from __future__ import annotations

import sys
from inspect import Parameter
from types import BuiltinFunctionType
from typing import Any

from ..contract import Operator


def _schema(function: Any) -> Any:
    """None for anything but an operator, or a built-in function of torch that is named after one."""
    torch = sys.modules.get("torch")
    if torch and isinstance(function, BuiltinFunctionType) and function.__module__ == "torch":
        function = getattr(torch.ops.aten, function.__name__, None)
    if not type(function).__module__.startswith("torch"):
        return None
    return getattr(getattr(function, "default", function), "_schema", None)


def parameters(function: Any) -> list[Parameter]:
    """Empty if the function has no schema."""
    return [
        Parameter(
            argument.name,
            Parameter.KEYWORD_ONLY if argument.kwarg_only else Parameter.POSITIONAL_OR_KEYWORD,
            default=argument.default_value if argument.has_default_value() else Parameter.empty,
        )
        for argument in getattr(_schema(function), "arguments", ())
    ]


def conventions(function: Any, operator: Operator) -> list[str]:
    """The conventions that the schema implies."""
    if (schema := _schema(function)) is None:
        return []
    implied = []
    if len(schema.returns) == 3 and "return_inverse" in operator.options:
        implied.append("aten")
    needs_dim = any(argument.name == "dim" and str(argument.type) == "int" for argument in schema.arguments)
    if needs_dim and "dim" in operator.options:
        implied.append("dim-only")
    return implied
