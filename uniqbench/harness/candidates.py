"""A candidate is an implementation under test: its SPEC, the revision of its code, and its interpreter."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uniqbench.impls import registry
from uniqbench.impls.loading import spec as specs
from uniqbench.impls.loading.signatures import STYLES
from uniqbench.impls.registry import UnknownImplementationError

from . import adapters, builds, git, loaded, revisions
from .formats.documents import Files
from .machine import INSTALLED_ROOT, own_repository
from .ownership import Ownership

_FORMS = (r"(.+?:[\w.+=-]+)(?:@(.*))?", r"([\w-]+)@(.*)")  # a path may hold an @, and so may a revision
_OUR_CODE = ("impls", "uniqbench/_api.py", "CMakeLists.txt")
_OUR_BUILD = (
    "if [ -f CMakeLists.txt ]; then cmake -S . -B build/native -G Ninja"
    ' -DPython_EXECUTABLE="$(command -v python)" && cmake --build build/native; fi'
)
"""In the Makefile's folder, so that ccache serves both."""


@dataclass(frozen=True)
class Candidate:
    """Plain data, since it is sent to children under other interpreters."""

    spec: str
    label: str
    """As the user wrote it, with any revision."""
    python: str = sys.executable
    packages: str | None = None
    """A folder of packages that come before the interpreter's own and the user's: a library's release."""
    root: str | None = None
    """The repository that its code belongs to."""
    export: str | None = None
    """Where `revisions.export` put that code, unless it runs in place."""
    commit: str | None = None
    subject: str | None = None
    dirty: bool | None = None
    build: str | None = None
    """The user's command that built the export."""
    adapter: bool = False
    """Whether the SPEC's file is today's copy, which runs against the export's code."""
    file: str | None = None
    """The SPEC's file in the export, from the top of the repository. None if it is not there."""

    @property
    def top_folder(self) -> Path:
        """The folder that its files are named from."""
        return Path(self.export, "tree") if self.export else Path(self.root or Path.cwd())

    def about(self) -> dict[str, Any]:
        return {"spec": self.label, "commit": self.commit, "subject": self.subject, "dirty": self.dirty}

    def frameworks(self, device: str, style: str) -> list[str]:
        """What it will probably import, for a fork server to preload. A wrong guess costs only time."""
        if registry.is_built_in(self.spec):
            backend = registry.get(self.spec).backends.get(device)
            return [backend.library, *backend.requires] if backend else []
        return [STYLES["numpy" if self.spec.startswith(("numpy:", "cupy:")) else style].libraries[device]]


def parse(text: str) -> tuple[str, str | None]:
    """The SPEC and the revision, if any, in `SPEC@REVISION`."""
    for form in _FORMS:
        if match := re.fullmatch(form, text, re.DOTALL):
            return match[1], match[2]
    return text, None


def declare(text: str, conventions: Iterable[str]) -> str:
    """`SPEC[@REVISION]`, with the conventions written into it if it names a function."""
    spec = parse(text)[0]
    return text.replace(spec, "+".join((spec, *conventions)), 1) if specs.is_function(spec) else text


def resolve(
    text: str,
    build: str | None = None,
    python: str | None = None,
    in_place: bool = True,
    adapter: bool = False,
) -> Candidate:
    """Finds, exports and builds the code of `SPEC[@REVISION]`. Raises a ValueError that names the cause.

    With `build`, a function in the working tree is built in a copy too, so no file of the user's changes.
    Unless `in_place`, a built-in name stands for the code of the uniqbench checkout that the user is in.
    `adapter` treats the SPEC's file as one even if git tracks it.
    """
    spec, revision = parse(text)
    candidate = Candidate(spec, text, _interpreter(python))
    file, ours = file_of(spec), registry.is_built_in(spec)
    copied = revision is not None or bool(build and specs.is_function(spec))
    root = git.root_of(file.parent) if file and not copied else repository_of(spec, adapter, strict=copied)
    if root is None and copied:
        where = "a checkout of uniqbench" if ours else f"a git repository that holds {spec.partition(':')[0]}"
        raise UnknownImplementationError(
            f"{text}: {'--build' if revision is None else 'a revision'} needs {where}"
        )
    if ours and revision is None and in_place:
        root = own_repository()
    if root is None or (revision is None and not ours and not build and not file):
        return candidate  # it is installed from elsewhere, so the commit here would say nothing of it
    library = ours and registry.get(spec).origin == "library"
    if revision is None and library and root == INSTALLED_ROOT:
        return candidate
    commit, dirty = git.head(root) if revision is None else (git.commit(root, revision), False)
    candidate = replace(candidate, root=str(root), dirty=dirty)
    if revision is not None or (root != INSTALLED_ROOT if ours else build):
        at = commit.hash if commit and revision else None
        if library:  # its adapter is plain Python
            folder = revisions.export(root, at, None, _OUR_CODE)
        else:
            adapter = adapters.is_adapter(file, adapter)
            candidate = replace(candidate, build=None if ours else build, adapter=adapter)
            if file and file.is_relative_to(root):
                name = str(file.relative_to(root))
                candidate = replace(candidate, file=name if adapter else _name_at(root, at, name))
            overlay = adapters.files_in(root, file) if adapter else []
            folder = export(root, at, build, candidate.python, ours, overlay)
        candidate = replace(candidate, export=str(folder))
    return replace(candidate, commit=commit.hash, subject=commit.subject) if commit else candidate


