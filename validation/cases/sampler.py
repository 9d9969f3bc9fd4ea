"""Seeded random choices and input recipes, for the families of cases."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from . import palettes, patterns, specials
from .inputs import Drawn, Input
from .model import length

T = TypeVar("T")
Palette = tuple[Callable[..., np.ndarray], Any]
"""A palette and its argument."""

EVERY_COMBINATION = 0
"""The value of `Sample.calls` that asks for every combination of options, the rare ones included."""
COMMON_DTYPES = ("int64", "float32", "int32", "float64")
WIDTHS = (*range(1, 19), 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 513, 1023, 1025, 2049, 4097)
TALL = 2**15 + 3
"""Enough slices for most large paths. Libraries take a tenth of a second over them."""
MEDIUM = 70_001
"""A length past 2**16, where 16-bit indices overflow."""
LONG = 270_001
"""A length past 2**18, where most kernels run in parallel."""
MILLION = 1_100_003
"""A length past 2**20."""


@dataclass(frozen=True)
class Sample:
    """An input, before it is crossed with options."""

    input: Input
    dim: Any = None
    calls: int = 1
    """With how many combinations of the operator's `switches` it is tried."""
    layout: str = "contiguous"
    probe: str = "once"
    others: tuple[Input, ...] | None = None
    """The further inputs. None leaves them to the operator's `other_inputs`."""

    @property
    def length(self) -> int:
        return length(self.input.shape, self.dim)


class Sampler:
    """Seeded choices among the dtypes under test."""

    def __init__(
        self,
        seed: str,
        dtypes: Sequence[str],
        takes_dim: bool,
        effort: int,
        widths: Sequence[int] = WIDTHS,
        rows_only: bool = False,
    ) -> None:
        """The candidate takes slices of these `widths`. With `rows_only`, it takes no flat calls."""
        self.random = random.Random(seed)
        self.dtypes = tuple(dtypes)
        self.effort = effort
        self.axes: tuple[int | None, ...] = (None, 0) if takes_dim else (None,)
        """The dims to try: None for flat, and 0 if the operator takes a dim."""
        self.widths = tuple(widths)
        self._rows_only = rows_only
        self._decks: dict[tuple[Any, ...], list[Any]] = {}

    def deal(self, choices: Sequence[T], deck: object = None) -> T:
        """A random choice without replacement, reshuffled when none is left. Each `deck` is separate."""
        cards = self._decks.setdefault((deck, *choices), [])
        if not cards:
            cards += self.random.sample(choices, len(choices))
        return cards.pop()

    def among(self, wanted: Callable[[str], bool]) -> tuple[str, ...]:
        """The dtypes that are `wanted`, or all of them if none is."""
        return tuple(filter(wanted, self.dtypes)) or self.dtypes

    @property
    def common_dtypes(self) -> tuple[str, ...]:
        """The dtypes that kernels are tuned for, which also have room for millions of uniques."""
        return tuple(dtype for dtype in COMMON_DTYPES if dtype in self.dtypes) or self.dtypes

    def drawn(
        self,
        dtype: str,
        shape: Sequence[int],
        axis: int | None,
        k: int,
        palette: Palette | None = None,
        pattern: Callable[..., np.ndarray] = patterns.uniform,
    ) -> Drawn:
        function, arg = palette or self.ordinary(dtype)
        k = max(1, min(k, math.prod(shape) if axis is None else shape[axis]))
        return Drawn(dtype, tuple(shape), axis, function, pattern, k, arg, self.random.getrandbits(32))

    def entries(
        self,
        dtype: str,
        n: int,
        axis: int | None,
        k: int,
        palette: Palette | None = None,
        pattern: Callable[..., np.ndarray] = patterns.uniform,
        **fields: Any,
    ) -> Sample:
        """`n` elements; or, if `axis` is not None, `n` short slices along either dim of a matrix."""
        as_rows = self._rows_only and n * self.widths[0] <= MEDIUM  # a flat call would only be refused
        if axis is None and not as_rows:
            return Sample(self.drawn(dtype, (n,), None, k, palette, pattern), **fields)
        short = [width for width in ((1, 2, 2, 3, 3, 4) if n < 20_000 else (2, 3)) if width in self.widths]
        width = self.deal(short or self.widths[:1])
        dim = 0 if self._rows_only else self.deal((0, 0, 0, 1, -1, -2))
        shape = (n, width) if dim % 2 == 0 else (width, n)
        return Sample(self.drawn(dtype, shape, dim, k, palette, pattern), dim, **fields)

    def ordinary(self, dtype: str) -> Palette:
        """Finite, normal values: in a small range, or in a wide one."""
        wide: Palette = (palettes.magnitudes, 6) if "float" in dtype else (palettes.any_bits, None)
        return self.deal(((palettes.ramp, None), wide), dtype)

    def with_specials(self, dtype: str) -> Palette:
        """Values from the whole range, among them every special one."""
        kinds = specials.groups(dtype)
        return palettes.any_bits, tuple(
            p for kind in kinds for p in kinds[kind][: 16 if kind == "extreme" else 6]
        )


Family = Callable[[Sampler], Iterable[Sample]]
