"""Float sums are rounded once, and a mean lies within its group's values: in memory, and on Dask."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import uniqbench
from uniqbench.impls.arrays import numpy_dtype


@pytest.fixture(params=["memory", "dask"])
def reduce(request, parts):
    """Returns the reduced rows alone."""
    if request.param == "memory":
        return lambda *given: uniqbench.reduce_by_key(*given)[1]
    da = pytest.importorskip("dask.array")

    def on_dask(keys, values, reduction):
        lazy = da.from_array(keys, max(2, len(keys) // 3))
        return uniqbench.reduce_by_key(lazy, values, reduction)[1].compute(scheduler="synchronous")

    return on_dask


def by_group(function, keys, values):
    order = np.argsort(keys, kind="stable")
    return function.reduceat(values[order], np.unique(keys[order], return_index=True)[1])


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_hot_key_beside_many_others(dtype, width, reduce):
    """These values add exactly in float64."""
    rng = np.random.default_rng(0)
    keys = np.where(rng.random(30_000) < 0.9, 7, np.arange(30_000))
    values = rng.uniform(1, 2, (len(keys), width)).astype(dtype)
    sums = by_group(np.add, keys, values.astype(float))
    counts = np.unique(keys, return_counts=True)[1]
    assert_array_equal(reduce(keys, values, "sum"), sums.astype(dtype), strict=True)
    assert_array_equal(reduce(keys, values, "mean"), (sums / counts[:, None]).astype(dtype), strict=True)


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize(("dtype", "digits"), [("float16", 11), ("bfloat16", 8)])
def test_a_sum_just_past_a_tie_is_not_rounded_twice(dtype, digits, width, reduce, simd):
    large, half_step = 2.0**digits, 1
    values = np.repeat([[large], [half_step], [2.0**-20]], width, axis=1).astype(numpy_dtype(dtype))
    for sign in (1, -1):
        sums = reduce(np.zeros(3), (sign * values).astype(values.dtype), "sum")
        assert sums.astype(float).tolist() == [[sign * (large + 2)] * width]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int64", "uint64"])
def test_the_mean_of_copies_is_that_value(dtype, reduce):
    rng = np.random.default_rng(1)
    keys = rng.permutation(np.repeat(np.arange(41), [*range(1, 41), 4000]))
    originals = rng.uniform(0, 2.0**62 if "int" in dtype else 60_000, (41, 3)).astype(numpy_dtype(dtype))
    assert_array_equal(reduce(keys, originals[keys], "mean").astype(float), originals.astype(float))


def test_the_mean_of_millions_of_32_bit_integers(reduce):
    keys, values = np.zeros(5_000_001, np.uint8), np.full(5_000_001, 2**32 - 1, np.uint32)
    assert reduce(keys, values, "mean").tolist() == [2**32 - 1]


@pytest.mark.parametrize("scale", [1e-310, 1, 1e308])
def test_a_float64_mean_of_close_values_lies_among_them(scale, reduce):
    rng = np.random.default_rng(2)
    keys = rng.integers(0, 60, 6000)
    values = scale * rng.uniform(-1.7, 1.7, (60, 2))[keys]
    values = np.where(rng.random(values.shape) < 0.05, np.nextafter(values, 0), values)
    means = reduce(keys, values, "mean")
    assert (by_group(np.minimum, keys, values) <= means).all()
    assert (means <= by_group(np.maximum, keys, values)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mean_survives_the_overflow_of_its_sum(dtype, reduce):
    top, inf, nan = np.finfo(dtype).max, np.inf, np.nan
    groups = [
        ([top, top / 2], top * 0.75),
        ([top, top, top], top),
        ([top, top, -top, -top, top / 2], top / 10),
        ([-top, -top, inf], inf),
        ([1, inf, 2], inf),
        ([inf, 1, -inf], nan),
        ([top, top, nan], nan),
        ([1, 2, 6], 3),
    ]
    keys = np.repeat(np.arange(len(groups)), [len(values) for values, _ in groups])
    values = np.concatenate([values for values, _ in groups]).astype(dtype)
    assert_allclose(reduce(keys, values, "mean"), [mean for _, mean in groups], rtol=4 * np.finfo(dtype).eps)


def test_operators_and_tangents_are_as_accurate():
    keys, values = torch.zeros(4000), torch.full((4000,), 206494.75)

    def mean(values):
        return torch.ops.uniqbench.reduce_by_key(keys, values, "mean")[1]

    assert [out.tolist() for out in torch.func.jvp(mean, (values,), (values,))] == [[206494.75]] * 2
    assert torch.vmap(mean)(values.expand(2, -1)).tolist() == [[206494.75]] * 2
