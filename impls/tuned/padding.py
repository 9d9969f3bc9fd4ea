"""The value that pads a result of fixed size."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ..arrays import numpy_dtype
from .keys import CODECS


def fill_words(value: Any, dtype: str) -> Any:
    """`value` as the words of one element of `dtype`. An integer dtype must hold it exactly."""
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    codec = CODECS[dtype]
    if not isinstance(number, numbers.Complex if codec.parts == 2 else numbers.Real):
        raise TypeError(f"fill_value must be a number that {dtype} can hold, not {value!r}")
    try:
        element = np.array([number], numpy_dtype(dtype))
    except (OverflowError, ValueError):
        element = None
    if element is None or (not codec.floating and element.item() != number):
        raise ValueError(f"fill_value {value!r} does not fit {dtype}")
    return element.view(f"u{codec.width}")
