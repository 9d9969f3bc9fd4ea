"""`uniqbench report`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ._shared import DEFAULT_OUT, OutOption, check_writable, fail, failing_on

if TYPE_CHECKING:
    from ..reports.load.collection import Collection

RUNS = "runs"
"""The folder beside index.html in which `uniqbench run` stores its results."""
_NO_RESULTS = (
    "no results found; make some with `uniqbench run`, `uniqbench track` or `uniqbench bench --json FILE`"
)


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Result files or folders. Default: DIR/runs, uniqbench's own, and a checkout's .asv/results."
        ),
    ] = None,
    out: OutOption = DEFAULT_OUT,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="In place of the page, save a history's plot as .png or .svg."),
    ] = None,
    workload: Annotated[
        str | None, typer.Option(metavar="NAME", help="For --plot. Default: the history's first.")
    ] = None,
) -> None:
    """Build the HTML report from stored results. Runs nothing."""
    from ..reports.load import reference

    own = [*filter(Path.is_dir, [out / RUNS])]
    if plot:
        _save_plot(paths or own, workload, plot)
    elif workload:
        fail("--workload chooses the plot for --plot; the page shows every workload")
    else:
        write(paths or [*own, *reference.sources()], out)


def _save_plot(paths: Sequence[Path], workload: str | None, file: Path) -> None:
    """Of the newest history in `paths`."""
    from ..harness.formats import store
    from ..reports.html import history

    if (kind := file.suffix.lower().removeprefix(".")) not in ("png", "svg"):
        fail(f"--plot {file}: the name must end in .png or .svg")
    check_writable(file)
    if not (histories := _load(paths).histories):
        fail("--plot needs a history; make one with `uniqbench track`")
    with failing_on(ValueError, OSError), store.replacing(file) as partial:
        partial.write_bytes(history.image(histories[0], workload, kind))
    typer.echo(f"Plot: {file}")


def write(paths: Sequence[Path], out: Path) -> None:
    """Writes DIR/index.html, with the reference results apart from the others."""
    typer.echo(f"Report: {build(paths, out)}")


def build(paths: Sequence[Path], out: Path) -> Path:
    """As `write`, but returns the page's path in place of printing it."""
    from ..reports.html import page
    from ..reports.load.reference import is_reference

    own = _load([path for path in paths if not is_reference(path)])
    reference = _load([path for path in paths if is_reference(path)])
    if not (own or reference):
        fail(_NO_RESULTS)
    with failing_on(OSError):
        return page.write(own, out, reference).absolute()


def read(paths: Sequence[Path]) -> Collection:
    return _load(paths) or fail(_NO_RESULTS)


def _load(paths: Sequence[Path]) -> Collection:
    """Loads the results, and names each skipped file on stderr."""
    from ..reports.load import collection
    from ..validation.text import printable

    if absent := [path for path in paths if not path.exists()]:
        fail(f"{absent[0]}: no such file or folder")
    found = collection.load(paths)
    for path, reason in found.skipped.items():
        typer.echo(printable(f"uniqbench: skipped {path}: {reason}"), err=True)
    return found
