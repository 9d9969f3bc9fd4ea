"""A case as JSON, so that a stored finding can be replayed on other code."""

from __future__ import annotations

import dataclasses
import hashlib
import inspect
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from uniqbench.impls.contract import Operator, changed

from .edited import Edited
from .inputs import Drawn, Literal, Patched, Repeated
from .model import Case

_CLASSES = {kind.__name__: kind for kind in (Case, Drawn, Edited, Literal, Patched, Repeated)}
_PACKAGE = "uniqbench.validation."


def fingerprint(*cases: Case) -> str:
    """Equal for equal cases, in any process."""
    digest = hashlib.sha256()
    for case in cases:
        text = repr(dataclasses.replace(case, levels=()))
        digest.update(re.sub(r" at 0x[0-9a-f]+>", "", text).encode())
    return digest.hexdigest()[:12]


def encode(value: Any) -> Any:
    """Raises TypeError for a case that uses a generator or an option value of the user's own."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in _CLASSES.values():
        fields = {name: field for name, field in vars(value).items() if name != "levels"}
        return {type(value).__name__: _encode_items(fields.items())}
    if hasattr(value, "_field_defaults"):
        return {"options": _encode_items(changed(value).items())}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if inspect.isfunction(value) and value.__module__.startswith(_PACKAGE):
        return {"generator": [value.__module__, value.__name__]}
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"cannot store {value!r}")


def _encode_items(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {name: encode(value) for name, value in items}


def decode(stored: Any, operator: Operator) -> Case | None:
    """None if no case was stored, or if this release cannot build it."""
    try:
        case = _decode(stored, operator)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return case if isinstance(case, Case) else None


def _decode(value: Any, operator: Operator) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, operator) for item in value)
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "float":
        return float(content)
    if kind == "generator":
        function = getattr(sys.modules[content[0]], content[1])
        if not (inspect.isfunction(function) and function.__module__.startswith(_PACKAGE)):
            raise ValueError(f"{function!r} is not one of the validator's generators")
        return function
    build = operator.options_type if kind == "options" else _CLASSES[kind]
    return build(**{name: _decode(field, operator) for name, field in content.items()})
