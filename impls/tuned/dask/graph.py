"""Builds a task graph on top of one or two Dask arrays, a layer for each step."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from dask.array import Array
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import List, Task, TaskRef
from dask.tokenize import tokenize

Chunks: TypeAlias = tuple[tuple[float, ...], ...]
"""As Dask has them: NaN where a length is unknown."""
Ref: TypeAlias = TaskRef | Task
"""Stands for a task's result."""
TaskCall: TypeAlias = tuple[Any, ...]
"""A function, then its arguments."""


class Graph:
    """`identity` must hold everything besides `x` and `other` that any task depends on."""

    def __init__(self, x: Array, operator: str, *identity: object, other: Array | None = None) -> None:
        self._inputs = {array.name: array for array in (x, other) if array is not None}
        self._x, self._operator, self._token = x, operator, tokenize(*self._inputs, operator, *identity)
        self._layers: dict[str, dict[Any, Task]] = defaultdict(dict)
        self._needs: dict[str, set[str]] = defaultdict(set)

    def blocks(self) -> Iterator[tuple[tuple[int, ...], TaskRef]]:
        """The input's blocks in row-major order, each with its index."""
        for index in np.ndindex(self._x.numblocks):
            yield index, TaskRef((self._x.name, *index))

    def add(self, step: str, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """One more task of `step`. An argument may be a task's result, or a list of them."""
        return self._add(step, (len(self._layers[self._name(step)]),), function, *arguments)

    def item(self, step: str, sequence: TaskRef, position: int) -> TaskRef:
        """A task of its own, so that the item can move and be freed without the rest."""
        return self.add(step, operator.getitem, sequence, position)

    def items(self, step: str, sequence: TaskRef, count: int) -> list[Ref]:
        """Every item, and none usable until all are out.

        Dask would otherwise take each just before its use, and until then hold the sequence beside the items
        already taken, and read it back from disk for every one.
        """
        items = [self.item(step, sequence, position) for position in range(count)]
        done = self.add(f"{step}-done", len, items)
        return [Task(None, _after, done, item) for item in items]

    def array(self, step: str, calls: Sequence[TaskCall], chunks: Chunks, dtype: Any) -> Array:
        """The array whose blocks, in row-major order, are the results of `calls`."""
        for index, call in zip(np.ndindex(*map(len, chunks)), calls, strict=True):
            self._add(step, index, *call)
        below: Any = HighLevelGraph.merge(*(array.dask for array in self._inputs.values()))
        graph = HighLevelGraph({**below.layers, **self._layers}, {**below.dependencies, **self._needs})
        name = self._name(step)
        return Array(graph.cull_layers([name]), name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def _name(self, step: str) -> str:
        return f"{self._operator}-{step}-{self._token}"

    def _add(self, step: str, index: tuple[int, ...], function: Any, *arguments: Any) -> TaskRef:
        name = self._name(step)
        key: Any = (name, *index)
        task = Task(key, function, *(List(*a) if isinstance(a, list) else a for a in arguments))
        self._layers[name][key] = task
        layers = {needed[0] for needed in task.dependencies}
        for source in layers & self._inputs.keys():
            layers = layers - {source} | set(self._inputs[source].__dask_layers__())
        self._needs[name] |= layers
        return TaskRef(key)


def _after(_: object, result: Any) -> Any:
    return result
