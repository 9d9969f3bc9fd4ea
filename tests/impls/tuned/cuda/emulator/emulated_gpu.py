"""Stands in for the NVIDIA driver and CuPy, so that the host code and the kernels are tested with no GPU."""

import ctypes
import hashlib
import os
import subprocess
import threading
from ctypes import POINTER, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

from uniqbench.impls.tuned.cuda.gpu import Device

HEADER = Path(__file__).with_name("cuda.h")
LAUNCHER = """
extern "C" void launch(const void* params, int blocks, int threads, int shared, int processors) {
    emulator::launch(%s, params, blocks, threads, shared, processors);
}
"""
LAUNCH = [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p)]
GUARD = 256


def answer(target, value):
    target[0] = value


class EmulatedDevice(Device):
    """A GPU with these limits: by default, the shared memory of sm_75. A stream's number says its kind."""

    CAPTURED, GREEN = 7, 8

    def __init__(self, folder, processors=3, shared_kib=64):
        self.folder, self.modules, self.launched, self.callbacks = folder, [], [], []
        self.pinned = ctypes.create_string_buffer(4096)
        self.graph_destructors = []
        self.free_processors = processors  # the others are busy with another stream
        attributes = {16: processors, 97: shared_kib << 10}
        number, handle = POINTER(c_int), POINTER(c_void_p)
        self.functions = {
            "cuDeviceGetAttribute": ([number, c_int], lambda out, which: answer(out, attributes[which])),
            "cuCtxGetCurrent": ([handle], lambda out: answer(out, 1)),
            "cuLaunchKernel": (LAUNCH, self.launch),
            "cuMemcpyDtoDAsync_v2": ([c_void_p, c_void_p, c_size_t], ctypes.memmove),
            "cuMemHostAlloc": ([handle], lambda out: answer(out, ctypes.addressof(self.pinned))),
            "cuStreamGetCaptureInfo_v2": (
                [c_void_p, number, c_void_p, handle],
                lambda stream, status, _, graph: (answer(status, stream == self.CAPTURED), answer(graph, 1)),
            ),
            "cuUserObjectCreate": (
                [handle, c_void_p, c_void_p],
                lambda _, data, destroy: self.graph_destructors.append((destroy, data)),
            ),
            "cuStreamGetGreenCtx": (
                [c_void_p, handle],
                lambda stream, out: answer(out, stream == self.GREEN),
            ),
            "cuGreenCtxGetDevResource": ([c_void_p, number], lambda _, out: out.__setitem__(24, 2)),
        }
        super().__init__(0)

    def driver_function(self, name):
        arguments, function = self.functions.get(name, ([], lambda: None))
        self.callbacks.append(ctypes.CFUNCTYPE(c_int, *arguments)(lambda *args: (function(*args), 0)[1]))
        return ctypes.cast(self.callbacks[-1], c_void_p).value

    def compile(self, kernel, source):
        source = HEADER.read_text() + source + LAUNCHER % kernel
        target = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not target.exists():
            draft = target.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-pthread", "-fno-strict-aliasing"]
            command += ["-fno-gnu-unique"]  # or variants would share their `__shared__` arrays
            subprocess.run([*command, "-x", "c++", "-", "-o", draft], input=source, text=True, check=True)
            draft.replace(target)
        module = (kernel, ctypes.CDLL(target))
        self.modules.append(module)
        return self.modules.index(module) + 1, None

    def launch(self, handle, blocks, _y, _z, threads, _ty, _tz, shared, _stream, arguments):
        kernel, module = self.modules[handle - 1]
        self.launched.append((kernel, blocks))
        module.launch(c_void_p(arguments[0]), blocks, threads, shared, self.free_processors)

    def destroy_graphs(self):
        while self.graph_destructors:
            destroy, data = self.graph_destructors.pop()
            ctypes.CFUNCTYPE(None, c_void_p)(destroy)(data)


class HostMemory:
    """A Library of NumPy arrays that start as garbage, with a guard zone behind each."""

    int64, uint8, graph_safe, stream = np.dtype("int64"), np.dtype("uint8"), False, 0
    uint64, float64, repeatable = np.dtype("uint64"), np.dtype("float64"), False
    moveaxis, contiguous = staticmethod(np.moveaxis), staticmethod(np.ascontiguousarray)

    def __init__(self):
        self.guards = []

    def describe(self, x):
        return x, tuple(stride // x.itemsize for stride in x.strides), 0, self.stream, True

    def empty(self, shape, _steps, dtype):
        memory = np.full(int(np.prod(shape)) * dtype.itemsize + GUARD, 0xA5, np.uint8)
        self.guards.append(memory[-GUARD:])
        return memory[:-GUARD].view(dtype).reshape(shape)

    def address(self, array):
        return array.ctypes.data

    def head(self, array, shape, *_):
        return array.reshape(-1)[: int(np.prod(shape))].reshape(shape)

    def wants_repeatable(self):
        return self.repeatable

    def check_guards(self):
        assert all((guard == 0xA5).all() for guard in self.guards), "a kernel wrote past its buffer"
        self.guards.clear()
