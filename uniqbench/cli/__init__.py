"""The `uniqbench` command. Each subcommand is a module with a `command` function."""

from __future__ import annotations

import importlib

# Subcommand -> module beside this one, in the order of the help text.
_COMMANDS: dict[str, str] = {
    "run": "run",
    "validate": "validate",
    "bench": "bench",
    "compare": "compare",
    "inspect": "inspect",
    "report": "report",
    "keep": "keep",
    "list": "listing",
}


def main() -> None:
    import typer

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Validate and benchmark implementations of the unique tensor operator.")(lambda: None)
    for name, module in _COMMANDS.items():
        app.command(name)(importlib.import_module(f".{module}", __name__).command)
    app(prog_name="uniqbench")
