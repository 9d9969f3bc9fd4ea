"""Stands in for a GPU and for CuPy, so that the CUDA path's logic is tested where there is neither."""

import ctypes
import functools
import hashlib
import itertools
import os
import subprocess
import types
from pathlib import Path

import numpy as np

from uniqbench.impls.tuned.cuda import front, libraries
from uniqbench.impls.tuned.cuda.gpu import Gpu, source_of

HEADER = Path(__file__).with_name("cuda.h")
LAUNCHER = """
extern "C" void launch(void (*kernel)(Job), const Job* job, int blocks, int threads, int shared,
                       int together) {
    emulator::launch(kernel, job, blocks, threads, shared, together);
}
"""
GUARD = 256


class EmulatedGpu:
    processors = 3
    shared_bytes = 48 << 10

    def __init__(self, folder):
        self.folder, self.tickets = folder, itertools.count(1)
        self.words = (ctypes.c_uint64 * 4)()
        self.mailbox = types.SimpleNamespace(open=lambda: ctypes.addressof(self.words))
        self.module = functools.cache(self.compile)
        self.launched = []

    def compile(self, file, defines):
        source = HEADER.read_text() + source_of(file, defines) + LAUNCHER
        target = self.folder / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
        if not target.exists():
            draft = target.with_suffix(f".{os.getpid()}")
            command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-pthread", "-fno-strict-aliasing"]
            command += ["-fno-gnu-unique"]  # or variants would share their `__shared__` arrays
            subprocess.run([*command, "-x", "c++", "-", "-o", draft], input=source, text=True, check=True)
            draft.replace(target)
        return ctypes.CDLL(target)

    def kernel(self, file, name, defines):
        return self.module(file, defines), name

    def resident(self, kernel, threads, shared):
        return self.processors

    blocks_together, blocks_for = Gpu.blocks_together, Gpu.blocks_for

    def launch(self, kernel, blocks, threads, shared, stream, job, together):
        module, name = kernel
        assert blocks > 0
        job.ticket = next(self.tickets)
        self.launched.append(name)
        module.launch(getattr(module, name), ctypes.byref(job), blocks, threads, shared, together)

    def receive(self, ticket, stream):
        assert self.words[0] == ticket
        return self.words[1:]

    def capturing(self, stream):
        return False


class HostMemory(libraries.Cupy):
    """NumPy arrays that start as garbage, with a guard zone behind each."""

    index = stream = 0
    int64, uint8 = np.dtype("int64"), np.dtype("uint8")

    def __init__(self, x):
        self.x, self.shape, self._cupy, self.guards = x, x.shape, np, []

    def elsewhere(self):
        return None

    def empty(self, length, dtype):
        memory = np.full(length * np.dtype(dtype).itemsize + GUARD, 0xA5, np.uint8)
        self.guards.append(memory[-GUARD:])
        return memory[:-GUARD].view(dtype), memory.ctypes.data

    def address(self, array):
        return array.ctypes.data


def install(monkeypatch, gpu):
    """Route the CUDA front to `gpu`. Returns a function that runs it on NumPy and checks the guards."""
    made = []
    monkeypatch.setattr(front, "gpu_at", lambda index: gpu)
    monkeypatch.setattr(front, "library_for", lambda x: made.append(HostMemory(x)) or made[-1])

    def run(function, *args):
        result = function(*args)
        assert all((guard == 0xA5).all() for guard in made.pop().guards), "a kernel wrote past its buffer"
        return result

    return run
