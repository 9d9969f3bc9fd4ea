"""Intercepts a Python function with the signature of `numpy.unique`, by swapping its code.

The function object stays the same. So names that were bound earlier are routed too, and nothing changes for
pickle, for `inspect.signature`, or for the libraries that key their `__array_function__` tables on it.
"""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ..impls.contract import Array
from ._intercept import Arguments, Library

# The code of one of the two functions below replaces that of the library's function. It then runs with the
# library's globals, where `patched` has defined this name.
_uniqbench_unique: Callable[[Any, Arguments], Any]


def _with_sorted(
    ar: Any,
    return_index: Any,
    return_inverse: Any,
    return_counts: Any,
    axis: Any,
    *,
    equal_nan: Any,
    sorted: Any,
) -> Any:
    arguments = (sorted, return_inverse, return_counts, axis, return_index, equal_nan)
    return _uniqbench_unique(ar, arguments)  # noqa: F821


def _without_sorted(
    ar: Any, return_index: Any, return_inverse: Any, return_counts: Any, axis: Any, *, equal_nan: Any
) -> Any:
    arguments = (True, return_inverse, return_counts, axis, return_index, equal_nan)
    return _uniqbench_unique(ar, arguments)  # noqa: F821


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


_CODE_BY_PARAMETERS = {_parameters(each.__code__): each.__code__ for each in (_with_sorted, _without_sorted)}


class NumpyStyleLibrary(Library):
    def __init__(self, unique: Callable[..., Any]) -> None:
        super().__init__()
        self._function = inspect.unwrap(unique)  # NumPy calls this if no argument overrides `unique`
        self._own = FunctionType(self._function.__code__, self._function.__globals__)
        self._takes_sorted = "sorted" in _parameters(self._own.__code__)

    @contextlib.contextmanager
    def patched(self) -> Iterator[None]:
        parameters = _parameters(self._own.__code__)
        if parameters not in _CODE_BY_PARAMETERS:
            raise RuntimeError(f"this version of {self.name}.unique has unknown parameters: {parameters}")
        # The name is never removed, since another thread may be about to look it up.
        self._function.__globals__["_uniqbench_unique"] = self.receive
        code = _CODE_BY_PARAMETERS[parameters]
        self._function.__code__ = code.replace(co_name="unique", co_qualname="unique")
        try:
            yield
        finally:
            self._function.__code__ = self._own.__code__

    def receive(self, ar: Any, arguments: Arguments) -> Any:
        return self.dispatch("unique", ar, arguments)

    def run_own(self, op: str, x: Array, arguments: Arguments) -> Any:
        sorted, inverse, counts, axis, index, equal_nan = arguments
        if self._takes_sorted:
            return self._own(x, index, inverse, counts, axis, equal_nan=equal_nan, sorted=sorted)
        return self._own(x, index, inverse, counts, axis, equal_nan=equal_nan)
