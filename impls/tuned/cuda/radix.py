"""The host's side of the radix sort."""

from __future__ import annotations

from . import tuning
from .call import Call
from .strategies import run_status_bytes

_DIGITS = 256
_SCATTER_STEP = 8  # the tile counter after those of the sort's passes


def sort(call: Call, bits: int, unpackable: bool, shortcut: bool) -> int | None:
    """Sort keys of up to `bits` bits, and write all outputs. None if the shortcut did not hold."""
    job, wants, rows = call.job, call.wants, call.matrix.rows
    key_bytes = 8 if bits > 32 else 4 if call.key_bytes > 2 else 2
    carried = wants.inverse or wants.first or not unpackable
    shape = tuning.SORT_SHAPES[key_bytes]
    tile = shape.threads * shape.items
    tiles = -(-rows // tile)

    _status, job.histograms = call.scratch((key_bytes + tiles) * _DIGITS * call.index_bytes)
    job.status = sort_status = job.histograms + key_bytes * _DIGITS * call.index_bytes
    job.shortcut = shortcut
    call.launch_together(call.kernel("radix", "plan_sort", key_bytes), rows, 1024)
    keys, job.keys0 = call.scratch(rows * key_bytes)
    spare_keys, job.keys1 = call.scratch(rows * key_bytes)
    _ids, job.ids0 = call.scratch(rows * call.index_bytes) if carried else (None, 0)
    spare_ids, job.ids1 = call.scratch(rows * call.index_bytes) if carried else (None, 0)
    shared = tile * max(key_bytes, call.index_bytes)
    for step in range(max(1, -(-bits // 8))):
        job.step = step
        call.launch(
            call.kernel("radix", "next_pass" if step else "first_pass", key_bytes),
            tiles,
            shape.threads,
            shared,
        )
    if shortcut:
        call.launch(call.kernel("radix", "mend_ties", key_bytes), -(-rows // 1024), 256)

    del spare_keys
    grouped = wants.inverse and rows >= tuning.GROUPED_SCATTER_ROWS
    if grouped:
        job.ranks = job.ids1
    else:
        del spare_ids
    call.open_inverse()
    call.open_outputs(call.capacity_for(rows))
    _run_status, job.status = call.scratch(run_status_bytes(rows))
    ticket = call.launch_together(call.kernel("runs", "runs_sorted", key_bytes), rows // 4 + 1, 512)
    del keys
    if grouped:
        _pairs, job.ids1 = call.scratch(2 * rows * call.index_bytes)
        job.tally, job.status, job.step = job.ids1 + rows * call.index_bytes, sort_status, _SCATTER_STEP
        call.launch(
            call.kernel("scatter", "group_by_row", key_bytes), tiles, shape.threads, tile * call.index_bytes
        )
        call.launch(call.kernel("scatter", "scatter", key_bytes), -(-rows // 1024), 256)
    total, failed, _ = call.receive(ticket)
    return None if failed else total
