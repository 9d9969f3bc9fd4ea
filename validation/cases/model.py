"""One case, and the tags by which cases are chosen and failures grouped."""

from __future__ import annotations

import functools
import math
from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from uniqbench.impls.contract import Options

from . import specials
from .inputs import Input, Repeated

MODES = ("flat", "dim")
LARGE = 2**15
TAGS = {
    "special": "extremes, special values and sentinels of each dtype",
    "shape": "ranks 0 to 5 with every dim, and zero-sized dims",
    "outputs": "every combination of outputs, at each scale",
    "layout": "every kind of view",
    "width": "slices of 1 to thousands of elements that nearly match",
    "packing": "ranges at the edge of what fits a table or a word",
    "threshold": "sizes around warps, tiles and dispatch points",
    "cardinality": "counts and numbers of uniques past 8, 16 and 24 bits",
    "skew": "orders and frequencies that mislead sampling",
    "random": "free combinations, drawn from the seed",
    "state": "repeated calls, reused buffers, dirty memory, streams and autograd",
    "errors": "bad arguments",
    "huge": "past 2**31 elements (the deep profile)",
    "witness": "the inputs that show a library's known defects",
    "nan": "any input that holds a NaN",
    "inf": "any input that holds an infinity",
    "negative-zero": "any input that holds -0.0",
    "subnormal": "any input that holds a subnormal",
    "empty": "any input with no elements",
    "scalar": "any 0-d input",
    "view": "any input that is not a plain contiguous array",
    "large": f"any input of {LARGE:,} elements or more",
}


@dataclass(frozen=True)
class Case:
    input: Input
    options: Options
    family: str
    """One of TAGS."""
    layout: str = "contiguous"
    probe: str = "once"
    """How the call is made: one of probes.PROBES."""
    after: Case | None = None
    """A call to make first, for a failure that needs what it leaves behind."""

    @property
    def mode(self) -> str:
        return "flat" if self.options.dim is None else "dim"

    @property
    def elements(self) -> int:
        return math.prod(self.input.shape)

    def tags(self, among: Set[str] = TAGS.keys()) -> set[str]:
        """Those about its content are looked for only if `among` has one, since that builds it."""
        facts = {
            "empty": not self.elements,
            "scalar": not self.input.shape,
            "view": self.layout != "contiguous",
            "large": self.elements >= LARGE,
        }
        content = () if among.isdisjoint(specials.CONTENT_TAGS) else _content(self.input)
        return {self.family, *(tag for tag, holds in facts.items() if holds), *content}


@functools.lru_cache(maxsize=2)
def built(recipe: Input) -> np.ndarray:
    """The recipe's array, read-only because the cases that share it come one after another."""
    with np.errstate(all="ignore"):
        x = recipe.build()
    x.flags.writeable = False
    return x


@functools.cache
def _content(recipe: Input) -> set[str]:
    if "float" not in recipe.dtype and "complex" not in recipe.dtype:
        return set()
    return specials.content_tags(recipe.heads() if isinstance(recipe, Repeated) else built(recipe))
