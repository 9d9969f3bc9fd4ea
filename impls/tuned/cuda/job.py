"""The one argument of every kernel, as `job.cuh` declares it."""

from __future__ import annotations

import ctypes

from ..keys import PACKED_COLUMNS

_FIELDS = """
    input rows columns row_step column_step
    sign limit odd_nan paired split_nan
    values counts first capacity staged
    inverse control mailbox ticket
    keys0 keys1 ids0 ids1 ranks tally earliest slots bins shared_words seed status histograms step shortcut
    source_values source_counts source_first source_capacity
    order total fill0 fill1 first_fill
"""


class Job(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in _FIELDS.split())


def aligned(length: int) -> int:
    return (length + 15) & ~15


def control_bytes(blocks: int, columns: int) -> int:
    """Room for a Control that this many blocks can survey into."""
    return aligned(192 + 8 * blocks * (2 + 3 * min(columns, PACKED_COLUMNS)))
