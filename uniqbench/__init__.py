"""Validate, benchmark and outrun the `unique` tensor operator. Importing this loads no framework."""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _import_hook
from .impls.lazy_import import import_module as _import_module

__version__ = "0.3.0"
__all__ = ["count_unique", "frac", "reduce_by_key", "unique", "unique_consecutive", "unique_segments"]

if TYPE_CHECKING:
    from . import accel as accel
    from . import numpy as numpy
    from . import torch as torch
    from ._overloads import count_unique, frac, reduce_by_key, unique, unique_consecutive, unique_segments
else:
    from ._api import count_unique, frac, reduce_by_key, unique, unique_consecutive, unique_segments

    def __getattr__(name: str) -> object:
        """These are imported on first use, since they load frameworks."""
        if name in ("accel", "numpy", "torch"):
            return _import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# An exported program needs its operators to exist when it is loaded, before any call of ours.
_import_hook.import_after("torch", f"{__name__}.torch")
# threadpoolctl limits only the libraries that are loaded when the limit is set.
_import_hook.import_after("threadpoolctl", f"{__name__}.impls.tuned.cpu.threadpoolctl_plugin")
