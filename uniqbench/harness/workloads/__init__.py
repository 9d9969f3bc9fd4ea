"""Workloads: the inputs that are timed. Each operator lists its named ones, with data from `generators`.

`inline` makes a workload from a description, with data from `synthetic`. `problems` draws descriptions.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .generators import Data

OUTPUTS = {"values": (), "inverse": ("inverse",), "counts": ("counts",), "both": ("inverse", "counts")}
"""The optional outputs behind each choice of `--outputs`."""


class UnknownWorkloadError(ValueError):
    """A name or pattern that matches no workload, or a description that no array meets."""


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    make: Callable[[np.random.Generator, int], Data | tuple[Data, ...]]
    """From a random generator and a size: an array, or a tuple with one for each input."""
    dim: int | None = None
    op: str = ""
    """The `spec` of the operator's Definition, which fills it in."""
    sizes: tuple[int, ...] = ()
    """Its default sizes, in place of the device's."""
    fixed: bool = False
    """It has one size, whatever is asked for."""
    group: str = ""
    """The operator's name, if left empty."""
    data_of: str = ""
    """The seed of its data, if not its name. Two workloads with the same seed can time the same array."""
    outputs: str = ""
    """A choice of `--outputs` that it is always timed with."""
    order: str = ""
    """How its entries may be reordered between calls. If empty, the operator's `order` applies.

    "random": they are shuffled. "local": they are rotated, because neighbours are alike.
    "fixed": the workload is order-sensitive, and keeps its order.
    """
    options: tuple[tuple[str, object], ...] = ()
    """Further options of the call, each with its value."""
    make_odd: Callable[[np.random.Generator, int], Data] | None = None
    """If set, it replaces `make` for every second draw, so that each call is unlike the one before."""

    def generate(self, size: int, draw: int = 0) -> tuple[Data, ...]:
        """A C-contiguous array for each input. The same arguments always give the same arrays."""
        rng = np.random.default_rng(zlib.crc32((self.data_of or self.name).encode()) + (draw << 32))
        make = self.make_odd if self.make_odd and draw % 2 else self.make
        made = make(rng, self.sizes[0] if self.fixed else size)
        return tuple(map(np.ascontiguousarray, made if isinstance(made, tuple) else (made,)))


def grouped(group: str, *workloads: Workload) -> tuple[Workload, ...]:
    return tuple(replace(workload, group=group) for workload in workloads)
