"""unique_segments, reduce_by_key, count_unique and return_order, on a GPU and on the emulator.

These are also run under compute-sanitizer: see CONTRIBUTING.md.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import uniqbench
from uniqbench.impls import arrays
from uniqbench.impls.contract import Options, ReduceOptions
from uniqbench.impls.tuned.cuda import front
from uniqbench.impls.tuned.cuda.gpu import device_at, host
from uniqbench.validation.check import problem

EVERYTHING = Options(return_inverse=True, return_counts=True, return_index=True)


class Target:
    """Where the kernels run. `scale` makes an input outgrow a tile or a block there."""

    def __init__(self, request):
        self.request, self.emulated = request, request.param == "emulator"
        self.memory = request.getfixturevalue("host_memory") if self.emulated else None
        self.device = request.getfixturevalue("emulator") if self.emulated else device_at(0)
        self.scale = 1 if self.emulated else 4

    def upload(self, x):
        return x if self.emulated or x is None else arrays.convert(x, "torch", "cuda")

    def tune(self, **tuning):
        for name, value in tuning.items():
            old = host().tune(self.device.native, name, value)
            self.request.addfinalizer(partial(host().tune, self.device.native, name, old))

    def make_repeatable(self):
        if self.emulated:
            self.memory.repeatable = True
            return
        import torch

        torch.use_deterministic_algorithms(True)
        self.request.addfinalizer(partial(torch.use_deterministic_algorithms, False))


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    return Target(request)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check_segments(target, x, offsets=None, options=EVERYTHING):
    found = front.run("unique_segments", target.upload(x), options, target.upload(offsets))
    assert problem("unique_segments", x, options, found, () if offsets is None else (offsets,)) is None


def offsets_of(lengths, dtype="int64"):
    return np.append(0, np.cumsum(lengths)).astype(dtype)


def mixed_lengths(rng, scale):
    """Empty, tiny, half a tile, a whole one, and more."""
    lengths = [*rng.integers(0, 9, 500 * scale), *np.array([700, 1024, 1500, 2600]) * scale, 1024 * scale + 1]
    return [0, 0, *rng.permutation(lengths), *[0] * 1500 * scale]


SPANS = pytest.mark.parametrize("span", [20, 20_000, 2**63], ids=["few", "close", "far"])


@SPANS
@pytest.mark.parametrize("length", [1, 13, 700, 2500])
def test_rows(target, rng, span, length):
    shape = (8000 // length, length * target.scale if length > 13 else length)
    check_segments(target, rng.integers(-span, span, 3000)[rng.integers(0, 3000, shape)])


@SPANS
@pytest.mark.parametrize("options", [EVERYTHING, Options()], ids=["everything", "values"])
def test_ragged(target, rng, span, options):
    offsets = offsets_of(mixed_lengths(rng, target.scale))
    check_segments(
        target, rng.integers(-span, span, 3000)[rng.integers(0, 3000, offsets[-1])], offsets, options
    )


@pytest.mark.parametrize("skewed", [False, True], ids=["distinct", "skewed"])
def test_a_long_segment_of_far_keys_is_split_into_buckets(target, rng, skewed):
    offsets = offsets_of([3, 9000 * target.scale**2, 0, 5])
    x = rng.zipf(1.1, offsets[-1]) if skewed else rng.integers(-(2**63), 2**63, offsets[-1])
    check_segments(target, x, offsets)
    if target.emulated:
        launched = [name for name, _ in target.device.launched]
        assert launched == ["segments", "long_segments", "segments", "segments", "bucket_labels"]


@pytest.mark.thorough
def test_a_long_bucket_is_split_again(target, rng):
    target.tune(split_tiles=10**6)
    check_segments(target, rng.integers(-(2**63), 2**63, (1, 300_000 if target.emulated else 6_000_000)))
    if target.emulated:
        assert [name for name, _ in target.device.launched].count("long_segments") > 1


@pytest.mark.thorough
def test_huge_segments_of_far_keys_are_paired(target, rng):
    target.tune(split_tiles=1)
    check_segments(target, rng.integers(-(2**63), 2**63, (2, 2500 * target.scale)))
    if target.emulated:
        assert "pairs" in dict(target.device.launched)


def test_a_tile_whose_keys_differ_in_every_bit(target, rng):
    """Each key shares all its other bits with another, so no round of the ranking can be the last."""
    keys = rng.integers(0, 2**64, 8 * target.scale, np.uint64)[:, None] ^ (
        1 << np.arange(64, dtype=np.uint64)
    )
    check_segments(target, np.hstack([keys, keys]).view("int64").reshape(1, -1))


def test_short_ragged_segments_of_far_keys(target, rng):
    offsets = offsets_of(rng.zipf(1.5, 300 * target.scale) % 400, "int32")
    extremes = np.array([-(2**63), 2**63 - 1, 0, -1, 2**40])
    check_segments(target, extremes[rng.integers(0, 5, offsets[-1])], offsets)


@pytest.mark.parametrize("outlier", [3000, 2**40, -(2**63)])
def test_a_key_outside_the_sampled_range(target, rng, outlier):
    x = rng.integers(0, 50, (3, 5000 * target.scale))
    x[1, 77] = outlier
    check_segments(target, x)


def test_a_bitmap_that_outgrows_shared_memory(target, rng):
    check_segments(target, rng.integers(0, 300_000 * target.scale, (1, 20_000 * target.scale)))


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("length", [10, 3000])
@pytest.mark.parametrize(
    "pool",
    [
        np.float16([0.0, -0.0, 1, -2]),
        np.float16([0.0, -0.0, 1, np.nan, -np.nan, np.inf]),
        np.float16([np.nan]),
    ],
    ids=["zeros", "nan", "only-nan"],
)
def test_floats(target, rng, pool, length, equal_nan):
    x = pool[rng.integers(0, len(pool), (3, length * target.scale))]
    check_segments(target, x, None, EVERYTHING._replace(equal_nan=equal_nan))


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("length", [500, 1500])
def test_far_floats_with_nans_and_zeros(target, rng, length, equal_nan):
    x = rng.standard_normal((4, length * target.scale)).astype("float16")
    special = rng.random(x.shape) < 0.2
    x[special] = rng.choice(np.float16([0.0, -0.0, np.nan]), special.sum())
    check_segments(target, x, None, EVERYTHING._replace(equal_nan=equal_nan))


def test_complex_numbers(target, rng):
    pool = np.complex64([1, 1j, 1 + 1j, -1, complex(0, np.nan), complex(np.nan, 2)])
    check_segments(target, pool[rng.integers(0, 6, 200)], offsets_of([50, 0, 150]))


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (2, 0, 3)])
def test_no_elements(target, shape):
    check_segments(target, np.zeros(shape, "int64"))
    check_segments(target, np.zeros(0, "int64"), np.zeros(len(shape), "int8"))


def test_strided_input_and_offsets(target, rng):
    check_segments(target, rng.integers(0, 9, (20, 30)).T)
    check_segments(target, rng.integers(0, 9, 400)[::2], np.uint8([0, 9, 130, 9, 200])[::2])


@pytest.mark.parametrize(
    ("offsets", "cause"),
    [
        ([1, 100], "start at 0"),
        ([0, 99], "end at"),
        ([0], "end at"),
        ([0, 2**40], "end at"),
        ([0, 2**40, 100], "not decrease"),
        (np.int8([0, -100, 100]), "not decrease"),
        ([*[0] * 9000, 60, 50, 100], "not decrease"),
    ],
)
def test_bad_offsets(target, offsets, cause):
    with pytest.raises(ValueError, match=cause):
        front.run(
            "unique_segments", target.upload(np.arange(100)), EVERYTHING, target.upload(np.asarray(offsets))
        )


def check_reduce(target, keys, values, reduction):
    options = ReduceOptions(reduction)
    found = front.run("reduce_by_key", target.upload(keys), options, target.upload(values))
    assert problem("reduce_by_key", keys, options, found, (values,)) is None
    return arrays.to_numpy(found.reduced)


@pytest.fixture(params=["scatter", "scatter-in-passes", "gather"])
def method(request, target):
    """Results that do not round are gathered only if there are too many for shared memory."""
    target.tune(gather_row_bytes=0 if request.param == "gather" else 2**60, gather_bytes=0)
    if request.param == "gather":
        target.make_repeatable()
    if request.param == "scatter-in-passes":
        target.tune(scatter_bytes=6000 * target.scale**2, scatter_passes=100)


@pytest.mark.parametrize("reduction", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize(("dtype", "row"), [("float32", ()), ("float16", (8,)), ("int8", (5, 7))])
def test_reductions(target, method, rng, reduction, dtype, row):
    keys = rng.zipf(1.3, 1100 * target.scale**2) % 5000
    values = rng.integers(-100, 100, (len(keys), *row)).astype(dtype)
    if dtype != "int8":
        values[[3, 500]], values[9] = np.nan, -np.inf
    check_reduce(target, keys, values, reduction)


@pytest.mark.parametrize("uniques", [1, 40])
def test_few_keys(target, method, rng, uniques):
    keys = rng.integers(0, uniques, 5000)
    check_reduce(target, keys, rng.integers(0, 100, 5000).astype("float32"), "mean")


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize(("dtype", "row"), [("float32", ()), ("float16", (8,)), ("float32", (16,))])
def test_narrow_floats_are_rounded_once(target, method, rng, reduction, dtype, row):
    keys = rng.zipf(1.5, 3000 * target.scale**4) % 700
    values = rng.uniform(1, 2, (len(keys), *row)).astype(dtype) / target.scale**4
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    exact = np.zeros((len(counts), *row))
    np.add.at(exact, inverse, values.astype("float64"))
    if reduction == "mean":
        exact = (exact.T / counts).T
    np.testing.assert_array_equal(check_reduce(target, keys, values, reduction), exact.astype(dtype))


def test_a_float16_sum_is_not_rounded_to_float32_on_the_way(target):
    values = np.float16([[2048] * 8, [1] * 8, [2**-20] * 8])
    assert (check_reduce(target, np.zeros(3, "int64"), values, "sum") == 2050).all()


@pytest.mark.parametrize(
    "pool",
    [
        np.float32([206494.75, 0.1, np.finfo("float32").max, -1e-45]),
        np.float64([0.1, 1 / 3, np.finfo("float64").max, -1.7e308, 5e-324, 1.1e-305, np.inf]),
        np.int64([2**63 - 1025, -(10**18) - 7, 3]),
    ],
    ids=lambda pool: pool.dtype.name,
)
@pytest.mark.thorough
def test_the_mean_of_copies_is_that_value(target, method, rng, pool):
    keys = rng.zipf(1.2, 4000 * target.scale**4) % 3000
    means = check_reduce(target, keys, pool[keys % len(pool)], "mean")
    np.testing.assert_array_equal(means, pool[np.unique(keys) % len(pool)].astype(means.dtype))


def test_a_float64_mean_of_neighbouring_values_lies_between_them(target, method, rng):
    keys = rng.zipf(1.2, 4000 * target.scale**4) % 500
    lows = rng.uniform(-1, 1, 500) * 10.0 ** rng.choice([-320, -305, 0, 308], 500)
    highs = np.nextafter(lows, np.inf)
    values = np.where(rng.random(len(keys)) < 0.1, lows[keys], highs[keys])
    means, present = check_reduce(target, keys, values, "mean"), np.unique(keys)
    assert ((lows[present] <= means) & (means <= highs[present])).all()


def test_a_float64_mean_survives_overflow_and_cancellation(target, method):
    keys, values = np.int64([0, 0, 0, 0, 1, 1, 1]), np.float64([1.5e308] * 3 + [-1.5e308, 1e20, 3, -1e20])
    assert check_reduce(target, keys, values, "mean").tolist() == [0.75e308, 1]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (4, 0)])
def test_no_values(target, shape):
    assert check_reduce(target, np.arange(shape[0]), np.zeros(shape, "float32"), "mean").shape == shape


def test_repeatable_sums_do_not_depend_on_the_grid(target, rng):
    keys, values = rng.integers(0, 7, 9000), rng.standard_normal(9000, "float32")
    target.make_repeatable()
    sums = check_reduce(target, keys, values, "sum")
    target.tune(block_rows=5000)
    assert check_reduce(target, keys, values, "sum").tobytes() == sums.tobytes()


@pytest.mark.parametrize("uniques", [1, 300, 5000])
@pytest.mark.parametrize("options", [Options(), Options(maintain_order=True, size=2)], ids=["sorted", "size"])
def test_order(target, rng, uniques, options):
    x = target.upload(rng.integers(0, uniques, (70 * target.scale**2, 100)))
    found = front.run("unique", x, options._replace(return_order=True))
    inverse = arrays.to_numpy(front.run("unique", x, options._replace(return_inverse=True)).inverse)
    assert found.inverse is None
    np.testing.assert_array_equal(arrays.to_numpy(found.order), np.argsort(inverse, None, "stable"))


@pytest.mark.parametrize(("length", "span"), [(0, 1), (100, 50), (9000, 50), (9000, 2**60)])
def test_count(target, rng, length, span):
    x = rng.integers(0, span, length)
    total = arrays.to_numpy(front.run("count_unique", target.upload(x), Options()).total)
    np.testing.assert_array_equal(total, np.array(len(np.unique(x))), strict=True)


@pytest.mark.parametrize(
    ("card", "free"),
    [
        ("t4", 1),
        ("t4", 2),
        *(pytest.param(card, 3, marks=pytest.mark.thorough) for card in ("rtx4090", "a100")),
    ],
)
def test_other_cards_and_busy_processors(host_memory, emulator, monkeypatch, rng, free):
    monkeypatch.setattr(emulator, "free_processors", free)
    target = SimpleNamespace(upload=lambda array: array)
    offsets = offsets_of([5, 6000, 0, 900, 2000])
    for span in (50, 2**60):
        check_segments(target, rng.integers(0, span, offsets[-1]), offsets)
    for repeatable in (False, True):
        host_memory.repeatable = repeatable
        check_reduce(target, rng.integers(0, 600, 13_000), rng.random(13_000, "float32"), "mean")


@pytest.mark.thorough
def test_row_numbers_of_64_bits(target, method, rng):
    target.tune(wide_index_rows=0)
    offsets = offsets_of(mixed_lengths(rng, target.scale))
    keys = rng.integers(0, 900, offsets[-1])
    check_segments(target, keys, offsets)
    check_reduce(target, keys[:2000], keys[-2000:].astype("float32"), "mean")


@pytest.mark.gpu
def test_cupy_arrays(rng):
    import cupy

    keys, offsets = rng.integers(0, 2**40, 700)[rng.integers(0, 700, 30_000)], np.int32([0, 5, 5, 30_000])
    x, with_order = cupy.asarray(keys), Options(return_inverse=True, return_order=True)
    for op, options, others, found in [
        (
            "unique_segments",
            EVERYTHING,
            [offsets],
            front.run("unique_segments", x, EVERYTHING, cupy.asarray(offsets)),
        ),
        (
            "reduce_by_key",
            ReduceOptions("mean"),
            [keys],
            front.run("reduce_by_key", x, ReduceOptions("mean"), x),
        ),
        ("unique", with_order, [], front.run("unique", x, with_order)),
    ]:
        assert all(isinstance(output, cupy.ndarray) for output in found.public())
        assert problem(op, keys, options, found, others) is None
    assert front.run("count_unique", x, Options()).total.item() == 700


def outputs_of_every_operator(x):
    rows = x.reshape(100, -1)
    results = [
        uniqbench.unique(x, return_inverse=True, return_counts=True, return_index=True, return_order=True),
        uniqbench.unique(rows, return_inverse=True, return_counts=True, dim=0),
        uniqbench.unique_consecutive(x, return_inverse=True, return_counts=True),
        uniqbench.unique_segments(rows, return_inverse=True, return_counts=True),
        uniqbench.unique_segments(rows + 0j, return_inverse=True),
        uniqbench.reduce_by_key(x, x, reduce="mean"),
    ]
    return [output for result in results for output in result]


@pytest.mark.gpu
@pytest.mark.parametrize("length", [1000, 500_000])
def test_results_own_their_memory(length):
    import cupy
    import torch

    x = torch.randint(length // 3, (length,), device="cuda")
    for output in outputs_of_every_operator(x):
        assert output._base is None
        before = output.flatten().clone()
        assert torch.equal(output.resize_(3 * length)[: len(before)], before)
        ones = torch.ones(4 * length, dtype=output.dtype, device="cuda")
        assert torch.equal(torch.mul(ones, 1, out=output.resize_(0)), ones)
    assert all(output.flags.owndata for output in outputs_of_every_operator(cupy.asarray(x)))


@pytest.mark.gpu
def test_count_and_order_replay_in_a_graph():
    import torch

    def call():
        return front.run("count_unique", x, Options()).total, front.run(
            "unique", x, Options(size=9, return_order=True)
        )

    x, graph = torch.zeros(50_000, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph):
        total, found = call()
    for span in (7, 30_000):
        x.random_(span)
        graph.replay()
        assert total == len(x.unique())
        assert torch.equal(found.order, x.argsort(stable=True))
