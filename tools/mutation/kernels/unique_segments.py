"""`unique_segments`: a path for short rows, for bytes, for long segments and for many segments."""

from __future__ import annotations

import itertools

import numpy as np

from uniqbench.impls.arguments import check_offsets, check_segments
from uniqbench.impls.contract import Options, SegmentsResult

from .common import (
    Groups,
    first_positions,
    group_keys,
    groups_of_runs,
    lone_nans,
    native,
    output,
    run_heads,
    sort_keys,
)

SHORT_ROW = 256
LONG_SEGMENT = 4096
PARALLEL = 20_000


def unique_segments(x: np.ndarray, options: Options, offsets: np.ndarray | None = None) -> SegmentsResult:
    check_segments(x, offsets)
    if offsets is None:
        bounds = np.arange(np.prod(x.shape[:-1], dtype=int) + 1) * x.shape[-1]
    else:
        check_offsets(offsets, len(x))
        bounds = offsets.astype(int)
    groups = choose_path(native(x).reshape(-1), bounds, options.equal_nan)
    return SegmentsResult(
        x.reshape(-1)[groups.first],
        output(True, count_before(groups.first, bounds)),
        output(options.return_inverse, groups.inverse, x.shape),
        output(options.return_counts, groups.counts),
        output(options.return_index, groups.first),
    )


def count_before(first: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """How many uniques come before each bound."""
    segments = np.searchsorted(bounds, first, side="right")
    per_segment = np.bincount(segments, minlength=len(bounds)).astype(np.intp)
    return np.cumsum(per_segment, dtype=np.intp)


def choose_path(x: np.ndarray, bounds: np.ndarray, equal_nan: bool) -> Groups:
    lengths = np.diff(bounds)
    if len(x) < PARALLEL:
        return sort_pairs(x, lengths, equal_nan)
    if lengths.mean() >= LONG_SEGMENT:
        return count_bytes(x, bounds) or sort_each(x, bounds, equal_nan)
    return (
        sort_short_rows(x, lengths, equal_nan)
        or pack_pairs(x, lengths, equal_nan)
        or sort_pairs(x, lengths, equal_nan)
    )


def sort_pairs(x: np.ndarray, lengths: np.ndarray, equal_nan: bool) -> Groups:
    """One sort of (segment, key)."""
    keys = sort_keys(x)
    segments = np.repeat(np.arange(len(lengths)), lengths).astype(np.intp)
    order = np.lexsort((keys, segments))
    heads = run_heads(keys[order]) | lone_nans(x, equal_nan)[order]
    heads |= run_heads(segments[order])
    return groups_of_runs(order, heads)


def pack_pairs(x: np.ndarray, lengths: np.ndarray, equal_nan: bool) -> Groups | None:
    """For keys of up to 32 bits, which share a word with their segment's number."""
    if x.itemsize > 4:
        return None
    segments = np.repeat(np.arange(len(lengths)), lengths).astype(np.intp)
    packed = segments.astype(np.uint64) << 8 * x.itemsize | sort_keys(x)
    return group_keys(packed, lone_nans(x, equal_nan))


def sort_short_rows(x: np.ndarray, lengths: np.ndarray, equal_nan: bool) -> Groups | None:
    """For segments of one short length, where a byte holds each element's place."""
    if (lengths != lengths[0]).any():
        return None
    if lengths[0] > SHORT_ROW:
        return None
    keys = sort_keys(x)
    places = np.argsort(keys.reshape(len(lengths), -1), axis=1).astype(np.uint8)
    starts = np.arange(0, len(x), places.shape[1])
    order = (starts[:, None] + places).reshape(-1)
    heads = run_heads(keys[order]) | lone_nans(x, equal_nan)[order]
    heads[starts] |= True
    return groups_of_runs(order, heads)


def count_bytes(x: np.ndarray, bounds: np.ndarray) -> Groups | None:
    """For long segments of 8-bit keys. One histogram serves them all, and is cleared after each."""
    if x.itemsize > 1:
        return None
    keys = x.view(np.uint8) ^ (128 if x.dtype.kind == "i" else 0)
    histogram = np.zeros(256, np.intp)
    inverses, counts = [], []
    for start, stop in itertools.pairwise(bounds):
        histogram += np.bincount(keys[start:stop], minlength=256).astype(histogram.dtype)
        ranks = np.cumsum(histogram > 0, dtype=np.uint16).astype(int) - 1
        inverses.append(ranks[keys[start:stop]] + sum(map(len, counts)))
        counts.append(histogram[histogram > 0])
        histogram *= 0
    inverse = np.concatenate(inverses)
    return Groups(inverse, first_positions(inverse, sum(map(len, counts))), np.concatenate(counts))


def sort_each(x: np.ndarray, bounds: np.ndarray, equal_nan: bool) -> Groups:
    """For long segments, each of which is worth a sort of its own."""
    inverses, firsts, counts = [], [], []
    for start, stop in itertools.pairwise(bounds):
        segment = x[start:stop]
        local = group_keys(sort_keys(segment), lone_nans(segment, equal_nan))
        inverses.append(local.inverse + sum(map(len, firsts)))
        firsts.append(local.first.astype(np.intp).astype(int) + start)
        counts.append(local.counts.astype(np.intp))
    return Groups(np.concatenate(inverses), np.concatenate(firsts), np.concatenate(counts))
