"""Turns an implementation and a case into the call that is timed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from uniqbench.harness import candidates, importer
from uniqbench.impls import registry
from uniqbench.impls.capabilities import Implementation
from uniqbench.impls.contract import NON_NUMERIC, AnyResult, Array

from . import outputs
from .cases import BenchCase


class Binding:
    """The default implementation is called as users call it: the public function, on tensors.

    Every other one gets its own library's arrays. Strings and dates are NumPy's arrays for all.
    """

    def __init__(
        self, candidate: candidates.Candidate, impl: Implementation, case: BenchCase, dtype: str
    ) -> None:
        self._impl, self._case, self._operator = impl, case, case.operator
        self._options, backend = self._operator.options_type(**case.options()), impl.backends[case.device]
        self._public: Callable[..., Any] | None = None
        self.library = backend.library
        """Whose arrays it takes."""
        if dtype.startswith(NON_NUMERIC):
            self.library = "numpy"
        elif impl.origin == "ours" and registry.is_default(impl.name):
            self._public = getattr(importer.public_functions(candidate), self._operator.name)
            self.library = "torch"
        self.uses_xla = "jax" in (backend.library, *backend.requires)
        self.traceable = bool(self._public) and case.device == "cpu"
        """Whether `memory.traced` sees all that it allocates."""

    def bind(self, arrays: Sequence[Array]) -> Callable[[], Any]:
        case, (x, *others) = self._case, arrays
        if self._public:
            forced = {} if self._impl.name == registry.DEFAULT else {"impl": self._impl.name}
            return functools.partial(self._public, *arrays, **case.options(), **forced)
        call = functools.partial(self._impl.call, self._operator.name, case.device, x, self._options, others)
        return outputs.awaited(call)

    def snapshot(self, returned: Any) -> AnyResult:
        """What the call returned, as the operator's outputs by name, copied to the host."""
        if self._public:
            unnamed = returned if isinstance(returned, tuple) else (returned,)
            returned = dict(zip(self._operator.outputs(self._options), unnamed, strict=True))
        result_type = self._operator.result_type
        return result_type._make(outputs.snapshot(returned.get(field)) for field in result_type._fields)
