"""The one way that git is run. No command takes a lock in the user's repository, or changes it."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class GitError(ValueError):
    """git failed or is missing. The message is what it said."""


class LogEntry(NamedTuple):
    hash: str
    date: str
    subject: str


def environment() -> dict[str, str]:
    """This process's variables, less those that a git hook exports to name its own repository."""
    of_hooks = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    return {name: value for name, value in os.environ.items() if name not in of_hooks}


def output(folder: Path | str, *arguments: str, **variables: str) -> str:
    """What `git ARGUMENTS` prints in `folder`, without the last line break."""
    command = ["git", "--no-optional-locks", "-C", str(folder)]
    if "modules" in Path(folder).parts and Path(folder, "HEAD").is_file():
        command += ["--git-dir=.", "--work-tree=."]  # a stored submodule's own working tree may be gone
    variables = environment() | {"LANGUAGE": "en"} | variables
    try:
        done = subprocess.run([*command, *arguments], env=variables, capture_output=True, check=False)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        lines = os.fsdecode(done.stderr).strip().splitlines() or [""]
        remedy = f"; if you trust its owner, run {lines[-1].strip()}" if "safe.directory" in lines[-1] else ""
        raise GitError(lines[0].removeprefix("fatal: ") + remedy)
    return os.fsdecode(done.stdout).removesuffix("\n")


def root_of(place: Path, strict: bool = False) -> Path | None:
    """The top folder of the working tree that holds `place`, which need not exist.

    If git is missing or refuses the repository, `strict` raises GitError in place of returning None.
    """
    folder = next(each for each in (place, *place.parents) if each.is_dir())
    try:
        return Path(output(folder, "rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        if strict and not str(error).startswith("not a git repository"):
            raise
        return None


def path(root: Path, name: str) -> Path:
    """Where the repository keeps one of git's own files, such as `index`."""
    return (root / output(root, "rev-parse", "--git-path", name)).resolve()


def files(folder: Path, *arguments: str) -> list[Path]:
    """Those that `git ls-files ARGUMENTS` lists."""
    return [folder / name for name in output(folder, "ls-files", "-z", *arguments).split("\0") if name]


def has(root: Path, name: str) -> bool:
    """Whether there is such an object: a hash, or `REVISION:PATH`."""
    with contextlib.suppress(GitError):
        output(root, "cat-file", "-e", name)
        return True
    return False


def log(folder: Path, *arguments: str, paths: Sequence[str] = ()) -> list[LogEntry]:
    """The commits that `git log ARGUMENTS -- PATHS` lists."""
    layout = ("-z", "--no-show-signature", "--format=%H %cI %s")
    text = output(folder, "log", *layout, *arguments, "--", *paths)
    return [LogEntry(*entry.split(" ", 2)) for entry in text.split("\0") if entry]


def shallow_hint(root: Path) -> str:
    """The end of a message about commits that cannot be found. Empty unless the clone is shallow."""
    if not path(root, "shallow").exists():
        return ""
    return "; this clone is shallow: run `git fetch --unshallow --tags`, or check out with fetch-depth: 0"


def former_names(root: Path, name: str) -> list[str]:
    """The paths that a tracked file had before, newest first. A rename that is only staged counts too."""
    names: list[str] = []
    before, change = "HEAD", ["--cached", "HEAD"]
    with contextlib.suppress(GitError):  # the first commit has no parent
        while True:
            if has(root, f"{before}:{name}"):
                added = ("--first-parent", "--no-renames", "--root", "--diff-filter=A", "-s", "-1", before)
                commit = log(root, *added, paths=[f":(literal){name}"])[0].hash
                before, change = f"{commit}^", [f"{commit}^", commit]
            if not (source := _renamed_from(root, change, name)):
                break
            names.append(name := source)
    return names


def renames(root: Path, since: str, paths: Sequence[str]) -> list[tuple[str, str]]:
    """Each old and new path that was renamed in a commit that touches `paths`, from HEAD back to `since`."""
    listing = ("-z", "--format=", "--name-status", "--full-diff", "--find-renames", "--diff-filter=R")
    commits = ("--first-parent", "--no-show-signature", "HEAD", since, "--not", f"{since}^@")
    fields = output(root, "log", *listing, *commits, "--", *paths).split("\0")[:-1]
    return list(zip(fields[1::3], fields[2::3], strict=True))


def _renamed_from(root: Path, change: Sequence[str], name: str) -> str | None:
    """The file's path before this change, if the change moved it.

    A kernel is often rewritten as it is moved, so a slight likeness or the same file name is enough.
    """

    def listed(*options: str) -> list[str]:
        return output(root, "diff", "-z", *options, *change, "--").split("\0")[:-1]

    fields = listed("--name-status", "--find-renames=20%", "--diff-filter=R")
    if source := dict(zip(fields[2::3], fields[1::3], strict=True)).get(name):
        return source
    deleted = listed("--name-only", "--no-renames", "--diff-filter=D")
    namesakes = [old for old in deleted if Path(old).name == Path(name).name]
    return namesakes[0] if len(namesakes) == 1 else None


def commit(root: Path, revision: str) -> LogEntry:
    try:
        found = output(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise GitError(f"{root} has no revision {revision!r}{shallow_hint(root)}") from None
    return log(root, "-1", found)[0]


def head(root: Path | None) -> tuple[LogEntry | None, bool | None]:
    """The commit checked out, and whether a tracked file differs from it; both None if there is none."""
    if root:
        with contextlib.suppress(GitError):
            return commit(root, "HEAD"), bool(output(root, "status", "--porcelain", "--untracked-files=no"))
    return None, None
