import itertools

import numpy as np
import pytest
import torch

from uniqbench.impls import arrays
from uniqbench.impls.availability import missing
from uniqbench.impls.contract import ALL_DTYPES


def libraries_on(device):
    names = ("torch", "numpy" if device == "cpu" else "cupy", "jax")
    return [name for name in names if not missing(device, (name,))]


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_bits_survive_every_pair_of_libraries(device, dtype):
    kind = arrays.numpy_dtype(dtype)
    raw = bytes([0, 1] * 3) if dtype == "bool" else np.random.default_rng(0).bytes(6 * kind.itemsize)
    x = np.frombuffer(raw, kind).reshape(2, 3).copy()
    for first, second in itertools.permutations(libraries_on(device), 2):
        y = arrays.convert(arrays.convert(x, first, device), second, device)
        assert (arrays.library_of(y), arrays.device_of(y), arrays.dtype_of(y)) == (second, device, dtype)
        assert (tuple(y.shape), arrays.to_numpy(y).tobytes()) == ((2, 3), raw)


@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)])
@pytest.mark.parametrize("dtype", ["int64", "bfloat16"])
def test_scalar_and_empty_shapes_survive(device, shape, dtype):
    x = np.ones(shape, arrays.numpy_dtype(dtype))
    for first, second in itertools.permutations(libraries_on(device), 2):
        y = arrays.to_numpy(arrays.convert(arrays.convert(x, first, device), second, device))
        assert (y.shape, y.dtype, y.tobytes()) == (shape, x.dtype, x.tobytes())


@pytest.mark.parametrize("dtype", [torch.int16, torch.bfloat16])
def test_a_view_shares_memory_and_strides(device, dtype):
    base = torch.zeros(4, 6, dtype=dtype, device=device)
    view = base[1:, ::2].T
    back = arrays.convert(arrays.convert(view, libraries_on(device)[1], device), "torch", device)
    assert (back.data_ptr(), back.stride(), back.dtype) == (view.data_ptr(), view.stride(), dtype)


@pytest.mark.parametrize(
    "x",
    [
        np.array([3, 2, 1])[::-1],
        np.array([1, 2, 3], ">i4"),
        np.array([(0, 1), (0, 2), (0, 3)], "i1,i4")["f1"],
    ],
    ids=["reversed", "big-endian", "record-field"],
)
def test_layouts_that_only_numpy_has(device, x):
    for library in libraries_on(device):
        assert arrays.convert(x, library, device).tolist() == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_read_only_input_raises_no_warning():
    assert arrays.convert(np.broadcast_to(np.int32(7), 2), "torch", "cpu").tolist() == [7, 7]


def test_torchs_lazy_flags_are_resolved():
    assert arrays.to_numpy(torch.ones(1, requires_grad=True)).tolist() == [1]
    assert arrays.to_numpy(torch.tensor([1 + 2j]).conj()).tolist() == [1 - 2j]
    assert arrays.to_numpy(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


def test_errors_name_the_cause():
    with pytest.raises(TypeError, match="not list"):
        arrays.library_of([1, 2])
    with pytest.raises(ValueError, match="numpy has no arrays on cuda"):
        arrays.convert(np.zeros(1), "numpy", "cuda")
