"""Hands the calls of `torch.unique` and `torch.unique_consecutive` to handlers, in every thread.

Both functions look up their native operator by name at each call, so replacing those three names also reaches
methods and direct imports. Unlike a `TorchFunctionMode`, that costs other operators nothing; unlike an
override in the dispatcher, it is safe while another thread is inside a call.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ..impls import torch_private
from ..impls.arrays import dtype_name
from ..impls.contract import ALL_DTYPES, Array
from ..impls.lazy_import import FORK_LOCK
from . import _tracing, _workers

Arguments: TypeAlias = tuple[bool, bool, bool, int | None]
"""The first four `Options`, which are those that torch has."""

Handler: TypeAlias = Callable[[str, Array, Arguments], tuple[Array, Array, Array] | None]
"""Takes the operator's name, the input and the arguments. Returns values, inverse and counts, or None.

It is pickled for each worker that is spawned while it is in place.
"""

_handlers: list[Handler] = []
_undo = contextlib.ExitStack()
_inherited = contextlib.ExitStack()  # never closed


# Each wrapper spells out its arguments, since *args and **kwargs would cost more than a small call does.


def _flat(native: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(
        input: Array, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
    ) -> Any:
        outputs = _handle("unique", input, (sorted, return_inverse, return_counts, None))
        return outputs or native(
            input, sorted=sorted, return_inverse=return_inverse, return_counts=return_counts
        )

    return wrapper


def _along(native: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(
        input: Array, dim: int, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
    ) -> Any:
        outputs = _handle("unique", input, (sorted, return_inverse, return_counts, dim))
        return outputs or native(
            input, dim, sorted=sorted, return_inverse=return_inverse, return_counts=return_counts
        )

    return wrapper


def _consecutive(native: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(
        input: Array, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
    ) -> Any:
        outputs = _handle("unique_consecutive", input, (True, return_inverse, return_counts, dim))
        return outputs or native(input, return_inverse=return_inverse, return_counts=return_counts, dim=dim)

    return wrapper


_NATIVES: dict[str, Callable[..., Any]] = {
    torch_private.FLAT: _flat,
    torch_private.ALONG_DIM: _along,
    torch_private.CONSECUTIVE: _consecutive,
}


@contextlib.contextmanager
def handling(handler: Handler, first: bool = False) -> Iterator[None]:
    """Installs `handler` for the block. Blocks may end in any order.

    A handler that only observes should go `first`, since no handler runs after one has answered.
    """
    with FORK_LOCK:
        if not _handlers:
            with contextlib.ExitStack() as stack:  # all are replaced, or none
                for path, wrap in _NATIVES.items():
                    stack.enter_context(torch_private.replaced(path, wrap))
                stack.enter_context(_workers.inherited(_HandlersForWorkers()))
                _undo.push(stack.pop_all())
        _handlers.insert(0 if first else len(_handlers), handler)
    try:
        yield
    finally:
        with FORK_LOCK:
            _handlers.remove(handler)
            if not _handlers:
                _undo.close()


class _HandlersForWorkers:
    """Unpickled in a spawned worker, it installs the parent's current handlers, as a fork would."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _install_in_worker, (tuple(_handlers),)


def _install_in_worker(handlers: tuple[Handler, ...]) -> _HandlersForWorkers:
    for handler in handlers:
        _inherited.enter_context(handling(handler))
    return _HandlersForWorkers()


def _handle(op: str, x: Array, arguments: Arguments) -> Any:
    """The first answer of a handler, or None."""
    if is_dynamo_compiling():  # at a graph break
        return _tracing.untraced(_handle, op, x, arguments)
    if isinstance(x, Tensor):
        for handler in tuple(_handlers):
            if outputs := handler(op, x, arguments):
                return outputs
    return None


def is_plain(x: Array) -> bool:
    """Whether `x` is a dense CPU or CUDA tensor of an ordinary class and dtype, and nothing traces it."""
    return (
        type(x) in (Tensor, torch.nn.Parameter)
        and (x.is_cpu or x.is_cuda)
        and x.layout is torch.strided
        and not x.is_nested
        and dtype_name(x.dtype) in ALL_DTYPES
        and not _tracing.is_traced(x)
    )
