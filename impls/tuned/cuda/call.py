"""The state of one call: its job, its outputs, and the means to allocate and launch."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ...contract import Array
from .gpu import Gpu
from .job import Job, control_bytes
from .libraries import Library
from .matrix import Kind, Matrix
from .tuning import Sweep

_TYPES = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}


class Wants(NamedTuple):
    inverse: bool
    counts: bool
    first: bool


def variant(
    word: int, floating: bool, flat: bool, key: int, index: int, sweep: Sweep | None
) -> tuple[str, ...]:
    """The macros that specialise a kernel."""
    defines = [f"WORD {_TYPES[word]}", f"FLOATING {floating:d}", f"FLAT {flat:d}"]
    defines += [f"KEY {_TYPES[key]}", f"INDEX {_TYPES[index]}"]
    if sweep:
        threads, items, blocks, carried = sweep
        defines += [
            f"SORT_THREADS {threads}",
            f"SORT_ITEMS {items}",
            f"SORT_BLOCKS {blocks}",
            f"CARRIED {carried:d}",
        ]
    return tuple(defines)


@functools.cache
def kernel_for(
    gpu: Gpu, kind: Kind, file: str, name: str, key_bytes: int = 0, sweep: Sweep | None = None
) -> int:
    word, floating, flat, key, index = kind
    return gpu.kernel(file, name, variant(word, floating, flat, key_bytes or key, index, sweep))


class Call:
    """Scratch may be dropped once its last kernel is launched: both allocators keep to the stream's order."""

    values: Array = None
    counts: Array = None
    first: Array = None
    staged: Array = None
    inverse: Array = None
    control: Array = None

    def __init__(
        self, library: Library, gpu: Gpu, array: Array, matrix: Matrix, wants: Wants, size: int | None
    ) -> None:
        self.library, self.gpu, self.array, self.matrix, self.wants = library, gpu, array, matrix, wants
        self.size = size
        """The outputs' fixed length. With one, the host never waits for the device."""
        self.job = job = Job.from_buffer_copy(matrix.job)
        job.input = library.address(array)
        if size is None:
            job.mailbox = gpu.mailbox.open()

    def scratch(self, length: int) -> tuple[Any, int]:
        """`length` bytes, and their address."""
        return self.library.empty(length, self.library.uint8)

    def open_control(self, blocks: int, more: int = 0) -> int:
        """Allocate the Control. Returns the address of `more` bytes behind it."""
        length = control_bytes(blocks, self.matrix.columns)
        self.control, address = self.library.empty(length + more, self.library.uint8)
        self.job.control = address
        return address + length

    def open_inverse(self) -> None:
        if self.wants.inverse and self.inverse is None:
            self.inverse, self.job.inverse = self.library.empty(self.matrix.rows, self.library.int64)

    def close_outputs(self) -> None:
        job = self.job
        self.values = self.counts = self.first = self.staged = None
        job.values = job.counts = job.first = job.staged = 0

    def open_stage(self, uniques: int) -> None:
        """Room for the row and the count of each unique, from which `deliver` makes the outputs."""
        self.close_outputs()
        self.job.capacity = uniques
        self.staged, self.job.staged = self.scratch(2 * self.matrix.index_bytes * uniques)

    def open_outputs(self, uniques: int, final: bool = False) -> None:
        """New arrays for `uniques`, or for the fixed size. Unless `final`, wide rows are staged."""
        library, job, matrix = self.library, self.job, self.matrix
        capacity = uniques if final or self.size is None else self.size
        if matrix.wide and not final:
            return self.open_stage(capacity)
        if self.values is not None:
            self.close_outputs()
        job.capacity = capacity
        length = capacity * matrix.columns // matrix.codec.parts
        self.values, job.values = library.empty(length, self.array.dtype)
        if self.wants.counts:
            self.counts, job.counts = library.empty(capacity, library.int64)
        if self.wants.first:
            self.first, job.first = library.empty(capacity, library.int64)

    def kernel(self, file: str, name: str, key_bytes: int = 0, sweep: Sweep | None = None) -> int:
        return kernel_for(self.gpu, self.matrix.kind, file, name, key_bytes, sweep)

    def launch(self, kernel: int, blocks: int, threads: int, shared: int = 0) -> None:
        self.gpu.launch(kernel, blocks, threads, shared, self.library.stream, self.job, False)

    def launch_together(self, kernel: int, work: int, threads: int, shared: int = 0) -> int:
        """Launch cooperatively: `work` threads, as far as they can all run at once. Returns a ticket."""
        blocks = self.gpu.blocks_together(kernel, work, threads, shared)
        self.gpu.launch(kernel, blocks, threads, shared, self.library.stream, self.job, True)
        return self.job.ticket

    def receive(self, ticket: int) -> list[int]:
        """The kernel's message; zeros if the host is not to wait."""
        return [0, 0, 0] if self.size is not None else self.gpu.receive(ticket, self.library.stream)
