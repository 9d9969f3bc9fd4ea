"""Makes the user's folders come first for imports, as in plain Python, in a process that the harness shares.

Three kinds of name need care, because the harness has imported them already or will do so later:

- An ordinary package is dropped from `sys.modules`, so that the next import finds the user's copy.
- For a name in `SHARED`, the user's files get the user's module, and all other code gets the usual one.
- A name in `RESERVED` always means the harness's copy, since arrays pass between the two.
"""

from __future__ import annotations

import builtins
import importlib
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

RESERVED = frozenset({"uniqbench", "numpy", "torch", "cupy", "__main__"})
SHARED = sys.stdlib_module_names | {"ml_dtypes", "psutil"}
_ALIAS = "uniqbench_user"
"""The package under which the user's modules with a name in `SHARED` are imported."""

preferred: list[str] = []
"""Folders that come before even the user's, such as that of the release under test."""
operator_modules: set[str] = set()
"""The modules that define operators. They are never dropped, since pickled cases refer to their classes."""
_protected = set(RESERVED | SHARED)


def put_first(folders: Sequence[str], entry: Path | None = None) -> None:
    """`entry` is the SPEC's file. If it is named after a library, importing that name gives the library."""
    if entry:
        same_name = PathFinder.find_spec(entry.stem, [path for path in sys.path if path not in folders])
        # One with the same file name is taken for an installed copy of the user's file, not for a library.
        if same_name and same_name.origin and Path(same_name.origin).name != entry.name:
            _protected.add(entry.stem)
    first = [*preferred, *folders]
    sys.path[:] = dict.fromkeys([*first, *sys.path])
    importlib.invalidate_caches()
    forget(lambda name, module: _is_shadowed(name.partition(".")[0], first))
    conflicts = {
        module.name: module.ispkg
        for module in pkgutil.iter_modules(folders)
        if is_protected(module.name) and not _is_part_of_interpreter(module.name)
    }
    if conflicts:
        _NameConflicts(folders, conflicts, entry).install()


def is_protected(name: str) -> bool:
    """Whether the harness must go on getting the usual module of this name."""
    return name.partition(".")[0] in _protected


def forget(is_unwanted: Callable[[str, Any], bool]) -> None:
    """Drops modules from `sys.modules`. Code that has imported them already keeps them."""
    droppable = [name for name in sys.modules if not is_protected(name) and name not in operator_modules]
    for name in [name for name in droppable if is_unwanted(name, sys.modules[name])]:
        del sys.modules[name]


def file_of(module: Any) -> str | None:
    """The module's absolute path, if any. It avoids `getattr`, which would import a lazy module."""
    if not issubclass(type(module), ModuleType):
        return None
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) and os.path.isabs(file) else None


def _is_shadowed(name: str, folders: Sequence[str]) -> bool:
    """Whether the folders hold another module than the one that is loaded under this top-level name."""
    found = PathFinder.find_spec(name, list(folders))
    loaded = file_of(sys.modules.get(name))
    return found is not None and (loaded is None or _differs(found, loaded))


def _differs(found: ModuleSpec | None, file: str) -> bool:
    return bool(found and found.origin and os.path.realpath(found.origin) != os.path.realpath(file))


def _is_part_of_interpreter(name: str) -> bool:
    return name == "__main__" or bool(BuiltinImporter.find_spec(name) or FrozenImporter.find_spec(name))


class _NameConflicts:
    """Handles the user's modules that have a protected name. `names` says of each whether it is a package."""

    def __init__(self, folders: Sequence[str], names: dict[str, bool], entry: Path | None) -> None:
        self._folders = list(folders)
        self._names = names
        self._import = builtins.__import__
        self._aliased = SHARED & names.keys() - ({entry.stem} if entry else set())

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        for name, is_package in self._names.items():
            if is_package and name in RESERVED - {"uniqbench"}:
                self._require_in_use(name)
        if self._aliased:
            sys.modules[_ALIAS] = ModuleType(_ALIAS)
            sys.modules[_ALIAS].__path__ = self._folders
            builtins.__import__ = self._import_for_caller

    def _require_in_use(self, name: str) -> None:
        found = PathFinder.find_spec(name, [*preferred, *self._folders])
        if found and _differs(found, used := file_of(importlib.import_module(name)) or name):
            raise ImportError(
                f"plain Python would import {found.origin}, but the harness runs on {used}:"
                " install that copy in an environment of its own and run there, or run from another folder"
            )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._names:
            return None
        return PathFinder.find_spec(name, [folder for folder in sys.path if folder not in self._folders])

    def _import_for_caller(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._aliased or not self._is_users((globals or {}).get("__file__")):
            return self._import(name, globals, locals, fromlist, level)
        module = self._import(f"{_ALIAS}.{name}", globals, locals, fromlist, 0)
        return module if fromlist else sys.modules[f"{_ALIAS}.{top}"]

    def _is_users(self, file: str | None) -> bool:
        """Whether the file is the user's. Their folder may also hold a virtual environment, or uniqbench."""
        if not file or "site-packages" in file or file.startswith(os.path.dirname(os.__file__)):
            return False
        harness = os.path.dirname(file_of(sys.modules.get("uniqbench")) or os.__file__)
        return not file.startswith(harness + os.sep) and any(map(Path(file).is_relative_to, self._folders))


def importable_name(name: str) -> str:
    """The name under which to import a module that the user has named."""
    alias = sys.modules.get(_ALIAS)
    top = name.partition(".")[0]
    found = PathFinder.find_spec(top, alias.__path__) if alias and top in SHARED else None
    return f"{_ALIAS}.{name}" if found and found.origin else name
