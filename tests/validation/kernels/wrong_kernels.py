"""Realistic kernels with one fault each. FAULTS says how the validator must describe each one."""

import ctypes
import os
import random
import sys
import time
from types import SimpleNamespace
from typing import NamedTuple

import keyed_kernels
import numpy as np
import reference_kernel
import torch
from keyed_kernels import checked, combine, count, reduction, segments
from reference_kernel import differs, in_place, kernel, pipeline, select, sort_rows, with_steps
from reference_kernel import unique as correct


class Fault(NamedTuple):
    laws: set
    tag: str | None
    """What the shrunk input must still be."""
    max_elements: int | None
    """How many elements it may have."""
    when: str | None
    family: str | None
    """For a fault that a full run finds late: the family of that run's cases to go straight to."""


FAULTS = {}
right = SimpleNamespace(**vars(keyed_kernels) | vars(reference_kernel))
"""Holds a right kernel under the name of each operator."""


def plant(name, function, laws, tag=None, max_elements=8, when=None, family=None):
    FAULTS[name] = Fault(set(laws.split()), tag, max_elements, when, family)
    globals()[name] = function


def fault(*arguments, wrap=kernel, **keywords):
    def register(body):
        plant(body.__name__, wrap(body), *arguments, **keywords)
        return globals()[body.__name__]

    return register


def as_written(function):
    return function


def on(kind, change):
    """A key that is changed for one kind of dtype."""
    return with_steps(key=lambda rows: change(rows) if rows.dtype.kind in kind else rows)


def bits(rows):
    return np.ascontiguousarray(rows).view(f"i{rows.itemsize}")


def float_bits(rows):
    """Ordered as the floats are, with NaNs kept apart, but with two zeros."""
    ordered = np.where(bits(rows) < 0, ~(bits(rows) & np.iinfo(bits(rows).dtype).max), bits(rows))
    return np.c_[ordered, np.isnan(rows).any(axis=1) * np.arange(len(rows))].astype(np.int64)


def pack(rows, limit):
    """Columns in one word, whenever their bits add up to `limit` or fewer."""
    if rows.dtype.kind != "i" or not rows.size:
        return rows
    widths = [(int(column.max()) - int(column.min())).bit_length() for column in rows.T]
    if sum(widths) > limit or max(widths) > 63:
        return rows
    word = np.zeros(len(rows), np.uint64)
    for column, width in zip(rows.T.astype(np.int64), widths, strict=True):
        word = word << np.uint64(width) | (column - column.min()).astype(np.uint64)
    return word[:, None]


def same_hash(weights, kept):
    """Rows are sorted, but those with one hash are taken for equal."""

    def key(rows):
        if rows.dtype.kind != "i" or rows.shape[1] < 2 or not len(rows):
            return rows
        hashes = (rows.astype(np.uint64) * weights(rows.shape[1])).sum(axis=1) >> np.uint64(64 - kept)
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return rows[first[inverse]]

    return with_steps(key=key)


def sampled_range(rows):
    if (
        rows.dtype.kind != "i"
        or rows.shape[1] > 1
        or len(rows) < 2048
        or np.ptp(rows[::2].astype(float)) > 120
    ):
        return rows
    return np.clip(rows.astype(float), float(rows[::2].min()) - 200, float(rows[::2].max()) + 200)


def trusts_a_sorted_start(keys):
    start = keys[:1024]
    ascending = keys.shape[1] == 1 and len(keys) > 1024 and (start[:-1] <= start[1:]).all()
    return in_place(keys) if ascending else sort_rows(keys)


def splits_at_tiles(left, right):
    return differs(left, right) | (np.arange(1, len(left) + 1) % 1024 == 0)


