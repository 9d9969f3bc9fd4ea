"""Loads the C++ extension. That imports neither NumPy nor torch."""

from __future__ import annotations

import importlib
from typing import Any

from .cgroups import cpu_quota

try:
    native: Any = importlib.import_module("._native", __package__)
except ModuleNotFoundError:
    raise RuntimeError(
        "tuned's C++ extension is not built for this Python: install uniqbench with pip, "
        "or run `make install` in its checkout"
    ) from None

if quota := cpu_quota():
    native.set_cpu_quota(quota)
