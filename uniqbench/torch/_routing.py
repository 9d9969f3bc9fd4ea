"""Runs an unchanged program's `torch.unique` calls on `tuned`."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator

import torch

from ..impls import tuned
from ..impls.contract import Array, Options, check_dim
from ..impls.torch_private import GUARDS
from ..impls.tuned.native_calls import StillCompilingError, may_wait
from ._gradients import is_tracked
from ._intercept import Arguments, handling, is_plain

_failed: set[torch.device] = set()
"""The devices on which `tuned` cannot run."""


@contextlib.contextmanager
def use_tuned() -> Iterator[None]:
    """While this block or decorated function runs, `tuned` answers `torch.unique` and `unique_consecutive`.

    That holds in every thread, for the tensor methods and for direct imports too. Torch keeps the calls that
    `tuned` does not take, those that autograd tracks, and those inside compiled graphs. On a GPU it
    also answers until the kernels that a call needs have been compiled in the background.
    """
    with handling(_answer):
        yield


def _answer(op: str, x: Array, arguments: Arguments) -> tuple[Array, Array, Array] | None:
    """Values, inverse and counts from `tuned`, or None to leave the call to torch."""
    if _failed and x.device in _failed:
        return None
    _, wants_inverse, wants_counts, dim = arguments
    # Torch sorts even with sorted=False, and programs have come to rely on that.
    fields = (True, wants_inverse, wants_counts, dim, False, False, False, None, 0, False)
    is_cuda = x.is_cuda
    token = may_wait.set(False) if is_cuda else None
    try:
        answer = tuned.direct_function(op, type(x), is_cuda)(x, None, fields, 0, GUARDS)
        if answer is None:
            if not _suits_tuned(x, dim):
                return None
            answer = tuned.convert_and_run(op, x, Options(*fields)).public()
    except StillCompilingError:
        return None
    except Exception as error:  # such as no CuPy, no NVRTC or too old a GPU: the program ran without us
        _give_up(x.device, error)
        return None
    finally:
        if token:
            may_wait.reset(token)
    values = answer[0] if wants_inverse or wants_counts else answer
    if dim and is_cuda:
        values = values.contiguous()  # as torch's are there, and a later `view` may need
    unused = None if wants_inverse and wants_counts else _placeholder(x.device)
    return values, answer[1] if wants_inverse else unused, answer[-1] if wants_counts else unused


@functools.cache
def _placeholder(device: torch.device) -> Array:
    """Stands for an output that was not asked for, which `torch.unique` drops."""
    return torch.empty(0, dtype=torch.int64, device=device)


def _suits_tuned(x: Array, dim: int | None) -> bool:
    # Torch refuses a backward pass through unique. With `tuned`, the gradient would vanish in silence.
    if not is_plain(x) or not x.numel() or is_tracked(x):
        return False
    if dim is not None:
        try:
            check_dim(x.shape, dim)
        except (TypeError, IndexError):  # the program expects torch's own error
            return False
    return True


def _give_up(device: torch.device, error: Exception) -> None:
    """Leaves the device to torch from now on, unless the error concerns only this call."""
    is_transient = isinstance(error, (MemoryError, torch.OutOfMemoryError, TypeError))
    if is_transient or (device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
        return
    _failed.add(device)
    cause = " ".join(str(error).split())[:300]
    logging.getLogger("uniqbench").warning("uniqbench: calls on %s stay with torch: %s", device, cause)
