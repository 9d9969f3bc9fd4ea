"""`unique_consecutive`: marks the head of each run, and then numbers the runs."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import Options, Result

from .common import as_rows, differ, entries_at, output, tiles

SMALL = 1024
PARALLEL = 65_536
THREADS = 6
TILE = 512
SCAN_TILE = 4096
COLUMN_BLOCK = 32


def unique_consecutive(x: np.ndarray, options: Options) -> Result:
    heads = choose_path(as_rows(x, options.dim))
    starts = np.flatnonzero(heads).astype(np.intp)
    counts = np.diff(starts, append=len(heads)).astype(np.intp)
    return Result(
        entries_at(x, options.dim, starts),
        output(options.return_inverse, number_runs(heads), x.shape if options.dim is None else -1),
        output(options.return_counts, counts),
    )


def choose_path(rows: np.ndarray) -> np.ndarray:
    if rows.shape[1] > COLUMN_BLOCK:
        return mark_wide_rows(rows)
    if len(rows) <= SMALL:
        return mark_serially(rows)
    if len(rows) < PARALLEL:
        return mark_in_tiles(rows)
    return mark_in_parts(rows)


def mark_serially(rows: np.ndarray) -> np.ndarray:
    heads = np.ones(len(rows), bool)
    heads[1:] = differ(rows[1:], rows[:-1])
    return heads


def mark_wide_rows(rows: np.ndarray) -> np.ndarray:
    """Compares whole blocks of columns, and then the columns that are left."""
    heads = np.arange(len(rows)) == 0
    whole = rows.shape[1] - rows.shape[1] % COLUMN_BLOCK
    heads[1:] |= differ(rows[1:, :whole], rows[:-1, :whole])
    heads[1:] |= differ(rows[1:, whole:], rows[:-1, whole:])
    return heads


def mark_in_tiles(rows: np.ndarray) -> np.ndarray:
    """As on a GPU: a tile's first entry is compared with the last of the tile before."""
    heads = np.ones(len(rows), bool)
    heads[1:] = differ(rows[1:], rows[:-1])
    borders = np.arange(TILE, len(rows), TILE)
    heads[borders] = True
    heads[borders] &= differ(rows[borders], rows[borders - 1])
    return heads


def mark_in_parts(rows: np.ndarray) -> np.ndarray:
    """Each thread marks its part alone. Then the runs that cross a border are joined."""
    heads = np.ones(len(rows), bool)
    shares = tiles(len(rows), -(-len(rows) // THREADS))
    for start, stop in shares:
        part = rows[start:stop]
        heads[start:stop][1:] = differ(part[1:], part[:-1])
    borders = np.array([start for start, _ in shares[1:]])
    heads[borders] &= differ(rows[borders], rows[borders - 1])
    return heads


def number_runs(heads: np.ndarray) -> np.ndarray:
    """A prefix sum in two levels: within each tile, and over the tiles' totals."""
    padded = np.pad(heads, (0, -len(heads) % SCAN_TILE)).reshape(-1, SCAN_TILE)
    within = np.cumsum(padded, axis=1, dtype=np.uint16)
    before = np.cumsum(within[:, -1], dtype=np.intp) - within[:, -1]
    numbers = within.astype(int)
    numbers += before[:, None]
    return numbers.reshape(-1)[: len(heads)] - 1
