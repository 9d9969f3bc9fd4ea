"""The host's side of the survey, and of the strategies that use a table.

Each leaves its outputs in the call, with `room` for that many uniques, and returns the true number.
"""

from __future__ import annotations

import secrets
from typing import NamedTuple

from ..plan import Facts
from . import tuning
from .call import Call
from .job import aligned
from .tuning import THREADS

_TABLE_THREADS = 1024
_BUCKET = 16  # as in sample_sort.cuh
_SEED = secrets.randbits(64)  # no result depends on it; it keeps prepared keys from colliding


class Survey(NamedTuple):
    facts: Facts
    whole: bool
    """Whether rows tie exactly when their packed keys do; unlike `facts.exact`, NaNs do not spoil it."""
    unpackable: bool
    """Whether a key gives back its row."""
    plain: bool
    """Whether rows that tie are the same bit for bit."""


def survey(call: Call) -> Survey:
    """Leaves the layout on the device. What it returns means nothing if the host is not to wait."""
    matrix, wants = call.matrix, call.wants
    call.job.status = call.open_control(min(4 * call.gpu.processors, THREADS), 4 * THREADS)  # the sketch
    ticket = call.launch_together(call.kernel("survey", "survey"), matrix.rows, THREADS)
    call.open_inverse()  # while the device works
    top, flags, distinct = call.receive(ticket)
    row_bytes, positions = matrix.columns * matrix.codec.width, wants.inverse or wants.first
    if matrix.wide:  # it saw only a prefix, so leave room enough that one retry usually serves
        distinct = max(distinct, matrix.rows // 5 + 1)
    distinct = min(distinct, matrix.rows)
    facts = Facts(matrix.rows, row_bytes, top + 1, bool(flags & 2), bool(flags & 8), distinct, positions)
    return Survey(facts, bool(flags & 1), bool(flags & 4), bool(flags & 16))


def dense(call: Call, found: Survey, room: int) -> int:
    job, bins = call.job, found.facts.bins
    call.open_inverse()
    call.open_outputs(room)
    _tables = _open_tables(call, bins, True, call.wants.first or not found.unpackable)
    shared = -(-4 * bins // tuning.POOL_BYTES) * tuning.POOL_BYTES
    if shared > call.gpu.shared_bytes:
        shared = tuning.POOL_BYTES
    job.bins, job.shared_words = bins, shared // 4
    return call.receive(
        call.launch_together(call.kernel("dense", "dense"), max(job.rows, bins), _TABLE_THREADS, shared)
    )[0]


def bitmap(call: Call, found: Survey, room: int) -> int:
    job, cells = call.job, -(-found.facts.bins // 32)
    call.open_inverse()
    call.open_outputs(room)
    _tables = _open_tables(call, room, call.wants.counts, call.wants.first or not found.unpackable)
    _cells, job.slots = call.scratch(8 * cells)
    job.bins, job.shared_words = cells, tuning.POOL_BYTES // 4
    kernel = call.kernel("bitmap", "bitmap")
    return call.receive(
        call.launch_together(kernel, max(job.rows, cells), _TABLE_THREADS, tuning.POOL_BYTES)
    )[0]


def hashed(call: Call, found: Survey, room: int) -> int:
    """If the table overflows, it returns more than `room`, but not the true number."""
    job, wants, matrix = call.job, call.wants, call.matrix
    slots = int(tuning.SLOTS_PER_UNIQUE[found.facts.exact] * room) + 2048
    call.open_inverse()
    call.open_outputs(room)
    # Where rows that tie can differ, which of them stands for the rest must not depend on timing.
    _tables = _open_tables(
        call, slots + 1, wants.counts or wants.inverse, wants.first or not (found.plain or found.unpackable)
    )
    index = matrix.index_bytes
    buckets = room * 5 * index + (room // _BUCKET + 2) * (16 + 3 * index)  # as Buckets in sample_sort.cuh
    keys, ids, buckets = aligned(room * matrix.key_bytes), aligned(room * index), aligned(buckets)
    _memory, at = call.scratch(buckets + keys + ids + (8 if found.facts.exact else index) * (slots + 1))
    job.status, job.keys0, job.ids0, job.slots = (
        at,
        at + buckets,
        at + buckets + keys,
        at + buckets + keys + ids,
    )
    job.bins, job.shared_words, job.seed = slots, tuning.POOL_BYTES // 4, _SEED
    total, failed, _ = call.receive(
        call.launch_together(call.kernel("hash", "hash"), matrix.rows, THREADS, tuning.POOL_BYTES)
    )
    return 4 * room if failed else total


def _open_tables(call: Call, bins: int, tally: bool, earliest: bool) -> object:
    length = bins * call.matrix.index_bytes
    memory, at = call.scratch(length * (tally + earliest))
    call.job.tally, call.job.earliest = at * tally, (at + length * tally) * earliest
    return memory
