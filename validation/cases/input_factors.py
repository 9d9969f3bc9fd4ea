"""How an operator adds the factors of its further inputs to the covering array."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from uniqbench.impls.capabilities import Support

from .covering import Row
from .model import Case
from .sampler import Sampler

Levels = Mapping[str, tuple[Any, ...]]
"""For each factor, its levels, the plainest first."""
MAX_PAIRED_ELEMENTS = 600_000
"""A level that makes a further input larger than this is tried once at that size, and is not paired."""
MERGE_NANS = ("equal_nan", True)
"""The level of the factor `option` under which NaNs with different bits must merge."""


class InputFactors:
    """Declares no factor. Each one that a subclass declares is crossed with size, and counts in the coverage.

    At most sizes it is also paired with the other declared factors, and with the first input's main ones.
    """

    probed: tuple[str, ...] = ()
    """The factors of which a kernel may refuse some levels. Small calls learn which."""
    masking: tuple[str, ...] = ()
    """The factors that prefer their first level, since the others can hide a fault or cost more."""
    common: Mapping[str, tuple[Any, ...]] = {}
    """For a factor with many levels, those that are paired at every size. The rest are paired at a few."""
    traps: Sequence[Row] = ()
    """Combinations of levels that are tried at every size."""
    at_borders: Mapping[str, tuple[Any, ...]] = {}
    """The levels that the `borders` cases take in turn. Any other factor has its first level there."""
    divide: Callable[[Case, np.ndarray], Case] | None = None
    """If the further inputs divide a 1-d first one into segments: the case with these inner offsets."""

    def levels(self, support: Support) -> Levels:
        return {}

    def elements_per_entry(self, factor: str, level: Any) -> int:
        """The least that this level gives a further input for each entry of the first. It limits the size."""
        return 1

    def has_conflict(self, row: Row, max_length: int) -> bool:
        """Whether two levels rule each other out. `row` may lack any factor, and may hold the shared ones."""
        return False

    def combinations(self, levels: Levels, max_length: int) -> Iterable[Row]:
        """The combinations of more than two levels to try at each size that gets pairs."""
        return ()

    def apply(self, case: Case, row: Row, sampler: Sampler) -> Case:
        """Changes a case, whose further inputs came from `other_inputs`, to have the row's levels."""
        return case
