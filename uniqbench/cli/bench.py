"""`uniqbench bench`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated

import typer

from ..benchmarks.settings import Settings
from ..impls import registry, spec
from . import _input
from ._shared import (
    STDOUT,
    DeviceOption,
    DimOption,
    ImplOption,
    InputOption,
    Op,
    Style,
    check_writable,
    devices,
    fail,
    failing_on,
)

Outputs = enum.StrEnum("Outputs", ("values", "inverse", "counts", "both", "all"))


def _size(text: str) -> int:
    size = float(text)
    if not (size.is_integer() and size >= 1):
        raise typer.BadParameter(f"{text} is not a positive whole number, such as 50000 or 1e6")
    return int(size)


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise typer.BadParameter(f"{text} is not a positive number of seconds")
    return float(text)


def _seconds_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=_seconds, metavar="SECONDS", help=help)


def _guess_operator(specs: list[str]) -> str:
    functions = [name.rpartition(":")[2] for name in specs if spec.is_bare(name)]
    return spec.guess_operator(functions[0] if functions else "")


def command(
    impl: ImplOption = None,
    workload: Annotated[
        list[str] | None,
        typer.Option(
            metavar="W", help="A name, group or pattern from `uniqbench list`. Default: seed and standard."
        ),
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(parser=_size, metavar="N", help="Default: 1e6 on the CPU, 1e7 on a GPU."),
    ] = None,
    input: InputOption = None,
    dim: DimOption = None,
    op: Annotated[
        Op | None, typer.Option(help="Time this operator. Default: unique, or what your function is named.")
    ] = None,
    outputs: Annotated[
        list[Outputs] | None, typer.Option(help="What to ask for besides the values. Default: both.")
    ] = None,
    unsorted: Annotated[bool, typer.Option("--unsorted", help="Pass sorted=False.")] = False,
    device: DeviceOption = None,
    style: Annotated[Style, typer.Option(help="The signature of your function.")] = Style.torch,
    budget: Annotated[float, _seconds_option("Sampling time for each cell.")] = Settings.budget,
    limit: Annotated[float, _seconds_option("Skip a call expected to take longer.")] = Settings.limit,
    timeout: Annotated[float, _seconds_option("Kill a call that takes longer.")] = Settings.timeout,
    first_call: Annotated[
        bool,
        typer.Option("--first-call", help="Also time a new process's first call, cold and cached. Slow."),
    ] = False,
    detail: Annotated[
        bool, typer.Option("--detail", help="Show spread, floor, memory and first calls.")
    ] = False,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store the raw samples; - is stdout.")
    ] = None,
    key: _input.KeyOption = None,
    column: _input.ColumnOption = None,
    header: _input.HeaderOption = False,
    decimal: _input.DecimalOption = None,
    encoding: _input.EncodingOption = None,
) -> None:
    """Time implementations side by side. A wrong answer gets no time."""
    from ..benchmarks import cases, workloads
    from ..reports import store
    from . import _timing

    if input and (workload or size):
        fail("--input cannot be combined with --workload or --size")
    check_writable(json, input)
    to_stdout = json == STDOUT
    path = None if to_stdout else json
    operator, present = str(op or _guess_operator(impl or [])), devices(device)
    asked = (
        list(cases.OUTPUTS) if Outputs.all in (outputs or ()) else [str(o) for o in outputs or [Outputs.both]]
    )
    request = _input.request(key, column, header, decimal, encoding)
    settings = Settings(budget, limit, timeout, style=str(style), op=op and str(op))
    with _input.cases_of(input, request, dim, operator, present, asked, not unsorted) as chosen:
        if not input:
            patterns = workload or workloads.default_patterns(operator)
            with failing_on(workloads.UnknownWorkloadError):
                chosen = cases.of_workloads(patterns, present, size or (), asked, not unsorted)
            chosen = [case for case in chosen if op in (None, case.op)]
        if not chosen:
            fail(f"none of these workloads is for {op}")
        document, status = _timing.measure(
            chosen, impl or registry.names(), settings, path, named=bool(impl), first_calls=first_call
        )
    _timing.show(document, detail or first_call or input is not None, stderr=to_stdout)
    if to_stdout:
        typer.echo(store.to_json(document), nl=False)
    raise typer.Exit(status)
