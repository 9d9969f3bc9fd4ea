"""`uniqbench keep`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from ._shared import fail, failing_on
from .report import read


def command(
    paths: Annotated[
        list[Path], typer.Argument(help="Files from --json, a report's folder, or .asv/results.")
    ],
    into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the checkout's results/.")
    ] = None,
) -> None:
    """Copy results into results/, to be committed as reference runs."""
    from ..reports.load import reference

    if into is None:
        if (checkout := reference.checkout()) is None:
            fail("not in a uniqbench checkout; name a folder with --into")
        into = checkout / "results"
    with failing_on(OSError):
        for path in reference.keep(read(paths), into):
            typer.echo(path)
