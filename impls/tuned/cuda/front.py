"""From torch and CuPy arrays to a matrix of words, and from a call's outputs back to arrays."""

from __future__ import annotations

import contextlib
import math

from ...arrays import dtype_name
from ...contract import FLOATS, Array, Options, Result, check_dim, check_size
from ..keys import codec_for
from ..padding import fill_words
from . import engine
from .call import Call, Matrix, Wants
from .gpu import gpu_at
from .libraries import Library, library_for


def group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    library = library_for(x)
    if (elsewhere := library.elsewhere()) is None:
        return _group(library, options, consecutive, force)
    with elsewhere:
        return _group(library, options, consecutive, force)


def _group(library: Library, options: Options, consecutive: bool, force: str | None) -> Result:
    _, return_inverse, return_counts, dim, return_index, equal_nan, maintain_order, size, fill_value = options
    shape, gpu, fill, count = library.x.shape, gpu_at(library.index), [0], None
    if dim is not None:
        dim = check_dim(shape, dim)
    matrix = _matrix(library, dim, not equal_nan)
    if size is not None:
        size, fill = check_size(size), fill_words(fill_value, dtype_name(library.x.dtype)).tolist()
    elif gpu.capturing(library.stream):
        raise RuntimeError(
            "the result's length depends on the data: pass size= to capture unique in a CUDA graph"
        )
    reorder = maintain_order and matrix.rows > 0
    wants = Wants(return_inverse, return_counts, return_index or reorder)
    call = Call(library, gpu, matrix, wants, matrix.rows if reorder and size is not None else size)
    if matrix.rows:
        total = engine.group(call, consecutive, force)
    else:
        total = 0
        call.open_inverse()
        call.open_outputs(size or 0)
    if size is not None:
        count = library.empty(1, library.int64).reshape(())
        call.job.total = library.address(count)
    if reorder:
        engine.deliver(call, total if size is None else size, fill, engine.order_of_appearance(call, total))
    elif size is not None:
        engine.deliver(call, None, fill)
    else:
        engine.trim(call, total)

    values, inverse = call.values, call.inverse
    if dim is not None:
        values = values.reshape(total if size is None else size, *shape[:dim], *shape[dim + 1 :])
        if dim:
            values = library.moveaxis(values, 0, dim)
    elif inverse is not None and len(shape) != 1:
        inverse = inverse.reshape(shape)
    return Result(values, inverse, call.counts, call.first if return_index else None, count)


def strategy(x: Array, options: Options) -> str:
    library = library_for(x)
    with library.elsewhere() or contextlib.nullcontext():
        dim = None if options.dim is None else check_dim(x.shape, options.dim)
        wants = Wants(
            options.return_inverse, options.return_counts, options.return_index or options.maintain_order
        )
        matrix = _matrix(library, dim, not options.equal_nan)
        return engine.strategy(Call(library, gpu_at(library.index), matrix, wants, None))


def frac(x: Array) -> Array:
    if dtype_name(x.dtype) not in FLOATS:
        raise TypeError(f"frac takes {', '.join(FLOATS)}, not {dtype_name(x.dtype)}")
    library = library_for(x)
    with library.elsewhere() or contextlib.nullcontext():
        matrix = _matrix(library, None, False)
        call = Call(library, gpu_at(library.index), matrix, Wants(False, False, False), matrix.rows)
        call.open_outputs(matrix.rows)
        if matrix.rows:
            call.launch(call.kernel("frac", "frac"), -(-matrix.rows // 2048), 256)
        return call.values if x.ndim == 1 else call.values.reshape(x.shape)


def _matrix(library: Library, dim: int | None, split_nan: bool) -> Matrix:
    """Copies only what two strides cannot describe."""
    x = library.x
    codec, shape = codec_for(dtype_name(x.dtype)), x.shape
    steps = library.steps(x)
    if dim is None:
        rows, columns, row_step, column_step = math.prod(shape), 1, _single_step(shape, steps), 1
    else:
        others = shape[:dim] + shape[dim + 1 :]
        rows, columns, row_step = shape[dim], math.prod(others), steps[dim]
        column_step = _single_step(others, steps[:dim] + steps[dim + 1 :])
    if row_step is None or column_step is None or (codec.parts == 2 and column_step != 1):
        x = library.contiguous(library.moveaxis(x, dim, 0) if dim else x)
        row_step, column_step = columns, 1
    parts = codec.parts
    return Matrix(
        x, codec, rows, columns * parts, row_step * parts, column_step, split_nan and codec.floating
    )


def _single_step(shape: tuple[int, ...], steps: tuple[int, ...]) -> int | None:
    """The one stride that walks these dims in row-major order, if there is one."""
    step, span = 1, 1
    for length, stride in zip(reversed(shape), reversed(steps), strict=True):
        if length > 1:
            if span == 1:
                step = stride
            elif stride != step * span:
                return None
            span *= length
    return step
