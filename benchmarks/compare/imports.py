"""Points a fresh process's imports at its side's code.

Nothing is added to `sys.path`, where our own packages could hide those of the side's environment.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

_HARNESS = "_uniqbench_harness"
"""Today's `benchmarks`, so that one timer measures both sides, whatever their revisions."""


class _Finder:
    def __init__(self, package: Path, moved: Sequence[str] | None) -> None:
        self._packages = {"uniqbench": package, _HARNESS: Path(__file__).resolve().parent.parent}
        self._moved = [Path(folder) for folder in moved or ()]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if folder := self._packages.get(name):
            # A checkout without symbolic links has the subpackages only beside the package.
            folders = [folder, folder.parent] if (folder / "impls").is_file() else [folder]
            return importlib.util.spec_from_file_location(
                name, folder / "__init__.py", submodule_search_locations=list(map(str, folders))
            )
        if name.startswith("uniqbench."):
            if spec := PathFinder.find_spec(name, path):
                return spec
            # An editable install would fill the gap from the working tree.
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return self._at_revision(name, path) if self._moved else None

    def _at_revision(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """The revision's copy of a module that would come from the working tree, as if installed editable."""
        root, tree = self._moved
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if not (spec and spec.origin and spec.has_location):
            return spec
        origin = Path(spec.origin).resolve()
        if not (origin.is_relative_to(root) and (copy := tree / origin.relative_to(root)).is_file()):
            return spec
        return importlib.util.spec_from_file_location(name, copy)


def enter(package: str, moved: Sequence[str] | None) -> ModuleType:
    """Installs the finder, and returns the module `runner`."""
    sys.meta_path.insert(0, _Finder(Path(package), moved))
    return importlib.import_module(f"{_HARNESS}.compare.runner")
