"""Finds and reads result files. One that cannot be read is named and skipped."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import pandas as pd

from uniqbench.harness import formats
from uniqbench.harness.formats import documents
from uniqbench.impls.contract import DEVICES

from .. import units
from . import asv, changes, history, timings, verdicts
from .machines import METHOD, Setup, anchor, pooled, title

_ASV_BOOKKEEPING = ("machine.json", "benchmarks.json")
_SAME_CELL = ["impl", "device", "op", "mode"]
_SAME_CASE = ["device", "op", "workload", "size", "length", "dim", "outputs", "sorted"]


@dataclass(frozen=True)
class Run:
    """A stored document, or its part that was measured with one number of threads."""

    path: Path
    document: dict[str, Any]
    setup: Setup
    time: datetime
    commit: str
    """Short, with + if the tree had uncommitted edits; empty outside a checkout."""
    table: pd.DataFrame

    @property
    def kind(self) -> str:
        """timings, verdicts, comparison or history."""
        return str(self.document["format"]).removeprefix("uniqbench-")

    @property
    def history(self) -> documents.History:
        """The document, for a run of that kind."""
        return cast(documents.History, self.document)

    def dated(self) -> pd.DataFrame:
        return self.table.assign(commit=self.commit, date=self.time.isoformat())

    def tags(self) -> dict[str, Any]:
        """The devices, operators and workloads that it holds, as the page's filters take them."""
        tags: dict[str, Any] = {
            name: list(dict.fromkeys(["", *self.table.get(name, ())]))
            for name in ("device", "op", "workload")
        }
        if self.kind == "history":
            tags["workload"] = ["", *self.document["workloads"]]
            present = DEVICES if self.setup.hardware.get("gpu") else DEVICES[:1]
            tags["device"] = self.document.get("device") or ["", *present]
        return tags

    def anchor(self, *keys: str) -> str:
        return anchor(
            self.kind, self.time, self.setup.machine, self.document.get("spec"), len(self.table), *keys
        )


@dataclass
class Collection:
    benches: list[Run] = field(default_factory=list)
    validations: list[Run] = field(default_factory=list)
    comparisons: list[Run] = field(default_factory=list)
    histories: list[Run] = field(default_factory=list)
    """Each of these four lists is ordered newest first."""
    snapshots: dict[Path, asv.Snapshot] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.runs() or self.snapshots)

    def runs(self) -> list[Run]:
        return self.histories + self.validations + self.benches + self.comparisons

    def changes(self) -> dict[Setup, pd.DataFrame]:
        groups = by_setup(self.comparisons)
        return {setup: changes.newest([run.dated() for run in runs]) for setup, runs in groups.items()}

    def timings(self) -> dict[Setup, pd.DataFrame]:
        """Each setup's cases. All of a case's times come from one run, so that their ratios are valid."""
        return {setup: _newest_cases(runs) for setup, runs in by_setup(self.benches).items()}

    def verdicts(self) -> dict[Setup, pd.DataFrame]:
        return {setup: _newest_verdicts(runs) for setup, runs in by_setup(self.validations).items()}

    def newest_histories(self) -> list[Run]:
        return [
            run
            for n, run in enumerate(self.histories)
            if not any(
                r.setup == run.setup and history.covers(r.history, run.history) for r in self.histories[:n]
            )
        ]

    def timelines(self) -> list[asv.Timeline]:
        groups = defaultdict(list)
        setups = pooled(snapshot.setup for snapshot in self.snapshots.values())
        for snapshot in self.snapshots.values():
            groups[setups[snapshot.setup]].append(replace(snapshot, setup=setups[snapshot.setup]))
        log = self.git_log()
        return [asv.Timeline(group, log) for group in groups.values()]

    def git_log(self) -> dict[str, str]:
        """The commits of the repositories that hold the asv results."""
        log: dict[str, str] = {}
        for folder in dict.fromkeys(path.parent.parent for path in self.snapshots):
            log |= asv.git_log(folder)
        return log


def by_setup(runs: Iterable[Run]) -> dict[Setup, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.setup].append(run)
    return groups


def load(sources: Iterable[Path]) -> Collection:
    """Reads files, and every .json file under folders."""
    collection = Collection()
    for path in _files(sources):
        try:
            _add(collection, path, formats.parse(path.read_bytes()))
        except OSError as error:
            collection.skipped[path] = str(error.strerror)
        except ValueError as error:
            collection.skipped[path] = str(error)
        except (LookupError, TypeError, AttributeError, ArithmeticError, SyntaxError) as error:
            collection.skipped[path] = f"damaged ({type(error).__name__}: {error})"
    return _ordered(collection)


def of(documents: Iterable[Mapping[str, Any]]) -> Collection:
    """A collection of documents in memory. One that holds no results is left out."""
    collection = Collection()
    for document in documents:
        with contextlib.suppress(_EmptyError):
            _add(collection, Path(), dict(document))
    return _ordered(collection)


