"""Stands in for a torch tensor on a GPU: host memory that DLPack's C exchange table describes as CUDA's."""

import ctypes
from ctypes import POINTER, c_int, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object

import numpy as np

CUDA = 2
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(DLTensor))
def describe(x, out):
    dims = c_int64 * x.ndim
    x.dims = dims(*x.shape), dims(*(stride // x.itemsize for stride in x.strides))  # keeps them alive
    dtype = TYPE_CODES[x.dtype.kind], 8 * x.itemsize, 1
    out[0] = DLTensor(x.ctypes.data, CUDA, x.index, x.ndim, *dtype, *x.dims, 0)
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int, c_int, POINTER(c_void_p))
def current_stream(_type, _index, out):
    out[0] = Tensor.stream
    return 0


class ExchangeTable(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("unused", c_void_p * 4),
        ("describe", type(describe)),
        ("current_stream", type(current_stream)),
    )


TABLE, NAME = ExchangeTable((1, 0), (), describe, current_stream), b"dlpack_exchange_api"
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Tensor(np.ndarray):
    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(TABLE), NAME, None)
    is_cuda, index, stream = True, 0, 0
    requires_grad = negated = conjugated = False

    def storage_offset(self):
        return 0

    def is_neg(self):
        return self.negated

    def is_conj(self):
        return self.conjugated
