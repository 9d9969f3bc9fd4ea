"""CuPy's calls. Its other set functions, and `numpy.unique` of a CuPy array, all end in `cupy.unique`."""

from __future__ import annotations

from typing import Any

import cupy

from ..impls import tuned
from ..impls.contract import Array, Options
from ..impls.tuned.native_calls import may_wait
from ._devices import GIVEN_UP, decline
from ._intercept import Arguments, add_library
from ._numpy_style import NumpyStyleLibrary

_failed: set[object] = set()
"""The devices on which `tuned` cannot run."""


class CuPy(NumpyStyleLibrary):
    name = "cupy"

    def run_tuned(self, op: str, x: Array, arguments: Arguments) -> Any:
        _, inverse, counts, axis, index, equal_nan = arguments
        if int(cupy.__version__.partition(".")[0]) < 14:
            return "needs CuPy 14"
        if self.why_unreadable(x):
            return "not a plain CuPy array, or in a CUDA graph"
        if x.dtype.kind not in "biuf":
            return f"dtype {x.dtype}"
        if not x.size:
            return "empty"
        if axis is not None and not (type(axis) is int and -x.ndim <= axis < x.ndim):
            return "not a valid axis"
        if (device := f"cuda:{x.device.id}") in _failed:
            return GIVEN_UP
        equal_nan = axis is None and bool(equal_nan)  # CuPy ignores it along an axis
        token = may_wait.set(False)
        try:
            result = tuned.run(
                op, x, Options(True, bool(inverse), bool(counts), axis, bool(index), equal_nan)
            )
        except Exception as error:  # such as no NVRTC, or too old a GPU
            return decline(error, self.name, device, _failed)
        finally:
            may_wait.reset(token)
        others = [output for output in (result.first, result.inverse, result.counts) if output is not None]
        return (result.values, *others) if others else result.values

    def why_unreadable(self, x: Array) -> str | None:
        is_readable = type(x) is cupy.ndarray and not cupy.cuda.get_current_stream().is_capturing()
        return None if is_readable else "unsupported"

    def to_numpy(self, x: Array) -> Array:
        return cupy.asnumpy(x)

    def equal(self, ours: Array, theirs: Array) -> bool:
        return bool(cupy.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f"))

    def device(self, x: Array) -> str:
        return "cuda"

    def synchronize(self, x: Array) -> None:
        cupy.cuda.get_current_stream().synchronize()


add_library(CuPy(cupy.unique))
