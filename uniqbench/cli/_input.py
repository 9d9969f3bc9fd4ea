"""A user's own file: the options that say what to read from it, and the checks before anything runs."""

from __future__ import annotations

import contextlib
import enum
import functools
import itertools
import os
import re
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ..harness.formats import FormatError, recording
from ..harness.readers.options import ReadOptions
from ..impls.contract import NON_NUMERIC, UNIQUE, Array, check_dim
from ..impls.loading.operators import find_operator
from ._shared import fail, failing_on

if TYPE_CHECKING:
    from ..benchmarks.timing.cases import BenchCase


class DecimalMark(enum.StrEnum):
    point = "."
    comma = ","


def _option(flag: str, description: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=description)


def _parse_read_options(
    key: Annotated[str | None, _option("--key", "Which array, where the file holds several.", "NAME")] = None,
    column: Annotated[
        list[str] | None,
        _option("--column", "A column's name, or its position from 0. Repeat for more.", "NAME"),
    ] = None,
    header: Annotated[
        bool | None, _option("--header/--no-header", "Text: whether the table has a row of column names.")
    ] = None,
    decimal: Annotated[
        DecimalMark | None, _option("--decimal", "Text: the decimal mark, where it is ambiguous.")
    ] = None,
    encoding: Annotated[
        str | None, _option("--encoding", "Text: such as utf-16. Default: UTF-8.", "NAME")
    ] = None,
    separator: Annotated[
        str | None, _option("--separator", "Text: what stands between cells, such as :: or \\t.", "TEXT")
    ] = None,
    skip_rows: Annotated[int, _option("--skip-rows", "Text: ignore the first N lines.", "N")] = 0,
    row_labels: Annotated[int, _option("--row-labels", "Text: the first N columns are an index.", "N")] = 0,
) -> ReadOptions:
    if min(skip_rows, row_labels) < 0:
        fail("--skip-rows and --row-labels cannot be negative")
    separator = separator and separator.replace("\\t", "\t")
    if separator is not None and not re.fullmatch(r'[^\w"\r\n.]+', separator):
        fail(f"--separator takes punctuation, spaces or \\t, and no quote or point: got {separator!r}")
    with failing_on(LookupError):
        "".encode(encoding or "utf-8")
    mark = decimal.value if decimal else None
    return ReadOptions(key, tuple(column or ()), header, mark, encoding, separator, skip_rows, row_labels)


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces a command's `read_options` parameter with the flags of `_parse_read_options`."""
    flags = signature(_parse_read_options, eval_str=True).parameters
    own = dict(signature(command, eval_str=True).parameters)
    del own["read_options"]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        read_options = _parse_read_options(**{name: arguments.pop(name) for name in flags})
        command(**arguments, read_options=read_options)

    wrapper.__signature__ = Signature([*own.values(), *flags.values()])  # type: ignore[attr-defined]
    return wrapper


def read(path: Path, read_options: ReadOptions, dim: int | None, op: str, to_time: bool = False) -> Array:
    """The array, if `op` can take it along `dim`. Recorded strings and dates serve only `to_time` it."""
    from ..harness.readers import inputs

    operator = find_operator(op)
    with failing_on(inputs.InputError):
        array = inputs.read_array(path, read_options, lambda note: typer.echo(f"uniqbench: {note}", err=True))
    with _reading(path):
        if call := recording.call_in(path):
            array = recording.restore_dtype(array, call)
    takes_non_numeric = to_time and op == UNIQUE.name and dim is None
    if array.dtype.name.startswith(NON_NUMERIC) and takes_non_numeric:
        return array
    if array.dtype.name not in operator.dtypes:
        fail(f"{path}: {operator.name} does not take {array.dtype.name}")
    if dim is not None and "dim" not in operator.options:
        fail(f"{operator.name} takes no --dim")
    try:
        if dim is not None:
            check_dim(array.shape, dim)
    except (IndexError, ValueError) as error:
        fail(f"{path}: {error}")
    return array


