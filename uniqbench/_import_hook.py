"""Imports one module right after the program imports another, without importing that other itself."""

from __future__ import annotations

import importlib
import sys
import warnings
from typing import Any


def import_after(trigger: str, dependent: str) -> None:
    """Imports `dependent` now if `trigger` is loaded, and otherwise right after it is."""
    if sys.modules.get(trigger) is None:
        sys.meta_path.insert(0, _Finder(trigger, dependent))
    else:
        _import_or_warn(dependent)


def _import_or_warn(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:  # our failure must not break the program's own import
        warnings.warn(f"{name} could not be loaded: {error!r}", RuntimeWarning, stacklevel=2)


class _Finder:
    """Lets the later finders find the trigger, and wraps its loader, since a spec may never be loaded."""

    def __init__(self, trigger: str, dependent: str) -> None:
        self.trigger, self.dependent = trigger, dependent

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.trigger:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader, self.dependent)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, dependent: str) -> None:
        self._loader, self._dependent = loader, dependent

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _import_or_warn(self._dependent)
