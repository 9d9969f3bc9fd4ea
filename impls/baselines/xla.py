"""Our static-shape lowering (`xla_lowering`) behind torch's interface, as PyTorch/XLA would call it.

Padding the input to one of a few shapes and trimming the outputs both happen in torch, because in
JAX each new shape would be one more compilation.
"""

from __future__ import annotations

import os
from functools import partial

from ..arrays import dtype_of
from ..capabilities import Backend, Implementation, Support
from ..contract import CONSECUTIVE, REAL_DTYPES, TORCH_OPTIONS, Array, Options, Result
from ..slices import Layout, encoding_of


def _unique(x: Array, o: Options, *, consecutive: bool) -> Result:
    import torch

    layout = Layout.checked(x.shape, o.dim)
    rows = layout.to_rows(torch, x.detach().resolve_neg().view(getattr(torch, f"int{8 * x.itemsize}")))
    words, inverse, counts, *_ = _run(rows, dtype_of(x), o, consecutive)
    return Result(
        layout.from_rows(torch, words).contiguous().view(x.dtype),
        None if inverse is None else inverse.reshape(layout.inverse_shape),
        counts,
    )


def _run(rows: Array, dtype: str, o: Options, consecutive: bool) -> Result:
    # Read when JAX first meets a GPU, of which it would otherwise take three quarters.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import numpy as np
    import torch

    from . import xla_lowering

    length, width = rows.shape
    shape = padded_shape(length, width)
    xla_lowering.check_fits(shape[0] * shape[1])
    word = "int64" if rows.itemsize == 8 else "int32"
    table = rows.new_zeros(shape, dtype=getattr(torch, word))
    table[:length, :width] = rows
    extent, encoding = np.array(rows.shape, "int32"), np.array(encoding_of(dtype, rows.itemsize), word)
    with jax.enable_x64(True):
        runs = xla_lowering.find_runs(jax.dlpack.from_dlpack(table), extent, encoding, consecutive)
        inverse = None
        if o.return_inverse:
            inverse = runs.ranks if consecutive else xla_lowering.scatter(runs.order, runs.ranks)
    total = int(runs.total)
    result = Result(
        torch.from_dlpack(runs.words)[:total, :width].to(rows.dtype, copy=True),
        None if inverse is None else torch.from_dlpack(inverse)[:length].long(),
        torch.from_dlpack(runs.counts)[:total].long() if o.return_counts else None,
    )
    if rows.is_cuda:  # JAX may reuse its buffers as soon as we return
        torch.cuda.current_stream(rows.device).synchronize()
    return result


def padded_shape(length: int, width: int) -> tuple[int, int]:
    """The shape that is compiled for: coarse steps while padding is cheap, fine ones once it is not."""
    if length <= 256 and width <= 16:
        return 256, 1 if width == 1 else 16
    keep_width = width <= 2 or length * width > 2**19
    return _round_up(length), width if keep_width else _round_up(width)


def _round_up(n: int) -> int:
    bits = max(n - 1, 1).bit_length()
    if bits <= 14:
        return 1 << (bits + bits % 2)
    step = 1 << (bits if bits <= 20 else bits - 3)
    return n + -n % step


def _backend(max_elements: int) -> Backend:
    support = partial(Support, dtypes=REAL_DTYPES, max_elements=max_elements)
    return Backend(
        "torch",
        {
            "unique": support(partial(_unique, consecutive=False), options=TORCH_OPTIONS),
            "unique_consecutive": support(partial(_unique, consecutive=True), options=CONSECUTIVE.options),
        },
        requires=("jax",),
    )


IMPLEMENTATION = Implementation(
    "xla",
    "a static-shape lowering under jax.jit: padded outputs and a count on the device",
    "ours",
    {"cpu": _backend(2**24), "cuda": _backend(2**29)},
)
