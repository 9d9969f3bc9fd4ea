"""Counts `compare`'s false alarms and detections here: `python -m uniqbench.benchmarks.compare.calibrate`.

Every run gets a random set-up, its own fork server and the default rules. Only the input and the verdicts
on answers already seen are shared.
"""

from __future__ import annotations

import enum
import json
import math
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from uniqbench.harness import candidates

from ..timing import cases
from ..timing.inputs import Inputs
from ..timing.manager import WorkerManager
from .batch import Side
from .comparison import ComparisonRun
from .rules import Rules
from .setups import random_set_up

Style = enum.StrEnum("Style", ("torch", "numpy"))


def _schedule(identical: int, planted: int) -> list[str]:
    """The two kinds of run, evenly mixed, so that both meet the same conditions."""
    counts = {"identical": identical, "planted": planted}
    return [kind for _, kind in sorted((i / n, kind) for kind, n in counts.items() for i in range(n))]


def _summary(kind: str, runs: list[dict[str, Any]]) -> Iterator[str]:
    if not runs:
        return
    verdicts = Counter(run["verdict"] for run in runs)
    if kind == "identical":
        yield f"identical: false alarms in {verdicts['slower'] + verdicts['faster']} of {len(runs)} runs"
    else:
        yield f"planted: found in {verdicts['slower']} of {len(runs)} runs"
    ratios, seconds = [run["wall"]["ratio"] for run in runs], [run["seconds"] for run in runs]
    loads = [run["load"] for run in runs]
    yield (
        f"  {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}; "
        f"ratios {min(ratios):.3f} to {max(ratios):.3f}, median {statistics.median(ratios):.3f}; "
        f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s; "
        f"load average {min(loads):.1f} to {max(loads):.1f}"
    )


def main(
    spec: Annotated[
        str | None,
        typer.Option("--impl", help="The SPEC on both sides. Default: a kernel against its own commit."),
    ] = None,
    style: Annotated[Style, typer.Option(help="The kernel's library and signature.")] = Style.torch,
    workload: Annotated[str, typer.Option(help="One workload's name.")] = "seed_rows",
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    identical: Annotated[int, typer.Option(min=0, help="Runs of identical code.")] = 50,
    planted: Annotated[int, typer.Option(min=0, help="Runs with a slowdown.")] = 20,
    slowdown: Annotated[float, typer.Option(min=0, metavar="PERCENT", help="The planted slowdown.")] = 10,
    seconds: Annotated[float, typer.Option(help="Start no run after this long.")] = math.inf,
    log: Annotated[Path | None, typer.Option(help="Append each run's cell here, as a line of JSON.")] = None,
) -> None:
    """Compare identical code, and code with a planted slowdown, many times over."""
    runs: dict[str, list[dict[str, Any]]] = {"identical": [], "planted": []}
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryDirectory(prefix="uniqbench-") as scratch:
        inputs = Inputs(Path(scratch).resolve())
        try:
            case, *others = cases.of_workloads([workload], [device])
            if others:
                raise ValueError(f"{workload} is more than one case")
            for kind in _schedule(identical, planted):
                if time.monotonic() > deadline:
                    break
                run = _run(spec, str(style), inputs, case, slowdown / 100 if kind == "planted" else 0.0)
                runs[kind].append(run)
                _note(kind, run, log)
        except (ValueError, KeyError, OSError) as error:
            raise typer.BadParameter(str(error)) from None
    typer.echo("\n".join(line for kind in runs for line in _summary(kind, runs[kind])))


def _run(
    spec: str | None, style: str, inputs: Inputs, case: cases.BenchCase, slowdown: float
) -> dict[str, Any]:
    """With a slowdown, both sides go through the wrapper that prolongs calls, so its own cost cancels."""
    start = time.monotonic()
    with random_set_up(spec, style) as set_up, WorkerManager(set_up.environment, inputs=inputs) as manager:
        base = Side(candidates.resolve(set_up.base), 0.0 if slowdown else None)
        new = Side(candidates.resolve(set_up.new), slowdown or None)
        comparison = ComparisonRun(manager, base, new, [case], ["warm"], Rules(style=style))
        comparison.run()
    document = comparison.document()
    (cell,) = document["cells"]
    if "problems" in cell:
        raise ValueError("{status}: {reason}".format(**next(iter(cell["problems"].values()))))
    about = {"format_version": document["format_version"], "slowdown": slowdown, "load": os.getloadavg()[0]}
    return about | {"seconds": round(time.monotonic() - start, 2), **cell}


def _note(kind: str, run: dict[str, Any], log: Path | None) -> None:
    ratio, (low, high) = run["wall"]["ratio"], run["wall"]["interval"]
    figures = f"{ratio:.3f} ({low:.3f} to {high:.3f}), {run['pairs']} pairs, {run['seconds']:.1f} s"
    typer.echo(f"{kind}: {run['verdict']}, {figures}", err=True)
    if log:
        with log.open("a") as file:
            print(json.dumps(run), file=file)


if __name__ == "__main__":
    typer.run(main)
