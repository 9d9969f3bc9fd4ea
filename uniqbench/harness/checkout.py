"""Copies a commit or the working tree, with its submodules. The repository is only read.

Each copy is a small repository that borrows the original's objects, so a build can ask git about it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import git
from .builds import BuildError
from .loaded import digest

MAX_UNTRACKED_BYTES = 10**7  # a larger file that git does not track is taken for data, and is not copied


def commit_digest(repository: Path, commit: str, paths: Sequence[str] = ()) -> str:
    """A digest of what copying the commit would give, which depends on the submodules at hand."""
    parts = [git.output(repository, "ls-tree", "--full-tree", commit, "--", *paths)]
    for path, source, wanted in _submodules(repository, commit):
        if source:
            parts += [path, commit_digest(source, wanted)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def copy_commit(repository: Path, commit: str, tree: Path) -> list[str]:
    """Returns a remark on each submodule that stays empty."""
    _init_borrowing(repository, commit, tree)
    # Through the copy's index: `git archive` would leave out what is marked export-ignore.
    settings = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false", f"--work-tree={tree}")
    for step in (("read-tree", commit), ("checkout-index", "--all", "--index")):
        git.output(repository, *settings, *step, GIT_INDEX_FILE=f"{tree}/.git/index")
    remarks = []
    for path, source, wanted in _submodules(repository, commit):
        if source:
            remarks += copy_commit(source, wanted, tree / path)
        elif (repository / path / ".git").exists():
            raise BuildError(f"the submodule {path} lacks commit {wanted[:8]}: fetch it", "")
        else:
            remarks.append(
                f"The submodule {path} is empty, since this clone lacks its commit {wanted[:8]}:"
                " start the build command with `git submodule update --init --recursive`."
            )
    return remarks


def _init_borrowing(repository: Path, commit: str | None, tree: Path) -> None:
    """Makes `tree` a repository with the objects, branches, tags and origin of `repository`."""
    hashing = git.output(repository, "rev-parse", "--show-object-format")
    git.output(tree, "init", "--template=", f"--object-format={hashing}")
    store = tree / ".git"
    (store / "objects/info/alternates").write_bytes(bytes(git.path(repository, "objects")))
    kinds = ("refs/heads", "refs/remotes", "refs/tags")
    if refs := git.output(repository, "for-each-ref", "--format=%(objectname) %(refname)", *kinds):
        (store / "packed-refs").write_bytes(os.fsencode(f"{refs}\n"))
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(git.path(repository, "shallow"), store)
    if origin := git.output(repository, "config", "--default=", "remote.origin.url"):
        git.output(tree, "config", "remote.origin.url", origin)  # submodules' URLs may be relative to it
    if commit:
        git.output(tree, "update-ref", "--no-deref", "HEAD", commit)


def _submodules(repository: Path, commit: str) -> Iterator[tuple[str, Path | None, str]]:
    """For each: its path, a repository at hand that has its commit, and that commit."""
    for entry in git.output(repository, "ls-tree", "-rz", commit).split("\0"):
        if entry.startswith("160000 "):
            about, path = entry.split("\t", 1)
            wanted = about.split()[2]
            sources = (source for source in _clones(repository, path) if git.has(source, wanted))
            yield path, next(sources, None), wanted


def _clones(repository: Path, path: str) -> Iterator[Path]:
    """The likeliest first. git keeps a submodule's repository after it is moved or removed."""
    if (repository / path / ".git").exists():
        yield repository / path
    shared = repository / git.output(repository, "rev-parse", "--git-common-dir") / "modules"
    for modules in dict.fromkeys([git.path(repository, "modules"), shared]):
        yield from (objects.parent for objects in modules.glob("**/objects"))


class WorkingTree(NamedTuple):
    """The files that git does not ignore, so that no earlier build comes along."""

    root: Path
    files: list[Path]
    repositories: list[Path]
    left_out: list[Path]
    """Untracked files that are hidden or large, such as `.env` or a data set."""

    @classmethod
    def scan(cls, root: Path, paths: Sequence[str] = ()) -> WorkingTree:
        tree = cls(root, [], [], [])
        tree._add(root, paths)
        return tree

    def _add(self, repository: Path, paths: Sequence[str]) -> None:
        self.repositories.append(repository)
        untracked = set(git.files(repository, "--others", "--exclude-standard", "--", *paths))
        for file in sorted(untracked.union(git.files(repository, "--", *paths))):
            hidden = any(part.startswith(".") for part in file.relative_to(repository).parts)
            if file in untracked and (hidden or file.lstat().st_size > MAX_UNTRACKED_BYTES):
                self.left_out.append(file)
            elif file.is_symlink() or file.is_file():
                self.files.append(file)
            elif (file / ".git").exists():
                self._add(file, ())

    def digest(self) -> str:
        listing = [
            (file.relative_to(self.root), os.readlink(file) if file.is_symlink() else digest(file))
            for file in self.files
        ]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()

    def copy(self, tree: Path) -> list[str]:
        """Returns a remark if files were left out."""
        for file in self.files:
            target = tree / file.relative_to(self.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, target, follow_symlinks=False)
        now = time.time()
        for repository in self.repositories:
            copy, (head, _) = tree / repository.relative_to(self.root), git.head(repository)
            copy.mkdir(parents=True, exist_ok=True)
            _init_borrowing(repository, head.hash if head else None, copy)
            index = git.path(repository, "index")
            for part in filter(Path.exists, (index, *index.parent.glob("sharedindex.*"))):
                shutil.copy(part, copy / ".git")
            # Tracked files become the newest, or make would keep an earlier build that git does not ignore.
            for file in git.files(copy):
                with contextlib.suppress(FileNotFoundError):
                    os.utime(file, (now, now), follow_symlinks=False)
            git.output(copy, "update-index", "-q", "--unmerged", "--refresh")
        names = ", ".join(str(file.relative_to(self.root)) for file in self.left_out[:5])
        remark = f"Untracked files that are hidden or large were not copied ({names}): `git add` any needed."
        return [remark] if names else []
