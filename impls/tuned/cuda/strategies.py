"""The host's side of each strategy but the radix sort. Each leaves its outputs in the call and returns their length."""

from __future__ import annotations

from typing import NamedTuple

from ..keys import PACKED_COLUMNS
from ..plan import Facts
from . import tuning
from .call import Call

_THREADS = 512


class Survey(NamedTuple):
    facts: Facts
    whole: bool
    """Whether rows tie exactly when their packed keys do; unlike `facts.exact`, NaNs do not spoil it."""
    unpackable: bool


def survey(call: Call) -> Survey:
    """Leaves the layout on the device. What it returns means nothing if the host is not to wait."""
    matrix, wants = call.matrix, call.wants
    call.open_control(call.most_blocks)
    ticket = call.launch_together(call.kernel("survey", "survey"), matrix.rows, _THREADS)
    top, flags, distinct = call.receive(ticket)
    if (
        matrix.columns > PACKED_COLUMNS
    ):  # only the packed columns were seen, and a table costs little beside the rows
        distinct = 0
    row_bytes, positions = matrix.columns * matrix.codec.width, wants.inverse or wants.first
    facts = Facts(
        matrix.rows,
        row_bytes,
        top + 1,
        bool(flags & 2),
        bool(flags & 8),
        min(distinct, matrix.rows),
        positions,
    )
    return Survey(facts, bool(flags & 1), bool(flags & 4))


def single(call: Call, merge_only: bool = False) -> int:
    """One launch, in which the device surveys and chooses for itself."""
    job, matrix, wants = call.job, call.matrix, call.wants
    rows, flat = matrix.rows, matrix.columns == 1
    kernel, work = call.kernel("single", "single"), max(rows, rows * matrix.columns // 8)
    call.open_inverse()
    call.open_outputs(call.capacity_for(rows))
    status, keys = _aligned(16 * (rows // _THREADS + 1)), _aligned(rows * call.key_bytes)
    ids = _aligned(rows * call.index_bytes) if wants.inverse or wants.first or not flat else 0
    spare = 0 if flat and job.capacity >= rows else keys  # else the values can serve as the second buffer
    blocks = call.blocks_together(kernel, work, _THREADS, tuning.POOL_BYTES)
    job.status = at = call.open_control(blocks, status + keys + spare + 2 * ids)
    job.keys0 = job.tally = at = at + status
    job.keys1 = at + keys if spare else job.values
    room = keys + spare
    if ids:
        job.ids0, job.ids1 = at + room, at + room + ids
        if wants.first or (matrix.codec.floating and not flat):
            job.earliest, room = at + room, min(room, 2 * ids)
    job.bins = 0 if merge_only else min(room // call.index_bytes, 1 << 24)
    job.shortcut, job.shared_words = not merge_only, tuning.POOL_BYTES // 4
    return call.receive(call.launch_together(kernel, work, _THREADS, tuning.POOL_BYTES))[0]


def runs(call: Call, most_uniques: int) -> int:
    matrix = call.matrix
    call.open_inverse()
    call.open_outputs(call.capacity_for(most_uniques))
    call.job.status = call.open_control(0, run_status_bytes(matrix.rows))
    work = max(matrix.rows // 2 + 1, matrix.rows * matrix.columns // 8)
    return call.receive(call.launch_together(call.kernel("runs", "runs_given"), work, _THREADS))[0]


def dense(call: Call, found: Survey) -> int:
    job, bins = call.job, found.facts.bins
    call.open_inverse()
    call.open_outputs(call.capacity_for(bins))
    _tables = _open_tables(call, bins, True, call.wants.first or not found.unpackable)
    shared = -(-4 * bins // tuning.POOL_BYTES) * tuning.POOL_BYTES
    if shared > call.gpu.shared_bytes:
        shared = tuning.POOL_BYTES
    job.bins, job.shared_words = bins, shared // 4
    return call.receive(
        call.launch_together(call.kernel("dense", "dense"), max(job.rows, bins), 1024, shared)
    )[0]


def hashed(call: Call, found: Survey) -> int:
    """Tries a table for the estimated number of uniques, then larger ones while they overflow."""
    rows = call.matrix.rows
    room = min(rows, found.facts.distinct * 5 // 4 + 64 if found.facts.distinct else rows)
    slots = max(tuning.SLOTS_PER_UNIQUE * found.facts.distinct, 3 * room // 2) + 2048
    while (total := _hash_once(call, found, room, slots)) is None:
        room, slots = min(rows, 4 * room), 4 * slots
    return total


def _hash_once(call: Call, found: Survey, room: int, slots: int) -> int | None:
    job, wants, matrix = call.job, call.wants, call.matrix
    call.open_inverse()
    call.open_outputs(room)
    # Floats that tie may differ in their bits, so which row stands for them must not depend on timing.
    earliest = wants.first or (not found.unpackable and (found.facts.exact or matrix.codec.floating))
    _tables = _open_tables(call, slots + 1, wants.counts or wants.inverse, earliest)
    keys, ids = _aligned(room * call.key_bytes), _aligned(room * call.index_bytes)
    _memory, at = call.scratch(2 * (keys + ids) + 8 * (slots + 1))
    job.keys0, job.keys1, job.ids0, job.ids1 = at, at + keys, at + 2 * keys, at + 2 * keys + ids
    job.slots, job.bins, job.shared_words = at + 2 * (keys + ids), slots, tuning.POOL_BYTES // 4
    work = max(matrix.rows, matrix.rows * matrix.columns // 8)
    total, failed, _ = call.receive(
        call.launch_together(call.kernel("hash", "hash"), work, _THREADS, tuning.POOL_BYTES)
    )
    return None if failed else total


def _open_tables(call: Call, bins: int, tally: bool, earliest: bool) -> object:
    length = _aligned(bins * call.index_bytes)
    memory, at = call.scratch(length * (tally + earliest))
    call.job.tally, call.job.earliest = at * tally, (at + length * tally) * earliest
    return memory


def run_status_bytes(rows: int) -> int:
    return 16 * (rows // (2 * _THREADS) + 1)


def _aligned(length: int) -> int:
    return (length + 15) & ~15
