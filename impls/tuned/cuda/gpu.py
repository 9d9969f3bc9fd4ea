"""Connects the native host code to the NVIDIA driver, and compiles the kernels that it asks for."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import re
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from ...arrays import dtype_name
from ..keys import Codec, codec_for
from ..native_calls import StillCompilingError, may_wait
from .libraries import Library

KERNELS = Path(__file__).with_name("kernels")

_compilers = ThreadPoolExecutor(os.cpu_count(), "uniqbench-compiler")


@functools.cache
def host() -> Any:
    try:
        return importlib.import_module("._host", __package__)
    except ModuleNotFoundError as error:
        raise RuntimeError(
            "tuned's CUDA extension is not built: run `make native`, or `pip install .`"
        ) from error


def source_of(kernel: str, defines: dict[str, Any]) -> str:
    """A kernel's file with its headers pasted in, so that CuPy's disk cache notices a change to any."""
    seen = set()

    def expand(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        text = path.read_text("utf-8").replace("#pragma once", "")
        return re.sub(r'#include "(.+)"', lambda match: expand((path.parent / match[1]).resolve()), text)

    return "".join(f"#define {name} {value}\n" for name, value in defines.items()) + expand(
        KERNELS / f"{kernel}.cu"
    )


def variant(
    codec: Codec, pool: int, flat: bool, wide: bool, hashed: bool, wide_index: bool, option: int = 0
) -> dict[str, Any]:
    """The macros that specialise a kernel."""
    return {
        "WORD": f"u{8 * codec.width}",
        "KEY": "u32" if flat and codec.width <= 4 else "u64",
        "INDEX": "u64" if wide_index else "u32",
        "FLAT": int(flat),  # whether a row is one word
        "WIDE": int(wide),  # whether it has more than NARROW_COLUMNS
        "HASHED": int(hashed),  # whether the strategy is `hash`
        "FLOATING": int(codec.floating),
        "COMPLEX": int(codec.parts == 2),
        "POOL": pool,  # bytes of dynamic shared memory for each thread
        "OPTION": option,  # its meaning is the kernel's own
    }


class Card(NamedTuple):
    """The limits of a smaller GPU, which a larger one can simulate to test the kernels."""

    processors: int
    shared_kib: int
    architecture: int
    """As `__CUDA_ARCH__`."""


CARDS = {"t4": Card(40, 64, 750), "rtx4090": Card(128, 99, 890), "a100": Card(108, 163, 800)}


class Device:
    """One GPU. Its methods need it to be the current one."""

    def __init__(self, index: int, simulated: Card | None = None) -> None:
        self.native = host().open_gpu(self.driver_function, index)
        self.index = index
        self.simulated = simulated
        if simulated:
            host().tune(self.native, "max_processors", simulated.processors)
            host().tune(self.native, "max_shared_bytes", simulated.shared_kib << 10)
        self._builds: dict[tuple[Any, ...], Future[tuple[int, object]]] = {}

    def driver_function(self, name: str) -> int:
        """Its address, or 0."""
        driver = ctypes.CDLL("libcuda.so.1")
        return ctypes.cast(getattr(driver, name, 0), ctypes.c_void_p).value or 0

    def compile(self, kernel: str, source: str) -> tuple[int, object]:
        """The kernel's handle, and what keeps it loaded."""
        import cupy

        if self.simulated:
            source = source.replace("__CUDA_ARCH__", str(self.simulated.architecture))
        with cupy.cuda.Device(self.index):
            module = cupy.RawModule(code=source, options=("--std=c++17",))
            return module.get_function(kernel).kernel.ptr, module

    def build(self, kernel: str, defines: dict[str, Any]) -> Future[tuple[int, object]]:
        """Compiles a kernel in the background, once."""

        def job() -> tuple[int, object]:
            return self.compile(kernel, source_of(kernel, defines))

        key = (kernel, *defines.values())
        if key not in self._builds:
            try:
                build = _compilers.submit(job)
            except RuntimeError:  # the main thread has ended, and the pool takes no more jobs
                build = Future()
                build.set_result(job())
            self._builds.setdefault(key, build)
        return self._builds[key]

    def kind(self, library: Library, dtype: Any) -> object:
        """The capsule of a Kind, as in host/call.hpp."""
        name = dtype_name(dtype)
        codec = codec_for(name)

        def load(kernel: str, needed: bool, *flags: Any) -> int:
            """The kernel's handle, or 0 if it is not ready and not `needed` yet."""
            build = self.build(kernel, variant(codec, host().pool(self.native), *flags))
            if not build.done() and not needed:
                return 0
            if not build.done() and not may_wait.get():
                raise StillCompilingError(kernel)
            return build.result()[0]

        return host().make_kind(self.native, codec, name == "bool", dtype, library, load)


@functools.cache
def device_at(index: int) -> Device:
    name = os.environ.get("UNIQBENCH_SIMULATE_GPU")
    if name and name not in CARDS:
        raise ValueError(f"UNIQBENCH_SIMULATE_GPU is {name!r}: choose from {', '.join(CARDS)}")
    return Device(index, CARDS[name] if name else None)
