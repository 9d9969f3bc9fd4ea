"""The host's side of each strategy but the radix sort.

Each leaves its outputs in the call, with `room` for that many uniques, and returns the true number.
"""

from __future__ import annotations

from typing import NamedTuple

from ..plan import Facts
from . import tuning
from .call import Call

_THREADS = 512
_TABLE_THREADS = 1024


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
    call.open_control(min(4 * call.gpu.processors, _TABLE_THREADS))
    top, flags, distinct = call.receive(
        call.launch_together(call.kernel("survey", "survey"), matrix.rows, _THREADS)
    )
    row_bytes, positions = matrix.columns * matrix.codec.width, wants.inverse or wants.first
    distinct = 0 if matrix.wide else min(distinct, matrix.rows)  # it saw only a prefix; a table is cheap here
    facts = Facts(matrix.rows, row_bytes, top + 1, bool(flags & 2), bool(flags & 8), distinct, positions)
    return Survey(facts, bool(flags & 1), bool(flags & 4), bool(flags & 16))


def single(call: Call, merge_only: bool = False) -> int:
    """One launch, in which the device surveys and chooses for itself."""
    job, matrix, wants = call.job, call.matrix, call.wants
    rows, flat = matrix.rows, matrix.columns == 1
    call.open_inverse()
    call.open_outputs(rows)
    blocks = -(-rows // _THREADS)
    status, keys = (4 * blocks + 15) & ~15, (rows * matrix.key_bytes + 15) & ~15
    ids = (rows * matrix.index_bytes + 15) & ~15 if wants.inverse or wants.first or not flat else 0
    room = keys if flat and job.capacity >= rows else 2 * keys  # the values can serve as the second buffer
    job.status = at = call.open_control(min(blocks, _THREADS), status + room + 2 * ids)
    job.keys0 = job.tally = at = at + status
    job.keys1 = at + keys if room > keys else job.values
    if ids:
        job.ids0, job.ids1 = at + room, at + room + ids
        if wants.first or (matrix.codec.floating and not flat):
            job.earliest, room = at + room, min(room, 2 * ids)
    if not merge_only:
        job.bins, job.shortcut, job.shared_words = (
            min(room // matrix.index_bytes, 1 << 22),
            1,
            tuning.POOL_BYTES // 4,
        )
    return call.receive(
        call.launch_together(call.kernel("single", "single"), rows, _THREADS, tuning.POOL_BYTES)
    )[0]


def runs(call: Call, room: int) -> int:
    rows = call.matrix.rows
    call.open_inverse()
    call.open_outputs(room)
    call.job.status = call.open_control(0, run_status_bytes(rows))
    return call.receive(call.launch_together(call.kernel("runs", "runs_given"), rows // 2 + 1, _THREADS))[0]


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
    slots = int(tuning.SLOTS_PER_UNIQUE * room) + 2048
    call.open_inverse()
    call.open_outputs(room)
    # Where rows that tie can differ, which of them stands for the rest must not depend on timing.
    _tables = _open_tables(
        call, slots + 1, wants.counts or wants.inverse, wants.first or not (found.plain or found.unpackable)
    )
    keys, ids = (room * matrix.key_bytes + 15) & ~15, (room * matrix.index_bytes + 15) & ~15
    _memory, at = call.scratch(2 * (keys + ids) + 8 * (slots + 1))
    job.keys0, job.keys1, job.ids0, job.ids1 = at, at + keys, at + 2 * keys, at + 2 * keys + ids
    job.slots, job.bins, job.shared_words = at + 2 * (keys + ids), slots, tuning.POOL_BYTES // 4
    total, failed, _ = call.receive(
        call.launch_together(call.kernel("hash", "hash"), matrix.rows, _THREADS, tuning.POOL_BYTES)
    )
    return 4 * room if failed else total


def _open_tables(call: Call, bins: int, tally: bool, earliest: bool) -> object:
    length = bins * call.matrix.index_bytes
    memory, at = call.scratch(length * (tally + earliest))
    call.job.tally, call.job.earliest = at * tally, (at + length * tally) * earliest
    return memory


def run_status_bytes(rows: int) -> int:
    return 4 * (rows // _THREADS + 1)