def thread_starts(n, threads=4):
    """Where each thread's part starts, but for the first. Short inputs get one thread."""
    return np.arange(1, threads) * -(-n // threads) if n >= 2**15 else np.arange(0)


def checks_each_part_for_order(keys):
    if keys.shape[1] > 1 or keys.dtype.itemsize < 4:
        return sort_rows(keys)
    parts = np.split(keys[:, 0], thread_starts(len(keys)))
    return in_place(keys) if all((part[:-1] <= part[1:]).all() for part in parts) else sort_rows(keys)


def joins_parts_by_bytes(concerned):
    """Compares bytes across the threads' borders, where the row before the border is `concerned`."""

    def differ(right, left):
        fresh = differs(right, left)
        at = thread_starts(len(left) + 1) - 1
        by_bytes = differs(bits(right[at]), bits(left[at]))
        fresh[at] = np.where(concerned(left[at]).any(axis=1), by_bytes, fresh[at])
        return fresh

    def consecutive(input, return_inverse=False, return_counts=False, dim=None):
        return select(pipeline(input, dim, order=in_place, differ=differ), return_inverse, return_counts)

    return consecutive


# Keys that lose something.
plant("int64_through_float64", on("iu", lambda rows: rows.astype(np.float64)), "values order")
plant("int64_narrowed", on("i", lambda rows: rows.astype(np.int32)), "values order")
plant("float64_narrowed", on("f", lambda rows: rows.astype(np.float32)), "values order")
plant("unsigned_as_signed", on("u", bits), "order")
plant("signed_as_unsigned", on("i", lambda rows: bits(rows).view(f"u{rows.itemsize}")), "order")
plant("zeros_apart", on("f", lambda r: float_bits(r) if r.shape[1] == 1 else r), "values", "negative-zero")
plant(
    "subnormals_flushed",
    on("f", lambda r: r * ~(abs(r) < np.finfo(r.dtype).tiny)),
    "values order",
    "subnormal",
)
plant(
    "infinity_clamped",
    on("f", lambda r: r.clip(np.finfo(r.dtype).min, None)),
    "values order",
    "inf",
    family="special",
)
plant(
    "packs_65_bits",
    with_steps(key=lambda rows: pack(rows, 65)),
    "values order",
    max_elements=200,
    family="packing",
)
plant("range_from_a_sample", with_steps(key=sampled_range), "values order", max_elements=4096, family="skew")
plant("rows_by_their_sum", same_hash(lambda w: np.ones(w, np.uint64), 64), "values order")
plant(
    "rows_by_a_32_bit_hash",
    same_hash(lambda w: np.random.default_rng(1).integers(0, 2**64, w, np.uint64) | np.uint64(1), 32),
    "values order",
    max_elements=None,
    family="cardinality",
)
plant("first_256_columns", with_steps(key=lambda rows: rows[:, :256]), "values order", max_elements=4096)

# Sorting and comparing.
plant("last_column_first", with_steps(order=lambda keys: np.lexsort(keys.T)), "order")
plant(
    "sorts_by_one_column",
    with_steps(order=lambda keys: np.argsort(keys[:, 0])),
    "values order",
    max_elements=12,
)
plant("trusts_sorted_start", with_steps(order=trusts_a_sorted_start), "values order", max_elements=4096)
plant(
    "nans_merged", with_steps(differ=lambda a, b: ((a != b) & ((a == a) | (b == b))).any(1)), "values", "nan"
)
plant("nan_swallows", with_steps(differ=lambda a, b: ((a < b) | (a > b)).any(axis=1)), "values", "nan")
plant(
    "infinities_subtracted",
    with_steps(differ=lambda a, b: (a - b != 0).any(axis=1) if a.dtype.kind == "f" else differs(a, b)),
    "values",
    "inf",
)
plant(
    "within_a_tolerance",
    with_steps(
        differ=lambda a, b: differs(a, b) & ((a.dtype.kind != "f") | ~np.isclose(a, b, 1e-9, 0).all(1))
    ),
    "values",
)
plant("tile_seams", with_steps(differ=splits_at_tiles), "values", max_elements=2048)
plant(
    "sorted_test_skips_borders",
    with_steps(order=checks_each_part_for_order),
    "values order",
    "large",
    max_elements=None,
    family="borders",
)


@fault("values", "nan")
def nan_rows_break_the_sort(input, dim):
    def order(keys):
        if dim is None or not (keys != keys).any():
            return sort_rows(keys)
        rows = keys.tolist()
        return np.array(sorted(range(len(rows)), key=rows.__getitem__))

    return pipeline(input, dim, order=order)


@fault("values order inverse counts", "view", max_elements=16)
def strides_ignored(input, dim):
    fits = input.storage_offset() + input.numel() <= input.untyped_storage().nbytes() // input.itemsize
    return pipeline(input.as_strided((input.numel(),), (1,)).view(input.shape) if fits else input, dim)


@fault("values order inverse counts", "view")
def offset_ignored(input, dim):
    return pipeline(input.as_strided(input.shape, input.stride(), 0), dim)


@fault("order", max_elements=16, family="shape")
def slices_transposed(input, dim):
    if dim not in (2, -1) or input.ndim != 3:
        return pipeline(input, dim)
    values, inverse, counts = pipeline(input.transpose(0, 1), 2)
    return values.transpose(0, 1), inverse, counts


@fault("zero-sign", "negative-zero")
def zero_made_positive(input, dim):
    return pipeline(input + 0.0 if input.is_floating_point() else input, dim)


@fault("values")
def largest_is_the_empty_slot(input, dim):
    values, inverse, counts = pipeline(input, dim)
    if dim is None and input.dtype == torch.int64 and len(values) and values[-1] == 2**63 - 1:
        return values[:-1], inverse, counts[:-1]
    return values, inverse, counts


# The other outputs.
@fault("inverse")
def inverse_of_sorted_input(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse.flatten().sort().values.view(inverse.shape), counts


@fault("inverse counts")
def unsorted_values_only_reordered(input, dim, sorted):
    values, inverse, counts = pipeline(input, dim)
    reorder = not sorted and dim is None and input.dtype == torch.int32
    return values.flip(0) if reorder else values, inverse, counts


@fault("counts")
def counts_need_the_inverse(input, dim, sorted, wants_inverse):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse, counts if wants_inverse or sorted or dim is None else counts.clamp(max=1)


@fault("counts", max_elements=512)
def counts_in_8_bits(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse, counts % 256


@fault("inverse", "large", max_elements=None, family="cardinality")
def inverse_in_16_bits(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse % 65536, counts


_race = random.Random(0)


@fault("counts", max_elements=None, when="identical calls")
def counts_race(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse, counts - (counts > 1).long() * (_race.random() < 0.02)


@fault("counts", when="junk", max_elements=None)
def counts_not_zeroed(input, dim):
    values, inverse, counts = pipeline(input, dim)
    scratch = torch.empty(4096, dtype=torch.uint8)
    return values, inverse, counts + int((scratch == 0xA5).all())


@fault("values inverse counts", "large", max_elements=40_000)
def large_path_drops_the_tail(input, dim):
    tail_lost = with_steps(order=lambda keys: sort_rows(keys[:-1]))
    if input.numel() > 2**15 and dim is None:
        return tail_lost(input, True, True, True)
    return pipeline(input, dim)


@fault("dtype")
def int32_inverse(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse.int(), counts


@fault("dtype")
def half_widened(input, dim):
    return pipeline(input.float() if input.dtype == torch.float16 else input, dim)


@fault("shape")
def inverse_left_flat(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse.flatten() if input.ndim else inverse, counts


@fault("shape", "scalar")
def scalar_made_a_vector(input, dim):
    return pipeline(input if dim is not None else torch.atleast_1d(input), dim)


@fault("shape", "empty")
def empty_loses_its_shape(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values if input.numel() else values.flatten(), inverse, counts


@fault("type")
def counts_as_numpy(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse, counts.numpy()


@fault("structure", wrap=as_written)
def always_three_outputs(input, sorted=True, return_inverse=False, return_counts=False, dim=None):
    return pipeline(input, dim)


@fault("permutation", "large", max_elements=None, family="factors", wrap=as_written)
def order_unstable_when_large(input, return_order=False):
    values, inverse, _ = pipeline(input, None)
    ranks = inverse.flatten()
    order = (
        ranks.argsort(stable=True)
        if len(ranks) < 2**15
        else len(ranks) - 1 - ranks.flip(0).argsort(stable=True)
    )
    return (values, order) if return_order else values


# Memory.
@fault("input-changed")
def sorts_in_place(input, dim):
    outputs = pipeline(input, dim)
    if input.ndim == 1 and input.is_contiguous() and input.dtype == torch.int64:
        input.numpy().sort()
    return outputs


@fault("input-changed")
def squeezes_its_input(input, dim):
    outputs = pipeline(input, dim)
    input.squeeze_()
    return outputs


@fault("aliasing")
def returns_a_distinct_input(input, dim):
    values, inverse, counts = pipeline(input, dim)
    unchanged = input.dtype == torch.int64 and values.shape == input.shape and torch.equal(values, input)
    return input if unchanged else values, inverse, counts


_WORKSPACE, _CACHE, _SEEN = torch.empty(4096, dtype=torch.int64), {}, {}


@fault("earlier-result")
def counts_in_a_workspace(input, dim):
    values, inverse, counts = pipeline(input, dim)
    return values, inverse, _WORKSPACE[: len(counts)].copy_(counts) if len(counts) < 4096 else counts


@fault("values inverse counts", when="same buffer")
def cached_by_address(input, dim):
    if _CACHE.get("input") is not input or _CACHE["key"] != (input._version, dim):
        _CACHE.update(input=input, key=(input._version, dim), outputs=pipeline(input, dim))
    return [output.clone() for output in _CACHE["outputs"]]


@fault("counts", when="earlier call", max_elements=None)
def state_left_by_another_dtype(input, dim):
    values, inverse, counts = pipeline(input, dim)
    stale = _SEEN.get("dtype") == torch.float64 and input.dtype != torch.float64
    _SEEN["dtype"] = input.dtype
    return values, inverse, counts + stale


# Errors, and worse.
@fault("must-raise")
def dim_wraps_around(input, dim):
    return pipeline(input, dim % input.ndim if isinstance(dim, int) else dim)


@fault("exception", "empty")
def minimum_of_nothing(input, dim):
    outputs = pipeline(input, dim)
    input.float().min()
    return outputs


@fault("refuses-large", max_elements=4097)
def one_block_only(input, dim):
    if input.numel() > 4096 and dim is None:
        raise NotImplementedError("too large for one block")
    return pipeline(input, dim)


@fault("crash", "inf")
def segfaults(input, dim):
    if input.dtype == torch.float32 and input.isinf().any():
        ctypes.string_at(0)
    return pipeline(input, dim)


@fault("crash", "scalar")
def exits_at_once(input, dim):
    return pipeline(input, dim) if input.ndim else os._exit(0)


@fault("crash")
def calls_sys_exit(input, dim):
    return sys.exit(0) if input.dtype == torch.bool else pipeline(input, dim)


@fault("hang", "nan", max_elements=None)
def probes_for_nan_forever(input, dim):
    while input.dtype == torch.float32 and input.isnan().any():
        time.sleep(0.01)
    return pipeline(input, dim)


# The other operators.
@fault("runs", wrap=as_written)
def consecutive_sorts(input, return_inverse=False, return_counts=False, dim=None):
    return correct(input, True, return_inverse, return_counts, dim)


@fault("runs", wrap=as_written, max_elements=2048)
def consecutive_tile_seams(input, return_inverse=False, return_counts=False, dim=None):
    return select(pipeline(input, dim, order=in_place, differ=splits_at_tiles), return_inverse, return_counts)


plant("consecutive_joins_nans", joins_parts_by_bytes(np.isnan), "runs", "nan", None, family="borders")
plant(
    "consecutive_splits_zeros",
    joins_parts_by_bytes(lambda rows: rows == 0),
    "runs",
    "negative-zero",
    None,
    family="borders",
)


@fault("fraction", wrap=as_written, max_elements=1)
def frac_through_int32(input):
    exact = input - input.trunc()
    return torch.where(input.isfinite() & (input.abs().double() >= 2**31), input - input.int(), exact)


@fault("fraction", wrap=as_written, max_elements=1)
def frac_by_floor(input):
    return input - input.floor()


@fault("fraction", wrap=as_written, max_elements=1)
def frac_keeps_the_sign(input):
    return torch.fmod(input, 1)


@fault("fraction", "inf", wrap=as_written, max_elements=1)
def frac_of_infinity_is_zero(input):
    return torch.where(input.isinf(), 0, input - input.trunc())


def segments_fault(name, laws, max_elements=8, family="segments,factors", **steps):
    plant(f"unique_segments_{name}", segments(**steps), laws, None, max_elements, None, family)


def local_inverse(outputs, numbers):
    values, starts, inverse, counts = outputs
    return values, starts, inverse - starts[numbers], counts


def without_empty_segments(outputs, numbers):
    return outputs[0], outputs[1].unique(), *outputs[2:]


def joined_at_equal_ends(numbers, flat):
    joined = np.r_[False, flat[1:] == flat[:-1]][: len(flat)] & (np.diff(numbers, prepend=0) == 1)
    return numbers - joined


def unchecked(offsets, length):
    return checked(offsets.long().clamp(max=length), length)


segments_fault("inverse_within_the_segment", "inverse", finish=local_inverse)
segments_fault("drops_empty_segments", "shape", finish=without_empty_segments)
segments_fault("joins_equal_neighbours", "values counts inverse", numbering=joined_at_equal_ends)
segments_fault("numbered_in_16_bits", "values", None, numbering=lambda numbers, flat: numbers % 2**16)
segments_fault("clamps_its_offsets", "must-raise", None, "errors", read=unchecked)


def reduce_fault(name, change, max_elements=8, laws="reduced"):
    """`change` may give other reduced rows than the right ones, or None."""

    def faulty(rows, starts, reduce):
        right = combine(rows, starts, reduce)
        changed = change(rows, starts, reduce, right) if rows.size else None
        return right if changed is None else changed.astype(right.dtype)

    plant(f"reduce_by_key_{name}", reduction(faulty), laws, None, max_elements, None, "values,factors")


def only(reduce, dtype, function):
    return lambda rows, starts, how, right: (
        function(rows, starts, right) if how == reduce and rows.dtype.name == dtype else None
    )


def min_of_numbers(rows, starts, right):
    """Not np.fmin, which skips a signalling NaN only at some lengths, and those depend on the CPU."""
    return combine(np.where(np.isnan(rows), np.inf, rows), starts, "min")


def first_4096(rows, starts, right):
    places = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
    return combine((rows.T * (places < 4096)).T, starts, "sum")


reduce_fault("max_starts_at_zero", only("max", "float32", lambda rows, starts, right: np.maximum(right, 0)))
reduce_fault("min_skips_nan", only("min", "float32", min_of_numbers))
reduce_fault("sums_through_doubles", only("sum", "int64", lambda r, s, _: combine(r * 1.0, s, "sum")))
reduce_fault("sums_in_32_bits", only("sum", "int32", lambda rows, starts, right: right.astype(np.int32)))
reduce_fault(
    "doubles_added_as_floats", only("sum", "float64", lambda r, s, _: combine(r.astype("f4"), s, "sum"))
)
reduce_fault("mean_rounded_down", only("mean", "int32", lambda rows, starts, right: np.floor(right)))
reduce_fault("one_ulp_off", only("sum", "float32", lambda rows, starts, right: np.nextafter(right, np.inf)))
reduce_fault("loses_hot_keys_tail", only("sum", "float32", first_4096), None)
reduce_fault(
    "stops_at_32_columns",
    lambda rows, starts, _, right: right * (np.arange(rows.shape[1]) < 32) if rows.ndim == 2 else None,
    None,
)
plant(
    "reduce_by_key_ignores_spare_values",
    reduction(lengths_match=lambda keys, values: keys <= values),
    "must-raise",
    max_elements=None,
    family="errors",
)
plant("count_unique_merges_nans", count(differ=lambda a, b: differs(a, b) & (a == a).all(1)), "total", "nan")
plant("count_unique_by_float32", count(key=lambda rows: rows.astype(np.float32)), "total")
