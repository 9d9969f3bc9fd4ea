"""Helpers for checking outputs, and for wording what is wrong with them."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import Violation
from . import keys as k


def check_shape(name: str, output: np.ndarray | None, wanted: tuple[int, ...]) -> None:
    if output is not None and output.shape != wanted:
        raise Violation("shape", f"{name}: got shape {output.shape}, expected {wanted}")


def check_equal(law: str, got: np.ndarray | None, wanted: np.ndarray, name: str = "") -> None:
    """Compares the output `name`, or the one that `law` is named after, with its flat expected value."""
    if got is not None and (at := first_true(got.reshape(-1) != wanted)) is not None:
        raise Violation(law, f"{name or law}[{at}] is {got.flat[at]}, expected {wanted[at]}")


def first_true(flags: np.ndarray) -> int | None:
    return int(flags.argmax()) if flags.any() else None


def number(element: Any) -> str:
    """One element, for a message. NaNs print alike, so any but the usual one shows its bits."""
    value = element.item()
    if value == value or element.dtype.kind == "c":
        return str(value)
    if element.tobytes() == np.array(np.nan).astype(element.dtype).tobytes():
        return "nan"
    return f"nan({k.bits_of(np.asarray(element)).item():#x})"


def show(x: np.ndarray, dim: int | None, position: int) -> str:
    """One entry, for a message."""
    row = k.entries(x, dim)[position]
    shown = ", ".join(number(element) for element in row[:8]) + (", ..." if len(row) > 8 else "")
    return shown if dim is None else f"[{shown}]"
