"""The state of one call: its job, its outputs, and the means to allocate and launch."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ...contract import Array
from ..keys import PACKED_COLUMNS, Codec
from . import tuning
from .gpu import Gpu
from .job import Job, control_bytes
from .libraries import Library

_TYPES = {1: "u8", 2: "u16", 4: "u32", 8: "u64"}


class Matrix(NamedTuple):
    """The input as words. The steps are in words too."""

    array: Array
    codec: Codec
    rows: int
    columns: int
    row_step: int
    column_step: int
    split_nan: bool


class Wants(NamedTuple):
    inverse: bool
    counts: bool
    first: bool


@functools.cache
def _defines(word: int, key: int, index: int, flat: bool) -> tuple[str, ...]:
    threads, items, blocks = tuning.SORT_SHAPES[max(key, 2)]
    return (
        *(f"WORD {_TYPES[word]}", f"KEY {_TYPES[key]}", f"INDEX {_TYPES[index]}", f"FLAT {int(flat)}"),
        *(f"SORT_THREADS {threads}", f"SORT_ITEMS {items}", f"SORT_BLOCKS {blocks}"),
        *tuning.EXTRA_DEFINES,
    )


class Call:
    """Scratch may be dropped as soon as its last kernel is launched: both allocators keep to the stream's order."""

    def __init__(self, library: Library, gpu: Gpu, matrix: Matrix, wants: Wants, size: int | None) -> None:
        array, codec, rows, columns, row_step, column_step, split_nan = matrix
        self.library, self.gpu, self.matrix, self.wants = library, gpu, matrix, wants
        self.size = size
        """The outputs' fixed length. With one, the host never waits for the device."""
        self.index_bytes = 4 if rows < tuning.WIDE_INDEX_ROWS else 8
        self.key_bytes = codec.width if columns == 1 else 8
        self.job = Job(
            *(library.address(array), rows, columns, row_step, column_step),
            *(codec.sign, codec.floating, codec.limit, codec.odd_nan, codec.parts == 2, split_nan),
        )
        if size is None:
            self.job.mailbox = gpu.mailbox.open()
        self.values = self.counts = self.first = self.inverse = self.control = None

    def scratch(self, length: int) -> tuple[Any, int]:
        """`length` bytes, and their address."""
        memory = self.library.empty(length, self.library.uint8)
        return memory, self.library.address(memory)

    def open_control(self, blocks: int, more: int = 0) -> int:
        """Allocate the Control. Returns the address of `more` bytes behind it."""
        self.control, self.job.control = self.scratch(control_bytes(blocks) + more)
        return int(self.job.control) + control_bytes(blocks)

    def open_inverse(self) -> None:
        if self.wants.inverse and self.inverse is None:
            self.inverse = self.library.empty(self.matrix.rows, self.library.int64)
            self.job.inverse = self.library.address(self.inverse)

    def open_outputs(self, capacity: int, final: bool = False) -> None:
        """New arrays for `capacity` uniques. Unless `final`, wide rows get the index that they are gathered by."""
        library, job, matrix = self.library, self.job, self.matrix
        job.capacity = capacity
        self.values = library.empty(capacity * matrix.columns // matrix.codec.parts, matrix.array.dtype)
        job.values = library.address(self.values)
        if self.wants.counts:
            self.counts = library.empty(capacity, library.int64)
            job.counts = library.address(self.counts)
        if self.wants.first or (matrix.columns > PACKED_COLUMNS and not final):
            self.first = library.empty(capacity, library.int64)
            job.first = library.address(self.first)
        else:
            self.first, job.first = None, 0

    def capacity_for(self, uniques: int) -> int:
        return min(uniques, self.matrix.rows) if self.size is None else self.size

    def kernel(self, file: str, name: str, key_bytes: int | None = None) -> int:
        matrix = self.matrix
        defines = _defines(
            matrix.codec.width, key_bytes or self.key_bytes, self.index_bytes, matrix.columns == 1
        )
        return self.gpu.kernel(file, name, defines)

    def launch(self, kernel: int, blocks: int, threads: int, shared: int = 0) -> None:
        self.gpu.launch(kernel, blocks, threads, shared, self.library.stream, self.job, False)

    def blocks_together(self, kernel: int, work: int, threads: int, shared: int = 0) -> int:
        """Blocks for `work` threads, as far as they can all run at once."""
        return min(-(-work // threads), self.gpu.resident(kernel, threads, shared), self.most_blocks)

    def launch_together(self, kernel: int, work: int, threads: int, shared: int = 0) -> int:
        """Launch cooperatively. Returns the ticket for `receive`."""
        blocks = self.blocks_together(kernel, work, threads, shared)
        self.gpu.launch(kernel, blocks, threads, shared, self.library.stream, self.job, True)
        return int(self.job.ticket)

    @property
    def most_blocks(self) -> int:
        return 4 * self.gpu.processors

    def receive(self, ticket: int) -> list[int]:
        """The kernel's message; zeros if the host is not to wait."""
        return [0, 0, 0] if self.size is not None else self.gpu.receive(ticket, self.library.stream)
