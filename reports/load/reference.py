"""The folder of committed reference results, and how a run gets into it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import uniqbench
from uniqbench.harness.formats import store
from uniqbench.harness.machine import slug

from .collection import Collection


def checkout() -> Path | None:
    """The checkout that this code runs from or, for an installed copy, the one that is the current folder."""
    candidates = (Path(uniqbench.__file__).resolve().parent.parent, Path.cwd())
    return next(
        (root for root in candidates if (root / "uniqbench").is_dir() and (root / "asv.conf.json").is_file()),
        None,
    )


def stored() -> Path:
    """The folder of reference results: the checkout's, or else the copy that a wheel installs."""
    return (checkout() or Path(uniqbench.__file__).parent) / "results"


def sources() -> list[Path]:
    """The reference results, then the checkout's own asv results."""
    root = checkout()
    folders = [stored(), root / ".asv" / "results"] if root else [stored()]
    return [folder for folder in folders if folder.is_dir()]


def is_reference(path: Path) -> bool:
    """Whether a file or folder is among the reference results."""
    return path.resolve().is_relative_to(stored().resolve())


def keep(collection: Collection, folder: Path) -> Iterator[Path]:
    """Copies results into `folder` under names that tell them apart, and yields each file written."""
    for run in {run.path: run for run in collection.runs()}.values():
        text = store.to_json(run.document)
        name = f"{run.kind}-{run.time:%Y%m%d}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.json"
        yield _written(folder / slug(run.setup.hardware) / name, text)
    log = collection.git_log()
    for path, snapshot in collection.snapshots.items():
        # asv ignores the added subject, which outlives a rebase or a shallow clone.
        document = json.loads(path.read_bytes()) | {"subject": log.get(snapshot.commit, snapshot.subject)}
        yield _written(folder / "asv" / path.parent.name / path.name, store.to_json(document))
    for machine in dict.fromkeys(path.parent for path in collection.snapshots):
        for name in (f"{machine.name}/machine.json", "benchmarks.json"):
            if (machine.parent / name).is_file():
                yield _written(folder / "asv" / name, (machine.parent / name).read_text(encoding="utf-8"))


def _written(path: Path, text: str) -> Path:
    store.write_text(path, text)
    return path
