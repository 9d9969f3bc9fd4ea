"""The conclusions of `uniqbench track`, for a terminal."""

from __future__ import annotations

from rich.console import Console
from rich.text import Text

from uniqbench.harness.formats.documents import History
from uniqbench.validation.text import printable

from .. import blame


def show(document: History, console: Console | None = None) -> None:
    console = console or Console()
    lines = [(f"{blame.title(document)}:", "bold")]
    lines += [(f"  {item.text}", "bold red" * item.alarm) for item in blame.statements(document)]
    for text, style in lines:
        console.print(Text(printable(" ".join(text.splitlines())), style), soft_wrap=True)
