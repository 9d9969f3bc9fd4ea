"""The graphs of `unique`, `count_unique` and `reduce_by_key`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import dask.array as da
import dask.config
import numpy as np
from dask.task_spec import TaskRef
from dask.utils import parse_bytes

from ...arrays import dtype_of, numpy_dtype
from ...contract import Options, ReduceOptions, ReduceResult, Result, reduced_dtype
from ..keys import codec_for
from ..padding import fill_words
from . import blocks, outputs, parts, ranges
from .exchange import Exchange, Node, shares
from .graph import Graph, Ref
from .limits import FAN_OUT, MIN_RANGE_BYTES
from .slicing import Slicing


def unique(x: da.Array, options: Options, force: str | None) -> Result:
    """`x` has whole slices in its blocks, and `options` have been checked."""
    slicing, rules = Slicing.of(x, options.dim), _rules(x, options, force)
    count = _range_count(x)
    lengths: tuple[float, ...] = (math.nan,) * count
    fill = b""
    if options.size is not None:
        lengths = blocks.cut(options.size, _entries_per_block(x, slicing, options.size, count))
        fill = fill_words(options.fill_value, dtype_of(x)).tobytes()
    identity = (options.dim, tuple(rules), options.maintain_order, repr(lengths), fill)
    graph = Graph(x, "unique", *identity)
    exchange = Exchange(graph, rules)

    leaves = _leaves(exchange, x, slicing)
    nodes = exchange.balance("value", _gather(exchange, leaves, count))
    if options.maintain_order:
        placed = [(node, graph.add("place", outputs.by_appearance, node.part)) for node in nodes]
        nodes = exchange.balance("order", [exchange.merge("appearance", [piece]) for piece in placed])
    offsets = _offsets(graph, nodes)

    inverse = total = None
    if options.return_inverse:
        inverse = _inverse(exchange, leaves, nodes, offsets, slicing.along(x.chunks))
    final = [node.part for node in nodes]
    if options.size is not None:
        final = _resize(Exchange(graph, rules._replace(inverse=False)), final, offsets, lengths, fill)
        total = graph.array("total", [(outputs.total, offsets)], (), np.int64)

    def numbers(field: str) -> da.Array:
        return graph.array(field, [(outputs.numbers, part, field) for part in final], (lengths,), np.int64)

    calls = [(outputs.values, part, slicing) for part in final]
    values = graph.array("values", calls, slicing.chunks(lengths), x.dtype)
    counts = numbers("counts") if options.return_counts else None
    return Result(values, inverse, counts, numbers("first") if options.return_index else None, total)


def count_unique(x: da.Array, options: Options, force: str | None) -> da.Array:
    rules = _rules(x, options, force)
    exchange = Exchange(graph := Graph(x, "count", options.dim, tuple(rules)), rules)
    leaves = _leaves(exchange, x, Slicing.of(x, options.dim))
    nodes = exchange.balance("value", _gather(exchange, leaves, _range_count(x)))
    return graph.array("total", [(outputs.total, _offsets(graph, nodes))], (), np.int64)


def reduce_by_key(
    keys: da.Array, values: da.Array, options: ReduceOptions, force: str | None
) -> ReduceResult:
    """Each block of `values` has the whole rows for one block of `keys`."""
    slicing, mean, count = Slicing.of(keys, options.dim), options.reduce == "mean", _range_count(keys, values)
    wanted = Options(True, options.return_inverse, options.return_counts or mean)
    rules = _rules(keys, wanted, force)._replace(reduce=options.reduce)
    exchange = Exchange(graph := Graph(keys, "reduce", options.dim, tuple(rules), other=values), rules)
    leaves = _leaves(exchange, keys, slicing, values)
    nodes = exchange.balance("value", _gather(exchange, leaves, count))
    lengths = (math.nan,) * count

    def output(step: str, chunks: blocks.Chunks, dtype: object, function: object, *more: object) -> da.Array:
        return graph.array(step, [(function, node.part, *more) for node in nodes], chunks, dtype)

    dtype = numpy_dtype(reduced_dtype(dtype_of(values), options.reduce))
    inverse = counts = None
    if options.return_inverse:
        inverse = _inverse(exchange, leaves, nodes, _offsets(graph, nodes), slicing.along(keys.chunks))
    if options.return_counts:
        counts = output("counts", (lengths,), np.int64, outputs.numbers, "counts")
    unique_keys = output("keys", slicing.chunks(lengths), keys.dtype, outputs.values, slicing)
    reduced = output("reduced", (lengths, *values.chunks[1:]), dtype, outputs.reduced, mean, dtype)
    return ReduceResult(unique_keys, reduced, inverse, counts)


def _offsets(graph: Graph, nodes: Sequence[Node]) -> TaskRef:
    return graph.add("offsets", outputs.offsets, [graph.add("length", outputs.length, n.part) for n in nodes])


def _rules(x: da.Array, options: Options, force: str | None) -> parts.GroupingOptions:
    codec = codec_for(dtype_of(x))
    first = options.return_index or options.maintain_order
    wanted = (codec.floating and not options.equal_nan, options.return_inverse, options.return_counts, first)
    split_nan, inverse, counts, first = map(bool, wanted)
    return parts.GroupingOptions(codec, split_nan, inverse, counts, first, force)


def _range_count(x: da.Array, *others: da.Array) -> int:
    """One for each block, unless the blocks are many and small."""
    if math.isnan(size := sum(array.nbytes for array in (x, *others))):
        return x.npartitions
    return min(x.npartitions, max(FAN_OUT, int(size) // MIN_RANGE_BYTES))


def _entries_per_block(x: da.Array, slicing: Slicing, size: int, count: int) -> int:
    """For outputs of a fixed size: as many as in a block of the input, within Dask's limit on a chunk."""
    limit = int(parse_bytes(dask.config.get("array.chunk-size"))) // max(slicing.row_bytes, 8)
    entries = math.prod(slicing.along(x.shape))
    return max(1, limit if math.isnan(entries) else min(limit, math.ceil(max(entries, size) / count)))


