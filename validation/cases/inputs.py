"""Inputs as small, hashable recipes. Each builds its array, and writes the Python that builds it."""

from __future__ import annotations

import inspect
import math
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from uniqbench.impls.arrays import dtype_of, numpy_dtype

from ..laws import keys
from .patterns import plant

SHORT_LITERAL = 24
"""Up to this many elements, an input is best written out element by element."""


@dataclass(frozen=True)
class Literal:
    """An input given element by element."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, elements: Any, dtype: str | None = None) -> Literal:
        x = np.asarray(elements, None if dtype is None else numpy_dtype(dtype))
        return cls(dtype_of(x), x.shape, x.tobytes())

    def build(self) -> np.ndarray:
        return np.frombuffer(self.data, numpy_dtype(self.dtype)).reshape(self.shape).copy()

    def runs(self) -> np.ndarray | None:
        """Where each run of one value starts, if that is the shorter way to write it."""
        elements = np.frombuffer(self.data, np.uint8).reshape(-1, numpy_dtype(self.dtype).itemsize)
        starts = np.flatnonzero(keys.run_starts(elements))
        return starts if len(elements) > SHORT_LITERAL and len(starts) <= SHORT_LITERAL // 2 else None

    def source(self) -> str:
        x = self.build()
        dtype = dtype_source(self.dtype)
        if not x.size:
            return f"x = np.zeros({self.shape}, {dtype})"
        if (starts := self.runs()) is not None and (heads := spelled_exactly(x.flat[starts])):
            lengths = np.diff(starts, append=x.size).tolist()
            reshape = f".reshape{x.shape}" if x.ndim > 1 else ""
            return wrap(f"x = np.array({heads}, {dtype}).repeat({lengths}){reshape}")
        if elements := spelled_exactly(x):
            return wrap(f"x = np.array({elements}, {dtype})")
        bits = ", ".join(map(hex, np.frombuffer(self.data, f"u{min(x.itemsize, 8)}").tolist()))
        exact = f'x = np.array([{bits}], "u{min(x.itemsize, 8)}").view({dtype}).reshape({self.shape})'
        return f"# {textwrap.shorten(spell(x), 80)}, bit for bit\n{wrap(exact)}"


@dataclass(frozen=True)
class Drawn:
    """An input generated from a seed: `k` entries from `palette`, laid out by `pattern` along `axis`."""

    dtype: str
    full_shape: tuple[int, ...]
    axis: int | None
    palette: Callable[..., np.ndarray]
    pattern: Callable[..., np.ndarray]
    k: int
    arg: Any
    seed: int
    odd: tuple[Any, ...] = ()
    """The arguments with which `plant` then adds some odd entries."""
    window: tuple[tuple[int, int], ...] | None = None
    """The (start, stop) along each dim that shrinking has kept."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.full_shape if self.window is None else tuple(stop - start for start, stop in self.window)

    def build(self) -> np.ndarray:
        entries = (self.palette, self.arg, self.k, numpy_dtype(self.dtype))
        x = draw(self.full_shape, self.axis, self.pattern, *entries, self.seed, self.odd)
        return x if self.window is None else x[tuple(slice(*ends) for ends in self.window)].copy()

    def source(self) -> str:
        functions: list[Any] = [self.palette, self.pattern, *([plant] if self.odd else []), draw]
        quoted = "\n".join(map(inspect.getsource, functions))
        call = (
            f"x = draw({self.full_shape}, {self.axis}, {self.pattern.__name__}, {self.palette.__name__}, "
            f"{self.arg}, {self.k}, np.dtype({dtype_source(self.dtype)}), {self.seed}, {self.odd})"
        )
        if self.window is not None:
            call += f"[{', '.join(f'{start}:{stop}' for start, stop in self.window)}].copy()"
        return f"{quoted}\n{wrap(call)}"


@dataclass(frozen=True)
class Repeated:
    """A flat input of a few runs, which may be billions long."""

    dtype: str
    values: tuple[float, ...]
    lengths: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(self.lengths),)

    def heads(self) -> np.ndarray:
        """One element for each run."""
        return np.array(self.values).astype(numpy_dtype(self.dtype))

    def build(self) -> np.ndarray:
        return np.repeat(self.heads(), self.lengths)

    def source(self) -> str:
        return (
            f"x = np.repeat(np.array({list(self.values)}).astype({dtype_source(self.dtype)}), {self.lengths})"
        )


