"""The implementation `dask` as the harness sees it: a NumPy array goes in, and NumPy arrays come out."""

from __future__ import annotations

import itertools
import random
from typing import Any

import dask
import dask.array as da
import dask.core
from dask.array.core import finalize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode
from dask.utils import ensure_dict

from ... import tuned
from ...arrays import is_dask
from ...contract import AnyOptions, Array
from .limits import MIN_THREADED_ELEMENTS

_CUTS = (1, 1, 2, 2, 3)


def call(op: str, x: Array, options: AnyOptions, *others: Array) -> Any:
    """A Dask array gets lazy results, as from `tuned`."""
    if any(map(is_dask, (x, *others))):
        return tuned.run(op, x, options, *others)
    chance = random.Random(repr((x.shape, x.dtype.name, options)))
    first, *rest = (_chunked(given, f"input{n}", chance) for n, given in enumerate((x, *others)))
    lazy = tuned.run(op, first, options, *rest)
    if x.size >= MIN_THREADED_ELEMENTS:
        return lazy._make(dask.compute(*lazy, scheduler="threads"))
    return _in_this_thread(lazy)


def _in_this_thread(lazy: Any) -> Any:
    """As `dask.compute` gives it, in half the time: the validator makes some 30,000 small calls."""
    outputs = {field: output for field, output in lazy._asdict().items() if output is not None}
    graph = ensure_dict(HighLevelGraph.merge(*(output.dask for output in outputs.values())))
    blocks = dask.core.get(graph, [output.__dask_keys__() for output in outputs.values()])
    return lazy._replace(**{field: finalize(found) for field, found in zip(outputs, blocks, strict=True)})


def _chunked(x: Array, name: str, chance: random.Random) -> da.Array:
    """Views of `x`, with their strides. `from_array` would copy them, and read them all for a name."""
    cuts = [0] * x.ndim
    if x.ndim:
        for axis in chance.choices(range(x.ndim), [n + 1 for n in x.shape], k=chance.choice(_CUTS)):
            cuts[axis] += 1
    if x.ndim > 1 and chance.random() < 0.25:
        cuts[x.shape.index(min(x.shape))] += 1
    spans = [
        list(itertools.pairwise(_bounds(n, count, chance))) for n, count in zip(x.shape, cuts, strict=True)
    ]
    graph = {}
    for block in itertools.product(*map(enumerate, spans)):
        key = (name, *(number for number, _ in block))
        graph[key] = DataNode(key, x[(*(slice(*span) for _, span in block), ...)])
    chunks = tuple(tuple(stop - start for start, stop in axis) for axis in spans)
    return da.Array(graph, name, chunks, meta=x)


def _bounds(length: int, cuts: int, chance: random.Random) -> list[int]:
    """One cut in five repeats another bound, which leaves an empty chunk."""
    bounds = [0, length]
    for _ in range(cuts):
        bounds.append(chance.choice(bounds) if chance.random() < 0.2 else chance.randint(0, length))
    return sorted(bounds)
