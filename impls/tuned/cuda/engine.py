"""Surveys a matrix, asks the planner, runs the strategy, and brings the outputs to their final length."""

from __future__ import annotations

from collections.abc import Sequence

from ...contract import Array
from ..plan import LIMITS, choose
from . import radix, runs, single, tables, tuning
from .call import Call, Wants
from .matrix import Matrix, matrix_of
from .tables import Survey

_LIMITS = LIMITS["cuda"]
_TABLES = {"dense": tables.dense, "bitmap": tables.bitmap, "hash": tables.hashed}


def is_small(matrix: Matrix) -> bool:
    """Whether a survey and the wait for it would cost more than a good choice of strategy saves."""
    if matrix.columns > 1:
        return matrix.rows <= _LIMITS.small_rows
    return matrix.rows * max(4, matrix.key_bytes) <= _LIMITS.small_flat_bytes


def group(call: Call, consecutive: bool = False, force: str | None = None) -> int:
    """Fill the call's outputs. Returns the number of uniques, or 0 if the host is not to wait for it."""
    rows = call.matrix.rows
    if consecutive:
        return runs.given(call, runs.blind_room(call.matrix))
    if force == "merge" or (force is None and is_small(call.matrix)):
        return single.group(call, force == "merge")
    if call.size is not None:
        return _group_blind(call)
    found = tables.survey(call)
    facts = found.facts
    strategy = choose(facts, "cuda", force)
    if strategy == "sort" and not found.whole:
        return single.group(call)
    most = min(rows, facts.bins) if facts.exact else rows
    room = min(most, int(tuning.ESTIMATE_MARGIN * facts.distinct) + 64) if facts.distinct else most
    if strategy == "runs":
        return runs.given(call, room)
    if strategy == "sort":
        return _sort(call, found, room)
    while (total := _TABLES[strategy](call, found, room)) > room:  # the estimate was too low
        if room == most:  # only a hash table fails with room for all: its keys were made to collide
            return single.group(call)
        room = min(most, total)
    return total


def _sort(call: Call, found: Survey, room: int) -> int:
    facts = found.facts
    bits = (facts.bins - 1).bit_length()
    total = radix.sort(call, bits, found.unpackable, room, bits > 40 and facts.distinct > 0.8 * facts.rows)
    return total or radix.sort(call, bits, found.unpackable, room, False) or 0


def _group_blind(call: Call) -> int:
    """A plan that holds for any values. Passes that the data does not need return at once."""
    matrix = call.matrix
    bits = 8 * matrix.codec.width * matrix.columns
    if bits > 64 or (bits <= 16 and not matrix.split_nan):
        return single.group(call)
    tables.survey(call)
    radix.sort(call, bits, matrix.columns == 1 or not matrix.codec.floating, matrix.rows, False)
    return 0


def strategy(call: Call) -> str:
    if is_small(call.matrix):
        return "small"
    found = tables.survey(call)
    name = choose(found.facts, "cuda")
    return "merge" if name == "sort" and not found.whole else name


def trim(call: Call, total: int) -> None:
    """Cut the outputs to `total` uniques, without leaving a small result in a large buffer."""
    capacity, matrix = call.job.capacity, call.matrix
    if call.staged is not None or tuning.is_wasteful(capacity, total):
        call.control, call.job.control, call.job.capacity = None, 0, total
        deliver(call, total)
    elif total < capacity:
        head = call.library.head
        call.values = head(call.values, total * matrix.columns // matrix.codec.parts)
        if call.wants.counts:
            call.counts = head(call.counts, total)
        if call.wants.first:
            call.first = head(call.first, total)


def deliver(call: Call, length: int, fill: Sequence[int] = (0,), order: Array = None) -> None:
    """Move the outputs to new arrays of `length`, padded, with unique r at `order[r]`."""
    job = call.job
    _sources = call.values, call.counts, call.first
    job.source_values, job.source_counts, job.source_first = job.values, job.counts, job.first
    job.source_capacity = job.capacity
    call.open_outputs(length, final=True)
    if order is not None:
        job.order = call.library.address(order)
    _launch_deliver(call, max(length * job.columns, job.rows if job.order else 0), fill)
    call.staged, job.staged, job.source_capacity = None, 0, 0


def pad(call: Call, fill: Sequence[int]) -> None:
    """Pad outputs of a fixed size."""
    if call.staged is not None:
        deliver(call, call.size or 0, fill)
    else:
        _launch_deliver(call, call.job.capacity * call.job.columns, fill)


def _launch_deliver(call: Call, work: int, fill: Sequence[int]) -> None:
    call.job.fill0, call.job.fill1 = fill[0], fill[-1]
    call.launch(call.kernel("deliver", "deliver"), call.gpu.blocks_for(work), 256)


def order_of_appearance(call: Call, total: int) -> Array:
    """Each unique's rank by first occurrence. With a fixed size, the outputs must have room for every row."""
    blind = call.size is not None
    if blind:  # pad the index with a row past the last, which then ranks last
        call.job.first_fill = total = call.matrix.rows
        pad(call, (0,))
        call.job.first_fill = 0
    elif call.staged is not None:
        trim(call, total)
    matrix = matrix_of((total,), (1,), call.library.int64, None, False)
    inner = Call(call.library, call.gpu, call.first, matrix, Wants(True, False, False), 0 if blind else None)
    group(inner)
    return inner.inverse
