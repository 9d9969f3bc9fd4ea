"""`uniqbench.numpy` answers as NumPy does."""

import inspect
import itertools
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import uniqbench

NAN = float("nan")
OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.4.0"
FLAGS = list(itertools.product([False, True], repeat=3))
rng = np.random.default_rng(0)


def assert_same(actual, expected):
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    pairs = zip(actual, expected, strict=True) if isinstance(expected, tuple) else [(actual, expected)]
    for ours, theirs in pairs:
        assert type(ours) is type(theirs)
        assert_array_equal(ours, theirs, strict=True)


def assert_like_numpy(array, **options):
    for flags in FLAGS:
        assert_same(uniqbench.numpy.unique(array, *flags, **options), np.unique(array, *flags, **options))


def test_a_bare_import_reaches_it_without_loading_torch():
    code = "import sys, uniqbench; print(uniqbench.numpy.unique(['b', 'a', 'b']), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['a' 'b'] False"


def test_other_names_are_still_missing():
    with pytest.raises(AttributeError, match="no attribute 'nonesuch'"):
        _ = uniqbench.nonesuch


def test_it_has_numpys_parameters_and_defaults():
    ours = inspect.signature(uniqbench.numpy.unique).parameters
    for name, theirs in inspect.signature(np.unique).parameters.items():
        assert (ours[name].kind, ours[name].default) == (theirs.kind, theirs.default)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", ">i4", "f4", "i8", "c8"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_numbers_are_computed_by_us(dtype, axis, monkeypatch):
    array = rng.integers(0, 3, (60, 2, 3)).astype(dtype)
    expected = [np.unique(array, *flags, axis) for flags in FLAGS]
    monkeypatch.delattr(uniqbench.numpy, "_numpy_unique")
    for flags, theirs in zip(FLAGS, expected, strict=True):
        assert_same(uniqbench.numpy.unique(array, *flags, axis), theirs)


@pytest.mark.parametrize("dtype", ["U4", "S4", "V8", "O", "M8[s]", ">m8[s]", "i2,U3"])
def test_strings_dates_and_records_are_computed_by_us(dtype, monkeypatch):
    numbers = rng.integers(0, 300, (700, 3))
    array = (numbers.astype(str) if dtype == "O" else numbers).astype(dtype)
    monkeypatch.delattr(uniqbench.numpy, "_numpy_unique")
    assert_like_numpy(array)


@pytest.mark.parametrize(
    "array", [["b", "a", "b"], np.array(["NaT", "2026"], "M8[D]"), [], [2**70, 1]], ids=str
)
def test_it_can_take_the_place_of_numpys(array, monkeypatch):
    expected = np.unique(array, return_counts=True)
    monkeypatch.setattr(np, "unique", uniqbench.numpy.unique)
    assert_same(np.unique(array, return_counts=True), expected)


@pytest.mark.parametrize(
    "array",
    [
        [3, 1, 3],
        ((1.5, 2), (1.5, 0)),
        7,
        np.float32(2),
        range(3),
        pd.Series([2, 1, 2]),
        [],
        ["b", "a", "b"],
        [2**70, 1, 2**70],
        np.array([b"x", b"x"]),
        np.array([(1, 2.0), (0, 1.0), (1, 2.0)], "i4,f8"),
        np.array(["2020-01-02", "NaT", "2020-01-02", "NaT"], "M8[D]"),
        np.array([3, 1, 3], "m8[s]"),
        np.array([3, 1, 3], np.longdouble),
        np.ma.array([3, 1, 3, 2], mask=[0, 0, 0, 1]),
        pytest.param(
            np.array([[2, 1], [1, 2]]).view(np.matrix),
            marks=pytest.mark.skipif(OLD_NUMPY, reason="its own unique fails on a matrix"),
        ),
    ],
    ids=lambda array: f"{type(array).__name__}-{np.asarray(array).dtype}",
)
def test_whatever_numpy_takes(array):
    assert_like_numpy(array)


