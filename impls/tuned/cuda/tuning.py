"""Launch shapes and sizes. They were measured on an H100, and fit every device from sm_75 on."""

from __future__ import annotations

from typing import NamedTuple


class SortShape(NamedTuple):
    threads: int
    items: int
    """Keys a thread."""
    blocks: int
    """Resident blocks a multiprocessor, which caps the registers."""


SORT_SHAPES = {2: SortShape(384, 16, 2), 4: SortShape(384, 16, 2), 8: SortShape(384, 16, 2)}
"""By the bytes of a key."""

WIDE_INDEX_ROWS = 1 << 30
"""From here on, row numbers have 64 bits; below, two of their 32 are free for look-back."""

GROUPED_SCATTER_ROWS = 3 << 20
"""From here on, the inverse outgrows the L2 cache, and is written in two steps."""

SLOTS_PER_UNIQUE = 3
POOL_BYTES = 16 << 10
"""Dynamic shared memory for a tally's cache or a merge's tiles."""

KEPT_BYTES = 4096
"""A result is copied out of a buffer that is more than twice its size, unless that wastes less than this."""

EXTRA_DEFINES: tuple[str, ...] = ()
