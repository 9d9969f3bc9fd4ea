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
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from . import builds, checkout, git
from .builds import Build, BuildError
from .loaded import digest
from .machine import cache_folder

_KEPT, _KEPT_SECONDS = 16, 3600  # on a full disk, the latest exports stay, and any used this recently
_FULL_DISK = 0.2  # with less than this share free
_last_used: dict[Path, float] = {}
"""The finished exports of this run."""
_failures: dict[Path, BuildError] = {}
"""The builds that have failed in this run, which are not tried again."""
_first_commit: dict[Path, str | None] = {}
"""The commit for which each export was first asked."""


def export(
    root: Path,
    commit: str | None,
    build: Build | None = None,
    paths: Sequence[str] = (),
    adapter: Sequence[Path] = (),
) -> Path:
    """A folder whose `tree` holds the commit's files, or else the working tree's, and whose `env` holds what
    `build` installed. Equal contents share one in a run; only `paths` count, if any are given.

    `adapter` lists files of the working tree that are laid over the copy once it is built.
    """
    copy: Callable[[Path], list[str]]
    if commit is None:
        working_tree = checkout.WorkingTree.scan(root, paths)
        listing, copy = working_tree.digest(), working_tree.copy
    else:
        commit = git.commit(root, commit).hash
        listing = checkout.commit_digest(root, commit, paths)
        copy = functools.partial(checkout.copy_commit, root, commit)

    def fill(folder: Path) -> None:
        remarks = copy(folder / "tree")
        targets = {file: folder / "tree" / file.relative_to(root) for file in adapter}
        committed = set(filter(Path.exists, targets.values()))
        if build:  # in its final place, since builds record absolute paths
            builds.run(build, folder, root, remarks)
        for file, target in targets.items():
            if target in committed or not target.exists():  # one that the build generates is the commit's own
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)  # it may be a link that leads out of the copy
                shutil.copy(file, target)

    key = listing, build, [(file, digest(file)) for file in adapter]
    folder = _folder_for(key)
    # A build that asks git, as for a version number, may differ between commits with the same files.
    is_first = _first_commit.setdefault(folder, commit) == commit
    if not is_first and not paths and (folder / builds.GIT_TRACE).exists():
        folder = _folder_for((key, commit))
    return _prepare(folder, fill)


def install(requirement: str, python: str) -> Path:
    """A folder whose `env` holds that release of a package, with the dependencies that `python` lacks."""
    pip, wheel = f"pip install --disable-pip-version-check {shlex.quote(requirement)}", Path(requirement)
    build = Build(f"PIP_IGNORE_INSTALLED=1 {pip} --no-deps && {pip}", python)
    key = build, digest(wheel) if wheel.is_file() else None
    return _prepare(_folder_for(key), lambda folder: builds.run(build, folder, None))


def start_run() -> None:
    """For a process that makes several runs: whatever is asked for next is built again."""
    _last_used.clear()
    _failures.clear()
    _first_commit.clear()


def exports_folder() -> Path:
    return cache_folder() / "revisions"


def _folder_for(key: object) -> Path:
    return _reserve(exports_folder()) / hashlib.sha256(ascii(key).encode()).hexdigest()[:20]


def _prepare(folder: Path, fill: Callable[[Path], None]) -> Path:
    if folder in _failures:
        raise _failures[folder]
    if folder not in _last_used:
        shutil.rmtree(folder, ignore_errors=True)  # of an earlier run, or of an interrupted build
        (folder / "tree").mkdir(parents=True)
        try:
            fill(folder)
        except BuildError as error:
            _failures[folder] = error
            raise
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
