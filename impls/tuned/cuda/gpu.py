"""One GPU: compiles kernels through CuPy, launches them, and waits for their messages."""

from __future__ import annotations

import ctypes
import functools
import itertools
import re
import secrets
import threading
from pathlib import Path
from typing import Any

from .job import Job

_HERE = Path(__file__).parent
_STATIC_SHARED = 14 << 10  # more than any kernel declares
_POLLS = 20_000  # about half a millisecond, after which waiting releases the GIL
_tickets = itertools.count(secrets.randbits(62) + 1)


def source_of(file: str, defines: tuple[str, ...]) -> str:
    """A file with its headers pasted in, so that CuPy's disk cache notices a change to any of them."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (_HERE / name).read_text("utf-8").replace("#pragma once", "")
        return re.sub(r'#include "(.+)"', lambda match: expand(match[1]), text)

    return "".join(f"#define {define}\n" for define in defines) + expand(f"{file}.cu")


class Mailbox(threading.local):
    """Pinned host memory that a kernel writes its answer to: faster than a copy and a synchronisation."""

    def __init__(self) -> None:
        self.address = 0

    def open(self) -> int:
        if not self.address:
            import cupy

            self._memory = cupy.cuda.PinnedMemory(32, cupy.cuda.runtime.hostAllocPortable)
            self.words = (ctypes.c_uint64 * 4).from_address(self._memory.ptr)
            self.address = self._memory.ptr
        return self.address


class Gpu:
    """Its methods need the device to be the current one."""

    def __init__(self, index: int) -> None:
        import cupy
        from cupy_backends.cuda.api import driver

        self._cupy, self._driver, self._runtime = cupy, driver, cupy.cuda.runtime
        attributes = cupy.cuda.Device(index).attributes
        self.index = index
        self.processors: int = attributes["MultiProcessorCount"]
        self.shared_bytes: int = attributes["MaxSharedMemoryPerBlockOptin"] - _STATIC_SHARED
        self.mailbox = Mailbox()
        self.names: dict[int, str] = {}
        """Of the kernels, by handle."""
        self.resident = functools.cache(self._resident)
        self._module = functools.cache(self._compile)

    def _compile(self, file: str, defines: tuple[str, ...]) -> Any:
        return self._cupy.RawModule(code=source_of(file, defines), options=("--std=c++17",))

    def kernel(self, file: str, name: str, defines: tuple[str, ...]) -> int:
        handle: int = self._module(file, defines).get_function(name).kernel.ptr
        self._driver.funcSetAttribute(handle, 8, self.shared_bytes)  # MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.names[handle] = name
        return handle

    def _resident(self, kernel: int, threads: int, shared: int) -> int:
        """How many blocks run at once."""
        each: int = self._driver.occupancyMaxActiveBlocksPerMultiprocessor(kernel, threads, shared)
        return each * self.processors

    def blocks_together(self, kernel: int, work: int, threads: int, shared: int) -> int:
        """Blocks for `work` threads, as far as all can run at once and one block can hear from them all."""
        return min(-(-work // threads), self.resident(kernel, threads, shared), threads)

    def blocks_for(self, work: int) -> int:
        """Blocks of 256 threads that stride over `work` items."""
        return min(work // 256 + 1, 8 * self.processors)

    def launch(
        self, kernel: int, blocks: int, threads: int, shared: int, stream: int, job: Job, together: bool
    ) -> None:
        """`together` makes the launch cooperative, as a kernel with grid barriers needs."""
        job.ticket = next(_tickets)
        argument = ctypes.c_void_p(ctypes.addressof(job))
        arguments = (kernel, blocks, 1, 1, threads, 1, 1, shared, stream, ctypes.addressof(argument))
        if not self._driver.ctxGetCurrent():  # a thread that has made no CUDA call yet
            self._runtime.setDevice(self.index)
            self._runtime.free(0)
        if together:
            self._driver.launchCooperativeKernel(*arguments)
        else:
            self._driver.launchKernel(*arguments, 0)

    def receive(self, ticket: int, stream: int) -> list[int]:
        """The three words that the launch with this ticket sends. The kernel may still be running."""
        words = self.mailbox.words
        try:
            for _ in range(_POLLS):
                if words[0] == ticket:
                    return words[1:]
        except BaseException:  # Ctrl-C: the message must not land in the middle of a later call
            self._runtime.streamSynchronize(stream)
            raise
        self._runtime.streamSynchronize(stream)
        return words[1:]

    def capturing(self, stream: int) -> bool:
        return bool(self._runtime.streamIsCapturing(stream))


gpu_at = functools.cache(Gpu)
