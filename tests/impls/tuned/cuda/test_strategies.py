"""Every CUDA strategy and fallback, on a GPU and on the emulator. Low thresholds keep inputs small.

These are also the tests to run under compute-sanitizer: see CONTRIBUTING.md.
"""

from functools import partial

import numpy as np
import pytest

from uniqbench.impls import arrays
from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.cuda import front
from uniqbench.impls.tuned.cuda.gpu import CARDS, host
from uniqbench.validation.check import problem

ROWS = 14_000
VALUES = Options()
EVERYTHING = Options(return_inverse=True, return_counts=True, return_index=True)
BY_APPEARANCE = EVERYTHING._replace(maintain_order=True)
DEFAULT_TUNING = {"ordered_rows": 0, "lean_rows": 0, "few_keys_percent": 0, "few_keys_rows": 0}
FORCED = ["runs", "dense", "bitmap", "hash", "sort"]


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def check(request, card):
    """Runs one call, with any thresholds changed, and checks its answer. Returns the strategy that ran."""
    if request.param == "emulator":
        request.getfixturevalue("host_memory")
        device, upload = request.getfixturevalue("emulator"), np.asarray
    else:
        device, upload = request.getfixturevalue("gpu_card"), lambda x: arrays.convert(x, "torch", "cuda")

    def run(x, options=EVERYTHING, force=None, op="unique", **tuning):
        if op == "frac":
            assert problem(op, x, options, front.run(op, upload(x), options)) is None
            return None
        for name, value in (DEFAULT_TUNING | tuning).items():
            request.addfinalizer(
                partial(host().tune, device.native, name, host().tune(device.native, name, value))
            )
        options = options._replace(dim=0) if x.ndim > 1 and options.dim is None else options
        result, strategy = front.run_with_strategy(op, upload(x), options, force=force)
        assert problem(op, x, options, result) is None
        return strategy

    return run


def quick_only_for(names, *quick):
    """As parameters, of which all but `quick` are left to `make thorough`: the emulator is slow."""
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in names]


