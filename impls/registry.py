"""Every implementation, by name. Installed packages are scanned only for a name that is not built in."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import ModuleType

from .capabilities import Implementation
from .contract import OPERATORS, UNIQUE, Operator
from .lazy_import import import_module

# Name -> module beside this one. A module exposes IMPLEMENTATION, and may expose VARIANTS by suffix.
_MODULES = {
    "naive": "baselines.naive",
    "thrust": "baselines.thrust",
    "torch": "libraries.torch",
    "numpy": "libraries.numpy",
    "cupy": "libraries.cupy",
    "xla": "baselines.xla",
    "jax": "libraries.jax",
    "pandas": "libraries.pandas",
    "fastremap": "libraries.fastremap",
    "polars": "libraries.polars",
    "pyarrow": "libraries.pyarrow",
    "onnxruntime": "libraries.onnxruntime",
    "flag_gems": "libraries.flag_gems",
    "sortmask": "baselines.sortmask",
    "tuned": "tuned",
    "dask": "tuned.dask",
}
# Every call builds and schedules a graph, which would add minutes to a run of everything.
_ONLY_WHEN_NAMED = ("dask",)

DEFAULT = "tuned"
"""The implementation behind the public functions."""
STOCK = UNIQUE.stock
"""The libraries that speed-ups are measured against."""


class UnknownImplementationError(ValueError):
    """A name or SPEC that leads to no implementation."""


def names() -> tuple[str, ...]:
    """What a command runs if it is given no names."""
    return tuple(name for name in _MODULES if name not in _ONLY_WHEN_NAMED)


def default_specs(operators: Iterable[Operator]) -> list[str]:
    """`names()`, or for an operator that is not built in, its stock libraries."""
    return [spec for op in operators for spec in (names() if op.name in OPERATORS else op.stock)]


def built_in() -> tuple[str, ...]:
    """Those and the ones that run only when named, without variants."""
    return tuple(_MODULES)


def variants(name: str) -> tuple[str, ...]:
    """Names such as `tuned-hash`: the same implementation with a choice forced. Run only when named."""
    return tuple(f"{name}-{suffix}" for suffix in getattr(_module(name), "VARIANTS", ()))


def is_built_in(name: str) -> bool:
    base = name.partition("-")[0]
    return base in _MODULES and (name == base or name in variants(base))


def is_default(name: str) -> bool:
    """Whether `name` is the default implementation, or one of its variants."""
    return name.partition("-")[0] == DEFAULT


def plugins() -> tuple[str, ...]:
    """The names that other packages register, usable or not. Run only when named."""
    from .loading.plugins import installed

    return tuple(installed())


def has(name: str) -> bool:
    return is_built_in(name) or name in plugins()


@functools.cache
def get(name: str) -> Implementation:
    base, _, suffix = name.partition("-")
    if is_built_in(name):
        module = _module(base)
        implementation: Implementation = module.VARIANTS[suffix] if suffix else module.IMPLEMENTATION
        return implementation
    if name in plugins():
        return plugin(name)
    choices = (base, *variants(base)) if base in _MODULES else dict.fromkeys((*_MODULES, *plugins()))
    raise UnknownImplementationError(f"no implementation named {name!r}; choose from {', '.join(choices)}")


def plugin(name: str) -> Implementation:
    """One of `plugins()`, or the error that says why it cannot be used."""
    from .loading.plugins import PluginError, load, source

    try:
        if is_built_in(name):
            raise PluginError("a built-in implementation has this name, and keeps it")
        return load(name)
    except PluginError as error:
        raise UnknownImplementationError(
            f"cannot use the plugin {name!r} ({source(name)}): {error}"
        ) from error


def _module(name: str) -> ModuleType:
    return import_module(f".{_MODULES[name]}", __package__)
