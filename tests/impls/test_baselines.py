"""What every implementation of ours must get right, on each device."""

import itertools

import numpy as np
import pytest
import torch

from uniqbench.impls import arrays, registry
from uniqbench.impls.capabilities import skip_reason
from uniqbench.impls.contract import FLOATS, REAL_DTYPES, EmptySliceError, Options, Result

nan, inf = np.nan, np.inf
OURS = [name for name in registry.built_in() if registry.get(name).origin == "ours"]
ALL_OUTPUTS = {"return_inverse": True, "return_counts": True}


def caller(name, device):
    impl = registry.get(name)

    def call(x, op="unique", view=lambda x: x, **options):
        options = Options(**options)
        if skip := skip_reason(impl, op, device, arrays.dtype_of(x), None, options):
            pytest.skip(f"{skip.kind}: {name} {skip.reason}")
        native = view(arrays.convert(x, impl.backends[device].library, device))
        result = impl.call(op, device, native, options)
        assert all(arrays.device_of(out) == device for out in result if out is not None)
        return Result(*(out if out is None else arrays.to_numpy(out) for out in result))

    return call


@pytest.fixture(params=OURS)
def call(request, device):
    return caller(request.param, device)


def array(values, dtype):
    return np.array(values, arrays.numpy_dtype(dtype))


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if arrays.dtype_of(expected) == "bfloat16":  # NumPy's assertion does not know its NaN
        actual, expected = actual.astype("float32"), expected.astype("float32")
    np.testing.assert_array_equal(actual, expected)


def assert_result(result, values, inverse, counts):
    assert_same(result.values, values)
    assert_same(result.inverse, np.asarray(inverse, "int64"))
    assert_same(result.counts, np.asarray(counts, "int64"))


def assert_like_numpy(result, x, dim=None):
    assert_result(result, *np.unique(x, return_inverse=True, return_counts=True, axis=dim))


# dtype, input, dim, values, inverse, counts
LIBRARY_DEFECTS = {
    "nan-row-splits-equal-rows": ("float32", [[4], [nan], [4]], 0, [[4], [nan]], [0, 1, 0], [2, 1]),
    "nan-splits-pairs": ("float64", [[4, 1], [nan, 1], [4, 1]], 0, [[4, 1], [nan, 1]], [0, 1, 0], [2, 1]),
    "negative-nan-swallows": ("float32", [5, -nan, 2], None, [2, 5, nan], [1, 2, 0], [1, 1, 1]),
    "infinite-rows": ("float32", [[inf, 2], [inf, 1], [inf, 2]], 0, [[inf, 1], [inf, 2]], [1, 0, 1], [1, 2]),
    "int8-difference-wraps": ("int8", [[100], [-100]], 0, [[-100], [100]], [1, 0], [1, 1]),
    "uint64-read-as-signed": ("uint64", [[2**64 - 1], [1]], 0, [[1], [2**64 - 1]], [1, 0], [1, 1]),
    "subnormals-flushed": ("float32", [3e-45, 0, 1e-45], None, [0, 1e-45, 3e-45], [2, 0, 1], [1, 1, 1]),
    "narrowed-to-32-bits": ("int64", [2**32 + 1, 1], None, [1, 2**32 + 1], [1, 0], [1, 1]),
}


@pytest.mark.parametrize("case", LIBRARY_DEFECTS)
def test_inputs_that_libraries_get_wrong(call, case):
    dtype, x, dim, values, inverse, counts = LIBRARY_DEFECTS[case]
    assert_result(call(array(x, dtype), dim=dim, **ALL_OUTPUTS), array(values, dtype), inverse, counts)


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_wide_unsigned_from_32768_elements(call, dtype):
    x = np.iinfo(dtype).max - (np.arange(32768) % 4).astype(dtype)
    result = call(x, return_counts=True)
    assert_same(result.values, x[3::-1])
    assert result.counts.tolist() == [8192] * 4


def test_15320_pairs(call):
    x = np.random.default_rng(0).integers(0, 100, (15320, 2))
    assert_like_numpy(call(x, dim=0, **ALL_OUTPUTS), x, 0)


def test_equal_nan_joins_rows(call):
    result = call(array([[nan, 1], [4, 1], [nan, 1]], "float64"), dim=0, equal_nan=True, **ALL_OUTPUTS)
    assert_result(result, array([[4, 1], [nan, 1]], "float64"), [1, 0, 1], [1, 2])


