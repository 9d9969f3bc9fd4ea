"""Exports a revision of a repository, and builds it. The repository is only read.

A build depends on compilers, flags and headers that cannot all be known, so none outlives its run.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import functools
import hashlib
import itertools
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import git
from .loaded import digest
from .machine import cache_folder

_PACKAGE_FOLDERS = """
import pathlib, sys
print(*(p for p in sys.path if p and any(pathlib.Path(p).glob("*.dist-info"))), sep="\\n")
"""
_KEPT, _KEPT_SECONDS = 16, 3600  # on a full disk, the latest exports stay, and any used this recently
_FULL_DISK = 0.2  # with less than this share free
_last_used: dict[Path, float] = {}
"""The finished exports of this run."""
_failures: dict[Path, BuildError] = {}
"""The builds that have failed in this run, which are not tried again."""


class BuildError(ValueError):
    """A build command failed. `log` is the end of what it printed."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(f"{message}\n{log[-2000:]}".strip())
        self.reason, self.log = message, log


class Build(NamedTuple):
    command: str
    """For the shell."""
    python: str
    """What `python` and `pip` stand for in it. They install into the export, never into this interpreter."""
    folder: str = "."
    """Where it runs, from the top of the repository."""


def export(root: Path, commit: str | None, build: Build | None = None, paths: Sequence[str] = ()) -> Path:
    """A folder whose `tree` holds the commit's files, or else the working tree's, and whose `env` holds what
    `build` installed. Equal contents share one in a run; only `paths` count, if any are given.
    """
    if commit is not None:
        return _prepare(contents(root, commit, paths), build, lambda tree: _check_out(root, commit, tree))
    files = list(_working_files(root, paths))
    listing = repr([(file.relative_to(root), _digest(file)) for file in files])
    return _prepare(listing, build, lambda tree: _copy(files, root, tree))


