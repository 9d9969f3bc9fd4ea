"""Makes sure that a call's outputs are plain, finished arrays when the clock stops.

`awaited` runs inside the clock. `snapshot` runs straight after it, and calls none of the candidate's code,
so whatever a candidate has put off until its outputs are read is missing from the answer that is checked.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from uniqbench.harness.workloads.generators import Data
from uniqbench.impls import arrays
from uniqbench.impls.contract import AnyResult, Array
from uniqbench.impls.loading.signatures import Malformed

from .failure import NotTimed


def awaited(call: Callable[[], AnyResult]) -> Callable[[], dict[str, Any]]:
    """`call`, returning its outputs by name in a plain dict, once JAX has computed any that are its own."""

    def finished() -> dict[str, Any]:
        result = call()
        outputs = dict(zip(result._fields, result, strict=True))
        if "jax" in sys.modules:
            for output in outputs.values():
                if _is_jax(output):
                    output.block_until_ready()
        return outputs

    return finished


def snapshot(output: Any) -> Data | None:
    """A copy on the host of what an output's memory holds now. Raises NotTimed if it is no plain array."""
    if output is None:
        return None
    host = _on_host(output)
    if host.dtype.hasobject:
        raise NotTimed("wrong", "an output holds Python objects, not numbers")
    # Unlike `copy`, `tobytes` keeps the GIL, and so gives a background thread no chance to catch up.
    return np.frombuffer(host.tobytes(), host.dtype).reshape(host.shape)


def _is_jax(output: Any) -> bool:
    return type(output).__module__.startswith("jaxlib.")  # any class can claim to be a `jax.Array`


def _on_host(output: Any) -> Data:
    """Reads a subclass as its base class, since its own methods could compute the answer."""
    kind, torch, cupy = type(output), sys.modules.get("torch"), sys.modules.get("cupy")
    if issubclass(kind, np.ndarray):
        return np.ndarray.view(output, np.ndarray)
    if torch and issubclass(kind, torch.Tensor):
        if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
            return _tensor_on_host(torch.Tensor.as_subclass(output, torch.Tensor))
    elif cupy and issubclass(kind, cupy.ndarray):
        plain = output if kind is cupy.ndarray else cupy.ndarray.view(output, type=cupy.ndarray)
        return np.asarray(arrays.to_numpy(plain))
    elif _is_jax(output):
        return np.asarray(arrays.to_numpy(output))
    elif kind is Malformed:
        raise NotTimed("wrong", output.problem)
    name = f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
    raise NotTimed("wrong", f"an output is not a plain, finished array: its type is {name}")


def _tensor_on_host(tensor: Array) -> Data:
    try:
        return np.asarray(tensor.numpy(force=True))  # keeps the GIL on the CPU, which `to_numpy` does not
    except TypeError:  # NumPy lacks its dtype
        return np.asarray(arrays.to_numpy(tensor))
