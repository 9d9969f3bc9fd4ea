"""The host's side of each strategy but the radix sort.

Each leaves its outputs in the call, with `room` for that many uniques, and returns the true number.
"""

from __future__ import annotations

import secrets
from typing import NamedTuple

from ..plan import Facts
from . import tuning
from .call import Call, Wants
from .job import Job, control_bytes
from .matrix import Matrix

THREADS = 512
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
    call.open_control(min(4 * call.gpu.processors, _TABLE_THREADS))
    ticket = call.launch_together(call.kernel("survey", "survey"), matrix.rows, THREADS)
    call.open_inverse()  # while the device works
    top, flags, distinct = call.receive(ticket)
    row_bytes, positions = matrix.columns * matrix.codec.width, wants.inverse or wants.first
    distinct = 0 if matrix.wide else min(distinct, matrix.rows)  # it saw only a prefix; a table is cheap here
    facts = Facts(matrix.rows, row_bytes, top + 1, bool(flags & 2), bool(flags & 8), distinct, positions)
    return Survey(facts, bool(flags & 1), bool(flags & 4), bool(flags & 16))


class SingleLayout(NamedTuple):
    """Where `single` keeps what, as offsets into its scratch; 0 for nowhere. Its strategies overlap."""

    length: int
    status: int
    keys: int
    spare_keys: int
    ids: int
    spare_ids: int
    earliest: int
    bins: int

    def apply(self, job: Job, address: int) -> None:
        """Point the job at scratch that starts at `address`. Its values must be set."""
        _, status, keys, spare_keys, ids, spare_ids, earliest, job.bins = self
        job.control, job.status, job.shared_words = address, address + status, tuning.POOL_BYTES // 4
        job.keys0 = job.tally = address + keys
        job.keys1 = address + spare_keys if spare_keys else job.values
        if ids:
            job.ids0, job.ids1, job.earliest = (
                address + ids,
                address + spare_ids,
                earliest and address + earliest,
            )


def single_layout(matrix: Matrix, wants: Wants, capacity: int, merge_only: bool) -> SingleLayout:
    rows, flat = matrix.rows, matrix.columns == 1
    blocks, key_bytes = -(-rows // THREADS), _aligned(rows * matrix.key_bytes)
    id_bytes = _aligned(rows * matrix.index_bytes) if wants.inverse or wants.first or not flat else 0
    status = control_bytes(min(blocks, THREADS))
    keys = status + _aligned(4 * blocks)
    spare_keys = 0 if flat and capacity >= rows else keys + key_bytes  # else the values serve
    ids = (spare_keys or keys) + key_bytes
    earliest = ids if wants.first or (matrix.codec.floating and not flat) else 0
    table_bytes = min(ids - keys, 2 * id_bytes) if earliest else ids - keys
    bins = 0 if merge_only else min(table_bytes // matrix.index_bytes, 1 << 22)
    return SingleLayout(
        ids + 2 * id_bytes, status, keys, spare_keys, id_bytes and ids, ids + id_bytes, earliest, bins
    )


def single(call: Call, merge_only: bool = False) -> int:
    """One launch, in which the device surveys and chooses for itself."""
    call.open_inverse()
    call.open_outputs(call.matrix.rows)
    layout = single_layout(call.matrix, call.wants, call.job.capacity, merge_only)
    call.control, address = call.scratch(layout.length)
    call.job.earliest = call.job.ids0 = 0
    layout.apply(call.job, address)
    return call.receive(
        call.launch_together(call.kernel("single", "single"), call.matrix.rows, THREADS, tuning.POOL_BYTES)
    )[0]


def runs(call: Call, room: int) -> int:
    rows = call.matrix.rows
    call.open_inverse()
    call.open_outputs(room)
    call.job.status = call.open_control(0, run_status_bytes(rows))
    return call.receive(call.launch_together(call.kernel("runs", "runs_given"), rows // 2 + 1, THREADS))[0]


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
    keys, ids, buckets = _aligned(room * matrix.key_bytes), _aligned(room * index), _aligned(buckets)
    _memory, at = call.scratch(buckets + keys + ids + 8 * (slots + 1))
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


def run_status_bytes(rows: int) -> int:
    return 4 * (rows // THREADS + 1)


def _aligned(length: int) -> int:
    return (length + 15) & ~15
