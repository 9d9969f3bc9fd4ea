"""Every implementation, by name."""

from __future__ import annotations

import functools
import importlib

from .capabilities import Implementation

# Name -> module beside this one. A module exposes IMPLEMENTATION, and may expose VARIANTS by suffix.
_MODULES = {
    "naive": "naive",
    "thrust": "thrust",
    "torch": "torch_lib",
    "numpy": "numpy_lib",
    "cupy": "cupy_lib",
    "xla": "xla",
    "jax": "jax_lib",
    "pandas": "pandas_lib",
    "fastremap": "fastremap_lib",
    "sortmask": "sortmask",
    "tuned": "tuned",
}


class UnknownImplementationError(ValueError):
    """A name or SPEC that leads to no implementation."""


def names() -> tuple[str, ...]:
    """The registered names, without variants."""
    return tuple(_MODULES)


def variants(name: str) -> tuple[str, ...]:
    """Names such as `tuned-hash`: the same implementation with a choice forced. Run only when named."""
    module = importlib.import_module(f".{_MODULES[name]}", __package__)
    return tuple(f"{name}-{suffix}" for suffix in getattr(module, "VARIANTS", ()))


@functools.cache
def get(name: str) -> Implementation:
    base, _, suffix = name.partition("-")
    if base not in _MODULES:
        raise UnknownImplementationError(
            f"no implementation named {name!r}; choose from {', '.join(names())}"
        )
    module = importlib.import_module(f".{_MODULES[base]}", __package__)
    if name == base:
        implementation: Implementation = module.IMPLEMENTATION
    elif name in variants(base):
        implementation = module.VARIANTS[suffix]
    else:
        choices = ", ".join((base, *variants(base)))
        raise UnknownImplementationError(f"no implementation named {name!r}; choose from {choices}")
    return implementation
