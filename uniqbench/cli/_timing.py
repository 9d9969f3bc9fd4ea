"""What `bench` and `run` share: a session with progress, and the verdict on it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

import typer
from rich.console import Console

from ..benchmarks.timing import session
from ..benchmarks.timing.cases import BenchCase
from ..benchmarks.timing.settings import TimingSettings
from ..harness.candidates import Candidate
from ..harness.formats import store
from ..harness.formats.documents import FAILURES, Timings
from ..impls import registry
from ..reports.load import timings
from ..reports.summaries import timings as summary
from . import _progress
from ._shared import INTERRUPTED, cause_of, failing_on, rewritable


def measure(
    cases: Sequence[BenchCase],
    candidates: Sequence[Candidate],
    settings: TimingSettings,
    path: Path | None,
    *,
    named: Collection[str],
    first_calls: bool = False,
    device_times: bool = False,
    note: str | None = None,
) -> tuple[Timings, int]:
    """The document, saved to `path` after every case, and the exit status that it calls for.

    `named` holds the candidates that the user chose. `note` is stored in the document.
    """
    latest: Timings | None = None

    def before(case: BenchCase) -> None:
        done = len(latest["cases"]) if latest else 0
        update(done + 1, len(cases), str(case))

    def after(document: Timings) -> None:
        nonlocal latest
        latest = document
        if note:
            document["note"] = note
        if path and (document["complete"] or rewritable(path)):
            store.write(path, document)

    try:
        with failing_on(registry.UnknownImplementationError), _progress.showing() as update:
            document = session.run(
                cases,
                candidates,
                settings,
                before=before,
                after=after,
                first_calls=first_calls,
                device_times=device_times,
            )
    except (KeyboardInterrupt, OSError, MemoryError) as stop:
        typer.echo(f"uniqbench: {cause_of(stop)}", err=True)
        status = INTERRUPTED if isinstance(stop, KeyboardInterrupt) else 2
        if latest is None:
            raise typer.Exit(status) from None
        return latest, status
    return document, _status(document, named)


def _status(document: Timings, named: Collection[str]) -> int:
    """A stock library's failure counts only if it was asked for by name: they have known defects."""
    table = timings.frame(document)
    failed = table.impl[table.status.isin(FAILURES)]
    if any(name in named or document["implementations"][name]["origin"] != "library" for name in failed):
        return 1
    return 0 if "ok" in set(table.status) else 2


def show(document: Timings, detail: bool, stderr: bool = False) -> None:
    """Prints the tables, then the winner on a user's own input and how to call it."""
    summary.show(document, Console(stderr=stderr), detail)
    if "ok" not in set(timings.frame(document).status):
        typer.echo("uniqbench: nothing was timed", err=True)
