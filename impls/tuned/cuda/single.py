"""The host's side of the kernels that do the whole job in one launch: `single`, and `bulk` for more rows.

The number of uniques is not known beforehand, so buffers take turns. Outputs serve the sort as spares, and
rows of several columns are staged where the sort had keys.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from . import tuning
from .call import Call, Wants, kernel_for
from .gpu import Gpu
from .job import Job, aligned, control_bytes
from .matrix import Matrix
from .radix import sweep_bytes
from .runs import mark_bytes
from .tuning import THREADS

_MOST_BINS = 1 << 22


class Places(NamedTuple):
    """Offsets into the scratch; 0 for a buffer that is elsewhere or nowhere."""

    histograms: int
    status: int
    keys: int
    spare_keys: int
    ids: int
    spare_ids: int
    tally: int
    earliest: int


class Plan(NamedTuple):
    kernel: int
    blocks: int
    pool_bytes: int
    scratch_bytes: int
    bins: int
    places: Places

    def launch(self, gpu: Gpu, job: Job, stream: int, at: int) -> None:
        """With scratch that starts `at` that address. The job's outputs must be set."""
        kernel, blocks, pool, _, job.bins, places = self
        histograms, status, keys, spare_keys, ids, spare_ids, tally, earliest = places
        job.control, job.histograms, job.status = at, at + histograms, at + status
        job.tally, job.earliest, job.shared_words = at + tally, earliest and at + earliest, pool // 4
        if keys:
            job.keys0, job.keys1 = at + keys, at + spare_keys if spare_keys else job.staged or job.values
        else:
            job.keys0, job.keys1 = job.staged, job.inverse
        job.ids0, job.ids1 = ids and at + ids, at + spare_ids if spare_ids else job.inverse
        gpu.launch(kernel, blocks, THREADS, pool, stream, job, True)


@functools.lru_cache(256)
def plan_for(gpu: Gpu, matrix: Matrix, wants: Wants, roomy: bool, merge_only: bool) -> Plan:
    """`roomy` says that the outputs have room for every row."""
    rows, index, flat = matrix.rows, matrix.index_bytes, matrix.columns == 1
    bulk = rows >= tuning.BULK_ROWS and not (flat and merge_only)
    carried = wants.inverse or wants.first
    sweep = tuning.BULK_SWEEPS[max(matrix.key_bytes, index), carried] if bulk and flat else None
    name, pool = ("bulk", tuning.BULK_POOL_BYTES) if bulk else ("single", tuning.POOL_BYTES)
    kernel = kernel_for(gpu, matrix.kind, name, name, 0, sweep)
    blocks = gpu.blocks_together(kernel, rows, THREADS, pool)
    length = control_bytes(blocks, matrix.columns)

    def take(size: int) -> int:
        nonlocal length
        start, length = length, length + aligned(size)
        return start if size else 0

    histogram_bytes, status_bytes = sweep_bytes(matrix, matrix.key_bytes, sweep) if sweep else (0, 0)
    histograms, keys, spare_keys, ids, spare_ids = take(histogram_bytes), 0, 0, 0, 0
    if flat or bulk:
        status, keys = take(max(status_bytes, mark_bytes(matrix))), take(rows * matrix.key_bytes)
    else:
        ids = take(rows * index)
        status = spare_ids = take(max(rows * index, mark_bytes(matrix)))
    if flat:
        spare_keys = take(rows * matrix.key_bytes * (not roomy))
        ids, spare_ids = take(rows * index * carried), take(rows * index * (carried and not wants.inverse))
    tally, tables = keys or ids, 2 if wants.first or not flat else 1  # they overlap the sort's buffers
    bins = 0 if merge_only else min((length - tally) // (tables * index), _MOST_BINS)
    earliest = tally + bins * index if tables == 2 else 0
    places = Places(histograms, status, keys, spare_keys, ids, spare_ids, tally, earliest)
    return Plan(kernel, blocks, pool, length, bins, places)


def group(call: Call, merge_only: bool = False) -> int:
    matrix, job = call.matrix, call.job
    call.control = None
    if matrix.columns == 1:
        call.open_outputs(matrix.rows)
    else:
        call.open_stage(matrix.rows)
    call.open_inverse()
    plan = plan_for(call.gpu, matrix, call.wants, job.capacity >= matrix.rows, merge_only)
    call.control, address = call.scratch(plan.scratch_bytes)
    plan.launch(call.gpu, job, call.library.stream, address)
    return call.receive(job.ticket)[0]
