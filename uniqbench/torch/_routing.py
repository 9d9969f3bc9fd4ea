"""Runs an unchanged program's `torch.unique` calls on `tuned`."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator

import torch

from ..impls import tuned
from ..impls.contract import Array, Options, check_dim
from ._gradients import is_tracked
from ._intercept import Arguments, handling, is_plain
from ._private import GUARDS

_failed: set[torch.device] = set()
_extensions = tuned.EXTENSIONS.get


@contextlib.contextmanager
def use_tuned() -> Iterator[None]:
    """While this block or decorated function runs, `tuned` answers `torch.unique` and `unique_consecutive`.

    That holds in every thread, for the tensor methods and for direct imports too. Torch keeps the calls that
    `tuned` does not take, those that autograd tracks, and those inside compiled graphs.
    """
    with handling(_answer):
        yield


def _answer(op: str, x: Array, arguments: Arguments) -> tuple[Array, Array, Array] | None:
    # Torch sorts even with sorted=False, and programs have come to rely on that.
    _, wants_inverse, wants_counts, dim = arguments
    given = (True, wants_inverse, wants_counts, dim, False, False, False, None, 0, False)
    try:
        # The shortest path, since torch takes only a few microseconds on a small tensor.
        for extension in () if _failed else _extensions(type(x), ()):
            if (found := extension.group(x, given, op != "unique", 0, GUARDS)) is None:
                continue
            if wants_inverse and wants_counts:
                return found
            nothing = _nothing(x.device)
            if type(found) is tuple:
                return (found[0], found[1], nothing) if wants_inverse else (found[0], nothing, found[1])
            return found, nothing, nothing
        if not _suits_tuned(x, dim):
            return None
        values, inverse, counts, *_ = getattr(tuned, op)(x, Options(*given[:-1]))
    except Exception as error:  # such as no CuPy, no NVRTC or too old a GPU: the program ran without us
        _give_up(x.device, error)
        return None
    if dim and x.is_cuda:
        values = values.contiguous()  # as torch's are there, and a later `view` may need
    nothing = _nothing(x.device)
    return values, nothing if inverse is None else inverse, nothing if counts is None else counts


@functools.cache
def _nothing(device: torch.device) -> Array:
    """Stands for an output that was not asked for, which `torch.unique` drops."""
    return torch.empty(0, dtype=torch.int64, device=device)


def _suits_tuned(x: Array, dim: int | None) -> bool:
    # Torch refuses a backward pass through unique. With `tuned`, the gradient would vanish in silence.
    if not is_plain(x) or not x.numel() or is_tracked(x) or (_failed and x.device in _failed):
        return False
    if dim is not None:
        try:
            check_dim(x.shape, dim)
        except (TypeError, IndexError):  # the program expects torch's own error
            return False
    return True


def _give_up(device: torch.device, error: Exception) -> None:
    """Leaves the device to torch from now on, unless the fault lay with this one call."""
    passing = isinstance(error, (MemoryError, torch.OutOfMemoryError, TypeError))
    if passing or (device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
        return
    _failed.add(device)
    cause = " ".join(str(error).split())[:300]
    logging.getLogger("uniqbench").warning("uniqbench: calls on %s stay with torch: %s", device, cause)
