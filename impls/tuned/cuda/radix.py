"""The host's side of the radix sort."""

from __future__ import annotations

from . import runs, tuning
from .call import Call
from .matrix import Matrix
from .tuning import Sweep

_DIGITS = 256
_MOST_REREADS = 8  # of a group of ranks, by the blocks that share it; beyond that a plain scatter is faster


def sweep_bytes(matrix: Matrix, key: int, sweep: Sweep) -> tuple[int, int]:
    """For the histograms of keys of that many bytes, and for the look-back words."""
    row = _DIGITS * matrix.index_bytes
    return key * row, -(-matrix.rows // (sweep.threads * sweep.items)) * row


def sort(call: Call, bits: int, unpackable: bool, room: int, shortcut: bool) -> int | None:
    """Sort keys of up to `bits` bits, and write the outputs. None if the shortcut did not hold."""
    job, wants, matrix = call.job, call.wants, call.matrix
    rows, index = matrix.rows, matrix.index_bytes
    key = 8 if bits > 32 else 4 if matrix.key_bytes > 2 else 2
    carried = wants.inverse or wants.first or not unpackable
    threads, items, _, _ = sweep = tuning.SWEEPS[max(key, index), carried]
    tiles, shared = -(-rows // (threads * items)), threads * items * max(key, index)

    histogram_bytes, status_bytes = sweep_bytes(matrix, key, sweep)
    status, job.histograms = call.scratch(histogram_bytes + status_bytes)
    job.status = sort_status = job.histograms + histogram_bytes
    job.shortcut, job.inverse, job.ranks = shortcut, 0, 0
    call.launch_together(call.kernel("radix", "plan_sort", key, sweep), rows, 1024)
    call.inverse = None
    call.close_outputs()
    keys, job.keys0 = call.scratch(rows * key)
    spare_keys, job.keys1 = call.scratch(rows * key)
    ids, job.ids0 = call.scratch(rows * index) if carried else (None, 0)
    spare_ids, job.ids1 = call.scratch(rows * index) if carried else (None, 0)
    first_pass, next_pass = (call.kernel("radix", name, key, sweep) for name in ("first_pass", "next_pass"))
    job.bins = call.gpu.resident(next_pass, threads, shared)
    for job.step in range(max(1, -(-bits // 8))):
        call.launch(next_pass if job.step else first_pass, tiles, threads, shared)
    if shortcut:
        call.launch(call.kernel("radix", "mend_ties", key, sweep), -(-rows // 1024), 256)

    del spare_keys
    grouped = wants.inverse and rows >= tuning.GROUPED_SCATTER_ROWS
    if grouped:
        job.ranks = job.ids1
    else:
        del spare_ids, status
        call.open_inverse()
    marks, job.status = call.scratch(runs.mark_bytes(matrix))
    kernel = call.kernel("runs", "runs_sorted", key)
    total, failed = runs.mark(call, kernel, room)
    if failed:
        return None
    if job.inverse and matrix.columns > 1:  # too few rows to miss the cache: spare the memory
        keys, job.keys0 = None, 0
    runs.finish(call, kernel, total)
    del keys, marks
    if grouped:
        _pairs, job.ids1 = call.scratch(2 * rows * index)
        job.tally, job.status = job.ids1 + rows * index, sort_status
        call.launch(
            call.kernel("scatter", "group_by_row", key, sweep), tiles, threads, threads * items * index
        )
        del ids, spare_ids, status
        _write_inverse(call, key, sweep)
    return total


def _write_inverse(call: Call, key: int, sweep: Sweep) -> None:
    rows, index = call.matrix.rows, call.matrix.index_bytes
    call.open_inverse()
    group = 1 << max(0, (rows - 1).bit_length() - 8)
    window = min(group, 1 << (call.gpu.shared_bytes // index).bit_length() - 1)
    if group > _MOST_REREADS * window:
        call.launch(call.kernel("scatter", "scatter_ranks", key, sweep), -(-rows // 256), 256)
    else:
        call.job.shared_words = window
        call.launch(
            call.kernel("scatter", "gather_ranks", key, sweep),
            -(-rows // window),
            1024,
            max(8, window * index),
        )
