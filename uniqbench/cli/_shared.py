"""Options and error handling that several subcommands share."""

from __future__ import annotations

import contextlib
import enum
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..impls import availability
from ..impls.contract import DEVICES
from ..impls.conventions import MEANINGS
from ..impls.conventions import parse as parse_conventions
from ..validation.settings import split

if TYPE_CHECKING:
    from ..harness.candidates import Candidate

Device = enum.StrEnum("Device", DEVICES)  # type: ignore[misc]
Style = enum.StrEnum("Style", ("torch", "numpy"))

DeviceOption = Annotated[list[Device] | None, typer.Option("--device", help="Default: every one present.")]
ImplOption = Annotated[
    list[str] | None,
    typer.Option(
        "--impl",
        metavar="SPEC",
        help="A name from `uniqbench list`, package.module:function or path/file.py:function, "
        "with @REVISION for the code of a commit. Default: every built-in one but dask.",
    ),
]
BuildOption = Annotated[
    str | None,
    typer.Option("--build", metavar="CMD", help="Builds your code, in a copy of each revision."),
]
ConventionOption = Annotated[
    list[str] | None,
    typer.Option(
        "--convention",
        metavar="NAME",
        help=f"How your function departs from the contract: {', '.join(MEANINGS)}. "
        "For one function among several, write file.py:function+NAME.",
    ),
]
OpOption = Annotated[
    str | None,
    typer.Option(
        "--op",
        metavar="OP",
        help="A name from `uniqbench list`, or file.py:Class. Default: what your function's name suggests.",
    ),
]
SpecArguments = Annotated[list[str] | None, typer.Argument(metavar="[SPEC]...", help="The same as --impl.")]
InputOption = Annotated[
    list[Path] | None, typer.Option("--input", metavar="FILE", help="Time your own array. Repeat for more.")
]
DimOption = Annotated[int | None, typer.Option("--dim", help="With --input: compare slices along this dim.")]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where index.html goes.")]
DEFAULT_OUT = Path("uniqbench-report")
STDOUT = Path("-")
INTERRUPTED = 130


def fail(message: str) -> NoReturn:
    """Ends the command with status 2 and one line on stderr."""
    from ..validation.text import printable

    typer.echo(f"uniqbench: {printable(message)}", err=True)
    raise typer.Exit(2)


@contextlib.contextmanager
def failing_on(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        fail(cause_of(error))


def cause_of(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or ("interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__)


def declare(texts: Sequence[str], conventions: Iterable[str] | None) -> list[str]:
    """The SPECs, with `--convention` written into those that name functions."""
    from ..harness import candidates

    names = split(conventions)
    with failing_on(ValueError):
        parse_conventions(names)
    declared = [candidates.declare(text, names) for text in texts]
    if names and declared == list(texts):
        fail("--convention describes a function: name one, as in path/file.py:function")
    return declared


def resolve(texts: Iterable[str], build: str | None) -> list[Candidate]:
    """Exports and builds each distinct `SPEC[@REVISION]`."""
    from ..harness import candidates, revisions

    revisions.start_run()
    with failing_on(ValueError, OSError):
        return [candidates.resolve(text, build) for text in dict.fromkeys(texts)]


def check_outputs(paths: Mapping[str, Path | None], inputs: Iterable[Path] | None = None) -> None:
    """Fails unless each flag's file can be written and no two flags name the same file."""
    flags: dict[str, str] = {}
    for flag, path in paths.items():
        check_writable(path, inputs)
        if path and (other := flags.setdefault(os.path.realpath(path), flag)) != flag:
            fail(f"{other} and {flag} cannot both be {path}")


def check_writable(path: Path | None, inputs: Iterable[Path] | None = None) -> None:
    """Fails if `path` cannot be written or is an input. Call it first, so that a typo loses no work."""
    if path is None or path == STDOUT:
        return
    if os.path.isdir(path):
        fail(f"{path}: cannot write a file there; it is a folder")
    if os.path.realpath(path) in map(os.path.realpath, inputs or ()):
        fail(f"{path}: is the input, and would be overwritten")
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        return
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        fail(f"{path}: cannot write a file there")


def write(path: Path, content: str) -> None:
    """Writes the file atomically, or to stdout for `-`."""
    from ..harness.formats import store

    if path == STDOUT:
        typer.echo(content, nl=False)
        return
    with failing_on(OSError):
        store.write_text(path, content)


def rewritable(path: Path) -> bool:
    """True if `path` can take partial results. A stream cannot, since it would keep every version."""
    return path != STDOUT and (path.is_file() or not path.exists())


def devices(asked: list[Device] | None) -> list[str]:
    for device in asked or ():
        if reason := availability.missing(device.value, ()):
            fail(f"--device {device.value} {reason}")
    return list(dict.fromkeys(device.value for device in asked)) if asked else list(availability.devices())
