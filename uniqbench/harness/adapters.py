"""An adapter is a SPEC's file that stands outside the history: today's copy runs against every commit."""

from __future__ import annotations

import ast
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from uniqbench.impls.loading import search_path

from . import git, loaded
from .ownership import Ownership

_IMPORT = re.compile(r"^\s*(?:from|import) +(\w+)", re.MULTILINE)
_MAY_LOAD_LATER = re.compile(
    r"__file__|open\(|Path\b|subprocess|ctypes|importlib|__import__|\n[ \t].*\bimport\b"
)
"""Signs that a file may reach a revision's code in other ways than by its imports at the top."""


def is_adapter(file: Path | None, forced: bool = False) -> bool:
    """True for a file that no repository tracks, and for any file if `forced`.

    Also for one that another repository tracks, if it imports a module that only the current one has.
    """
    if not file or not file.is_file():
        return False
    holder, here = git.root_of(file.parent), git.root_of(Path.cwd())
    if forced or not holder or not git.files(file.parent, "--", f":(literal){file.name}"):
        return True
    if not here or file.is_relative_to(here):
        return False
    current, own = Ownership(here, here), Ownership(holder, holder)
    imported = set(_IMPORT.findall(file.read_text("utf-8", "replace")))
    imported -= search_path.RESERVED | search_path.SHARED
    return any(current.has_source(name) and not own.has_source(name) for name in imported)


def files_in(root: Path, file: Path | None) -> list[Path]:
    """An adapter inside the repository, and the untracked modules beside it, which it may import."""
    if not file or not file.is_relative_to(root):
        return []
    beside = git.files(file.parent, "--others", "--exclude-standard", "--", ":(glob)*.py")
    return sorted({file, *filter(Path.is_file, beside)})


def is_own_failed_import(file: Path, error: BaseException) -> bool:
    """Whether the adapter itself, and not the library, asked for a module or a name that is not there."""
    while error.__cause__:
        error = error.__cause__
    callers = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    users = [name for name in callers if not name.startswith("<frozen") and not loaded.is_background(name)]
    return isinstance(error, ImportError | AttributeError) and users[-1:] == [str(file)]


def absent_name(file: Path, function: str) -> str | None:
    """What every call of the loaded adapter's function would fail to import, or to find in a module."""
    modules = (each for each in list(sys.modules.values()) if search_path.file_of(each) == str(file))
    names = dict(vars(next(modules, ModuleType(""))))
    for statement in _unconditional_statements(file, function):
        try:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(compile(ast.Module([statement], []), str(file), "exec"), names)
        except Exception as error:  # the calls will report an error of the library's
            return str(error) if is_own_failed_import(file, error) else None
        try:
            for node in ast.walk(statement):
                _look_up(node, names)
        except AttributeError as error:
            return str(error)
    return None


def _unconditional_statements(file: Path, function: str) -> Iterator[ast.stmt]:
    """Those of the function that every call reaches, unless it raises first."""
    definitions = {n.name: n for n in ast.parse(file.read_bytes()).body if isinstance(n, ast.FunctionDef)}
    for statement in definitions[function].body if function in definitions else ():
        nodes = list(ast.walk(statement))
        if not any(isinstance(node, ast.stmt | ast.IfExp | ast.BoolOp) for node in nodes[1:]):
            yield statement
        if any(isinstance(node, ast.Return) for node in nodes):
            return


def _look_up(node: ast.AST, names: dict[str, Any]) -> Any:
    """The value of a name, or of a module's attribute. None for any other expression."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
        owner = _look_up(node.value, names)
        return getattr(owner, node.attr) if isinstance(owner, ModuleType) else None
    return None


def ignores_revision(file: Path, export: str) -> bool:
    """True if the loaded adapter has loaded none of the revision's code, and shows no way to do so later."""
    others = (each for each in loaded.all_files() if each != str(file))
    used = any(each.startswith(f"{export}/") for each in others)
    return not used and not _MAY_LOAD_LATER.search(file.read_text("utf-8", "replace"))