def _leaves(exchange: Exchange, x: da.Array, slicing: Slicing, values: da.Array | None = None) -> list[Node]:
    """The uniques of each block, and its `values` reduced."""

    def rows(index: tuple[int, ...]) -> tuple[object, ...]:
        if values is None:
            return ()
        return TaskRef((values.name, *slicing.along(index), *[0] * (values.ndim - 1))), values.dtype

    graph, rules, chunks = exchange.graph, exchange.rules, slicing.along(x.chunks)
    found = {
        slicing.along(index): graph.items(
            "grouped", graph.add("block", parts.group, block, slicing, rules, *rows(index)), 3
        )
        for index, block in graph.blocks()
    }
    if not rules.positional:
        return [Node("block", part, routes) for part, routes, _ in found.values()]
    starts: object = outputs.starts(chunks)
    if not all(map(blocks.known, chunks)):
        shapes = [shape for _, _, shape in found.values()]
        starts = graph.add("starts", outputs.starts_of_shapes, shapes, tuple(map(len, chunks)))
    return [
        Node("block", graph.add("locate", parts.locate, part, shape, starts, index), routes)
        for index, (part, routes, shape) in found.items()
    ]


def _gather(exchange: Exchange, nodes: list[Node], count: int) -> list[Node]:
    """`count` nodes, by merging neighbours."""
    if count == len(nodes):
        return nodes
    return [
        exchange.merge("gather", [(n, n.part) for n in nodes[share]]) for share in shares(len(nodes), count)
    ]


def _inverse(
    exchange: Exchange, leaves: Sequence[Node], last: Sequence[Node], offsets: TaskRef, chunks: blocks.Chunks
) -> da.Array:
    for number, node in enumerate(last):
        node.ranks = exchange.graph.add("ranks", outputs.ranks, offsets, number)
    calls = [(outputs.inverse, leaf.routes, exchange.ranks(leaf)) for leaf in leaves]
    return exchange.graph.array("inverse", calls, chunks, np.int64)


def _resize(
    exchange: Exchange, final: Sequence[Ref], offsets: TaskRef, lengths: tuple[float, ...], fill: bytes
) -> list[Ref]:
    """Parts of exactly these lengths. Which entries go where depends on the data, so it takes an exchange."""
    add, ends = exchange.graph.add, np.cumsum(lengths)
    kept = [add("keep", outputs.by_rank, part, offsets, n, int(ends[-1])) for n, part in enumerate(final)]
    splitters = add("size-splitters", ranges.place_keys, ends[:-1])
    nodes = exchange.spread("size", [Node("keep", part, None) for part in kept], splitters, len(lengths))
    return [
        add("pad", outputs.pad, node.part, length, fill) for node, length in zip(nodes, lengths, strict=True)
    ]
