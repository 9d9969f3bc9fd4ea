"""What a history runs along: a repository's commits, a library's releases, or interpreters."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uniqbench.harness import adapters, candidates, checkout, git, loaded, machine, revisions
from uniqbench.harness.builds import packages_of
from uniqbench.harness.candidates import Candidate
from uniqbench.impls.loading.spec import is_function

from .settings import DEFAULT_DEPTH, TrackSettings


class Point(NamedTuple):
    id: str
    """A full hash, a version or an interpreter."""
    label: str
    subject: str
    date: str | None = None

    @classmethod
    def of_commit(cls, commit: git.LogEntry) -> Point:
        return cls(commit.hash, commit.hash[:8], commit.subject, commit.date)


class Axis(NamedTuple):
    name: str
    points: list[Point]
    """Oldest first."""
    build: Callable[[Point], Candidate]
    """Builds or installs a point's code. Raises BuildError."""
    root: Path | None = None
    contents: Callable[[Point], str] | None = None
    """A digest of what a point is built from. None if that cannot be known, so that no result is reused."""
    remarks: Sequence[str] = ()
    """For the user, before the run starts."""


def commits(
    settings: TrackSettings, span: str | None, paths: Sequence[str] = (), adapter: bool = False
) -> Axis:
    """The first parents in the git range `span` that touch `paths`, after the commit that it starts from.

    With `adapter`, today's copy of the SPEC's file is used even if git tracks it.
    """
    spec, file = settings.spec, candidates.file_of(settings.spec)
    if adapter and not (file and file.is_file()):
        raise ValueError(f"--adapter needs a SPEC whose file exists, as in adapter.py:unique; not {spec}")
    if not (root := candidates.repository_of(spec, adapter, strict=True)):
        where = f"the git repository of {spec}" if is_function(spec) else "a checkout of uniqbench"
        raise ValueError(f"to track commits, run this in {where}; for a library, pass --release or --python")
    points = [Point.of_commit(commit) for commit in reversed(_log(root, span, paths))]
    adapter, remarks = adapters.is_adapter(file, adapter), []
    if adapter:
        remarks.append(f"{spec} is an adapter: today's copy runs against each commit of {root}")
    elif file and git.root_of(Path.cwd()) not in (root, None):
        remarks.append(f"Tracking {root}, which holds {spec}. For the repository here, pass --adapter")
    if (hint := git.shallow_hint(root)) and not git.has(root, f"{points[0].id}^"):
        remarks.append(f"The history stops at {points[0].label}{hint}")
    adapter_digests = "".join(map(loaded.digest, adapters.files_in(root, file) if adapter else ()))

    def build(point: Point) -> Candidate:
        built = candidates.resolve(f"{spec}@{point.id}", settings.build, settings.python, adapter=adapter)
        return replace(built, label=spec)

    def contents(point: Point) -> str:
        return checkout.commit_digest(root, point.id) + adapter_digests

    return Axis("commit", points, build, root, contents, remarks)


def _log(root: Path, span: str | None, paths: Sequence[str]) -> list[git.LogEntry]:
    """Newest first. As in `git log`, `paths` start from the current folder."""
    here = Path.cwd() if git.root_of(Path.cwd()) == root else root
    depth = () if span else (f"--max-count={DEFAULT_DEPTH}",)
    arguments = ("--first-parent", *depth, "--end-of-options", span or "HEAD")
    try:
        whole = git.log(root, *arguments)
    except git.GitError as error:
        raise ValueError(
            f"{span or 'HEAD'} is not a range of commits in {root}: {error}{git.shallow_hint(root)}"
        ) from None
    if not whole:
        raise ValueError(f"the range {span} holds no commit; write it as OLD..NEW")
    names = {os.path.relpath(here / path, root) for path in paths if (here / path).exists()}
    names.update([old for name in names if (root / name).is_file() for old in git.former_names(root, name)])
    while True:
        found = git.log(here, *arguments, paths=[*paths, *_pathspecs(names)])
        oldest = found[-1] if found and not span else whole[-1]
        if not (former := _moved_into(root, names, oldest.hash)):
            break
        names |= former
    if not found:
        raise ValueError(f"no commit in {span or 'the history'} touches {', '.join(paths)}")
    # The commit before the range, without which the oldest one could not be blamed.
    return found + (git.log(root, "--first-parent", "--max-count=2", whole[-1].hash)[1:] if span else [])


def _moved_into(root: Path, names: set[str], since: str) -> set[str]:
    """Where files were moved to these paths from: each old path, or its whole folder if that is gone."""

    def is_covered(path: str) -> bool:
        return any(Path(path).is_relative_to(name) for name in names)

    renames = git.renames(root, since, _pathspecs(names)) if names else []
    sources = [Path(old) for old, new in renames if is_covered(new) and not is_covered(old)]
    return {str(old if git.has(root, f"HEAD:./{old.parent}/") else old.parent) for old in sources}


def _pathspecs(names: set[str]) -> list[str]:
    return [f":(top,literal){'' if name == '.' else name}" for name in sorted(names)]


def releases(settings: TrackSettings, versions: Sequence[str]) -> Axis:
    """Each is a version of the SPEC's own package, a requirement such as `numpy==2.1.3`, or a wheel."""
    installed = candidates.resolve(settings.spec, None, settings.python)
    package = settings.spec.partition(":")[0].partition(".")[0]
    requirements, points = {}, list[Point]()
    for text in dict.fromkeys(versions):
        if text.endswith((".whl", ".tar.gz")):
            if not Path(text).is_file():
                raise ValueError(f"{text}: no such file")
            name, version = Path(text).name.removesuffix(".tar.gz").split("-")[:2]
            version = version if all(point.id != version for point in points) else text
            requirements[version] = str(Path(text).resolve())
        else:
            name, _, version = text.rpartition("==")
            if not name and candidates.file_of(settings.spec):
                raise ValueError(f"say which package has the release {text}: --release PACKAGE=={text}")
            name = name or machine.distribution_of(package)
            requirements[version] = f"{name}=={version}"
        points.append(Point(version, version, f"{name} {version}"))

    def build(point: Point) -> Candidate:
        folder = revisions.install(requirements[point.id], installed.python)
        return replace(installed, packages=str(packages_of(folder)))

    def contents(point: Point) -> str:
        wheel = Path(requirements[point.id])
        return loaded.digest(wheel) if wheel.is_file() else requirements[point.id]

    return Axis("release", points, build, None, contents)


def interpreters(settings: TrackSettings, pythons: Sequence[str]) -> Axis:
    found = {python: candidates.resolve(settings.spec, None, python) for python in pythons}
    points = [Point(python, python, _version(candidate.python)) for python, candidate in found.items()]
    return Axis(
        "interpreter", points, lambda point: candidates.resolve(settings.spec, settings.build, point.id)
    )


def _version(python: str) -> str:
    return subprocess.run([python, "--version"], capture_output=True, text=True, check=False).stdout.strip()