def integers(span, rows=ROWS):
    return np.random.default_rng(0).integers(-span // 2, span // 2, rows)


def drawn(pool, rows=ROWS):
    return pool[np.random.default_rng(1).integers(0, len(pool), rows)]


def skewed(pool, rows=ROWS):
    return pool[np.random.default_rng(1).zipf(1.2, rows) % len(pool)]


def float_rows(columns, *specials):
    pool = np.random.default_rng(2).integers(1, 4, (300, columns)).astype("float32")
    for row, value in enumerate(specials * 20):
        pool[row, row % columns] = value
    return pool


def normal(*shape):
    return np.random.default_rng(3).standard_normal(shape, "float32")


def with_outlier(x, value):
    x[len(x) // 3] = value
    return x


def with_half(x, value):
    x[::2] = value
    return x


CLOSE_FLOATS = 1 + np.random.default_rng(5).random(140_000, "float32") / 4  # over more bins than a block has
PLANNED = {
    "few": (integers(100, 1500), "small"),
    "few-distinct": (integers(2**63, 1500), "small"),
    "few-rows": (drawn(float_rows(11, np.nan, -0.0), 1000), "small"),
    "ordered": (np.sort(integers(2**40)), "runs"),
    "ordered-rows": (np.repeat(np.unique(float_rows(3), axis=0), 400, 0), "runs"),
    "nearly-ordered": (with_outlier(np.sort(integers(2**40)), 0), "sort"),
    "labels": (integers(100) * 8, "dense"),
    "wrong-guess": (with_outlier(integers(100) * 8, 5001), "dense"),
    "sparse": (drawn(integers(150_000, 7000)), "bitmap"),
    "many-bins": (integers(2_500_000, 90_000), "bitmap"),
    "close-floats": (CLOSE_FLOATS, "bitmap"),
    "close-floats-but-one": (with_outlier(CLOSE_FLOATS.copy(), 0), "sort"),
    "hot-keys": (skewed(np.append([-(2**63), 2**63 - 1], integers(2**63, 5000))), "sort"),
    "distinct": (integers(2**63), "sort"),
    "repeated-rows": (skewed(normal(5000, 3)), "sort"),
    "wide": (drawn(normal(2500, 12), 6000), "hash"),
}


@pytest.mark.parametrize("name", PLANNED)
@pytest.mark.parametrize("options", [EVERYTHING, VALUES], ids=["everything", "values"])
def test_planned_strategy(check, name, options):
    x, strategy = PLANNED[name]
    for_values = {"dense": {"bitmap"}, "sort": {"sort", "hash"}} if options is VALUES else {}
    assert check(x, options) in for_values.get(strategy, {strategy})


@pytest.mark.parametrize("name", ["few", "ordered", "labels", "sparse", "hot-keys", "distinct", "wide"])
@pytest.mark.parametrize(
    "options",
    [BY_APPEARANCE, EVERYTHING._replace(sorted=False), BY_APPEARANCE._replace(size=700, fill_value=3)],
    ids=["appearance", "unsorted", "size"],
)
def test_other_orders(check, name, options):
    check(PLANNED[name][0], options)


@pytest.mark.parametrize("force", FORCED[1:])
@pytest.mark.parametrize(
    ("pool", "equal_nan"),
    [
        (float_rows(2), False),
        (float_rows(2, 0.0, -0.0), False),
        (float_rows(2, np.nan), False),
        (float_rows(3, np.nan, -0.0), True),
        (float_rows(11, np.nan, 0.0, -0.0), False),
    ],
    ids=["plain", "zeros", "nan", "equal-nan", "wide"],
)
@pytest.mark.thorough
def test_forced_on_rows_of_floats(check, force, pool, equal_nan):
    check(drawn(pool, 3000), Options(True, True, True, 0, False, equal_nan), force)


@pytest.mark.parametrize("force", [None, *FORCED])
@pytest.mark.parametrize("options", [EVERYTHING, BY_APPEARANCE], ids=["sorted", "appearance"])
@pytest.mark.thorough
def test_each_nan_is_its_own_unique(check, force, options):
    check(
        drawn(np.float32([np.nan, -0.0, 0.0, 1, 2, 3, -np.nan]), 2000 if force is None else 3500),
        options,
        force,
    )


@pytest.mark.parametrize(
    ("span", "force"),
    [(10_000, "dense"), (40_000, "bitmap"), (200_000, "bitmap")],
    ids=["two-passes", "cached", "ranked-by-the-grid"],
)
@pytest.mark.parametrize("options", [EVERYTHING, BY_APPEARANCE], ids=["sorted", "appearance"])
def test_counters_beyond_shared_memory(check, span, force, options):
    assert check(integers(span), options, force) == force


TWO_LEVELS = {"one_level_buckets": 0, "group_oversampling": 512}
SORTED_INPUTS = {
    "elements": np.append(skewed(integers(2**63)), integers(2**62, 18_000)),
    "nearly-ordered": with_outlier(np.sort(integers(2**40, 30_000)), 0),
    "floats": np.append(normal(20_000), drawn(np.float32([np.nan, -0.0, 0.0, 1]), 3000)),
    "rows": np.append(drawn(float_rows(6, np.nan), 4000), drawn(normal(5000, 6), 9000), 0),
    "rows-with-tails": skewed(normal(9000, 3), 20_000),
}


@pytest.mark.parametrize(
    "tuning",
    [
        {"bucket_percent": 1},
        {"bucket_percent": 400, "min_bucket": 10**6},
        TWO_LEVELS,
        TWO_LEVELS | {"bucket_percent": 300},
    ],
    ids=["many-buckets", "long-buckets", "two-levels", "two-levels-of-long-buckets"],
)
@pytest.mark.parametrize("name", SORTED_INPUTS)
@pytest.mark.thorough
def test_bucket_lengths(check, name, tuning):
    check(SORTED_INPUTS[name], EVERYTHING, "sort", **tuning)


@pytest.mark.parametrize(
    "options",
    [VALUES, BY_APPEARANCE, EVERYTHING._replace(sorted=False), EVERYTHING._replace(size=700)],
    ids=["values", "appearance", "unsorted", "size"],
)
@pytest.mark.parametrize(
    "tuning", [TWO_LEVELS, {"bucket_percent": 400, "min_bucket": 10**6}], ids=["two-levels", "long-buckets"]
)
@pytest.mark.thorough
def test_other_outputs_of_a_large_sort(check, options, tuning):
    check(SORTED_INPUTS["floats"], options, "sort", **tuning)


@pytest.mark.thorough
def test_two_levels_sort_hashed_rows(check):
    assert check(drawn(normal(7000, 12)), **TWO_LEVELS) == "hash"


def test_two_levels_fill_outputs_that_the_last_call_sized_wrongly(check):
    for x in (integers(2), integers(2**63)):
        check(x, Options(True, True, True), **TWO_LEVELS)


ON_EACH_CARD = pytest.mark.parametrize("card", CARDS)


@ON_EACH_CARD
@pytest.mark.parametrize("tuning", [{"bucket_percent": 2}, TWO_LEVELS], ids=["shared-sample", "two-levels"])
@pytest.mark.thorough
def test_the_keys_of_a_set_are_sorted(check, card, tuning):
    """Splitters from the input's first rows, and not from the set, once made an illegal access."""
    x = np.where(np.arange(120_000) % 16, 7, integers(2**63, 120_000))
    assert check(x, VALUES, set_rows=0, skewed_set_rows=0, **tuning) == "sort"


@ON_EACH_CARD
@pytest.mark.parametrize("tuning", [{}, TWO_LEVELS], ids=["one-level", "two-levels"])
@pytest.mark.parametrize(
    "name", quick_only_for(["heavy-tail", "powers-of-two", "sawtooth", "one-key-and-outliers"], "heavy-tail")
)
def test_skewed_and_adversarial_keys(check, card, name, tuning):
    uniform = np.random.default_rng(6).random(25_000)
    x = {
        "heavy-tail": 1 / (uniform + 1e-9) ** 2,
        "powers-of-two": 2 ** (62 * uniform),
        "sawtooth": np.arange(len(uniform)) % 1024 * 2.0**40 + np.arange(len(uniform)) // 1024,
        "one-key-and-outliers": np.where(uniform < 0.01, uniform * 2**68, 5),
    }[name]
    assert check(x.astype("int64"), **tuning) == "sort"


@pytest.mark.parametrize("options", [EVERYTHING, VALUES], ids=["everything", "values"])
def test_rows_that_differ_only_past_their_keys(check, options):
    pool = normal(3000, 3)
    pool[::2, :2] = pool[1::2, :2]
    pool[:200, 2] = [0.0, -0.0] * 100
    check(drawn(pool), options)


@pytest.mark.parametrize("dtype", ["uint32", "uint64"])
@pytest.mark.thorough
def test_keys_of_every_magnitude(check, dtype):
    x = integers(2**63, 40_000).astype(dtype)
    x >>= np.random.default_rng(4).integers(0, 8 * x.itemsize, len(x)).astype(dtype)
    check(x, EVERYTHING, "sort", bucket_percent=5)


def test_a_long_bucket_of_one_value(check):
    x = np.repeat(integers(2**63, 5), 9000)
    check(
        np.random.default_rng(0).permutation(x), EVERYTHING, "sort", bucket_percent=10_000, min_bucket=10**6
    )


@pytest.mark.parametrize(
    ("x", "strategies"),
    [
        (drawn(np.append([-1, 0, 2**63 - 1], integers(2**63, 500))), ["hash", "hash"]),
        (drawn(np.append(np.float32([np.nan, -0.0]), normal(500))), ["hash", "hash"]),
        (np.where(np.arange(120_000) % 12, 7, integers(2**63, 120_000)), ["sort", "hash"]),
        (with_half(integers(2**63), 7), ["sort", "sort"]),
    ],
    ids=["extremes", "floats", "many", "fills-up"],
)
def test_a_set_finds_repeated_values(check, x, strategies):
    tuning = {"set_rows": 0, "skewed_set_rows": 0}
    assert [check(x, Options(ascending), **tuning) for ascending in (True, False)] == strategies


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("rows", [1500, ROWS])
def test_outputs_that_the_last_call_sized_wrongly(check, op, rows):
    for x in (integers(2, rows) * 0, integers(2**63, rows), integers(2, rows) * 0):
        check(x, Options(True, True, True), op=op)


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("columns", [2100, 2101])
@pytest.mark.thorough
def test_a_few_long_rows(check, op, columns):
    x = np.tile(normal(columns), (12, 1))
    x[[1, 2, 7], -1], x[3, 900], x[[4, 5], 1000], x[8:10, 0] = 9, -9, np.nan, [0.0, -0.0]
    check(x, Options(True, True, True), op=op)


@pytest.mark.parametrize("size", [0, 7, 2 * ROWS])
@pytest.mark.parametrize("name", ["few-rows", "sparse", "wide"])
def test_fixed_size(check, name, size):
    check(PLANNED[name][0], EVERYTHING._replace(size=size, fill_value=3))


@pytest.mark.parametrize("size", [None, 3])
def test_no_rows(check, size):
    check(integers(9, 0), EVERYTHING._replace(size=size))


@pytest.mark.parametrize(
    "x",
    [
        np.repeat(integers(9, 7), 9000),
        integers(3, 40_000),
        np.repeat(float_rows(2, np.nan), 20, 0),
        np.repeat(float_rows(12, np.nan), 9, 0),
    ],
    ids=["long", "short", "rows", "wide"],
)
def test_consecutive(check, x):
    assert check(x, Options(True, True, True), op="unique_consecutive") == "runs"


@pytest.mark.parametrize("size", [None, 1000])
def test_many_distinct_wide_columns(check, size):
    x = np.ascontiguousarray(drawn(normal(5000, 11), 6000).T)
    check(x, EVERYTHING._replace(dim=1, size=size), transposed_rows=0)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_strides(check, dim):
    check(integers(2, 9000).astype("float32").reshape(30, 20, 15)[::2, :, 1:], EVERYTHING._replace(dim=dim))


@pytest.mark.parametrize("force", FORCED[1:])
@pytest.mark.thorough
def test_64_bit_row_numbers(check, force):
    assert check(integers(3000), force=force, wide_index_rows=0) == force


@pytest.mark.thorough
def test_64_bit_row_numbers_in_the_steps_for_large_inputs(check):
    assert (
        check(PAGED["wide-integers"], VALUES, wide_index_rows=0, page_rows=0, page_bins_per_row=2**20)
        == "bitmap"
    )
    assert check(FEW_KEYS["outlier"], wide_index_rows=0, few_keys_percent=70) == "hash"
    assert check(SORTED_INPUTS["elements"], wide_index_rows=0, **TWO_LEVELS) == "sort"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_frac(check, dtype):
    kind = arrays.numpy_dtype(dtype)
    x = np.arange(1 << 16, dtype="uint16") if kind.itemsize == 2 else (integers(2**30) / 977.0).astype(kind)
    check(x.view(kind), VALUES, op="frac")


PAGED = {
    "integers": integers(2**28, 30_001).astype("int32"),
    "wide-integers": integers(2**25, 30_002) * 8 + 2**40,
    "crowded": np.append(integers(9000, 90_000), integers(2**24, 1003)).astype("int32"),
    "descending": -np.sort(integers(2**25, 30_000)),
    "floats": np.append(1 + normal(20_000) / 9, np.float32([np.nan] * 3)),
    "rows": integers(300, 60_000).astype("int32").reshape(-1, 3),
}


@pytest.mark.parametrize(
    "options", [VALUES, Options(size=700), Options(size=0)], ids=["values", "size", "count"]
)
@pytest.mark.parametrize("name", PAGED)
@pytest.mark.thorough
def test_a_bitmap_in_pages(check, name, options):
    tuning = {"page_rows": 0, "page_bins_per_row": 2**20, "min_page_part": 0, "min_pages": 16}
    check(np.ones_like(PAGED[name]), VALUES)  # so that the outputs are too short
    for _ in range(2):
        strategy = check(PAGED[name], options, **tuning)
        assert options.size is not None or strategy == "bitmap"


FEW_KEYS = {
    "extremes": drawn(np.append([-1, 0, 2**63 - 1, -(2**63)], integers(2**63, 900))),
    "skewed": skewed(integers(2**32, 60)).astype("int32"),
    "floats": drawn(np.append(np.float32([0.0, -0.0]), normal(500))),
    "rows": drawn(normal(700, 2)),
    "rows-with-zeros": drawn(np.append(np.float32([[0.0, 1], [-0.0, 1]]), normal(700, 2), 0)),
    "outlier": with_outlier(integers(100), 2**60),
}


@pytest.mark.parametrize(
    "options", [EVERYTHING, VALUES, EVERYTHING._replace(size=300)], ids=["everything", "values", "size"]
)
@pytest.mark.parametrize("name", FEW_KEYS)
@pytest.mark.thorough
def test_few_keys_of_any_range(check, name, options):
    x = FEW_KEYS[name]
    check(np.ones_like(x), options)  # so that the outputs are too short
    for _ in range(2):
        strategy = check(x, options, few_keys_percent=70)
        assert options.size or strategy == "hash"  # a call of fixed size does not hear of its strategy


@pytest.mark.parametrize(
    "x",
    [with_half(integers(2**63, 40_000), 7), with_outlier(drawn(normal(50)), np.nan)],
    ids=["too-many", "nan"],
)
def test_few_keys_give_way_to_the_sort(check, x):
    assert check(x, few_keys_percent=10**6) == "sort"


@pytest.mark.parametrize("name", ["ordered", "labels", "sparse", "distinct"])
def test_a_short_input_of_fixed_size_takes_few_steps(check, name):
    check(PLANNED[name][0], EVERYTHING._replace(size=500), lean_rows=2**20)
