"""Launch shapes and sizes. They were measured on an H100, and fit every device from sm_75 on."""

from __future__ import annotations

from typing import NamedTuple


class Sweep(NamedTuple):
    """The shape of a radix pass."""

    threads: int
    items: int
    """Keys a thread."""
    blocks: int
    """Resident blocks a multiprocessor, which caps the registers."""
    carried: bool
    """Whether row numbers travel with the keys."""


SWEEPS = {
    (4, False): Sweep(512, 16, 2, False),
    (4, True): Sweep(384, 16, 2, True),
    (8, False): Sweep(384, 16, 2, False),
    (8, True): Sweep(384, 16, 2, True),
}
"""By the bytes of the wider of key and row number, and by `carried`."""

BULK_SWEEPS = {
    (4, False): Sweep(512, 16, 2, False),
    (4, True): Sweep(512, 8, 2, True),
    (8, False): Sweep(512, 8, 2, False),
    (8, True): Sweep(512, 8, 2, True),
}
"""The same, inside `bulk`."""

BULK_POOL_BYTES = 32 << 10
"""Dynamic shared memory for a tile of either of its sorts."""

BULK_ROWS = 1 << 17
"""From here on, `bulk` beats `single`."""

WIDE_INDEX_ROWS = 1 << 30
"""From here on, row numbers have 64 bits; below, two of their 32 are free for look-back."""

GROUPED_SCATTER_ROWS = 2 << 20
"""From here on, the inverse outgrows the L2 cache, and is written in two steps."""

ESTIMATE_MARGIN = 1.2
"""Room for the survey's estimate of the uniques, whose standard error is 4.6%."""

SLOTS_PER_UNIQUE = {True: 2.0, False: 1.4}
"""By whether slots hold exact keys. If not, the table shares the L2 cache with the rows it compares."""

THREADS = 512
"""A block of most kernels, which declare it too."""

POOL_BYTES = 16 << 10
"""Dynamic shared memory for a tally's cache or a merge's tiles."""

KEPT_FACTOR, KEPT_UNIQUES = 8, 1024
"""A result stays in a buffer with room for at most this many times its uniques, or this many in all."""


def is_wasteful(capacity: int, uniques: int) -> bool:
    return capacity > KEPT_FACTOR * uniques and capacity > KEPT_UNIQUES


def frac_blocks(length: int) -> int:
    """For `length` bytes."""
    return -(-length // (256 * 32))
