"""`uniqbench inspect`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated

import typer

from ..harness.formats import INSPECTION, store
from ..harness.formats.documents import Inspection
from ..harness.readers.options import ReadOptions
from ..impls.contract import Array, Options
from . import _input
from . import _shared as shared


@_input.with_read_options
def command(
    file: Annotated[Path, typer.Argument(help="An array or table: .npy, .pt, Parquet, CSV and others.")],
    dim: Annotated[int | None, typer.Option(help="Count distinct slices along this dim.")] = None,
    device: shared.DeviceOption = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the facts; - is stdout.")] = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Show a file's shape, dtype and number of uniques, and the strategy that tuned picks for it."""
    shared.check_writable(json, [file])
    array = _input.read(file, read_options, dim, "unique")
    facts = _facts(file, array, dim, shared.devices(device))
    typer.echo(_describe(facts), err=json == shared.STDOUT)
    if json:
        shared.write(json, store.to_json(facts))


def _facts(file: Path, array: Array, dim: int | None, devices: list[str]) -> Inspection:
    from ..impls import arrays, availability, tuned

    strategies, count = {}, None
    for device in devices:
        if reason := availability.missing(device, tuned.IMPLEMENTATION.backends[device].requires):
            typer.echo(f"uniqbench: tuned on {device} {reason}", err=True)
            continue
        try:
            x = array if device == "cpu" else arrays.convert(array, "torch", device)
            strategies[device] = tuned.strategy(x, Options(return_inverse=True, return_counts=True, dim=dim))
            if count is None:
                count = int(tuned.run("unique", x, Options(dim=dim)).values.shape[dim or 0])
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "out of memory" not in str(error):
                raise
            shared.fail(f"{file}: too large: memory ran out on {device}")
    if not strategies:
        raise typer.Exit(2)
    return INSPECTION.new(
        shape=list(array.shape),
        dtype=array.dtype.name,
        dim=dim,
        unique=count,
        strategy=next(iter(strategies.values())),
        strategies=strategies,
    )


def _describe(facts: Inspection) -> str:
    shape, dim = facts["shape"], facts["dim"]
    total = f"{math.prod(shape):,} elements" if dim is None else f"{shape[dim]:,} slices along dim {dim}"
    lines = {
        "shape": tuple(shape),
        "dtype": facts["dtype"],
        "unique": f"{facts['unique']:,} of {total}",
        "strategy": ", ".join(f"{name} on {device}" for device, name in facts["strategies"].items()),
    }
    return "\n".join(f"{name:<10}{value}" for name, value in lines.items())
