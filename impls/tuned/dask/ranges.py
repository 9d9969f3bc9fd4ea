"""The order of a part's entries, and the splitters that cut it into ranges.

A key is a byte string whose order is the contract's. Only samples and the probes of a search get one.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...contract import Array
from .limits import MAX_SAMPLE_BYTES, MAX_SAMPLES
from .parts import GroupingOptions, Part, nans, words_of


class KeySample(NamedTuple):
    keys: Array
    weight: float
    """How many entries each key stands for."""


def sample(part: Part, rules: GroupingOptions, number: int, parts: int) -> KeySample:
    """Evenly spaced, from a start that differs between parts but not between attempts."""
    rows = part.rows
    affordable = max(MAX_SAMPLE_BYTES, rows.nbytes) // (parts * rows.shape[1] * rows.itemsize)
    count = min(len(rows), MAX_SAMPLES, max(1, affordable))
    at = (np.arange(count) * len(rows) + random.Random(number).randrange(len(rows) or 1)) // max(count, 1)
    return KeySample(_keys(part.take(at), rules), len(rows) / max(count, 1))


def splitters(samples: Sequence[KeySample], ranges: int) -> Array:
    """The least key of every range but the first."""
    keys = np.concatenate([sample.keys for sample in samples])
    if not len(keys):
        return np.zeros(ranges - 1, keys.dtype)
    order = np.argsort(keys)
    weights = np.concatenate([np.full(len(sample.keys), sample.weight) for sample in samples])[order]
    reached = np.cumsum(weights)
    return keys[order[np.searchsorted(reached, np.arange(1, ranges) / ranges * reached[-1], "right")]]


def place_keys(places: Array) -> Array:
    return np.asarray(places, ">u8").view("S8")


def split(part: Part, splitters: Array, starts: tuple[int, ...], rules: GroupingOptions) -> tuple[Part, ...]:
    """Cuts `part` before each of the ranges numbered in `starts`."""
    bounds = [0, *_search(part, splitters[np.array(starts) - 1], rules), len(part.rows)]
    return tuple(part.copy(start, stop) for start, stop in itertools.pairwise(bounds))


def _search(part: Part, keys: Array, rules: GroupingOptions) -> Array:
    """How many entries are below each key: binary searches, side by side."""
    length = len(part.rows)
    below = np.zeros(len(keys), np.int64)
    for bit in reversed(range(length.bit_length())):
        tried = np.minimum(below + (1 << bit), length)
        below = np.where(_keys(part.take(tried - 1), rules) < keys, tried, below)
    return below


def _keys(part: Part, rules: GroupingOptions) -> Array:
    """NaNs that stay distinct tie on value. Their positions follow it, so that they too can be spread."""
    if part.place is not None:
        return place_keys(part.place)
    codec, words = rules.codec, words_of(part.rows, rules.codec)
    ties = np.zeros((len(words), 1), ">u8")
    if codec.floating:
        middle, nan = codec.sign - 1, nans(words, codec)
        words = np.where(words & codec.sign, middle - (words & middle), middle + (words & middle))
        words[nan] = 2 * codec.sign - 1
        if rules.split_nan and part.first is not None:
            ties[:, 0] = np.where(nan.any(axis=1), part.first, 0)
    else:
        words = part.rows.astype(words.dtype) if part.rows.dtype == bool else words ^ codec.sign
    raw = np.hstack([words.astype(f">u{codec.width}").view(np.uint8), ties.view(np.uint8)])
    return raw.view(f"S{raw.shape[1]}")[:, 0]