@dataclass(frozen=True)
class Patched:
    """A constant, or the numbers 0, 1, 2… modulo `period`, with a few elements replaced."""

    dtype: str
    shape: tuple[int, ...]
    period: int = 1
    places: tuple[int, ...] = ()
    """Positions in the flattened input."""
    data: bytes = b""
    background: bytes = b""
    """The constant, if it is not zero."""
    limit: int | None = None
    """The numbers stop rising here."""
    step: int = 1
    """What the numbers are then multiplied by."""

    @property
    def constant(self) -> np.ndarray:
        return np.frombuffer(self.background, numpy_dtype(self.dtype)).reshape(())

    @property
    def patch(self) -> np.ndarray:
        return np.frombuffer(self.data, numpy_dtype(self.dtype))

    def build(self) -> np.ndarray:
        numbers = (np.arange(math.prod(self.shape)) % self.period).clip(0, self.limit) * self.step
        x = np.full(len(numbers), self.constant) if self.background else numbers.astype(self.patch.dtype)
        x[list(self.places)] = self.patch
        return x.reshape(self.shape)

    def ramp(self, arange: str) -> str:
        numbers = arange if self.period >= math.prod(self.shape) else f"({arange} % {self.period})"
        if self.limit is not None:
            numbers += f".clip(0, {self.limit})"
        return numbers if self.step == 1 else f"({numbers} * {self.step})"

    def assignments(self) -> list[str]:
        """A line for each value. It is exact if `spelled_exactly(patch)` is."""
        targets: dict[str, str] = {}
        for place, value in zip(self.places, map(spell, map(np.asarray, self.patch)), strict=True):
            index = ", ".join(map(str, np.unravel_index(place, self.shape)))
            targets[value] = f"{targets.get(value, '')}x[{index}] = "
        return [assigned + value for value, assigned in targets.items()]

    def source(self) -> str:
        dtype = dtype_source(self.dtype)
        if self.background and (value := spelled_exactly(self.constant)):
            start = f"x = np.full({self.shape}, {value}, {dtype})"
        elif self.background:
            start = f"{Literal.of(self.constant).source()}\nx = np.full({self.shape}, x)"
        elif self.period == 1:
            start = f"x = np.zeros({self.shape}, {dtype})"
        else:
            ramp = self.ramp(f"np.arange({math.prod(self.shape)})")
            reshape = f".reshape{self.shape}" if len(self.shape) > 1 else ""
            start = f"x = {ramp}.astype({dtype}){reshape}"
        if spelled_exactly(self.patch):
            return "\n".join([start, *self.assignments()])
        bits = Literal.of(self.patch).source().replace("x = ", f"x.flat[{list(self.places)}] = ", 1)
        return f"{start}\n{bits}"


Input = Literal | Drawn | Repeated | Patched


def draw(
    shape: Any, axis: Any, pattern: Any, palette: Any, arg: Any, k: int, dtype: Any, seed: int, odd: Any = ()
) -> np.ndarray:
    rng = np.random.default_rng(seed)
    n = int(np.prod(shape)) if axis is None else shape[axis]
    part = np.dtype({"c": f"f{dtype.itemsize // 2}", "b": "u1"}.get(dtype.kind, dtype))
    width = int(np.prod(shape)) // n * dtype.itemsize // part.itemsize
    x = palette(rng, (k, width), part, arg).take(pattern(rng, n, k), axis=0)
    if odd:
        plant(rng, x, *odd)
    x = x % 2 == 1 if dtype.kind == "b" else x.view(dtype)
    if axis is None:
        return x.reshape(shape)
    rest = [extent for dim, extent in enumerate(shape) if dim != axis % len(shape)]
    return np.ascontiguousarray(np.moveaxis(x.reshape(n, *rest), 0, axis))


def dtype_source(dtype: str) -> str:
    return f"ml_dtypes.{dtype}" if dtype.startswith(("bfloat16", "float8")) else f"np.{dtype}"


def spell(x: np.ndarray, nan: Callable[[np.ndarray], str] | None = None) -> str:
    """The elements as nested Python lists, in the fewest digits that tell them apart. `nan` spells a NaN."""
    if x.ndim:
        return f"[{', '.join(spell(x[i, ...], nan) for i in range(len(x)))}]"
    if x.dtype.kind == "c":
        return f"complex({spell(x.real, nan)}, {spell(x.imag, nan)})"
    value = x.item()
    if nan and value != value:
        return nan(x)
    if isinstance(value, float) and not math.isfinite(value):
        return ("-" if math.copysign(1, value) < 0 else "") + ("np.inf" if math.isinf(value) else "np.nan")
    # The largest float32 rounds up in fewer digits, and torch then refuses it as an overflow.
    if x.dtype.name in ("float16", "float32") and abs(value) < np.finfo(x.dtype).max:
        return str(x[()])
    return repr(value)


def spelled_exactly(x: np.ndarray) -> str | None:
    """None if `spell` would lose the payload of a NaN."""
    if x.dtype.kind in "biu":
        return spell(x)
    with np.errstate(invalid="ignore"):
        parts = x.reshape(-1).view(x.real.dtype).astype(np.float64)
        written = np.where(np.isnan(parts), np.copysign(np.nan, parts), parts).astype(x.real.dtype)
    return spell(x) if written.tobytes() == x.tobytes() else None


def wrap(line: str) -> str:
    """Breaks a long line of a reproducer."""
    return textwrap.fill(line, 100, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
