"""The graph of `unique_consecutive`: the runs of each block, mended where one goes on into the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import dask.array as da
import numpy as np

from ... import tuned
from ...contract import Array, Options, Result
from .graph import Graph
from .parts import narrow
from .slicing import Slicing


class Ends(NamedTuple):
    rows: Array
    """A block's first and last entry; none if it is empty."""
    runs: int
    lead: int
    """The length of its first run."""


class Seam(NamedTuple):
    continued: int
    """1 if a block's first run belongs to an earlier block, else 0."""
    offset: int
    """The rank of its first run."""
    tail: int
    """How far its last run goes on in later blocks."""


def unique_consecutive(x: da.Array, options: Options) -> Result:
    """The blocks of `x` hold whole entries and follow one another, and `options` have been checked."""
    slicing, wants = Slicing.of(x, options.dim), (bool(options.return_inverse), bool(options.return_counts))
    graph, lengths = Graph(x, "consecutive", options.dim, wants), (math.nan,) * x.npartitions
    runs = [graph.add("block", _runs, block, slicing, *wants) for _, block in graph.blocks()]
    seams = graph.add("seams", _seams, [graph.add("ends", _ends, found) for found in runs])
    each = [(found, graph.item("seam", seams, number)) for number, found in enumerate(runs)]
    values = graph.array(
        "values", [(_values, *pair, slicing) for pair in each], slicing.chunks(lengths), x.dtype
    )
    inverse = counts = None
    if options.return_inverse:
        inverse = graph.array(
            "inverse", [(_inverse, *pair) for pair in each], slicing.along(x.chunks), np.int64
        )
    if options.return_counts:
        counts = graph.array("counts", [(_counts, *pair) for pair in each], (lengths,), np.int64)
    return Result(values, inverse, counts)


def _find(rows: Array, inverse: bool, counts: bool) -> Result:
    result: Result = tuned.run("unique_consecutive", rows, Options(True, inverse, counts, 0))
    return result


def _runs(block: Array, slicing: Slicing, inverse: bool, counts: bool) -> Result:
    found = _find(slicing.rows(block), inverse, counts)
    if not inverse:
        return found
    return found._replace(inverse=narrow(found.inverse).reshape(slicing.along(np.shape(block))))


def _ends(found: Result) -> Ends:
    runs = len(found.values)
    lead = int(found.counts[0]) if runs and found.counts is not None else 0
    return Ends(found.values[[0, -1] if runs else []], runs, lead)


def _seams(ends: Sequence[Ends]) -> list[Seam]:
    numbers: Array = _find(np.concatenate([end.rows for end in ends]), True, False).inverse
    joins = iter([False, *(numbers[2::2] == numbers[1:-1:2])])
    seams: list[Seam] = []
    total = owner = 0
    for end in ends:
        continued = int(end.runs > 0 and next(joins))
        if continued:
            seams[owner] = seams[owner]._replace(tail=seams[owner].tail + end.lead)
        if end.runs > continued:
            owner = len(seams)
        seams.append(Seam(continued, total - continued, 0))
        total += end.runs - continued
    return seams


def _values(found: Result, seam: Seam, slicing: Slicing) -> Array:
    return slicing.block(found.values[seam.continued :])


def _inverse(found: Result, seam: Seam) -> Array:
    return np.asarray(np.asarray(found.inverse, np.int64) + seam.offset)


def _counts(found: Result, seam: Seam) -> Array:
    counts = np.array(found.counts)[seam.continued :]
    counts[-1:] += seam.tail
    return counts
