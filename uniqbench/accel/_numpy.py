"""NumPy's calls. Its other set functions, and the Array API shims, all end in `numpy.unique`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib._arraysetops_impl import unique  # a program may have put its own function in `np.unique`

from .. import _api
from ..impls.contract import Array
from ..impls.tuned.cpu import like_numpy
from ._intercept import Arguments, add_library
from ._numpy_style import NumpyStyleLibrary


class NumPy(NumpyStyleLibrary):
    name = "numpy"

    def receive(self, ar: Any, arguments: Arguments) -> Any:
        if _api.tracing is not None and _api.tracing.is_dynamo_compiling():  # it would trace into the kernels
            return _api.tracing.untraced(self.receive, ar, arguments)
        return self.dispatch("unique", np.asanyarray(ar), arguments)

    def run_tuned(self, op: str, x: Array, arguments: Arguments) -> Any:
        sorted, inverse, counts, axis, index, equal_nan = arguments
        try:
            return like_numpy.try_unique(x, index, inverse, counts, axis, equal_nan=equal_nan, sorted=sorted)
        except Exception as error:  # such as too little memory: NumPy answers, or raises its own error
            return f"tuned raised {type(error).__name__}"

    def warm_up(self, op: str, x: Array) -> None:
        _ = np.ma  # NumPy's own `unique` imports it on first use, which takes over 10 ms

    def why_unreadable(self, x: Array) -> str | None:
        return None if type(x) in (np.ndarray, np.memmap) else "unsupported"

    def to_numpy(self, x: Array) -> Array:
        return np.asarray(x)

    def equal(self, ours: Array, theirs: Array) -> bool:
        """Bit for bit, except for the padding of records, which NumPy leaves uninitialised."""
        if ours.dtype.names:
            return all(self.equal(ours[name], theirs[name]) for name in ours.dtype.names)
        if ours.dtype.hasobject:
            return bool(ours.tolist() == theirs.tolist())
        return bool(ours.tobytes() == theirs.tobytes())


# The extension imports NumPy's C API in its first call, and cannot do so while Python shuts down.
like_numpy.try_unique(np.arange(16))
add_library(NumPy(unique))
