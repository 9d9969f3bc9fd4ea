"""Small torch calls, prepared once for each shape. The general path's Python outlasts their kernel.

A preparation holds only what follows from shape, strides, dtype and options, and nothing about the values.
"""

from __future__ import annotations

import functools
from typing import Any

import torch

from ...contract import Array, Options, Result
from ..plan import LIMITS
from . import strategies, tuning
from .call import Wants, kernel_for
from .gpu import gpu_at
from .job import Job
from .matrix import Matrix, matrix_of

_THREADS = strategies.THREADS


def group(x: Array, options: Options) -> Result | None:
    """None if the call needs the general path."""
    index = x.get_device()
    if x.layout is not torch.strided or x.is_neg() or torch._C._cuda_getDevice() != index:
        return None
    stream = torch._C._cuda_getCurrentRawStream(index)
    if stream and gpu_at(index).capturing(stream):
        return None
    _, inverse, counts, dim, first, equal_nan, _, _, _ = options
    prepared = _prepare(x.shape, x.stride(), x.dtype, index, dim, equal_nan, inverse, counts, first)
    return None if prepared is None else prepared.run(x, stream)


@functools.lru_cache(256, typed=True)
def _prepare(
    shape: Any, steps: Any, dtype: Any, index: int, dim: int | None, equal_nan: bool, *wants: bool
) -> Prepared | None:
    matrix = matrix_of(shape, steps, dtype, dim, not equal_nan)
    if (
        not 0 < matrix.rows <= LIMITS["cuda"].small_rows
        or matrix.needs_copy
        or matrix.wide
        or dtype.is_complex
    ):
        return None
    return Prepared(matrix, shape, dtype, index, Wants(*map(bool, wants)))


class Prepared:
    def __init__(self, matrix: Matrix, shape: Any, dtype: Any, index: int, wants: Wants) -> None:
        self.matrix, self.dtype, self.wants = matrix, dtype, wants
        self.device, self.gpu, dim = torch.device("cuda", index), gpu_at(index), matrix.dim
        self.inverse_shape = tuple(shape) if dim is None else (matrix.rows,)
        self.slice_shape = () if dim is None else (*shape[:dim], *shape[dim + 1 :])
        self.layout = strategies.single_layout(matrix, wants, matrix.rows, False)
        # Integers that get counted mostly repeat, and would be copied out of full-length outputs anyway. So
        # theirs start in scratch, which spares two allocations.
        self.staged = (
            wants.counts
            and matrix.columns == 1
            and not matrix.codec.floating
            and matrix.rows > tuning.KEPT_UNIQUES
        )
        self.scratch_bytes = self.layout.length + self.staged * (2 + wants.first) * 8 * matrix.rows
        self.kernel = kernel_for(self.gpu, matrix, "single", "single")
        self.deliver = kernel_for(self.gpu, matrix, "deliver", "deliver")
        self.blocks = self.gpu.blocks_together(self.kernel, matrix.rows, _THREADS, tuning.POOL_BYTES)

    def run(self, x: Array, stream: int) -> Result:
        gpu, rows, device = self.gpu, self.matrix.rows, self.device
        job, inverse = Job.from_buffer_copy(self.matrix.job), None
        job.input, job.mailbox, job.capacity = x.data_ptr(), gpu.mailbox.open(), rows
        scratch = torch.empty(self.scratch_bytes, dtype=torch.uint8, device=device)
        address = scratch.data_ptr()
        if self.wants.inverse:
            inverse = torch.empty(self.inverse_shape, dtype=torch.int64, device=device)
            job.inverse = inverse.data_ptr()
        if self.staged:
            job.values = at = address + self.layout.length
            job.counts, job.first = at + 8 * rows, (at + 16 * rows) * self.wants.first
        else:
            values, counts, first = self._outputs(job, rows)
        self.layout.apply(job, address)
        gpu.launch(self.kernel, self.blocks, _THREADS, tuning.POOL_BYTES, stream, job, True)
        total = gpu.receive(job.ticket, stream)[0]

        if self.staged or tuning.is_wasteful(rows, total):
            _sources = None if self.staged else (values, counts, first)
            job.source_values, job.source_counts, job.source_first = job.values, job.counts, job.first
            job.source_capacity, job.capacity = rows, total
            values, counts, first = self._outputs(job, total)
            gpu.launch(self.deliver, total // 256 + 1, 256, 0, stream, job, False)
        elif total < rows:
            values.resize_(total, *self.slice_shape)
            if counts is not None:
                counts.resize_(total)
            if first is not None:
                first.resize_(total)
        return Result(
            values.movedim(0, self.matrix.dim) if self.matrix.dim else values, inverse, counts, first
        )

    def _outputs(self, job: Job, length: int) -> tuple[Array, Array, Array]:
        counts = first = None
        values = torch.empty(length, *self.slice_shape, dtype=self.dtype, device=self.device)
        job.values = values.data_ptr()
        if self.wants.counts:
            counts = torch.empty(length, dtype=torch.int64, device=self.device)
            job.counts = counts.data_ptr()
        if self.wants.first:
            first = torch.empty(length, dtype=torch.int64, device=self.device)
            job.first = first.data_ptr()
        return values, counts, first
