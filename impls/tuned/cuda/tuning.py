"""Launch shapes and sizes. They were measured on an H100, and fit every device from sm_75 on."""

from __future__ import annotations

from typing import NamedTuple


class SortShape(NamedTuple):
    threads: int
    items: int
    """Keys a thread."""
    blocks: int
    """Resident blocks a multiprocessor, which caps the registers."""


SORT_SHAPES = {
    (4, False): SortShape(512, 16, 2),
    (4, True): SortShape(384, 16, 2),
    (8, False): SortShape(384, 16, 2),
    (8, True): SortShape(384, 16, 2),
}
"""By the bytes of the wider of key and row number, and whether row numbers travel with the keys."""

WIDE_INDEX_ROWS = 1 << 30
"""From here on, row numbers have 64 bits; below, two of their 32 are free for look-back."""

GROUPED_SCATTER_ROWS = 2 << 20
"""From here on, the inverse outgrows the L2 cache, and is written in two steps."""

ESTIMATE_MARGIN = 1.2
"""Room for the survey's estimate of the uniques, whose standard error is 4.6%."""

SLOTS_PER_UNIQUE = {True: 2.0, False: 1.5}
"""By whether slots hold exact keys. If not, the table shares the L2 cache with the rows it compares."""


POOL_BYTES = 16 << 10
"""Dynamic shared memory for a tally's cache or a merge's tiles."""

KEPT_FACTOR, KEPT_UNIQUES = 8, 1024
"""A result stays in a buffer with room for at most this many times its uniques, or this many in all."""


def is_wasteful(capacity: int, uniques: int) -> bool:
    return capacity > KEPT_FACTOR * uniques and capacity > KEPT_UNIQUES
