"""`uniqbench bench`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated

import typer

from ..benchmarks.settings import Settings
from ..impls import registry, spec
from ._shared import DeviceOption, DimOption, ImplOption, InputOption, Op, devices, fail, failing_on

Outputs = enum.StrEnum("Outputs", ("values", "inverse", "counts", "both", "all"))
Style = enum.StrEnum("Style", ("torch", "numpy"))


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


def _check_destination(path: Path, input: Path | None) -> None:
    if path.is_dir():
        fail(f"--json {path} is a folder")
    if input and path.resolve() == input.resolve():
        fail(f"--json {path} is the input")
    with failing_on(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)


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
) -> None:
    """Time implementations side by side. A wrong answer gets no time."""
    from ..benchmarks import cases, workloads
    from ..reports import store
    from . import _timing

    if input and (workload or size):
        fail("--input cannot be combined with --workload or --size")
    to_stdout = json == Path("-")
    path = None if to_stdout else json
    if path:
        _check_destination(path, input)
    operator = str(op or _guess_operator(impl or []))
    _timing.check_input(input, dim, operator)
    asked = (
        list(cases.OUTPUTS) if Outputs.all in (outputs or ()) else [str(o) for o in outputs or [Outputs.both]]
    )
    if input:
        chosen = cases.of_file(input, operator, dim, devices(device), asked, not unsorted)
    else:
        patterns = workload or workloads.default_patterns(operator)
        with failing_on(workloads.UnknownWorkloadError):
            chosen = cases.of_workloads(patterns, devices(device), size or (), asked, not unsorted)
        chosen = [case for case in chosen if op in (None, case.op)]
    if not chosen:
        fail(f"none of these workloads is for {op}")

    settings = Settings(budget, limit, timeout, style=str(style), op=op and str(op))
    document, status = _timing.measure(
        chosen, impl or registry.names(), settings, path, named=bool(impl), first_calls=first_call
    )
    _timing.show(document, detail or first_call or input is not None, stderr=to_stdout)
    if to_stdout:
        typer.echo(store.to_json(document), nl=False)
    raise typer.Exit(status)
