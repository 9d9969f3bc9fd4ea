"""Imports what `package.module:name` or `path/file.py:name` points at."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from . import search_path


def is_file(source: str) -> bool:
    return source.endswith(".py") or "/" in source or os.sep in source


def import_source(source: str, *, is_operator: bool = False) -> ModuleType:
    """The module or file. Raises ImportError, whose message names the cause.

    An operator is loaded in the main process too, so its folders come first only during its import.
    """
    file = Path(source).expanduser().resolve() if is_file(source) else None
    if file and not file.is_file():
        raise ImportError(f"{source}: no such file")
    folders = import_folders(file)
    before = list(sys.path)
    without_bytecode = sys.dont_write_bytecode
    try:
        if file and str(file.parent) not in (*folders, *sys.path):  # a script in a package sees its siblings
            sys.path.append(str(file.parent))
        if is_operator:
            sys.path[:0] = folders
            sys.dont_write_bytecode = True  # or __pycache__ would appear in the user's folders
        else:
            search_path.put_first(folders, file if file and not package_of(file) else None)
        if file:
            return _run_file(file, is_operator)
        return importlib.import_module(search_path.importable_name(source))
    except (Exception, SystemExit) as error:
        absent = error.name if isinstance(error, ModuleNotFoundError) else None
        raise ImportError(f"cannot import {source}: {type(error).__name__}: {error}", name=absent) from error
    finally:
        if is_operator:
            sys.path[:] = dict.fromkeys([*before, *sys.path])
            sys.dont_write_bytecode = without_bytecode


def import_folders(file: Path | None) -> list[str]:
    """Where imports look first: the folder of the file, or of its top package, and then the current one."""
    folders = [str(file.parents[len(package_of(file))])] if file else []
    return list(dict.fromkeys([*folders, os.getcwd()]))


def package_of(file: Path) -> list[str]:
    """The parts of the name of the package that holds the file; none if it is in no package."""
    parts: list[str] = []
    for folder in file.parents:
        if not (folder.name.isidentifier() and (folder / "__init__.py").is_file()):
            break
        parts.insert(0, folder.name)
    return parts


@functools.cache
def _run_file(path: Path, is_operator: bool) -> ModuleType:
    """Imports the file: under its own name if that name finds it, and otherwise under a unique one.

    An operator's classes are pickled between processes, so its name must not depend on what each has loaded.
    """
    package = package_of(path)
    name = path.stem
    if not is_operator and not package and name.isidentifier() and name != "__main__":
        known = importlib.util.find_spec(name)
        if known is not None and known.origin is not None and Path(known.origin).resolve() == path:
            return importlib.import_module(name)
    if package and not search_path.is_protected(package[0]) and _imports_its_package(path, package[0]):
        module = importlib.import_module(".".join([*package, name]).removesuffix(".__init__"))
        if Path(module.__file__ or "").read_bytes() == path.read_bytes():  # it may be a build's copy
            return module
    name = f"candidate_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    found = importlib.util.spec_from_file_location(name, path)
    if found is None or found.loader is None:
        raise ImportError("not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module


def _imports_its_package(path: Path, top: str) -> bool:
    """Whether the file imports from its package. If not, it runs as a script, without the package."""
    for node in ast.walk(ast.parse(path.read_bytes(), str(path))):
        if isinstance(node, ast.ImportFrom) and (node.level or (node.module or "").partition(".")[0] == top):
            return path.stem.isidentifier()
    return False
