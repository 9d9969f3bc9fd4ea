"""Surveys a matrix, asks the planner, runs the strategy, and brings the outputs to their final length."""

from __future__ import annotations

from collections.abc import Sequence

from ...contract import Array
from ..keys import CODECS, PACKED_COLUMNS
from ..plan import LIMITS, choose
from . import radix, strategies, tuning
from .call import Call, Matrix, Wants

_LIMITS = LIMITS["cuda"]


def group(call: Call, consecutive: bool = False, force: str | None = None) -> int:
    """Fill the call's outputs. Returns the number of uniques, or 0 if the host is not to wait for it."""
    matrix = call.matrix
    if consecutive:
        return strategies.runs(call, matrix.rows)
    if force == "merge" or (force is None and matrix.rows <= _LIMITS.small_rows):
        return strategies.single(call, force == "merge")
    if call.size is not None:
        return _group_blind(call)
    found = strategies.survey(call)
    facts = found.facts
    strategy = choose(facts, "cuda", force)
    if strategy == "runs":
        return strategies.runs(call, facts.bins if facts.exact else facts.rows)
    if strategy == "dense":
        return strategies.dense(call, found)
    if strategy == "hash":
        return strategies.hashed(call, found)
    if not found.whole:
        return strategies.single(call)
    bits = (facts.bins - 1).bit_length()
    if bits > 40 and facts.distinct > 0.8 * facts.rows:
        total = radix.sort(call, bits, found.unpackable, shortcut=True)
        if total is not None:
            return total
        call.values = call.counts = call.first = None
    return radix.sort(call, bits, found.unpackable, shortcut=False) or 0


def _group_blind(call: Call) -> int:
    """A plan that holds for any values. Passes that the data does not need return at once."""
    matrix = call.matrix
    bits = 8 * matrix.codec.width * matrix.columns
    if bits > 64 or matrix.columns > PACKED_COLUMNS or (bits <= 16 and not matrix.split_nan):
        return strategies.single(call)
    strategies.survey(call)
    return radix.sort(call, bits, matrix.columns == 1 or not matrix.codec.floating, shortcut=False) or 0


def strategy(call: Call) -> str:
    if call.matrix.rows <= _LIMITS.small_rows:
        return "small"
    found = strategies.survey(call)
    name = choose(found.facts, "cuda")
    return "merge" if name == "sort" and not found.whole else name


def trim(call: Call, total: int) -> None:
    """Cut the outputs to `total` uniques, without leaving a small result in a large buffer."""
    capacity, matrix = call.job.capacity, call.matrix
    if total == capacity:
        return
    if (
        2 * total < capacity
        and (capacity - total) * max(8, matrix.columns * matrix.codec.width) > tuning.KEPT_BYTES
    ):
        deliver(call, total)
        return
    head = call.library.head
    call.values = head(call.values, total * matrix.columns // matrix.codec.parts)
    if call.wants.counts:
        call.counts = head(call.counts, total)
    if call.wants.first:
        call.first = head(call.first, total)


def deliver(call: Call, length: int | None, fill: Sequence[int] = (0,), order: Array = None) -> None:
    """Move the outputs to new arrays of `length`, or leave them be if that is None, and pad them."""
    job = call.job
    _sources = call.values, call.counts, call.first
    job.source_values, job.source_counts, job.source_first = job.values, job.counts, job.first
    job.source_capacity, job.fill0, job.fill1 = job.capacity, fill[0], fill[-1]
    if length is not None:
        call.open_outputs(length, final=True)
    work = job.capacity * job.columns
    if order is not None:
        job.order, work = call.library.address(order), max(work, job.rows)
    call.launch(call.kernel("deliver", "deliver"), min(work // 256 + 1, 8 * call.gpu.processors), 256)


def order_of_appearance(call: Call, total: int) -> Array:
    """Each unique's rank by first occurrence. With a fixed size, the outputs must have room for every row."""
    blind = call.size is not None
    if blind:  # pad the index with a row past the last, which then ranks last
        call.job.first_fill = total = call.matrix.rows
        deliver(call, None)
        call.job.first_fill = 0
    matrix = Matrix(call.first, CODECS["int64"], total, 1, 1, 1, False)
    inner = Call(call.library, call.gpu, matrix, Wants(True, False, False), 0 if blind else None)
    group(inner)
    return inner.inverse
