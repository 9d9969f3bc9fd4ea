"""`uniqbench track`."""

from __future__ import annotations

import contextlib
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..benchmarks.compare.rules import Rules
from ..harness.readers.options import ReadOptions
from . import _input, report, validate
from . import _shared as shared
from ._selection import (
    OutputsOption,
    Selection,
    SizeOption,
    StyleOption,
    UnsortedOption,
    WorkloadOption,
    percent_option,
    seconds_option,
)

if TYPE_CHECKING:
    from ..benchmarks.track.axes import Axis
    from ..benchmarks.track.settings import TrackSettings
    from ..harness.formats.documents import History


@_input.with_read_options
def command(
    spec: Annotated[str, typer.Argument(help="path/file.py:function, package.module:function or a name.")],
    span: Annotated[
        str | None,
        typer.Argument(metavar="[RANGE]", help="Such as v1.0..main. Default: the last 50 commits."),
    ] = None,
    build: shared.BuildOption = None,
    paths: Annotated[
        list[str] | None,
        typer.Option("--path", metavar="PATH", help="Keep the commits that touch it. Repeat for more."),
    ] = None,
    adapter: Annotated[
        bool, typer.Option("--adapter", help="Run today's copy of the SPEC's file, though git tracks it.")
    ] = False,
    baseline: validate.BaselineOption = None,
    beside: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Also time and plot this, as a level line. Repeat for more."),
    ] = None,
    release: Annotated[
        list[str] | None,
        typer.Option(metavar="VERSION", help="In place of commits: a library's releases, oldest first."),
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="PYTHON", help="The interpreter; several take the place of commits."),
    ] = None,
    workload: WorkloadOption = None,
    size: SizeOption = None,
    input: shared.InputOption = None,
    dim: shared.DimOption = None,
    op: shared.OpOption = None,
    outputs: OutputsOption = None,
    unsorted: UnsortedOption = False,
    device: shared.DeviceOption = None,
    style: StyleOption = shared.Style.torch,
    convention: shared.ConventionOption = None,
    steps: Annotated[int, typer.Option(min=2, help="Sample a longer range at this many commits.")] = 30,
    threshold: Annotated[float, percent_option("The smallest change that counts.")] = 100 * Rules.threshold,
    budget: Annotated[float, seconds_option("For the comparison that confirms a change.")] = Rules.budget,
    timeout: Annotated[float, seconds_option("Kill a timed call that takes longer.")] = Rules.timeout,
    profile: Annotated[
        validate.ProfileName | None,
        typer.Option(help="How far to validate each commit.", show_default="commit, and default at the ends"),
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no result of an earlier run.")] = False,
    out: shared.OutOption = shared.DEFAULT_OUT,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the history; - is stdout.")] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the summary for a pull request; - is stdout.")
    ] = None,
    dtype: validate.DtypeOption = None,
    skip_dtype: validate.SkipDtypeOption = None,
    mode: validate.ModeOption = None,
    skip_mode: validate.SkipModeOption = None,
    tag: validate.TagOption = None,
    skip_tag: validate.SkipTagOption = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Find the commits that made a kernel wrong or slower. Exits 1 if the last one is either."""
    from ..benchmarks.track import workloads
    from ..benchmarks.track.settings import TrackSettings
    from ..reports.html import page
    from ..validation.baseline import FileBaseline

    (spec,) = shared.declare([spec], convention)
    shared.check_outputs(
        {"--markdown": markdown, "--json": json}, [*(input or ()), *validate.files_in(baseline)]
    )
    with shared.failing_on(OSError):
        page.target(out)
    selection = Selection(workload, size, input or [], dim, op, outputs, unsorted, device)
    with selection.cases([spec], read_options) as chosen:
        if len(operators := dict.fromkeys(case.operator.name for case in chosen)) > 1:
            shared.fail(
                f"track takes one operator, and these workloads are for {', '.join(operators)}: pass --op"
            )
        rules = Rules(
            threshold / 100, budget=budget, timeout=timeout, style=str(style), op=op and chosen[0].op
        )
        filters = validate.filters(dtype, skip_dtype, mode, skip_mode, tag, skip_tag)
        one_python = python[0] if python and len(python) == 1 else None
        settings = TrackSettings(spec, chosen, build, one_python, rules, filters=filters, steps=steps)
        settings = replace(settings, beside=tuple(dict.fromkeys(beside or ())))
        if profile:
            settings = replace(settings, profile=profile.value)
        else:
            settings = replace(settings, end_profile="default")
        if not workload and not input:
            varied = workloads.varied(chosen, keep_size=bool(size), keep_outputs=bool(outputs))
            settings = replace(settings, cases=varied, default_workloads=True, default_outputs=not outputs)
        with shared.failing_on(ValueError, OSError):
            for file in validate.files_in(baseline):
                settings = settings.with_cases_of(FileBaseline(str(file)))
            settings.check()
            axis = _axis(settings, span, release or [], python or [], paths or [], adapter)
        for remark in axis.remarks:
            typer.echo(remark, err=True)
        document, path, status = _track(settings, axis, out, fresh, baseline)
    _show_and_write(document, path, out, json, markdown)
    raise typer.Exit(status)


def _axis(
    settings: TrackSettings,
    span: str | None,
    releases: list[str],
    pythons: list[str],
    paths: list[str],
    adapter: bool,
) -> Axis:
    from ..benchmarks.track import axes

    if sum(map(bool, (span, releases, pythons[1:]))) > 1:
        raise ValueError("a history runs along one of RANGE, --release and several --python")
    if releases and settings.build:
        raise ValueError("--build is for commits; pip installs each --release")
    if paths and (releases or pythons[1:]):
        raise ValueError("--path chooses commits, so it does not go with --release or several --python")
    if releases:
        return axes.releases(settings, releases)
    if pythons[1:]:
        return axes.interpreters(settings, pythons)
    return axes.commits(settings, span, paths, adapter)


def _track(
    settings: TrackSettings, axis: Axis, out: Path, fresh: bool, baseline: str | None
) -> tuple[History, Path, int]:
    """The history, where it is stored, and the exit status. A run that is cut short keeps what it has."""
    from ..benchmarks.track import tracker
    from ..harness.formats import store
    from ..validation.text import printable

    def log(line: str) -> None:
        typer.echo(printable(line), err=True)

    with shared.failing_on(ValueError, OSError):
        if not out.exists():  # so that the user's `git status` stays as it is
            store.write_text(out / ".gitignore", "*\n")
        name = f"{axis.name}s-{settings.key()}"
        run = tracker.Tracker(settings, axis, out / "asv" / name, log, baseline)
    try:
        run.run(fresh)
        status = None
    except (KeyboardInterrupt, ValueError, OSError, MemoryError) as stop:
        typer.echo(f"uniqbench: {shared.cause_of(stop)}; the same command goes on from here", err=True)
        status = shared.INTERRUPTED if isinstance(stop, KeyboardInterrupt) else 2
        if not run.checkpoint.records:
            raise typer.Exit(status) from None
    if reuse := run.checkpoint.reuse_summary((point.id for point in axis.points), axis.name):
        log(reuse)
    document, path = run.document(), out / report.RUNS / f"history-{name}.json"
    shared.write(path, store.to_json(document))
    return document, path, tracker.exit_status(document) if status is None else status


def _show_and_write(
    document: History, path: Path, out: Path, json: Path | None, markdown: Path | None
) -> None:
    from ..harness.formats import store
    from ..reports.summaries import history

    if json:
        shared.write(json, store.to_json(document))
    if markdown:
        shared.write(markdown, history.markdown(document))
    with contextlib.redirect_stdout(sys.stderr if shared.STDOUT in (json, markdown) else sys.stdout):
        history.show(document)
        report.write([path], out)
