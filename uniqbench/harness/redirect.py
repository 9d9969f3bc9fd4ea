"""Points a child's imports at an exported revision, and keeps it from running any other copy of its code."""

from __future__ import annotations

import importlib.util
import os
import site
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from uniqbench.impls.loading import search_path

from . import loaded
from .ownership import Ownership

BUILD_HINT = "pass --build with the command that builds it"
_OWN_ENVIRONMENT = "install each revision in an environment of its own, and name those with --python"


class Redirect:
    """An import finder for the repository `root`, exported to `folder` by `revisions.export`."""

    def __init__(self, root: Path, folder: Path, packages: Path | None) -> None:
        self._root, self._folder, self._tree = root, folder, folder / "tree"
        self._ownership = Ownership(root, self._tree)
        finders, known = list(sys.meta_path), set(sys.path)
        if packages:
            site.addsitedir(str(packages))  # an editable install adds a path or a finder
        self._own_finders = [finder for finder in sys.meta_path if finder not in finders]
        self._own_path = [path for path in sys.path if path not in known and self.holds(path)]
        self._working_path = list(filter(self._in_working_tree, sys.path))
        sys.path[:] = self._copies(path for path in sys.path if path in known or path in self._own_path)
        self._absent: set[tuple[str, ...]] = set()
        search_path.forget(self._must_be_imported_again)
        # What is left of the working tree's code by now was loaded for an operator's definition.
        kept = loaded.modules()
        self._checked = loaded.shared_libraries() | loaded.read_files()
        self._checked |= {kept[name] for name in search_path.operator_modules if name in kept}
        sys.meta_path.insert(0, self)
        os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "env" / "torch_extensions")
        if Path.cwd().is_relative_to(root):
            os.chdir(next(place for place in (self.moved(Path.cwd()), self._tree) if place.is_dir()))

    def expose_sources(self) -> None:
        """Makes the revision's packages in `src/` and the like importable, with no installation."""
        sys.path += [folder for folder in self._ownership.source_folders("") if folder not in sys.path]

    def moved(self, path: Path) -> Path:
        return self._tree / path.relative_to(self._root)

    def holds(self, path: str) -> bool:
        return f"{loaded.real_path(path)}/".startswith(f"{self._folder}/")

    def _in_working_tree(self, path: str) -> bool:
        """A virtual environment, the cache or the harness may lie inside the repository."""
        place = loaded.real_path(path)
        if not f"{place}/".startswith(f"{self._root}/") or self.holds(place):
            return False
        interpreter = tuple(f"{loaded.real_path(prefix)}/lib/" for prefix in (sys.prefix, sys.base_prefix))
        return not (
            loaded.installed_name(f"{place}/") is not None or place.startswith(interpreter + loaded.HARNESS)
        )

    def _copies(self, folders: Iterable[str]) -> list[str]:
        """The folders, with the revision's in place of the working tree's."""
        return [
            str(self.moved(Path(folder).resolve())) if self._in_working_tree(folder) else folder
            for folder in folders
        ]

    def _is_other_copy(self, name: str, file: str) -> bool:
        """Whether this module is the repository's code, but not the revision's."""
        if self.holds(file) or name.partition(".")[0] == "uniqbench":
            return False
        if self._in_working_tree(file) or self._ownership.was_installed_from_repository(
            loaded.real_path(file)
        ):
            return True
        if search_path.is_protected(name):
            return False
        in_regular_package = search_path.file_of(sys.modules.get(name.rpartition(".")[0]))
        return not in_regular_package and self._ownership.has_source(name)

    def _must_be_imported_again(self, name: str, module: Any) -> bool:
        top = name.partition(".")[0]
        files = {each: search_path.file_of(sys.modules.get(each)) for each in (name, top)}
        if files[top] is None and hasattr(sys.modules.get(top), "__path__"):  # a namespace package
            return any(os.path.isdir(f"{folder}/{top}") for folder in self._ownership.source_folders(top))
        rebuilt = PathFinder.find_spec(top, self._own_path)
        return bool(rebuilt) or any(file and self._is_other_copy(each, file) for each, file in files.items())

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # A kernel may try an optional import in each call, which must cost no more here than in place.
        search = (name, *(path or sys.path))
        if search in self._absent or name.partition(".")[0] == "uniqbench":
            return None
        own = [finder.find_spec(name, path) for finder in self._own_finders]
        own.append(PathFinder.find_spec(name, [*filter(self.holds, path or self._own_path)]))
        if spec := next((spec for spec in own if spec and spec.origin), None):
            return spec
        others = (
            each for each in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(each, "find_spec")
        )
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        spec = spec or (None if path else PathFinder.find_spec(name, self._working_path))
        if spec is None:
            self._absent.add(search)
            return None
        if not (spec.origin and spec.has_location and self._is_other_copy(name, spec.origin)):
            return spec
        places = [*filter(self.holds, self._copies(path or sys.path))]
        if self._in_working_tree(spec.origin):
            copy = self.moved(Path(spec.origin).resolve())
            if copy.is_file():
                return importlib.util.spec_from_file_location(name, copy)
            # The revision may have the module under another suffix, or as a file in place of a package.
            places.append(str(copy.parents[copy.stem == "__init__"]))
        if spec := PathFinder.find_spec(name, [*places, *self._ownership.source_folders(name)]):
            return spec
        raise ModuleNotFoundError(
            f"this revision has no module {name!r}; if it is compiled or generated, {BUILD_HINT}", name=name
        )

    def problem(self) -> str | None:
        """Names a file of another copy that was loaded all the same, as by an absolute path."""
        code = {*loaded.modules().values(), *loaded.shared_libraries()}
        for file in sorted((code | loaded.read_files()) - self._checked):
            if self._ownership.was_installed_from_repository(file) and file in code:
                return f"it runs the installed {file}, not the revision's own: {_OWN_ENVIRONMENT}"
            if self._in_working_tree(file) and (file in code or self.moved(Path(file)).exists()):
                return (
                    f"it loads {file} from the working tree: load it relative to __file__, and {BUILD_HINT}"
                )
            self._checked.add(file)
        return None
