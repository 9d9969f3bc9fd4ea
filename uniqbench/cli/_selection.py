"""The options that choose cases, and the cases that they choose."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..harness.readers.options import ReadOptions
from ..impls.loading import spec
from ..impls.loading.functions import guess_operator
from . import _input
from ._shared import Device, Style, devices, fail, failing_on

if TYPE_CHECKING:
    from ..benchmarks.timing.cases import BenchCase

Outputs = enum.StrEnum("Outputs", ("values", "inverse", "counts", "both", "all"))


def parse_size(text: str) -> int:
    size = float(text)
    if not (size.is_integer() and size >= 1):
        raise typer.BadParameter(f"{text} is not a positive whole number, such as 50000 or 1e6")
    return int(size)


def _seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise typer.BadParameter(f"{text} is not a positive number of seconds")
    return float(text)


def seconds_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=_seconds, metavar="SECONDS", help=help)


def _percent(text: str) -> float:
    percent = float(str(text).removesuffix("%"))
    if not 0 < percent < 1e6:
        raise typer.BadParameter(f"{text} is not a positive percentage, such as 5")
    return percent


def percent_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(parser=_percent, metavar="PERCENT", help=help)


WorkloadOption = Annotated[
    list[str] | None,
    typer.Option(
        "--workload",
        metavar="W",
        help="A name, group or pattern from `uniqbench list`, or a description such as "
        "shape=50000x3,dtype=int32,uniques=10%,dim=0. Default: seed and standard; in track, a few of those.",
    ),
]
SizeOption = Annotated[
    list[int] | None,
    typer.Option("--size", parser=parse_size, metavar="N", help="Default: 1e6 on the CPU, 1e7 on a GPU."),
]
OutputsOption = Annotated[
    list[Outputs] | None, typer.Option("--outputs", help="What to ask for besides the values. Default: both.")
]
UnsortedOption = Annotated[bool, typer.Option("--unsorted", help="Pass sorted=False.")]
StyleOption = Annotated[Style, typer.Option("--style", help="The signature of your function.")]


@dataclass(frozen=True)
class Selection:
    """The options as they were given."""

    workloads: list[str] | None
    sizes: list[int] | None
    inputs: list[Path] | None
    dim: int | None
    op: str | None
    outputs: list[Outputs] | None
    unsorted: bool
    devices: list[Device] | None

    def operator(self, specs: Sequence[str]) -> str:
        """The operator's spec. Without `--op`, a function among `specs` hints at it."""
        from ..harness.candidates import parse
        from ..validation import operators

        functions = filter(None, (spec.function_name(parse(text)[0]) for text in specs))
        with failing_on(operators.UnknownOperatorError):
            return operators.get(self.op or guess_operator(next(functions, ""))).spec

    @contextlib.contextmanager
    def cases(self, specs: Sequence[str], read_options: ReadOptions) -> Iterator[list[BenchCase]]:
        """At least one case, good until the block ends: the files first, then the workloads."""
        from ..benchmarks.timing import cases
        from ..harness import workloads

        if self.inputs and self.sizes and not self.workloads:
            fail("--size cannot be combined with --input alone: a file has its own size")
        op = self.operator(specs)
        present = devices(self.devices)
        named = [str(name) for name in self.outputs or [Outputs.both]]
        outputs, in_order = list(workloads.OUTPUTS) if "all" in named else named, not self.unsorted
        defaulted = [name for name in ("op", "outputs") if not getattr(self, name)]
        patterns = self.workloads or ([] if self.inputs else cases.default_patterns(op))
        with failing_on(workloads.UnknownWorkloadError):
            generated = cases.of_workloads(patterns, present, self.sizes or (), outputs, in_order, op)
        generated = [case for case in generated if not self.op or case.op == op]
        if not generated and (patterns or not self.inputs):
            fail(f"none of these workloads is for {op}")
        with _input.cases_of(
            self.inputs or (), read_options, self.dim, op, present, outputs, in_order, defaulted
        ) as read:
            yield read + generated
