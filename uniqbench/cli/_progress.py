"""Progress on stderr: a bar in a terminal, and plain lines in a log."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ..validation.text import printable


@contextlib.contextmanager
def showing(log_interval: float = 0) -> Iterator[Callable[[int, int, str], None]]:
    """Yields `update(step, total, description)`, in which a total of 0 is unknown.

    A log gets at most one line in `log_interval` seconds.
    """
    console = Console(stderr=True)
    bar = Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=1,  # rarely, since drawing competes with the calls being timed
    )
    task = bar.add_task("starting", total=None)
    last_line = time.monotonic()

    def update(step: int, total: int, description: str) -> None:
        nonlocal last_line
        description = printable(description)
        bar.update(task, completed=step, total=total or None, description=description)
        if bar.disable and time.monotonic() - last_line >= log_interval:
            typer.echo(f"[{step}/{total or '?'}] {description}", err=True)
            last_line = time.monotonic()

    with bar:
        yield update
