"""The public functions: what they return, and how they refuse."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import uniqbench

NAN = float("nan")
X = [5, 2, 5, 9, 2, 5]


def lists(outputs):
    return [output.tolist() for output in outputs]


@pytest.mark.parametrize("make", [torch.tensor, np.array])
@pytest.mark.parametrize("impl", [None, "tuned-hash", "naive"])
def test_answers_in_the_inputs_library(make, impl):
    x = make(X)
    outputs = uniqbench.unique(x, True, True, True, impl=impl)
    assert {type(output) for output in outputs} == {type(x)}
    assert lists(outputs) == [[2, 5, 9], [1, 0, 1, 2, 0, 1], [2, 3, 1]]
    assert uniqbench.unique(x, impl=impl).tolist() == [2, 5, 9]


@pytest.mark.parametrize("impl", ["numpy", "torch", "tuned-hash"])
def test_an_answer_from_another_library_can_be_resized(impl):
    assert uniqbench.unique(torch.tensor(X), impl=impl).resize_(99)[:3].tolist() == [2, 5, 9]
    values = uniqbench.unique(np.array(X), impl=impl)
    values.resize(4, refcheck=False)
    assert values.tolist() == [2, 5, 9, 0]


def test_index_and_total_come_last():
    outputs = uniqbench.unique(torch.tensor(X), True, True, True, return_index=True, size=4, fill_value=-1)
    assert lists(outputs) == [[2, 5, 9, -1], [1, 0, 1, 2, 0, 1], [2, 3, 1, 0], [1, 0, 3, 0], 3]


def test_a_small_size_cuts_but_tells():
    outputs = uniqbench.unique(torch.tensor(X), return_inverse=True, size=1)
    assert lists(outputs) == [[2], [1, 0, 1, 2, 0, 1], 3]


@pytest.mark.parametrize("make", [torch.tensor, lambda x: np.array(x, ">i4")])
def test_a_size_of_zero_keeps_the_order_and_the_true_count(make):
    assert lists(uniqbench.unique(make(X), size=0, return_order=True)) == [[], [1, 4, 0, 2, 5, 3], 3]


def test_maintain_order():
    outputs = uniqbench.unique(torch.tensor(X), True, True, True, return_index=True, maintain_order=True)
    assert lists(outputs) == [[5, 2, 9], [0, 1, 0, 2, 1, 0], [3, 2, 1], [0, 1, 3]]


def test_nan_rows():
    x = torch.tensor([[NAN], [4], [NAN], [4]])
    assert_array_equal(uniqbench.unique(x, dim=0), [[4], [NAN], [NAN]])
    assert_array_equal(uniqbench.unique(x, dim=0, equal_nan=True), [[4], [NAN]])


@pytest.mark.parametrize("dtype", [torch.uint32, torch.bfloat16, torch.float8_e5m2, torch.complex64], ids=str)
def test_dtypes_that_torch_refuses(dtype):
    values, counts = uniqbench.unique(torch.tensor([4, 1, 4, 2] * 10_000).to(dtype), return_counts=True)
    assert values.dtype == dtype
    assert lists([values, counts]) == [[1, 2, 4], [10_000, 10_000, 20_000]]


def test_consecutive_and_frac():
    outputs = uniqbench.unique_consecutive(torch.tensor([1, 1, 2, 1]), True, True)
    assert lists(outputs) == [[1, 2, 1], [0, 0, 1, 2], [2, 1, 1]]
    assert uniqbench.frac(np.array([1.5, -2.25])).tolist() == [0.5, -0.25]


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        ([1, 2], {}, TypeError, "expected a torch, NumPy or CuPy array, not list"),
        (np.array(["a"]), {}, TypeError, "dtype str32 is not supported"),
        (np.ma.array([1], mask=True), {}, TypeError, "use uniqbench.numpy.unique"),
        (torch.ones(2, 2).to_sparse(), {}, TypeError, "not torch.sparse_coo"),
        (torch.ones(2, device="meta"), {}, TypeError, "on meta"),
        (torch.ones(2), {"dim": 1}, IndexError, "dim 1 is out of range"),
        (torch.ones(2), {"dim": 0.0}, TypeError, "dim must be an int"),
        (torch.ones(2, 0), {"dim": 0}, RuntimeError, "zero-sized dimension"),
        (torch.ones(2), {"size": -1}, ValueError, "size must not be negative"),
        (torch.ones(2), {"size": 1.5}, TypeError, "size must be an int"),
        (np.ones(2, "u1"), {"size": 3, "fill_value": -1}, ValueError, "fill_value -1 does not fit uint8"),
        (np.ones(2), {"size": 3, "fill_value": "a"}, TypeError, "fill_value must be a number"),
        (torch.ones(2), {"impl": "nonesuch"}, ValueError, "no implementation named 'nonesuch'"),
        (torch.ones(2), {"impl": "torch", "return_index": True}, NotImplementedError, "return_index"),
    ],
)
def test_errors_name_the_cause(x, options, error, message):
    with pytest.raises(error, match=message):
        uniqbench.unique(x, **options)


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("counts", [False, True])
def test_only_what_was_asked_for_is_returned(inverse, counts):
    for function in ("unique", "unique_consecutive"):
        ours, theirs = (
            getattr(library, function)(torch.tensor(X), return_inverse=inverse, return_counts=counts)
            for library in (uniqbench, torch)
        )
        assert type(ours) is type(theirs)
        assert lists(ours) == lists(theirs)


def test_frac_refuses_integers():
    with pytest.raises(TypeError, match="not int64"):
        uniqbench.frac(torch.tensor([1]))


@pytest.mark.parametrize("size", [None, 4])
@pytest.mark.parametrize("impl", [None, "tuned-hash"])
def test_flags_count_by_their_truth(size, impl):
    falsy = {"return_index": None, "equal_nan": None}
    outputs = uniqbench.unique(np.array(X), 1, np.True_, 2, size=size, impl=impl, **falsy)
    assert lists(outputs)[2][:3] == [2, 3, 1]
    assert len(outputs[2]) == (size or 3)


@pytest.mark.parametrize("impl", [None, "tuned-hash", "naive", "torch"])
def test_values_keep_the_inputs_byte_order(impl):
    values, counts = uniqbench.unique(np.array(X, ">i4"), return_counts=True, impl=impl)
    assert (values.dtype.str, values.tolist(), counts.dtype.isnative) == (">i4", [2, 5, 9], True)
