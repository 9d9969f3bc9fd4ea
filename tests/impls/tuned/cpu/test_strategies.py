"""Every strategy against the validator's laws, with the work cut into far more parts than usual."""

import numpy as np
import pytest

from uniqbench.impls import arrays, tuned
from uniqbench.impls.contract import ALL_DTYPES, COMPLEX, FLOAT8, FLOATS, Options
from uniqbench.impls.tuned import STRATEGIES
from uniqbench.validation.check import problem

BOTH = Options(return_inverse=True, return_counts=True)
ODDS = (0.5, 0.5, 0.2, 0.3, 0.2, 0.2)


def draw_pool(rng, name, shape):
    dtype = arrays.numpy_dtype(name)
    if name != "bool" and rng.random() < 0.3:
        return rng.integers(0, 256, (shape[0], shape[1] * dtype.itemsize), np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        pool = (rng.integers(-3, rng.choice([3, 100, 20000]), shape) * rng.choice([1, 64])).astype(dtype)
    if name in FLOATS + FLOAT8 + COMPLEX:
        pool[rng.random(shape) < rng.choice([0, 0.1])] = -0.0
        pool[rng.random(shape) < rng.choice([0, 0.05])] = np.nan
    elif dtype.itemsize == 8 and rng.random() < 0.3:
        pool[0] = 2**62 + 1
    return pool


def draw_input(rng, name):
    rows, columns = rng.choice([1, 2, 16, 17, 300, 3000]), rng.choice([1, 1, 1, 2, 3, 9, 70])
    pool = draw_pool(rng, name, (rng.choice([1, 3, 50, rows // 7 + 1, 2 * rows]), columns))
    picks = rng.integers(0, len(pool), rows)
    x = pool[np.sort(picks) if rng.random() < 0.3 else picks]
    if rng.random() < 0.15:
        x = tuned.run("unique", x, Options(dim=0)).values.repeat(3, axis=0)
    if columns == 1:
        return x[:, 0], None
    return (x, 0) if rng.random() < 0.6 else (np.ascontiguousarray(x.T), 1)


@pytest.mark.parametrize("name", ALL_DTYPES)
def test_random_inputs(name, parts, simd):
    rng = np.random.default_rng([ALL_DTYPES.index(name), parts, len(simd)])
    for _ in range(10):
        x, dim = draw_input(rng, name)
        inverse, counts, index, equal_nan, in_order, sized = (rng.random(6) < ODDS).tolist()
        size = int(rng.integers(0, 100)) if sized else None
        options = Options(True, inverse, counts, dim, index, equal_nan, in_order, size, 1)
        for force in (None, *STRATEGIES):
            assert problem("unique", x, options, tuned.run("unique", x, options, force=force)) is None, (
                force,
                options,
            )
        options = Options(True, inverse, counts, dim)
        assert problem("unique_consecutive", x, options, tuned.run("unique_consecutive", x, options)) is None


def test_ties_that_span_the_borders_between_threads(parts):
    rng = np.random.default_rng(1)
    for stretches in (1, 2, 7, 500):
        x = np.stack([rng.integers(0, stretches, 4000) << 54, rng.integers(0, 90, 4000) * 3**30], axis=1)
        x[0] = -1 - 2**62, 1
        options = BOTH._replace(dim=0, return_index=True)
        assert problem("unique", x, options, tuned.run("unique", x, options, force="sort")) is None


SPREADS = {
    "even": lambda rng, n: rng.integers(-(2**63), 2**63, n),
    "narrow": lambda rng, n: rng.integers(0, 20 * n, n, np.int32),
    "normal32": lambda rng, n: rng.standard_normal(n, np.float32),
    "normal64": lambda rng, n: rng.standard_normal(n),
    "zipf": lambda rng, n: rng.zipf(1.1, n),
    "clusters": lambda rng, n: (rng.integers(-4, 4, n) << 60) + rng.integers(0, 5000, n),
    "extremes": lambda rng, n: rng.choice(np.array([0, 1, 2**63, 2**64 - 2, 2**64 - 1], np.uint64), n),
    # Half of the rows repeat a few keys, so a sample underestimates the rest and the hash table overflows.
    "few_and_many": lambda rng, n: rng.integers(0, rng.choice([300, 2**30], n)) * 3**17,
}


@pytest.mark.parametrize("spread", SPREADS)
def test_large_inputs_with_the_real_thresholds(spread, simd, monkeypatch):
    monkeypatch.setenv("UNIQBENCH_NUM_THREADS", "3")
    for n in (9_000, 150_000):
        x = SPREADS[spread](np.random.default_rng(n), n)
        values, first, inverse, counts = np.unique(x, True, True, True)
        for force in (None, "hash", "sort"):
            assert np.array_equal(tuned.run("unique", x, Options(), force=force).values, values)
            found = tuned.run("unique", x, BOTH._replace(return_index=True), force=force)
            assert all(map(np.array_equal, found, (values, inverse, counts, first)))


def test_the_sort_at_every_short_length(simd):
    rng = np.random.default_rng(5)
    for dtype in (np.uint32, np.uint64):
        pool = rng.integers(0, np.iinfo(dtype).max, 600, dtype, endpoint=True)
        pool[:2] = 0, np.iinfo(dtype).max
        for n in range(1, 600):
            x = rng.choice(pool[:n], n)
            assert tuned.run("unique", x, Options(), force="sort").values.tolist() == sorted(set(x.tolist()))


@pytest.mark.parametrize("dim", [None, 0, 1, 2])
def test_strides_that_need_a_copy(dim, parts):
    block = np.random.default_rng(6).integers(0, 2, (40, 6, 8)).astype(np.complex64)
    for x in (
        block[::-2, 1:, ::3],
        block.real.transpose(2, 0, 1),
        np.broadcast_to(block.real[:1], (9, 6, 8)),
    ):
        for options in (Options(dim=dim), BOTH._replace(dim=dim)):
            for op in ("unique", "unique_consecutive"):
                assert problem(op, x, options, tuned.run(op, x, options)) is None


@pytest.mark.parametrize("dtype", FLOATS)
def test_frac_of_every_leading_16_bits(dtype, simd, parts):
    dtype = arrays.numpy_dtype(dtype)
    words = np.arange(2**16 + 3).astype(f"u{dtype.itemsize}") << (8 * dtype.itemsize - 16)
    assert (
        problem("frac", words.view(dtype), Options(), tuned.run("frac", words.view(dtype), Options())) is None
    )


def test_the_planner_sees_through_the_data():
    rng, n = np.random.default_rng(0), 100_000
    keys, few = rng.integers(-(2**63), 2**63, n), rng.integers(0, 50, n)

    def pick(x, dim=None):
        return tuned.strategy(x, Options(return_inverse=True, dim=dim))

    assert pick(keys[:20].reshape(10, 2), dim=0) == "small"
    assert pick(np.sort(keys)) == "runs"
    assert pick(keys[: n // 100].repeat(100)) == "runs"
    assert pick(np.roll(keys[:20].repeat(n // 20), 9)) == "runs"  # equal ends do not make it constant
    assert pick(few << 40) == "dense"
    assert pick(keys % (8 * n)) == "bitmap"
    assert pick(keys[few]) == "hash"
    assert pick(np.concatenate([few[: n // 10], keys])) == "sort"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("uniques", [3, 14, 40, 5000])
def test_what_a_column_holds_after_a_start_that_is_too_wide_to_survey(dtype, uniques, parts, simd):
    rng = np.random.default_rng(uniques)
    x = rng.choice(rng.standard_normal(uniques).astype(dtype), 9000)
    for late in ([0.0], [-0.0], [np.nan, np.nan], [np.inf, 7]):
        x[-len(late) :] = late
        values, counts = np.unique(x, return_counts=True, equal_nan=False)
        found = tuned.run("unique", x, Options(return_counts=True))
        assert (found.values.tobytes(), found.counts.tolist()) == (values.tobytes(), counts.tolist())
        assert tuned.run("count_unique", x, Options()).total == len(values)


def test_rows_that_peel_off_one_column_at_a_time():
    x = np.eye(300, dtype=np.int64)[np.random.default_rng(3).integers(0, 300, 900)]
    options = BOTH._replace(dim=0)
    assert problem("unique", x, options, tuned.run("unique", x, options, force="sort")) is None


def sparse_rows(rng, dtype, columns):
    """Multiplying by a mask leaves zeros of both signs."""
    return (
        (rng.random((700, columns)) < 2 / columns) * rng.integers(-3, 4, (700, columns)).astype(float)
    ).astype(dtype)


def padded_text(rng, dtype, columns):
    """A long common prefix, a few digits, and zeros."""
    x = np.zeros((700, columns), dtype)
    x[:, : columns - 6] = rng.integers(97, 123, columns - 6)
    x[:, -6:] = rng.integers(48, 52, (700, 6)) * (np.arange(6) < rng.integers(1, 7, (700, 1)))
    return x


def staircase(rng, dtype, columns):
    return np.tri(columns, dtype=dtype)[rng.integers(0, columns, 700)]


@pytest.mark.parametrize("make", [sparse_rows, padded_text, staircase])
@pytest.mark.parametrize("dtype", ["int8", "int32", "float32", "float64"])
def test_rows_that_agree_in_most_columns(make, dtype, parts, simd):
    rng = np.random.default_rng(7)
    options = BOTH._replace(dim=0, return_index=True)
    for columns in (11, 150):
        x = make(rng, dtype, columns)
        for force in (None, "sort"):
            assert problem("unique", x, options, tuned.run("unique", x, options, force=force)) is None


def assert_like_numpy(x, force=None):
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    assert np.array_equal(tuned.run("unique", x, Options(), force=force).values, values)
    assert np.array_equal(tuned.run("unique", x, Options(return_counts=True), force=force).counts, counts)
    assert all(map(np.array_equal, tuned.run("unique", x, BOTH, force=force), (values, inverse, counts)))


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32"])
@pytest.mark.parametrize("length", [3, 16, 700])
def test_runs_whose_values_return(dtype, length, parts, simd):
    rng = np.random.default_rng(length)
    heads = rng.choice((rng.standard_normal(3000) * 9000).astype(dtype), 20_000 // length)
    x = heads.repeat(rng.integers(1, 2 * length, len(heads)))
    for force in (None, "runs"):
        assert_like_numpy(x, force)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_handful_of_uniques_and_then_many_that_no_sample_sees(dtype, parts, simd):
    x = np.tile(np.array([3, 10, 24], dtype), 11_000)
    assert tuned.strategy(x, Options()) == "hash"
    x[-301:] = np.arange(-150, 151) * 10**7
    assert_like_numpy(x)


@pytest.mark.parametrize("shift", [0, 26, 32, 58])
def test_cached_keys_that_differ_in_few_bits(shift, simd):
    rng = np.random.default_rng(shift)
    for n in range(1024, 1033):  # every length of the part that fills no vector
        assert_like_numpy((rng.integers(0, 64, n) << shift) ^ 0x123456789ABCDEF, "hash")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64"])
@pytest.mark.parametrize("bins", [20, 256, 257, 3000])
def test_a_small_table_with_gaps_and_a_late_value(dtype, bins, parts, simd):
    x = np.random.default_rng(bins).choice(np.arange(0, bins - 1, 3), 20_000)
    x[-40] = bins - 1
    assert_like_numpy(x.astype(dtype), "dense")


@pytest.mark.parametrize("first", [0, -5, 2**40, -(2**63), 2**63 - 1])
def test_the_survey_of_integers_about_two_to_the_31_from_the_first(first, simd):
    for offset in (-(2**31) - 1, -(2**31), -8, 2**31 - 1, 2**31, 2**32):
        x = np.full(50, first)
        x[20:21] += offset  # may wrap around
        assert_like_numpy(x, "sort")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("repeats", [1, 20])
def test_a_column_with_both_zeros_gives_the_positive_one(dtype, repeats, simd):
    rng = np.random.default_rng(8)
    x = rng.choice(np.array([-0.0, -1.3, 0.7, 1e9], dtype), 3000).repeat(repeats)
    x[-1] = 0.0
    for force in (None, *STRATEGIES):
        assert tuned.run("unique", x, Options(), force=force).values[1:2].tobytes() == bytes(x.itemsize)


@pytest.mark.parametrize("repeats", [1, 100])
def test_every_byte_but_zero_is_true(repeats):
    x = np.array([255, 0, 1, 128] * repeats, np.uint8).view(bool)
    values, _, counts, *_ = tuned.run("unique", x, BOTH)
    assert (values.tolist(), counts.tolist()) == ([False, True], [repeats, 3 * repeats])
