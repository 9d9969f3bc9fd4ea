"""Results behave as the arrays and tensors that NumPy and torch return."""

import contextlib
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import uniqbench
import uniqbench.numpy
from uniqbench.impls import arrays
from uniqbench.impls.tuned.cpu.front import native

INDICES = {"return_inverse": True, "return_counts": True}
CALLS = {
    "unique": lambda x: uniqbench.unique(x, **INDICES, return_index=True, return_order=True),
    "along a dim": lambda x: uniqbench.unique(x.reshape(2, len(x) // 2), dim=1, **INDICES),
    "padded": lambda x: uniqbench.unique(x, size=len(x) + 1, **INDICES),
    "padded along a dim": lambda x: uniqbench.unique(x.reshape(2, len(x) // 2), dim=1, size=len(x)),
    "consecutive": lambda x: uniqbench.unique_consecutive(x, **INDICES),
    "segments": lambda x: uniqbench.unique_segments(x, [0, len(x) // 2, len(x)], **INDICES),
    "reduce": lambda x: uniqbench.reduce_by_key(x, x, "mean", **INDICES),
    "count": lambda x: (uniqbench.count_unique(x),),
    "frac": lambda x: (uniqbench.frac(x),),
}
LENGTHS = [0, 6, 600, 40_000]  # on each side of the sizes at which outputs are copied, and recycled


def numbers(length):
    return np.random.default_rng(0).permutation(length) / 4


def assert_ordinary_tensor(out):
    before = out.clone()
    assert out._base is None
    assert torch.equal(pickle.loads(pickle.dumps(out)), before)
    stored = out.as_strided((out.numel(),), (1,)).clone()
    out.resize_(len(stored) + 5000)
    assert torch.equal(out[: len(stored)], stored)
    source = torch.ones(len(stored) + 90_000, dtype=out.dtype)
    assert torch.equal(torch.add(source, source, out=out.resize_(0)), 2 * source)
    assert out.share_memory_().is_shared()


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("call", CALLS)
def test_tensors_can_be_resized(call, length):
    x = torch.tensor(numbers(length))
    for out in CALLS[call](x):
        assert_ordinary_tensor(out)
    assert x.untyped_storage().resizable()


@pytest.mark.parametrize("dtype", [torch.int32, torch.bfloat16])
@pytest.mark.parametrize("routed", [False, True])
def test_so_can_those_of_parameters_operators_and_routed_calls(routed, dtype):
    x = torch.arange(3000).to(dtype)
    with uniqbench.torch.use_tuned() if routed else contextlib.nullcontext():
        unique = torch.unique if routed else torch.ops.uniqbench.unique
        for given in (x, torch.nn.Parameter(x, requires_grad=False)):
            for out in unique(given, True, True, True):
                assert_ordinary_tensor(out)


def test_a_tensor_becomes_resizable_without_a_copy():
    """This fails if a new torch changes its storage's layout. Results are then still right, but copied."""
    memory = np.arange(5000)
    tensor = native.make_resizable(torch.from_numpy(memory))
    assert tensor.data_ptr() == memory.ctypes.data
    assert tensor.untyped_storage().resizable()


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("call", CALLS)
def test_arrays_own_their_memory(call, length):
    for out in CALLS[call](numbers(length)):
        assert out.flags.owndata
        assert out.base is None
        out.flags.writeable = False
        out.flags.writeable = True
        assert_array_equal(pickle.loads(pickle.dumps(out)), out)
        stored = out.ravel("K").copy()
        out.resize(len(stored) + 70_000, refcheck=False)
        assert_array_equal(out, np.pad(stored, (0, 70_000)))
        out.resize(3, refcheck=False)
        assert_array_equal(out, np.pad(stored, (0, 3))[:3])


def test_tracemalloc_follows_an_array_until_it_is_freed():
    x = numbers(100_000)
    uniqbench.unique(x)
    tracemalloc.start()
    try:
        out = uniqbench.unique(x)
        sizes = [tracemalloc.get_traced_memory()[0]]
        out.resize(50_000, refcheck=False)
        sizes.append(tracemalloc.get_traced_memory()[0])
        del out
        sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes == pytest.approx([800_000, 400_000, 0], abs=20_000)


@pytest.mark.parametrize("length", [6, 3000])
@pytest.mark.parametrize("name", ["i8", "f8", "f4", ">i8", "q"])
def test_values_keep_the_metadata_of_their_dtype(name, length):
    x = np.arange(length).astype(np.dtype(name, metadata={"unit": "m"}))
    for axis in (None, 0):
        values, index = uniqbench.numpy.unique(x, return_index=True, axis=axis)
        assert (values.dtype.metadata, values.dtype.char) == ({"unit": "m"}, x.dtype.char)
        assert index.dtype.metadata is None


def zeros_and_nans(dtype, shape, seed):
    """Both zeros, and NaNs of each sign with several payloads."""
    rng = np.random.default_rng(seed)
    x = rng.choice([0.0, -0.0, 1, -2, np.nan, -np.nan], shape).astype(arrays.numpy_dtype(dtype))
    words = x.view(f"u{x.itemsize}")
    words[np.isnan(x)] |= rng.integers(0, 4, np.isnan(x).sum()).astype(words.dtype)
    return x


@pytest.mark.parametrize("equal_nan", [False, True])
@pytest.mark.parametrize("length", [3, 40, 5000])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_values_have_the_bits_of_the_entries_that_index_names(dtype, length, equal_nan):
    options = {"return_index": True, "equal_nan": equal_nan}
    for seed in range(6):
        x = zeros_and_nans(dtype, (length, 2), seed)
        for dim in (None, 0, 1):
            values, index = uniqbench.unique(x, dim=dim, **options)
            assert values.tobytes() == x.take(index, dim).tobytes()
        for segmented in (x, x.reshape(2, -1)):
            values, _, index = uniqbench.unique_segments(segmented, **options)
            assert values.tobytes() == x.take(index).tobytes()
        if dtype == "float64":
            pairs = x.view(np.complex128)
            values, index = uniqbench.unique(pairs, **options)
            assert values.tobytes() == pairs.take(index).tobytes()
