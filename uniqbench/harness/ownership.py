"""Recognises installed modules that are copies of a repository's own code, such as its last release."""

from __future__ import annotations

import configparser
import contextlib
import importlib.metadata
import json
import os
import re
import tomllib
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from urllib.parse import unquote, urlparse

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_SOURCE_FOLDERS = ("", "src", "lib", "python")
_VENDORED = re.compile(r"(third.?party|3rd.?party|vendor|extern|deps|subprojects)", re.IGNORECASE)


class Ownership:
    """For the repository `root`, of which a revision was exported to `tree`.

    The working tree counts too, so that a revision from before a module was written does not borrow it.
    """

    def __init__(self, root: Path, tree: Path) -> None:
        found = (
            file for depth in range(3) for name in _PROJECT_FILES for file in tree.glob("*/" * depth + name)
        )
        nested = {file.parent.relative_to(tree) for file in found}
        projects = sorted({Path(), *(path for path in nested if not _VENDORED.match(str(path)))})
        sources = [project / name for project in projects for name in _SOURCE_FOLDERS]
        self._in_revision = [tree / path for path in sources if _is_source_folder(tree, path)]
        self._in_working_tree = [root / path for path in sources if _is_source_folder(root, path)]
        names = {
            name for top in (tree, root) for project in projects for name in _project_names(top / project)
        }
        self._installed_files = set(_installed_files(root, names - {"uniqbench"}))

    def source_folders(self, name: str) -> list[str]:
        """Where the revision would keep the source of that module."""
        return [str(folder.joinpath(*name.split(".")[:-1])) for folder in self._in_revision]

    def was_installed_from_repository(self, file: str) -> bool:
        return file in self._installed_files

    def has_source(self, name: str) -> bool:
        """Whether the repository has a module of this name where projects keep their sources."""
        *parents, last = name.split(".")
        folders = [str(folder.joinpath(*parents)) for folder in (*self._in_revision, *self._in_working_tree)]
        found = PathFinder.find_spec(last, folders)
        return bool(found and found.origin)


def _is_source_folder(top: Path, path: Path) -> bool:
    return (top / path).is_dir() and not (top / path / "__init__.py").exists()


def _project_names(folder: Path) -> Iterator[str]:
    """The names under which pip would install the project in this folder."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        settings = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))
        yield (settings.get("project") or settings["tool"]["poetry"])["name"]
    with contextlib.suppress(configparser.Error, ValueError):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(folder / "setup.cfg", "utf-8")
        yield parser.get("metadata", "name")
    with contextlib.suppress(OSError):
        yield from re.findall(
            r"""\bname\s*=\s*["']([\w.-]+)["']""", (folder / "setup.py").read_text("latin-1")
        )


def _installed_files(root: Path, projects: set[str]) -> Iterator[str]:
    """Of the installed packages that have a project's name, or that pip built from the repository."""
    packages = [
        found for name in filter(None, projects) for found in importlib.metadata.distributions(name=name)
    ]
    for package in importlib.metadata.distributions():
        url = urlparse(json.loads(package.read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file" and Path(unquote(url.path)).resolve().is_relative_to(root):
            packages.append(package)
    for package in packages:
        if package.name != "uniqbench":
            yield from (os.path.realpath(str(package.locate_file(file))) for file in package.files or ())
