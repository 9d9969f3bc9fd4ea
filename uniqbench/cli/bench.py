"""`uniqbench bench`."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..benchmarks.timing.settings import TimingSettings
from ..harness.readers.options import ReadOptions
from ..impls import registry
from ..impls.contract import OPERATORS
from . import _input
from ._selection import (
    OutputsOption,
    Selection,
    SizeOption,
    StyleOption,
    UnsortedOption,
    WorkloadOption,
    seconds_option,
)
from ._shared import (
    STDOUT,
    BuildOption,
    ConventionOption,
    Device,
    DeviceOption,
    DimOption,
    ImplOption,
    InputOption,
    OpOption,
    SpecArguments,
    Style,
    check_outputs,
    declare,
    devices,
    fail,
    resolve,
    write,
)

if TYPE_CHECKING:
    from ..benchmarks.timing.cases import BenchCase

_RANDOM_BUDGET = 0.1


@_input.with_read_options
def command(
    specs: SpecArguments = None,
    impl: ImplOption = None,
    build: BuildOption = None,
    workload: WorkloadOption = None,
    size: SizeOption = None,
    input: InputOption = None,
    dim: DimOption = None,
    op: OpOption = None,
    outputs: OutputsOption = None,
    unsorted: UnsortedOption = False,
    device: DeviceOption = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="CPU threads. Repeat for a sweep. Default: all."),
    ] = None,
    random: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Draw N problems, and rank them by how the first SPEC fares."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="For --random. Default: a new one.")] = None,
    flat: Annotated[
        bool, typer.Option("--flat", help="For --random: only flat arrays, which every library takes.")
    ] = False,
    style: StyleOption = Style.torch,
    convention: ConventionOption = None,
    budget: Annotated[
        float | None,
        seconds_option(f"Sampling time for each cell. Default: 1, or {_RANDOM_BUDGET} with --random."),
    ] = None,
    limit: Annotated[float, seconds_option("Skip a call expected to take longer.")] = TimingSettings.limit,
    timeout: Annotated[float, seconds_option("Kill a call that takes longer.")] = TimingSettings.timeout,
    first_call: Annotated[
        bool,
        typer.Option("--first-call", help="Also time a new process's first call, cold and cached. Slow."),
    ] = False,
    detail: Annotated[
        bool, typer.Option("--detail", help="Show spread, floor, memory, first calls and device time.")
    ] = False,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store the raw samples; - is stdout.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table as Markdown; - is stdout.")
    ] = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Time implementations side by side. A wrong answer gets no time."""
    from rich.console import Console

    from ..harness.formats import store
    from ..reports.summaries import ranking, timings
    from . import _timing

    check_outputs({"--markdown": markdown, "--json": json}, input)
    named = declare([*(specs or ()), *(impl or ())], convention)
    on_stderr = STDOUT in (json, markdown)
    selection = Selection(workload, size, input, dim, op, outputs, unsorted, device)
    if seed is not None and not random:
        fail("--seed needs --random; a workload takes its own, as in shape=1000,seed=7")
    if flat and not random:
        fail("--flat needs --random")
    seed = secrets.randbelow(10**6) if seed is None else seed
    choosing = (
        _drawn(selection, named, random, seed, flat, read_options)
        if random
        else selection.cases(named, read_options)
    )
    with choosing as chosen:
        budget = budget or (_RANDOM_BUDGET if random else TimingSettings.budget)
        settings = TimingSettings(budget, limit, timeout, style=str(style), op=op and chosen[0].op)
        cases = _with_threads(chosen, threads) if threads else chosen
        if random:
            texts = _with_rivals(named, chosen[0])
        else:
            texts = named or registry.default_specs(case.operator for case in chosen)
        path = None if json == STDOUT else json
        document, status = _timing.measure(
            cases,
            resolve(texts, build),
            settings,
            path,
            named=named,
            first_calls=first_call,
            device_times=detail,
        )
    if not random or detail or first_call:
        _timing.show(document, detail or first_call or bool(input), stderr=on_stderr)
    if random:
        ranking.show(document, seed, Console(stderr=on_stderr))
    if json == STDOUT:
        write(json, store.to_json(document))
    if markdown:
        write(markdown, ranking.markdown(document, seed) if random else timings.markdown(document))
    raise typer.Exit(status)


@contextlib.contextmanager
def _drawn(
    selection: Selection, named: list[str], count: int, seed: int, flat: bool, read_options: ReadOptions
) -> Iterator[list[BenchCase]]:
    from ..benchmarks.timing.cases import DEFAULT_SIZE
    from ..harness.workloads import problems
    from ..validation import operators

    if selection.workloads or selection.inputs:
        fail("--random draws its own workloads, so it takes no --workload or --input")
    if selection.sizes and len(selection.sizes) > 1:
        fail("--random takes one --size: the most elements that a problem may have")
    chosen = []
    for device in devices(selection.devices):
        max_elements = selection.sizes[0] if selection.sizes else 3 * DEFAULT_SIZE[device]
        operator = operators.get(selection.operator(named)).operator
        texts = problems.draw(count, seed, operator, max_elements, outputs=not selection.outputs, flat=flat)
        with replace(selection, workloads=texts, devices=[Device[device]]).cases(
            named, read_options
        ) as cases:
            chosen += cases
    yield chosen


def _with_rivals(named: list[str], case: BenchCase) -> list[str]:
    """The implementation to rank, then its rivals: the stock libraries, unless others are named."""
    if not named and case.operator.name not in OPERATORS:
        fail(f"--random needs --impl, since no built-in implementation has {case.operator.name}")
    subject, *rivals = dict.fromkeys(named or [registry.DEFAULT])
    return [subject, *(rivals or case.operator.stock)]


def _with_threads(cases: list[BenchCase], counts: list[int]) -> list[BenchCase]:
    """The CPU's cases for each number of threads in turn, then the others once."""
    from ..harness.machine import usable_threads

    if max(counts) > usable_threads():
        fail(f"--threads {max(counts)}: this process may use only {usable_threads()}")
    on_cpu = [case for case in cases if case.device == "cpu"] or fail(
        "--threads applies only to --device cpu"
    )
    swept = [replace(case, threads=count) for count in dict.fromkeys(counts) for case in on_cpu]
    return swept + [case for case in cases if case.device != "cpu"]
