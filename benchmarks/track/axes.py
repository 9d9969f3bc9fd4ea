"""What a history runs along: a repository's commits, a library's releases, or interpreters."""

from __future__ import annotations

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from uniqbench.harness import candidates, git, loaded, machine, revisions
from uniqbench.harness.candidates import Candidate
from uniqbench.impls.loading.spec import is_function

from .settings import DEFAULT_DEPTH, TrackSettings


class Point(NamedTuple):
    id: str
    """A full hash, a version or an interpreter."""
    label: str
    subject: str
    date: str | None = None


class Axis(NamedTuple):
    name: str
    points: list[Point]
    """Oldest first."""
    build: Callable[[Point], Candidate]
    """Builds or installs a point's code. Raises BuildError."""
    root: Path | None = None
    contents: Callable[[Point], str] | None = None
    """A digest of what a point is built from. None if that cannot be known, so that no result is reused."""


def commits(settings: TrackSettings, span: str | None) -> Axis:
    """The first parents in the git range `span`, after the commit that it starts from."""
    spec = settings.spec
    if not (root := candidates.repository_of(spec)):
        where = f"a git repository that holds {spec}" if is_function(spec) else "a checkout of uniqbench"
        raise ValueError(f"tracking commits needs {where}; for a library, pass --release or --python")
    try:
        depth = () if span else (f"--max-count={DEFAULT_DEPTH}",)
        found = git.log(root, "--first-parent", *depth, "--end-of-options", span or "HEAD")
    except git.GitError as error:
        raise ValueError(f"{span or 'HEAD'} is not a range of commits in {root}: {error}") from None
    if not found:
        raise ValueError(f"the range {span} holds no commit; write it as OLD..NEW")
    if span:  # the oldest commit's parent, without which that commit could not be blamed
        found += git.log(root, "--first-parent", "--max-count=2", found[-1].hash)[1:]
    points = [Point(c.hash, c.hash[:8], c.subject, c.date) for c in reversed(found)]

    def build(point: Point) -> Candidate:
        return replace(candidates.resolve(f"{spec}@{point.id}", settings.build, settings.python), label=spec)

    return Axis("commit", points, build, root, lambda point: revisions.contents(root, point.id))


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
        return replace(installed, packages=str(revisions.packages_of(folder)))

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
