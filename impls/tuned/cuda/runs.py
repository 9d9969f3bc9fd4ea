"""The host's side of the runs pass."""

from __future__ import annotations

from .call import Call
from .matrix import Matrix
from .tuning import KEPT_UNIQUES, THREADS


def mark_bytes(matrix: Matrix) -> int:
    """As Marks in runs.cuh."""
    return 2 * matrix.index_bytes * min(-(-matrix.rows // THREADS), THREADS) + 4 * -(-matrix.rows // 32)


def blind_room(matrix: Matrix) -> int:
    """Room for uniques whose number is unknown. With the marks, it takes no more than room for all would."""
    rows = matrix.rows
    return rows if rows <= KEPT_UNIQUES else rows - mark_bytes(matrix) // matrix.codec.width


def mark(call: Call, kernel: int, room: int) -> tuple[int, bool]:
    """Find the runs, whose marks go to job.status. Returns their number, and whether the sort before failed.

    It also writes the outputs, if they have a fixed size or fit `room`. Rows of several columns get no room,
    since spare room for them would outweigh all other scratch.
    """
    if call.size is not None or call.matrix.columns == 1:
        call.open_outputs(room)
    else:
        call.job.capacity = 0
    call.job.step = 0
    total, failed, _ = call.receive(call.launch_together(kernel, call.matrix.rows, THREADS))
    return total, bool(failed)


def finish(call: Call, kernel: int, total: int) -> None:
    """Write the outputs from the marks, unless `mark` did."""
    if total > call.job.capacity:
        call.open_outputs(total)
        call.job.step = 1
        call.launch(kernel, call.gpu.blocks_together(kernel, call.matrix.rows, THREADS, 0), THREADS)


def given(call: Call, room: int) -> int:
    """Group the input in its own order."""
    kernel = call.kernel("runs", "runs_given")
    call.job.status = call.open_control(0, mark_bytes(call.matrix))
    call.open_inverse()
    total, _ = mark(call, kernel, room)
    finish(call, kernel, total)
    return total
