"""Loads one module as soon as another is loaded, without being the cause of that."""

from __future__ import annotations

import importlib
import sys
import warnings
from typing import Any


def import_after(leader: str, follower: str) -> None:
    """Imports `follower` now if `leader` is loaded, and otherwise right after it is."""
    if sys.modules.get(leader) is None:
        sys.meta_path.insert(0, _Watcher(leader, follower))
    else:
        _follow(follower)


def _follow(name: str) -> None:
    try:
        importlib.import_module(name)
    except Exception as error:  # the program asked for the leader only, and must get it
        warnings.warn(f"{name} could not be loaded: {error!r}", RuntimeWarning, stacklevel=2)


class _Watcher:
    """A finder that leaves the search to those behind it. A spec may be found and never loaded."""

    def __init__(self, leader: str, follower: str) -> None:
        self.leader, self.follower = leader, follower

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.leader:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if spec.loader is not None:
                    spec.loader = _Loader(spec.loader, self.follower)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, follower: str) -> None:
        self._loader, self._follower = loader, follower

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _follow(self._follower)
