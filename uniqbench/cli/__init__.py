"""The `uniqbench` command. Each subcommand is a module with a `command` function."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import importlib.util
import re
import signal
import sys
from collections.abc import Callable, Iterator
from typing import NoReturn

from .. import __version__

# Subcommand -> module beside this one, in the order of the help text.
_COMMANDS: dict[str, str] = {
    "run": "run",
    "track": "track",
    "init": "init",
    "validate": "validate",
    "bench": "bench",
    "compare": "compare",
    "inspect": "inspect",
    "report": "report",
    "keep": "keep",
    "list": "listing",
}


@contextlib.contextmanager
def _cleaning_up_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP stop a command as Ctrl-C does. The process then ends by that signal."""
    numbers = [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL
    ]
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends two, and the second must not cut the cleaning short
            raise KeyboardInterrupt

    def end_by_signal() -> None:
        if received:
            with contextlib.suppress(OSError):
                sys.stdout.flush()
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])

    atexit.register(end_by_signal)  # registered before the command's own exit handlers, so it runs last
    for number in numbers:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        if not received:
            for number in numbers:
                signal.signal(number, signal.SIG_DFL)


def main() -> None:
    if importlib.util.find_spec("uniqbench.validation") is None:
        _ask_for_full_install("uniqbench-lite has no commands but `python -m uniqbench.accel`")
    try:
        app = _make_app()
        with _cleaning_up_on_signals():
            app(prog_name="uniqbench")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _requirements():
            raise
        _ask_for_full_install(f"{package} is not installed")


def _requirements() -> set[str]:
    """The packages that a plain install brings, and `pip install --no-deps` does not."""
    from importlib import metadata

    declared = (text for found in metadata.distributions(name="uniqbench") for text in found.requires or ())
    return {re.split(r"[^\w-]", text)[0] for text in declared if "extra ==" not in text}


def _ask_for_full_install(cause: str) -> NoReturn:
    advice = "install the whole harness with `pip install .` in uniqbench's repository"
    print(f"uniqbench: {cause}; {advice}", file=sys.stderr)
    raise SystemExit(2)


def _make_app() -> Callable[..., object]:
    import typer

    # Plain help, since rich's tables cut long examples short.
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )

    def show_version(asked: bool) -> None:
        if asked:
            typer.echo(f"uniqbench {__version__}")
            raise typer.Exit

    flag = typer.Option(False, "--version", callback=show_version, is_eager=True, help="Show the version.")

    @app.callback()
    def options(version: bool = flag) -> None:
        """Validate, benchmark and track implementations of the unique tensor operator."""

    for name, module in _COMMANDS.items():
        app.command(name)(importlib.import_module(f".{module}", __name__).command)
    return app