def test_too_small_a_size_shows_in_the_total(call):
    result = call(array([3, 1, 2], "int32"), size=2)
    assert (result.values.tolist(), int(result.total)) == ([1, 2], 3)


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_extremes_of_every_dtype(call, dtype):
    if dtype in FLOATS:
        info = torch.finfo(getattr(torch, dtype))
        tiny = info.smallest_normal * info.eps
        ascending = [-inf, info.min, -1, -tiny, 0, tiny, 1, info.max, inf]
    elif dtype == "bool":
        ascending = [False, True]
    else:
        info = np.iinfo(dtype)
        ascending = sorted({info.min, info.min + 1, 0, 1, info.max // 2, info.max // 2 + 1, info.max})
    values = array(ascending, dtype)
    inverse = np.random.default_rng(1).permutation(np.arange(3 * len(values)) % len(values))
    assert_result(call(values[inverse], **ALL_OUTPUTS), values, inverse, [3] * len(values))


@pytest.mark.parametrize("dtype", FLOATS)
def test_zeros_are_one_value_and_nans_come_last_in_order(call, dtype):
    result = call(array([nan, -0.0, -nan, 0.0, inf, nan], dtype), **ALL_OUTPUTS)
    assert_result(result, array([0, inf, nan, nan, nan], dtype), [2, 0, 3, 0, 1, 4], [2, 1, 1, 1, 1])
    assert np.signbit(call(array([-0.0, -0.0], dtype)).values.astype("float32")).tolist() == [True]


def test_nans_tie_within_a_slice(call):
    result = call(array([[nan, 2], [-nan, 1], [inf, 3], [nan, 1]], "float32"), dim=0, **ALL_OUTPUTS)
    assert_result(result, array([[inf, 3], [nan, 1], [nan, 1], [nan, 2]], "float32"), [3, 1, 0, 2], [1] * 4)


@pytest.mark.parametrize("dim", [None, 0, 1, 2, -1, -3])
def test_every_dim(call, dim):
    x = np.random.default_rng(2).integers(-1, 1, (2, 2, 2)).repeat(2, 0)[:, [1, 0, 1]][..., [0, 1, 0]]
    assert_like_numpy(call(x, dim=dim, **ALL_OUTPUTS), x, dim)


@pytest.mark.parametrize("width", [65, 4100])
def test_wide_rows_that_differ_in_one_place(call, width):
    x = np.zeros((9, width), "int32")
    x[range(7), [0, 63, 64, width - 1, 0, 64, width - 1]] = [1, 1, -1, 1, -1, -1, -1]
    assert_like_numpy(call(x, dim=0, **ALL_OUTPUTS), x, 0)


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
def test_only_the_outputs_asked_for(call, op):
    x = array([1, 1, 2], "int64")
    for inverse, counts in itertools.product([False, True], repeat=2):
        result = call(x, op, return_inverse=inverse, return_counts=counts)
        expected = [[1, 2], [0, 0, 1] if inverse else None, [2, 1] if counts else None, None, None, None]
        assert [out if out is None else out.tolist() for out in result] == expected


def test_unsorted_outputs_agree_with_each_other(call):
    x = np.random.default_rng(3).integers(-9, 9, 100)
    result = call(x, sorted=False, **ALL_OUTPUTS)
    assert_same(np.sort(result.values), np.unique(x))
    assert_same(result.values[result.inverse], x)
    assert_same(result.counts, np.bincount(result.inverse))


def test_consecutive(call):
    result = call(array([[2, 2, nan], [nan, 0.0, -0.0]], "float32"), "unique_consecutive", **ALL_OUTPUTS)
    assert_result(result, array([2, nan, nan, 0], "float32"), [[0, 0, 1], [2, 3, 3]], [2, 1, 1, 2])
    result = call(array([[1, 1, 1, 1], [5, 5, 6, 5]], "int8"), "unique_consecutive", dim=-1, **ALL_OUTPUTS)
    assert_result(result, array([[1, 1, 1], [5, 6, 5]], "int8"), [0, 0, 1, 2], [2, 1, 1])


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
def test_empty_and_scalar_inputs(call, op):
    def empty(*shape):
        return np.zeros(shape, "float32")

    assert_result(call(empty(2, 0), op, **ALL_OUTPUTS), empty(0), empty(2, 0), [])
    assert_result(call(empty(0, 3), op, dim=0, **ALL_OUTPUTS), empty(0, 3), [], [])
    assert_result(call(empty(3, 0), op, dim=1, **ALL_OUTPUTS), empty(3, 0), [], [])
    assert_result(call(array(7, "int32"), op, **ALL_OUTPUTS), array([7], "int32"), 0, [1])


@pytest.mark.parametrize(
    ("shape", "dim", "error"),
    [
        ((0, 0, 2), 0, EmptySliceError),
        ((3, 0), 0, EmptySliceError),
        ((3,), 1, IndexError),
        ((3,), 0.0, TypeError),
    ],
)
def test_bad_dim(call, shape, dim, error):
    with pytest.raises(error):
        call(np.zeros(shape, "int32"), dim=dim)


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_strided_view(call, dim):
    def view(x):
        return x[1::2, 1::3].T

    x = np.random.default_rng(4).integers(0, 2, (8, 12), "int16")
    assert_like_numpy(call(x, view=view, dim=dim, **ALL_OUTPUTS), view(x), dim)


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("values", [[5], [1, 2, 3], [3, 1, 2]])
def test_outputs_share_no_memory(call, op, values):
    x = array(values, "int64")
    outputs = [x, *call(x, op, **ALL_OUTPUTS)[:3], *call(x, op, **ALL_OUTPUTS)[:3]]
    assert x.tolist() == values
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(outputs, 2))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [name for name in registry.built_in() if name in (*OURS, "cupy", "numpy")])
def test_frac_is_torchs_bit_for_bit(name, device, dtype):
    special = array([0.0, -0.0, -2.0, 1.0, 2.5, -2.5, inf, -inf, nan], dtype)
    x = np.concatenate([special, np.frombuffer(np.random.default_rng(5).bytes(2**14), special.dtype)])
    x = np.concatenate([x, np.array([1, 2], f"i{x.itemsize}").view(x.dtype)])  # subnormals
    actual = arrays.convert(caller(name, device)(x, "frac").values, "torch", "cpu")
    expected = arrays.convert(x, "torch", "cpu").frac()
    word, number = getattr(torch, f"int{8 * x.itemsize}"), ~expected.isnan()
    assert torch.equal(actual.isnan(), ~number)
    assert torch.equal(actual.view(word)[number], expected.view(word)[number])
