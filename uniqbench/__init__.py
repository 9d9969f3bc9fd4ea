"""Validate, benchmark and outrun the `unique` tensor operator. Importing this loads no framework."""

from __future__ import annotations

from ._api import frac, unique, unique_consecutive

__version__ = "0.1.0"
__all__ = ["frac", "unique", "unique_consecutive"]
