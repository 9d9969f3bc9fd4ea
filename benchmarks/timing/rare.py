"""Makes a few of an input's values occur only once, so that no part of the input gives the whole answer.

An entry is an element, or a slice along `dim`. The values are the input's own, so its range is kept.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from uniqbench.harness.workloads.generators import Data
from uniqbench.impls.contract import Array

_SAMPLE_SIZE = 4096
_MAX_RARE = 8
_UNIQUES_PER_RARE = 32
"""Among fewer uniques than this, making some of them rare would change the distribution."""


def words(x: Array) -> Array:
    """A view in a dtype that NumPy and CuPy both copy bit for bit."""
    return x.view(f"u{x.itemsize}") if x.itemsize <= 8 else x


def entries(x: Array, dim: int | None, xp: Any = np) -> Array:
    """A view with an entry at each index of its first axis."""
    if dim is not None:
        return xp.moveaxis(words(x), dim, 0)
    return words(x if x.flags.c_contiguous else x.T).reshape(-1)


def plant(x: Data, dim: int | None, rng: np.random.Generator, force: bool = False) -> list[int]:
    """Leaves a few of the less frequent entries with one occurrence each, in place. Returns their positions.

    The other occurrences become copies of the entry before them, which keeps sorted order and runs.
    An input with few uniques is left as it is, unless `force` is set.
    """
    rows = entries(x, dim)
    if len(rows) < 2 or not x.size:
        return []
    positions, counts = _sample_uniques(rows, rng)
    if len(positions) < _UNIQUES_PER_RARE and not force:
        return []
    # The first entry has none before it, and the extremes decide which strategy a kernel can use.
    protected = [0] if force else [0, *_extremes(rows, x.dtype)]
    less_frequent = rng.permutation(positions[counts <= np.median(counts)]).tolist()
    wanted = min(max(2, len(positions) // _UNIQUES_PER_RARE), _MAX_RARE)
    occurrences: list[Data] = []
    for position in dict.fromkeys([*less_frequent, *positions.tolist()]):
        if len(occurrences) < wanted and all(
            rows[position].tobytes() != rows[p].tobytes() for p in protected
        ):
            occurrences.append(_occurrences(rows, position))
    if not occurrences:
        return [_plant_in_constant(rows, rng)]
    kept = [int(found[-1]) for found in occurrences]
    everywhere = np.sort(np.concatenate(occurrences))
    starts_run = np.diff(everywhere, prepend=-1) > 1
    before_run = np.maximum.accumulate(np.where(starts_run, everywhere - 1, 0))
    rare_entries = rows[kept]
    rows[everywhere] = rows[before_run]
    rows[kept] = rare_entries
    return kept


def _sample_uniques(rows: Data, rng: np.random.Generator) -> tuple[Data, Data]:
    """For each distinct entry in a sample: a position that holds it, and its count in the sample."""
    positions = rng.choice(len(rows), min(len(rows), _SAMPLE_SIZE), replace=False)
    sample = np.ascontiguousarray(rows[positions]).reshape(len(positions), -1)
    as_bytes = sample.view(f"V{sample[0].nbytes}").reshape(-1)
    _, first, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    return positions[first], counts


def _extremes(rows: Data, dtype: np.dtype) -> list[int]:
    """The positions of the entries that hold the least and the greatest number, or a NaN."""
    numbers = rows.view(dtype)
    return [int(np.unravel_index(at, rows.shape)[0]) for at in (numbers.argmin(), numbers.argmax())]


def _occurrences(rows: Data, position: int) -> Data:
    """The ascending positions of the entries that equal the one at `position`."""
    first_column = rows
    while first_column.ndim > 1:
        first_column = first_column[:, 0]
    possible = np.flatnonzero(first_column == first_column[position])
    equal = (rows[possible] == rows[position]).all(axis=tuple(range(1, rows.ndim)))
    return np.union1d(possible[equal], [position])  # a complex NaN does not equal itself


def _plant_in_constant(rows: Data, rng: np.random.Generator) -> int:
    """Gives one entry of the second half a neighbouring value, and returns its position."""
    position = int(rng.integers(len(rows) // 2, len(rows)))
    changed = np.array(rows[position], order="C")
    changed.reshape(-1).view(np.uint8)[0] ^= 1
    rows[position] = changed
    return position