@pytest.mark.parametrize("equal_nan", [False, True])
def test_nans(equal_nan):
    real = np.array([2, NAN, -NAN, 1, 2, NAN], np.float32)
    assert_same(
        uniqbench.numpy.unique(real, True, True, True, equal_nan=equal_nan),
        np.unique(real, True, True, True, equal_nan=equal_nan),
    )
    mixed = np.array([complex(NAN, 1), 2, complex(1, NAN), complex(0, NAN), 2])
    assert_like_numpy(mixed, equal_nan=equal_nan)
    ours, theirs = uniqbench.numpy.unique(mixed, equal_nan=equal_nan), np.unique(mixed, equal_nan=equal_nan)
    assert ours.tobytes() == theirs.tobytes()


def test_equal_nan_also_holds_along_an_axis():
    rows = np.array([[NAN, 1], [4, 1], [NAN, 1]])
    values, counts = uniqbench.numpy.unique(rows, return_counts=True, axis=0)
    assert_array_equal(values, [[4, 1], [NAN, 1]])
    assert counts.tolist() == [1, 2]
    assert_array_equal(uniqbench.numpy.unique(rows, axis=0, equal_nan=False), [[4, 1], [NAN, 1], [NAN, 1]])


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (2, 0, 2)])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_empty_slices(shape, axis):
    assert_like_numpy(np.zeros(shape), axis=axis)


def test_bfloat16_sorts_as_numbers():
    values = uniqbench.numpy.unique(np.array([2, NAN, -1, 2, NAN], ml_dtypes.bfloat16))
    assert values.dtype == ml_dtypes.bfloat16
    assert_array_equal(values.astype(float), [-1, 2, NAN])


@pytest.mark.parametrize(("array", "axis"), [([[1]], 2), ([1], -2), (1, 0), ([1], 0.0), ([[None]], 0)])
def test_errors_are_numpys(array, axis):
    with pytest.raises((TypeError, np.exceptions.AxisError)) as theirs:
        np.unique(array, axis=axis)
    with pytest.raises(theirs.type) as ours:
        uniqbench.numpy.unique(array, axis=axis)
    assert str(ours.value) == str(theirs.value) or (OLD_NUMPY and type(axis) is float)


@pytest.mark.parametrize("name", ["unique_counts", "unique_inverse", "unique_all"])
def test_array_api_results_have_numpys_fields(name):
    array = np.array([[2, NAN, 1], [2, 0, 1]])
    ours, theirs = getattr(uniqbench.numpy, name)(array), getattr(np, name)(array)
    assert ours._fields == theirs._fields
    assert_same(ours, theirs)


def test_unique_values_keeps_each_nan():
    assert_array_equal(np.sort(uniqbench.numpy.unique_values([NAN, 1, NAN, 1])), [1, NAN, NAN])


@pytest.mark.parametrize("values", [["b", "a", "b", "a"], np.array(["2026", "NaT", "2026", "NaT"], "M8[D]")])
@pytest.mark.parametrize("options", [{}, {"axis": 1}, {"equal_nan": False}])
def test_a_dask_array_that_tuned_does_not_take_gets_numpys_answer_lazily(values, options):
    array = pytest.importorskip("dask.array")
    x = np.reshape(values, (2, 2))
    lazy = array.from_array(x, 1)
    np.testing.assert_equal(uniqbench.numpy.unique(lazy, **options).compute(), np.unique(x, **options))
    actual = array.compute(*uniqbench.numpy.unique(lazy, True, True, True, **options))
    np.testing.assert_equal(actual, np.unique(x, True, True, True, **options))


def test_float16_rows_with_nan_sort_as_wider_floats_do():
    x = np.array([[np.nan, 1], [2, np.nan], [2, 1], [-1, 3]], "float32")
    np.testing.assert_equal(uniqbench.numpy.unique(x.astype("float16"), axis=0), np.unique(x, axis=0))
