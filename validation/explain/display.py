"""Arrays as short texts that keep the elements that matter."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ..cases import specials
from ..cases.inputs import Input, Patched, Repeated, spell
from ..cases.model import built
from ..laws import keys
from ..laws.common import first_true, number

_MAX_WHOLE = 48
_FIRST = 6
_LAST = 3
"""A longer array than `_MAX_WHOLE` shows so many elements from each end."""
_MAX_NOTABLE = 8


def abbreviate(x: np.ndarray, notable: Iterable[int] = ()) -> str:
    """The whole array if it is short. Otherwise its ends, its shape, and what matters between the ends.

    That is the elements at the flat positions `notable`, and the first special value of each kind.
    """
    if 0 < x.size <= _MAX_WHOLE:
        return spell(x, number).replace("np.", "")
    if not x.size:
        return f"[] of shape {x.shape}"
    flat = x.reshape(-1)
    text = f"{abbreviate(flat[:_FIRST])[:-1]}, ..., {abbreviate(flat[-_LAST:])[1:]} of shape {x.shape}"
    special = (first_true(mask) for mask in specials.content_masks(flat).values())
    hidden = [at for at in dict.fromkeys((*notable, *special)) if at and _FIRST <= at < x.size - _LAST]
    elements = [
        f"[{', '.join(map(str, np.unravel_index(at, x.shape)))}] = {abbreviate(flat[at, ...])}"
        for at in sorted(hidden[:_MAX_NOTABLE])
    ]
    return f"{text}, with {', '.join(elements)}" if elements else text


def input_text(recipe: Input) -> str:
    if isinstance(recipe, Repeated):
        return recipe.source().removeprefix("x = ")
    x = built(recipe)
    return abbreviate(x, recipe.places if isinstance(recipe, Patched) else _rare_positions(x))


def output_text(x: np.ndarray, other: np.ndarray | None) -> str:
    """An output, with the first element in which the `other` answer's differs from it."""
    if other is None:
        return abbreviate(x)
    common = min(x.size, other.size)
    left, right = (each.reshape(-1)[:common] for each in (x, other))
    with np.errstate(invalid="ignore"):
        at = first_true((left != right) & ~(keys.is_nan(left) & keys.is_nan(right)))
    return abbreviate(x, [common if at is None else at])


def _rare_positions(x: np.ndarray) -> Iterator[int]:
    """Where each run of equal elements starts, if there are few."""
    starts = np.flatnonzero(keys.run_starts(keys.bits_of(x.reshape(-1, 1)))) if x.size else ()
    if len(starts) <= _MAX_NOTABLE:
        yield from map(int, starts)