class _EmptyError(ValueError):
    pass


def _ordered(collection: Collection) -> Collection:
    setups = pooled(run.setup for run in sorted(collection.runs(), key=lambda run: run.time, reverse=True))
    for runs in (collection.benches, collection.validations, collection.comparisons, collection.histories):
        runs.sort(key=lambda run: run.time, reverse=True)
        runs[:] = [replace(run, setup=setups[run.setup]) for run in runs]
    return collection


def _files(sources: Iterable[Path]) -> Iterator[Path]:
    seen = set()
    for source in sources:
        for path in sorted(source.rglob("*.json")) if source.is_dir() else [source]:
            if path.name not in _ASV_BOOKKEEPING and path.resolve() not in seen:
                seen.add(path.resolve())
                yield path


def _add(collection: Collection, path: Path, document: Any) -> None:
    if isinstance(document, dict) and "result_columns" in document:
        collection.snapshots[path] = asv.snapshot(document)
        return
    kinds: list[tuple[formats.Format[Any], list[Run], Any]] = [
        (formats.TIMINGS, collection.benches, timings.frame),
        (formats.VERDICTS, collection.validations, verdicts.frame),
        (formats.COMPARISON, collection.comparisons, changes.frame),
        (formats.HISTORY, collection.histories, history.frame),
    ]
    if not (matches := [kind for kind in kinds if kind[0].holds(document)]):
        raise ValueError("not a result file of uniqbench or asv")
    format, runs, frame = matches[0]
    document = format.open(document)
    if (table := frame(document)).empty:
        raise _EmptyError("holds no results")
    if not any(other.document == document for other in runs):  # a copy, as `uniqbench keep` makes
        parts = table.groupby("threads") if "threads" in table else [(None, table)]
        runs += [
            _run(path, document, rows.reset_index(drop=True), threads or None) for threads, rows in parts
        ]


def _run(path: Path, document: dict[str, Any], table: pd.DataFrame, threads: int | None) -> Run:
    origin = document["provenance"]
    versions = origin["versions"] | {METHOD: document.get("method")}
    setup = replace(Setup.of(origin["hardware"], versions), machine=title(origin["hardware"], threads))
    commit = units.commit(origin["commit"], origin["dirty"]) if origin["commit"] else ""
    return Run(path, document, setup, datetime.fromisoformat(origin["time"]).astimezone(), commit, table)


def _newest_verdicts(runs: list[Run]) -> pd.DataFrame:
    """The latest verdict on every cell that was judged at all.

    A full validation's failure stands until the next full one, since a light check may miss the fault.
    """
    table = pd.concat([run.dated() for run in runs], ignore_index=True)
    judged_first = table.sort_values("reason", key=lambda reason: reason != "", kind="stable")
    full = judged_first[~judged_first.light].drop_duplicates(_SAME_CELL)
    failed = full[full.outcome.isin(verdicts.FAILURES)]
    return pd.concat([failed, judged_first]).drop_duplicates(_SAME_CELL).sort_index()


def _newest_cases(runs: list[Run]) -> pd.DataFrame:
    """Drops a case once a newer run has repeated it with at least the same implementations."""
    table = pd.concat([run.dated().assign(run=n) for n, run in enumerate(runs)], ignore_index=True)
    keys = ["run", "case"]
    tried: dict[tuple[int, int], set[str]] = defaultdict(set)
    for run, case, impl in timings.supported(table)[[*keys, "impl"]].itertuples(index=False):
        tried[run, case].add(impl)
    covered: dict[str, list[set[str]]] = defaultdict(list)
    kept = []
    for head in table.drop_duplicates(keys).to_dict("records"):
        own = tried[head["run"], head["case"]]
        newer = covered[str([head[name] for name in _SAME_CASE])]
        if not any(own <= others for others in newer):
            run_note = f"run of {runs[head['run']].time:%Y-%m-%d %H:%M}" if newer else ""
            kept.append(head | {"run_note": run_note})
            newer.append(own)
    widest_first = sorted(runs, key=lambda run: -run.table.workload.nunique())
    order = list(dict.fromkeys(name for run in widest_first for name in run.table.workload))

    def position(head: dict[str, Any]) -> tuple[Any, ...]:
        size = head["size"] if head["size"] > 0 else 0
        first = head["group"] in ("input", "seed")
        return not first, order.index(head["workload"]), size, not head["sorted"], head["output_rank"]

    cases = pd.DataFrame(sorted(kept, key=position), columns=[*keys, "run_note"]).reset_index(names="number")
    rows = cases.merge(table, on=keys).sort_values("number", kind="stable", ignore_index=True)
    return rows.drop(columns=keys).rename(columns={"number": "case"})