def _labels(files: Sequence[Path], read_options: ReadOptions) -> Iterator[str]:
    """A label for each file: its shortest unique path, followed by the key or columns that are read."""
    selected = "".join(f"[{part}]" for part in (read_options.key, ",".join(read_options.columns)) if part)
    paths = [Path(os.path.abspath(file)).parts for file in files]
    for parts in paths:
        depth = next(n for n in itertools.count(1) if [other[-n:] for other in paths].count(parts[-n:]) == 1)
        yield "/".join(parts[-depth:]) + selected


@contextlib.contextmanager
def cases_of(
    paths: Sequence[Path],
    read_options: ReadOptions,
    dim: int | None,
    op: str,
    devices: Sequence[str],
    outputs: Sequence[str],
    sorted: bool = True,
    defaulted: Collection[str] = (),
) -> Iterator[list[BenchCase]]:
    """Benchmark cases for the files and recordings. Their working copies last until the block ends.

    `defaulted` lists which of "op" and "outputs" the user did not pass. A recording supplies those.
    """
    import numpy as np

    from ..benchmarks.timing import cases, inputs
    from ..validation import operators

    if not paths:
        if dim is not None:
            fail("--dim needs --input; a workload has its own, as in shape=1000x3,dim=0")
        if read_options != ReadOptions():
            fail("--key, --column and the other options for reading a file need --input")
        yield []
        return
    with contextlib.ExitStack() as stack:
        chosen = []
        files = list({os.path.abspath(file): file for path in paths for file in _files(path)}.values())
        for file, label in zip(files, _labels(files, read_options), strict=True):
            with _reading(file):
                recorded, about = _recorded(file), recording.about(file)
            call = _CallArguments(op, dim, outputs, sorted).filled_from(recorded, defaulted)
            try:
                copy = stack.enter_context(tempfile.TemporaryDirectory(prefix="uniqbench-"))
                x = read(file, read_options, call.dim, call.op, to_time=True)
                inputs.save(
                    operators.get(call.op).timed_inputs(np.random.default_rng(0), x, call.dim), Path(copy)
                )
            except ValueError as error:
                fail(f"{file}: {error}")
            except OSError as error:  # NumPy reports a full disk as a short write, with no errno
                cause = error.strerror or "the disk is full"
                fail(f"{file}: cannot write its working copy: {cause}. TMPDIR names the folder for that")
            for device, (name, in_order) in itertools.product(
                devices, cases.variants(call.op, call.outputs, call.sorted)
            ):
                case = cases.BenchCase(label, "input", call.op, call.dim, None, device, name, in_order, copy)
                # Only the call that the program made counts towards its call site's cost.
                as_recorded = recorded == _CallArguments(call.op, call.dim, [name], in_order)
                chosen.append(replace(case, **about) if as_recorded else case)
        yield chosen


class _CallArguments(NamedTuple):
    op: str
    dim: int | None
    outputs: Sequence[str]
    sorted: bool

    def filled_from(self, recorded: _CallArguments | None, defaulted: Collection[str]) -> _CallArguments:
        """A recorded call's arguments take the place of the defaults."""
        if recorded is None:
            return self
        return _CallArguments(
            recorded.op if "op" in defaulted else self.op,
            recorded.dim if self.dim is None else self.dim,
            recorded.outputs if "outputs" in defaulted else self.outputs,
            recorded.sorted and self.sorted,
        )


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with failing_on(OSError):
            yield
    except FormatError as error:
        fail(f"{path}: {error}")


def _files(path: Path) -> list[Path]:
    """The calls in a recording's folder; otherwise the path itself."""
    with _reading(path):
        if not recording.is_recording(path):
            return [path]
        for gap in recording.gaps(path):
            typer.echo(f"uniqbench: {path}: {gap}", err=True)
    return recording.files_in(path) or fail(f"{path}: the recording holds no call")


def _recorded(file: Path) -> _CallArguments | None:
    from ..harness.workloads import OUTPUTS

    if (call := recording.call_in(file)) is None:
        return None
    flags = tuple(name for name in OUTPUTS["both"] if getattr(call, f"return_{name}"))
    in_order = call.sorted or "sorted" not in find_operator(call.op).options
    return _CallArguments(call.op, call.dim, [name for name in OUTPUTS if OUTPUTS[name] == flags], in_order)
