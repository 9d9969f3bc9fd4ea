"""A Dask array gets the answer that its NumPy array gets, however it is chunked."""

import dask
import dask.array as da
import numpy as np
import pytest

import uniqbench
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.contract import ALL_DTYPES, REDUCTIONS
from uniqbench.impls.tuned.dask import exchange

nan = np.nan
EVERYTHING = {"return_inverse": True, "return_counts": True, "return_index": True}
RUNS = {"return_inverse": True, "return_counts": True}


def assert_agrees(function, x, host, scheduler="synchronous", inverse=1, **options):
    lazy, expected = (function(given, **options) for given in (x, host))
    lazy, expected = (out if isinstance(out, tuple) else (out,) for out in (lazy, expected))
    found = dask.compute(*lazy, scheduler=scheduler)
    for declared, got, wanted in zip(lazy, found, expected, strict=True):
        assert (declared.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert got.dtype.name == wanted.dtype.name
        assert all(np.isnan(a) or a == b for a, b in zip(declared.shape, wanted.shape, strict=True))
        plain = complex if got.dtype.kind not in "biu" else got.dtype
        np.testing.assert_array_equal(got.astype(plain), wanted.astype(plain))
    if options.get("return_inverse"):
        dim = options.get("dim")
        np.testing.assert_equal(lazy[inverse].chunks, x.chunks if dim is None else (x.chunks[dim],))


def chunked(host, rng):
    """Uneven chunks along every axis, empty ones among them."""
    bounds = [np.sort([0, n, *rng.integers(0, n + 1, rng.integers(0, 3))]) for n in host.shape]
    return da.from_array(host, tuple(tuple(np.diff(axis).tolist()) for axis in bounds))


def palette(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "int" in dtype:
        info = np.iinfo(dtype)
        return np.array([info.min, info.min + 1, 0, 1, info.max // 2 + 1, info.max], dtype)
    numbers = [nan, -nan, 0.0, -0.0, 1, -1, -2, np.inf, -np.inf]
    return np.array(numbers + [1j, complex(1, nan), -1j] * ("complex" in dtype)).astype(numpy_dtype(dtype))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_dtype_in_random_chunks_with_random_options(dtype):
    rng = np.random.default_rng(number := ALL_DTYPES.index(dtype))
    for shape, dim in (((30,), None), ((4, 3, 3), None), ((20, 2), 0), ((1, 14, 2), -2))[number % 2 :: 2]:
        host = rng.choice(palette(dtype), shape)
        x = chunked(host, rng)
        options = {name: bool(rng.random() < 0.6) for name in (*EVERYTHING, "equal_nan", "maintain_order")}
        if rng.random() < 0.3:
            options |= {"size": int(rng.integers(0, 40)), "fill_value": 1}
        assert_agrees(uniqbench.unique, x, host, dim=dim, **options)
        assert_agrees(uniqbench.unique_consecutive, chunked(host, rng), host, dim=dim, **RUNS)


@pytest.mark.parametrize("options", [{}, {"maintain_order": True}, {"size": 90}, {"size": 400}], ids=str)
@pytest.mark.parametrize("blocks", [5, 11])
def test_several_rounds(monkeypatch, blocks, options):
    monkeypatch.setattr(exchange, "FAN_OUT", 2)
    rng = np.random.default_rng(blocks)
    host = np.where(rng.random(330) < 0.2, nan, rng.integers(-99, 99, 330))
    assert_agrees(uniqbench.unique, da.from_array(host, 330 // blocks), host, **EVERYTHING, **options)


def test_many_small_blocks_on_several_threads():
    host = np.random.default_rng(0).integers(0, 30, (60_000, 2))
    with dask.config.set(num_workers=8):
        assert_agrees(uniqbench.unique, da.from_array(host, (1500, 2)), host, "threads", dim=0, **EVERYTHING)


def test_nans_keep_their_order_across_blocks_that_interleave():
    host = np.array([[1, nan, nan, 0], [nan, 1, 0, nan]])
    _, inverse, index = uniqbench.unique(da.from_array(host, (2, 1)), return_inverse=True, return_index=True)
    assert index.compute().tolist() == [3, 0, 1, 2, 4, 7]
    assert inverse.compute().tolist() == [[1, 2, 3, 0], [4, 1, 0, 5]]


def test_a_zero_is_one_that_the_input_held():
    values = uniqbench.unique(da.from_array(np.array([-0.0, 1, -0.0, -1]), 1)).compute()
    assert np.signbit(values).tolist() == [True, True, False]


def test_counts_outgrow_the_narrow_types_that_carry_them():
    host = np.zeros(70_000, "int8")
    x = da.from_array(host, ((200, 200, 65_000, 4600),))
    assert_agrees(uniqbench.unique, x, host, **EVERYTHING)
    assert_agrees(uniqbench.unique_consecutive, x, host, **RUNS)


def test_runs_go_on_through_whole_and_empty_blocks():
    host = np.array([1, 2, 2, 2, 2, 2, 3, nan, nan, 3])
    x = da.from_array(host, ((0, 2, 0, 1, 2, 3, 0, 2, 0),))
    assert_agrees(uniqbench.unique_consecutive, x, host, **RUNS)


@pytest.mark.parametrize(
    ("shape", "chunks", "dim"),
    [
        ((), (), None),
        ((0,), ((0, 0),), None),
        ((0, 0), ((0, 0), (0,)), None),
        ((4, 0), ((2, 2), (0, 0)), None),
        ((0, 3), ((0, 0), (1, 2)), 0),
        ((3, 0), ((2, 1), (0,)), 1),
    ],
)
def test_empty_and_scalar_inputs(shape, chunks, dim):
    host = np.ones(shape, "float32")
    x = da.from_array(host, chunks)
    assert_agrees(uniqbench.unique, x, host, dim=dim, **EVERYTHING)
    assert_agrees(uniqbench.unique, x, host, dim=dim, size=2, maintain_order=True, **EVERYTHING)
    assert_agrees(uniqbench.unique_consecutive, x, host, dim=dim, **RUNS)


@pytest.mark.parametrize(("columns", "dim"), [(3, None), (1, None), (3, 0), (1, 0)])
def test_unknown_chunk_sizes(columns, dim):
    host = np.random.default_rng(1).choice([nan, 0, 1], (24, 3))
    keep = (np.arange(24) % 5 > 0) & (np.arange(24) // 6 != 1)
    x = da.from_array(host, (6, columns))[da.from_array(keep, 6)]
    assert np.isnan(x.shape[0])
    assert_agrees(uniqbench.unique, x, host[keep], dim=dim, **EVERYTHING)
    assert_agrees(uniqbench.unique, x, host[keep], dim=dim, size=4, maintain_order=True)
    if (columns, dim) != (1, None):
        assert_agrees(uniqbench.unique_consecutive, x, host[keep], dim=dim, **RUNS)


def test_foreign_byte_order():
    host = np.array([256, 1, -1, 256, 2, 1], np.dtype("i4").newbyteorder())
    assert_agrees(uniqbench.unique, da.from_array(host, 2), host, size=6, fill_value=7, **EVERYTHING)


def test_frac():
    host = np.array([[-2.5, np.inf], [0.25, -2.0]], "float16")
    assert_agrees(uniqbench.frac, da.from_array(host, 1), host)


@pytest.mark.parametrize("impl", ["dask", "tuned", "tuned-sort"])
def test_named_implementations_stay_lazy(impl):
    host = np.arange(12) % 5
    assert_agrees(uniqbench.unique, da.from_array(host, 5), host, impl=impl, **EVERYTHING)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "bfloat16", "float64"])
def test_reduce_by_key_and_count_unique(dtype, reduce):
    """Small whole numbers, so that the order of the additions cannot matter."""
    rng = np.random.default_rng([len(dtype), *reduce.encode()])
    for shape, dim, row in (((300,), None, ()), ((2, 40), -1, (3, 2))):
        keys = rng.choice([nan, 0, 1, 2], shape, p=[0.04, 0.6, 0.18, 0.18])
        values = rng.choice([0, 1, 101, *[nan] * ("float" in dtype)], (shape[-1], *row)).astype(
            numpy_dtype(dtype)
        )
        lazy = {True: chunked(values, rng), False: values}

        def reduced(x, lazy=lazy, **options):
            return uniqbench.reduce_by_key(x, lazy[isinstance(x, da.Array)], reduce, **options)

        assert_agrees(reduced, chunked(keys, rng), keys, inverse=2, dim=dim, **RUNS)
        assert_agrees(uniqbench.count_unique, chunked(keys, rng), keys, dim=dim, equal_nan=reduce == "sum")


def test_sums_are_rounded_once_over_several_rounds(monkeypatch):
    monkeypatch.setattr(exchange, "FAN_OUT", 2)
    keys, values = np.arange(15) % 3, np.repeat(np.array([2048, 1, 1, 1, 1], "float16"), 3)
    for given in (keys, da.from_array(keys, 3)):
        assert uniqbench.reduce_by_key(given, da.from_array(values, 3))[1].compute().tolist() == [2052] * 3


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_values_have_the_bits_and_metadata_of_the_entries_that_index_names(dim, equal_nan):
    rng = np.random.default_rng(7)
    for _ in range(5):
        host = rng.choice([0.0, -0.0, nan, -nan, 1], (12, 2)).astype(np.dtype(float, metadata={"unit": "m"}))
        lazy = uniqbench.unique(chunked(host, rng), dim=dim, return_index=True, equal_nan=equal_nan)
        values, index = dask.compute(*lazy, scheduler="synchronous")
        assert values.tobytes() == host.take(index, dim).tobytes()
        assert lazy[0].dtype.metadata == {"unit": "m"}


def test_keys_and_values_of_unknown_length():
    x = da.arange(20, chunks=6)
    keys, sums = dask.compute(*uniqbench.reduce_by_key(x[x > 9] % 2, x[x > 9]))
    assert (keys.tolist(), sums.tolist()) == ([0, 1], [70, 75])
    with pytest.raises(ValueError, match="a row for each"):
        uniqbench.reduce_by_key(x[x > 9], x[x > 10])[1].compute()
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        uniqbench.reduce_by_key(x[x > 9], np.ones(10))