def _name_at(root: Path, commit: str | None, name: str) -> str:
    """The path that a tracked file had at the commit."""
    if commit is None or git.has(root, f"{commit}:{name}"):
        return name
    return next((old for old in git.former_names(root, name) if git.has(root, f"{commit}:{old}")), name)


def export(
    root: Path,
    commit: str | None,
    build: str | None,
    python: str = sys.executable,
    ours: bool = False,
    adapter: Sequence[Path] = (),
) -> Path:
    """`revisions.export`, with `build` run where the user stands, or with uniqbench's own build if `ours`."""
    if ours:
        return revisions.export(root, commit, builds.Build(_OUR_BUILD, python), _OUR_CODE)
    here = Path.cwd().relative_to(root) if Path.cwd().is_relative_to(root) else "."
    command = builds.Build(build, python, str(here)) if build else None
    return revisions.export(root, commit, command, adapter=adapter)


def is_checkout(root: Path) -> bool:
    """Whether the folder holds uniqbench's own sources."""
    return all((root / path).exists() for path in _OUR_CODE[:2])


def repository_of(spec: str, adapter: bool = False, strict: bool = False) -> Path | None:
    """A tracked file's repository, uniqbench's for a built-in name, and otherwise the current one.

    See `adapters.is_adapter` for `adapter`, and `git.root_of` for `strict`.
    """
    if file := file_of(spec):
        holder = git.root_of(file.parent, strict and not adapter)
        return (git.root_of(Path.cwd(), strict) or holder) if adapters.is_adapter(file, adapter) else holder
    root = git.root_of(Path.cwd(), strict and not registry.is_built_in(spec))
    if not registry.is_built_in(spec) or (root and is_checkout(root)):
        return root
    return own_repository()


def file_of(spec: str) -> Path | None:
    source = specs.split(spec)[0] if specs.is_function(spec) else ""
    return Path(source).expanduser().resolve() if specs.is_file(source) else None


def _interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    if not (found := shutil.which(os.path.expanduser(python))):
        raise ValueError(f"{python}: no such interpreter; name an executable, such as .venv/bin/python")
    return os.path.abspath(found)  # following the link would leave its virtual environment


def stale_install(candidate: Candidate, files: Files) -> str | None:
    """A remark if it ran an installed module, as plain Python would, that differs from the repository's."""
    installed = {name.partition("/")[2]: files[name] for name in files if name.startswith("site-packages/")}
    root = installed and not (candidate.export or candidate.packages) and repository_of(candidate.spec)
    if not root or registry.is_built_in(candidate.spec):
        return None
    for folder in map(Path, Ownership(root, root).source_folders("")):
        for name, digest in installed.items():
            if name.endswith(".py") and (folder / name).is_file() and loaded.digest(folder / name) != digest:
                return (
                    f"ran the installed {name}, not {(folder / name).relative_to(root)}, which differs:"
                    " for that, install it with pip install -e, or pass --build 'pip install .'"
                )
    return None


def users_commit(own: Iterable[Candidate]) -> dict[str, Any]:
    """For a result's provenance: the commit of the user's first candidate, or else of their repository."""
    if first := next((candidate for candidate in own if candidate.commit), None):
        return {"commit": first.commit, "dirty": first.dirty}
    commit, dirty = git.head(git.root_of(Path.cwd()))
    return {"commit": commit.hash, "dirty": dirty} if commit else {}
