"""The one argument of every kernel, as `job.cuh` declares it."""

from __future__ import annotations

import ctypes

_FIELDS = """
    input rows columns row_step column_step
    sign limit odd_nan paired split_nan
    values counts first capacity
    inverse control mailbox ticket
    keys0 keys1 ids0 ids1 ranks tally earliest slots bins shared_words seed status histograms step shortcut
    source_values source_counts source_first source_capacity
    order total fill0 fill1 first_fill
"""


class Job(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in _FIELDS.split())


def control_bytes(blocks: int) -> int:
    """Room for a Control with a Partial for each block, as a multiple of 16."""
    return 2560 + 208 * blocks
