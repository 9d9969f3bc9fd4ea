"""Validate, benchmark and outrun the `unique` tensor operator. Importing this loads no framework."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ._api import frac, unique, unique_consecutive

__version__ = "0.1.0"
__all__ = ["frac", "unique", "unique_consecutive"]

if TYPE_CHECKING:
    from . import numpy as numpy
else:

    def __getattr__(name: str) -> object:
        """`uniqbench.numpy` loads NumPy, so it is imported on first use."""
        if name == "numpy":
            return importlib.import_module(".numpy", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