def contents(root: Path, commit: str, paths: Sequence[str] = ()) -> str:
    """A digest of what exporting the commit would give, which depends on the submodules at hand."""
    parts = [git.output(root, "ls-tree", "--full-tree", commit, "--", *paths)]
    for path, source, wanted in _submodules(root, commit):
        with contextlib.suppress(git.GitError):  # the export will report it
            parts += [path, contents(source, wanted)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def install(requirement: str, python: str) -> Path:
    """A folder whose `env` holds that release of a package, with the dependencies that `python` lacks."""
    pip, wheel = f"pip install --disable-pip-version-check {shlex.quote(requirement)}", Path(requirement)
    build = Build(f"{pip} --no-deps --ignore-installed && {pip}", python)
    return _prepare(_digest(wheel) if wheel.is_file() else "", build, lambda tree: None)


def start_run() -> None:
    """For a process that makes several runs: whatever is asked for next is built again."""
    _last_used.clear()
    _failures.clear()


def exports_folder() -> Path:
    return cache_folder() / "revisions"


def packages_of(folder: Path | str) -> Path | None:
    """Where an export's build installed its packages."""
    return next(Path(folder).glob("env/lib/python*/site-packages"), None)


def _prepare(listing: str, build: Build | None, fill: Callable[[Path], None]) -> Path:
    folder = _reserve(exports_folder()) / hashlib.sha256(ascii((listing, build)).encode()).hexdigest()[:20]
    if folder in _failures:
        raise _failures[folder]
    if folder not in _last_used:
        shutil.rmtree(folder, ignore_errors=True)  # of an earlier run, or of an interrupted build
        (folder / "tree").mkdir(parents=True)
        fill(folder / "tree")
        if build:  # in its final place, since builds record absolute paths
            _build(folder, build)
    _last_used[folder] = time.monotonic()
    for old in sorted(_last_used, key=_last_used.__getitem__)[:-_KEPT]:
        disk = shutil.disk_usage(folder)
        if time.monotonic() - _last_used[old] > _KEPT_SECONDS and disk.free < _FULL_DISK * disk.total:
            del _last_used[old]
            shutil.rmtree(old, ignore_errors=True)
    return folder


@functools.cache
def _reserve(parent: Path) -> Path:
    """A folder that is this process's until it ends.

    It has the lowest free number, so builds usually get the same path in each run. They can then be
    compared, and a compiler's cache can serve them.
    """
    parent.mkdir(parents=True, exist_ok=True)
    with (parent / "lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for other in parent.glob("*/"):  # an unlocked one was left by a run that was killed
            with contextlib.suppress(OSError), (other / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(other, ignore_errors=True)
        folder = next(parent / str(n) for n in itertools.count() if not (parent / str(n)).exists())
        folder.mkdir()
        fcntl.flock(os.open(folder / "lock", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
    atexit.register(_release, folder)
    return folder.resolve()


def _release(folder: Path) -> None:
    """Leaves the lock, so that no other process takes the folder while it is being emptied."""
    for finished in folder.glob("*/"):
        shutil.rmtree(finished, ignore_errors=True)


def _check_out(repository: Path, commit: str, tree: Path) -> None:
    """Through an index of our own: `git archive` would leave out what is marked export-ignore."""
    with tempfile.TemporaryDirectory() as scratch:
        for step in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={tree}/")):
            settings = (
                "-c",
                "core.sparseCheckout=false",
                "-c",
                "core.splitIndex=false",
                f"--work-tree={tree}",
            )
            git.output(repository, *settings, *step, GIT_INDEX_FILE=f"{scratch}/index")
    for path, source, wanted in _submodules(repository, commit):
        try:
            _check_out(source, wanted, tree / path)
        except git.GitError as error:
            raise BuildError(
                f"the submodule {path} lacks commit {wanted[:8]}: fetch it", str(error)
            ) from None


def _submodules(repository: Path, commit: str) -> Iterator[tuple[str, Path, str]]:
    """The path, repository and commit of each. One that was never initialised is left out."""
    for entry in git.output(repository, "ls-tree", "-rz", commit).split("\0"):
        if entry.startswith("160000 "):
            about, path = entry.split("\t", 1)
            stored = repository / git.output(repository, "rev-parse", "--git-path", f"modules/{path}")
            if (checked_out := (repository / path / ".git").exists()) or stored.is_dir():
                yield path, repository / path if checked_out else stored, about.split()[2]


def _working_files(root: Path, paths: Sequence[str]) -> Iterator[Path]:
    """Those that git does not ignore, so that no earlier build comes along."""
    listed = git.output(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths)
    for file in (root / name for name in sorted(set(listed.split("\0"))) if name):
        if file.is_symlink() or file.is_file():
            yield file
        elif (file / ".git").exists():
            yield from _working_files(file, ())


def _digest(file: Path) -> str:
    return os.readlink(file) if file.is_symlink() else digest(file)


def _copy(files: Sequence[Path], root: Path, tree: Path) -> None:
    for file in files:
        (tree / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, tree / file.relative_to(root), follow_symlinks=False)
    # Tracked files become the newest, or make would keep an earlier build that git does not ignore.
    now = time.time()
    for name in git.output(root, "ls-files", "-z", "--recurse-submodules").split("\0"):
        with contextlib.suppress(FileNotFoundError):
            os.utime(tree / name, (now, now), follow_symlinks=False)


def _build(folder: Path, build: Build) -> None:
    borrowed = subprocess.check_output([build.python, "-P", "-c", _PACKAGE_FOLDERS], text=True)
    env, tree = folder / "env", folder / "tree"
    subprocess.run([build.python, "-m", "venv", "--without-pip", env], check=True, capture_output=True)
    # Plain paths, so that their own .pth files, which may lead to the working tree, stay unread.
    (packages_of(folder) / "borrowed.pth").write_text(borrowed)  # type: ignore[operator]
    for name in ("pip", "pip3"):
        (env / "bin" / name).write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        (env / "bin" / name).chmod(0o755)
    tools = (env / "bin", Path(build.python).parent, Path(sys.executable).parent, os.environ.get("PATH", ""))
    where = tree / build.folder if (tree / build.folder).is_dir() else tree
    variables = {
        "PATH": os.pathsep.join(map(str, tools)),
        "PWD": str(where),
        "VIRTUAL_ENV": str(env),
        "TORCH_EXTENSIONS_DIR": str(env / "torch_extensions"),
        "GIT_CEILING_DIRECTORIES": str(folder),
    }
    with (folder / "build.log").open("w+", errors="replace") as log:
        status = subprocess.call(
            build.command,
            shell=True,
            cwd=where,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        if status:
            log.seek(0)
            text = log.read().replace(f"{tree}/", "")[-(2**14) :]
            _failures[folder] = BuildError(f"`{build.command}` exited with status {status}", text)
            raise _failures[folder]
