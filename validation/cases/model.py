"""One case, and the tags by which cases are chosen and failures grouped."""

from __future__ import annotations

import functools
import math
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uniqbench.impls.contract import AnyOptions

from . import layouts, specials
from .inputs import Input, Repeated

MODES = ("flat", "dim")
LARGE = 2**15
"""An input of this many elements or more has the tag `large`."""
INPUT_TAGS = {
    "nan": "any input that holds a NaN",
    "inf": "any input that holds an infinity",
    "negative-zero": "any input that holds -0.0",
    "subnormal": "any input that holds a subnormal",
    "empty": "any input with no elements",
    "scalar": "any 0-d input",
    "view": "any input that is not a plain contiguous array",
    "large": f"any input of {LARGE:,} elements or more",
}
"""The tags that a case of any family may have."""
TAGS = {
    "factors": "combinations of size, width, dtype, uniques, odd values and more, by a covering array",
    "borders": "runs, NaNs, zeros and the one break in a sorted order, where kernels cut their input",
    "special": "extremes, special values and sentinels of each dtype",
    "shape": "ranks 0 to 5 with every dim, and zero-sized dims",
    "outputs": "every combination of outputs and options",
    "layout": "every kind of view",
    "width": "slices of 1 to thousands of elements that nearly match",
    "packing": "ranges at the edge of what fits a table or a word",
    "threshold": "sizes around warps, tiles and dispatch points",
    "cardinality": "counts and numbers of uniques past 8, 16 and 24 bits",
    "skew": "orders and frequencies that mislead sampling",
    "random": "free combinations, drawn from the seed",
    "segments": "rows and ragged segments of lengths around each power of two",
    "values": "special values in small groups, and sums of 8-bit values past 32 bits",
    "state": "repeated calls, reused buffers, dirty memory, streams and autograd",
    "errors": "bad arguments",
    "huge": "past 2**31 elements (the deep profile)",
    "witness": "the inputs that show a library's known defects",
    **INPUT_TAGS,
}


@dataclass(frozen=True)
class Case:
    input: Input
    options: AnyOptions
    family: str
    """The name of the function that made it, which is also a tag."""
    layout: str = "contiguous"
    probe: str = "once"
    """How the call is made: one of probes.PROBES."""
    after: Case | None = None
    """A call to make first, for a failure that depends on the state that an earlier call leaves."""
    others: tuple[Input, ...] = ()
    """The operator's further inputs."""
    levels: tuple[tuple[str, Any], ...] = field(default=(), compare=False)
    """For a case of the factor model: each factor with its level."""
    other_layout: str | None = None
    """The layout of the further inputs. None gives them the first's, unless that changes their values."""

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.input, *self.others

    @property
    def laid_out(self) -> tuple[tuple[Input, str], ...]:
        """Each input with its layout."""
        shared = "contiguous" if self.layout in layouts.SELF_OVERLAPPING else self.layout
        return (self.input, self.layout), *((other, self.other_layout or shared) for other in self.others)

    @property
    def dim(self) -> Any:
        """None for an operator without that option. A case of the `errors` family may have any value."""
        return getattr(self.options, "dim", None)

    @property
    def mode(self) -> str:
        return "flat" if self.dim is None else "dim"

    @property
    def elements(self) -> int:
        """The size of the largest input, or 0 if the first is empty."""
        return 0 if 0 in self.input.shape else max(math.prod(recipe.shape) for recipe in self.inputs)

    @property
    def length(self) -> int:
        return length(self.input.shape, self.dim)

    def tags(self, among: Set[str] = TAGS.keys()) -> set[str]:
        """Tags about values, such as `nan`, build the inputs, so they are left out unless `among` has one."""
        facts = {
            "empty": any(0 in recipe.shape for recipe in self.inputs),
            "scalar": not self.input.shape,
            "view": any(layout != "contiguous" for _, layout in self.laid_out),
            "large": self.elements >= LARGE,
        }
        tags = {self.family, *(tag for tag, holds in facts.items() if holds)}
        if not among.isdisjoint(specials.CONTENT_TAGS):
            tags.update(*map(_content_tags, self.inputs))
        return tags


def length(shape: tuple[int, ...], dim: Any) -> int:
    """The number of elements, or of slices along a valid dim."""
    return shape[dim] if dim in range(-len(shape), len(shape)) else math.prod(shape)


@functools.lru_cache(maxsize=4)
def built(recipe: Input) -> np.ndarray:
    """The recipe's array. It is cached for the next cases that use it, and therefore read-only."""
    with np.errstate(all="ignore"):
        x = recipe.build()
    x.flags.writeable = False
    return x


@functools.cache
def _content_tags(recipe: Input) -> set[str]:
    if "float" not in recipe.dtype and "complex" not in recipe.dtype:
        return set()
    return specials.content_tags(recipe.heads() if isinstance(recipe, Repeated) else built(recipe))
