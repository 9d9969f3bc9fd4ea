"""Every private Python name of torch that uniqbench uses. Importing this loads torch.

Where a torch lacks one, calls take a slower path that is still right, or fail with a message that names it.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.autograd import forward_ad


def _find(path: str, fallback: Any = None) -> Any:
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        if fallback is None:
            raise RuntimeError(
                f"uniqbench needs torch.{path}, which torch {torch.__version__} lacks"
            ) from None
        return fallback


# The public equivalents cost more for each call, or import Dynamo.
jit_is_tracing = _find("_C._is_tracing", _find("jit.is_tracing", lambda: False))
disable_dynamo = _find("_disable_dynamo", torch.compiler.disable)
# Assuming that a mode or a transform is active sends the call through torch's dispatcher.
dispatch_modes = _find("_C._len_torch_dispatch_stack", lambda: 1)
functorch_is_active = _find("_C._are_functorch_transforms_active", lambda: True)
is_zero_tensor = _find("Tensor._is_zerotensor", lambda x: True)

_dual_level = functools.partial(vars(forward_ad).get, "_current_level", 0)

GUARDS = ((dispatch_modes, 0), (jit_is_tracing, False), (functorch_is_active, False), (_dual_level, -1))
"""Pairs of a function and what it returns while torch is not tracing or transforming calls.

Given these, an extension takes a tensor only if every function returns that and it needs no gradient.
"""

FLAT, ALONG_DIM, CONSECUTIVE = "_unique2", "_VF.unique_dim", "_VF.unique_consecutive"
"""The native operators that `torch.unique` and `torch.unique_consecutive` look up at each call."""


def in_dual_level() -> bool:
    """Whether forward-mode AD may be at work. Asking the tensor takes ten times as long."""
    return getattr(forward_ad, "_current_level", 0) >= 0


def below_autograd(operator: Callable[..., Any], *args: Any) -> Any:
    with _find("_C._AutoDispatchBelowAutograd")():
        return operator(*args)


def assume(condition: Any) -> None:
    """Tells torch that a condition on symbolic sizes holds."""
    _find("_check")(condition)


def graph_break(message: str) -> None:
    torch._dynamo.graph_break(msg=message)


def cuda_functions() -> tuple[Callable[..., Any], ...]:
    """`empty`, `head`, `stream` and `current_device` for tuned/cuda/libraries.py.

    The public equivalents double a small call's overhead.
    """
    try:
        guards = torch._C._dynamo.guards
        empty, head = guards._empty_strided_cuda, guards._reinterpret_tensor
        return empty, head, torch._C._cuda_getCurrentRawStream, torch._C._cuda_getDevice
    except AttributeError:
        return (
            lambda shape, strides, dtype: torch.empty(shape, dtype=dtype, device="cuda"),
            lambda array, shape, *_: array.resize_(shape),
            lambda index: torch.cuda.current_stream(index).cuda_stream,
            torch.cuda.current_device,
        )


@contextlib.contextmanager
def replaced(path: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Puts `wrap(native)` in the place of a native operator."""
    native, (module, _, name) = _find(path), path.rpartition(".")
    owner, wrapper = _find(module) if module else torch, wrap(native)
    # TorchScript, where torch still has it, knows native operators by identity.
    builtins = _find("jit._builtins._get_builtin_table", dict)()
    builtins[id(wrapper)] = f"aten::{name}"
    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        setattr(owner, name, native)
        del builtins[id(wrapper)]
