"""Torch's part of `uniqbench.accel`, and the two blocks that route or record torch's calls alone.

`torch.unique` and `torch.unique_consecutive` look up their native operator by name at each call, so replacing
those three names also reaches methods and direct imports. Unlike a `TorchFunctionMode`, that costs other
operators nothing; unlike an override in the dispatcher, it is safe while another thread is inside a call.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..accel._devices import GIVEN_UP, decline
from ..accel._intercept import Arguments, Library, Registration, add_library, handling, route
from ..accel._recording import MAX_BYTES, MAX_PER_SITE, Recording
from ..impls import torch_private, tuned
from ..impls.arrays import dtype_name
from ..impls.contract import ALL_DTYPES, Array, Options, check_dim
from ..impls.torch_private import ALONG_DIM, CONSECUTIVE, FLAT, GUARDS
from ..impls.tuned.native_calls import may_wait
from . import _tracing
from ._gradients import is_tracked

_failed: set[object] = set()
"""The devices on which `tuned` cannot run."""


@contextlib.contextmanager
def use_tuned() -> Iterator[None]:
    """While this block or decorated function runs, `tuned` answers `torch.unique` and `unique_consecutive`.

    That holds in every thread, for the tensor methods and for direct imports too. Torch keeps the calls that
    `tuned` does not take, those that autograd tracks, and those inside compiled graphs. On a GPU it
    also answers until the kernels that a call needs have been compiled in the background.
    """
    with handling(Registration(route, ("torch",))):
        yield


def record(
    folder: str | os.PathLike[str], *, max_bytes: int = MAX_BYTES, max_per_site: int = MAX_PER_SITE
) -> Recording:
    """A block or decorator that saves the inputs of `torch.unique` and `torch.unique_consecutive` calls.

    `uniqbench bench --input FOLDER` replays them, each with its operator, dim and outputs.

    Args:
        folder: must be new or empty.
        max_bytes: the most that the saved calls may take in all. An input is saved whole or not at all.
        max_per_site: the most calls to save from one line of the program with the same dtype and options.
    """
    return Recording(folder, ("torch",), max_bytes, max_per_site)


# These stand in for the native operators. Each spells out its arguments, since *args and **kwargs would cost
# more than a small call does.


def _flat(
    input: Array, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    return _receive("unique", input, (sorted, return_inverse, return_counts, None))


def _along(
    input: Array, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    return _receive("unique", input, (sorted, return_inverse, return_counts, dim))


def _consecutive(
    input: Array, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    return _receive("unique_consecutive", input, (True, return_inverse, return_counts, dim))


_WRAPPERS: dict[str, Callable[..., Any]] = {FLAT: _flat, ALONG_DIM: _along, CONSECUTIVE: _consecutive}


def _receive(op: str, x: Array, arguments: Arguments) -> Any:
    if is_dynamo_compiling():  # at a graph break
        return _tracing.untraced(_receive, op, x, arguments)
    if isinstance(x, Tensor):
        return _TORCH.dispatch(op, x, arguments)
    return _TORCH.run_own(op, x, arguments)


class Torch(Library):
    """Its answers are those of the native operators: always values, inverse and counts."""

    name = "torch"

    def __init__(self) -> None:
        super().__init__()
        self._natives: dict[str, Callable[..., Any]] = {}

    @contextlib.contextmanager
    def patched(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:  # all are replaced, or none
            for path in _WRAPPERS:
                stack.enter_context(torch_private.replaced(path, functools.partial(self._wrap, path)))
            yield

    def _wrap(self, path: str, native: Callable[..., Any]) -> Callable[..., Any]:
        self._natives[path] = native
        return _WRAPPERS[path]

    def run_own(self, op: str, x: Array, arguments: Arguments) -> Any:
        sorted, inverse, counts, dim = arguments
        if op == "unique_consecutive":
            return self._natives[CONSECUTIVE](x, return_inverse=inverse, return_counts=counts, dim=dim)
        if dim is None:
            return self._natives[FLAT](x, sorted=sorted, return_inverse=inverse, return_counts=counts)
        return self._natives[ALONG_DIM](x, dim, sorted=sorted, return_inverse=inverse, return_counts=counts)

    def run_tuned(self, op: str, x: Array, arguments: Arguments) -> Any:
        if _failed and x.device in _failed:
            return GIVEN_UP
        _, wants_inverse, wants_counts, dim = arguments
        # Torch sorts even with sorted=False, and programs have come to rely on that.
        fields = (True, wants_inverse, wants_counts, dim, False, False, False, None, 0, False)
        is_cuda = x.is_cuda
        token = may_wait.set(False) if is_cuda else None
        try:
            answer = tuned.direct_function(op, type(x), is_cuda)(x, None, fields, 0, GUARDS)
            if answer is None:
                if reason := _why_declined(x, dim):
                    return reason
                # Detached, a Parameter is a plain tensor, which the extension reads directly.
                answer = tuned.run(op, x.detach(), Options(*fields)).public()
        except Exception as error:  # such as no CuPy, no NVRTC or too old a GPU
            is_transient = isinstance(error, torch.OutOfMemoryError) or _is_captured(x)
            return decline(error, self.name, x.device, _failed, is_transient)
        finally:
            if token:
                may_wait.reset(token)
        values = answer[0] if wants_inverse or wants_counts else answer
        if dim and is_cuda:
            values = values.contiguous()  # as torch's are there, and a later `view` may need
        unused = None if wants_inverse and wants_counts else _placeholder(x.device)
        return values, answer[1] if wants_inverse else unused, answer[-1] if wants_counts else unused

    def why_unreadable(self, x: Array) -> str | None:
        if _is_plain(x) and not _is_captured(x):
            return None
        return (
            "traced" if _tracing.is_traced(x) and not torch_private.functorch_is_active() else "unsupported"
        )

    def to_numpy(self, x: Array) -> Array:
        host = x.detach().cpu().resolve_conj().resolve_neg()
        if host.is_floating_point() and host.itemsize <= 2:
            host = host.view(torch.int16 if host.itemsize == 2 else torch.int8)
        return host.numpy()

    def equal(self, ours: Array, theirs: Array) -> bool:
        return bool(((ours == theirs) | ((ours != ours) & (theirs != theirs))).all())

    def outputs(self, answer: Any, arguments: Arguments) -> dict[str, Array]:
        wanted = {"values": True, "inverse": arguments[1], "counts": arguments[2]}
        return {name: output for name, output in zip(wanted, answer, strict=True) if wanted[name]}

    def describe(self, x: Array) -> tuple[str, tuple[int, ...]]:
        # A nested tensor has no shape, and reading a traced one's would change the graph.
        return dtype_name(x.dtype), tuple(x.shape) if _is_plain(x) else ()

    def device(self, x: Array) -> str:
        return str(x.device.type)

    def warm_up(self, op: str, x: Array) -> None:
        with contextlib.suppress(Exception):  # `run_tuned` meets the same error, and reports it
            if x.device not in _failed:
                tuned.direct_function(op, Tensor, x.is_cuda)

    def synchronize(self, x: Array) -> None:
        if x.is_cuda:
            torch.cuda.current_stream(x.device).synchronize()


@functools.cache
def _placeholder(device: torch.device) -> Array:
    """Stands for an output that was not asked for, which `torch.unique` drops."""
    return torch.empty(0, dtype=torch.int64, device=device)


def _is_captured(x: Array) -> bool:
    return bool(x.is_cuda and torch.cuda.is_current_stream_capturing())


def _is_plain(x: Array) -> bool:
    """Whether `x` is a dense CPU or CUDA tensor of an ordinary class and dtype, and nothing traces it."""
    return (
        type(x) in (Tensor, torch.nn.Parameter)
        and (x.is_cpu or x.is_cuda)
        and x.layout is torch.strided
        and not x.is_nested
        and dtype_name(x.dtype) in ALL_DTYPES
        and not _tracing.is_traced(x)
    )


def _why_declined(x: Array, dim: int | None) -> str | None:
    if not _is_plain(x):
        return "traced, or not a plain tensor"
    if not x.numel():
        return "empty"
    # Torch refuses a backward pass through unique. With `tuned`, the gradient would vanish in silence.
    if is_tracked(x):
        return "tracked by autograd"
    if dim is not None:
        try:
            check_dim(x.shape, dim)
        except (TypeError, IndexError):  # the program expects torch's own error
            return "not a valid dim"
    return None


_TORCH = Torch()
add_library(_TORCH)
