"""`uniqbench validate`."""

from __future__ import annotations

import enum
import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from ..harness.formats.documents import Verdicts
from ..validation.settings import DEFAULT_TIMEOUT, PROFILES, Choice, Filters, Names, UsageError
from . import _shared as shared

Profile = enum.StrEnum("Profile", tuple(PROFILES))  # type: ignore[misc]

_EXIT = {"pass": 0, "fail": 1, "nothing_ran": 2, "incomplete": 2}


def _names(flag: str, description: str) -> Any:
    return typer.Option(
        flag, metavar="NAME", help=description, rich_help_panel="Filters (repeat, or use commas)"
    )


DtypeOption = Annotated[list[str] | None, _names("--dtype", "Only these dtypes.")]
SkipDtypeOption = Annotated[list[str] | None, _names("--skip-dtype", "Set these dtypes aside.")]
ModeOption = Annotated[list[str] | None, _names("--mode", "Only this mode: flat or dim.")]
SkipModeOption = Annotated[list[str] | None, _names("--skip-mode", "Set this mode aside.")]
TagOption = Annotated[list[str] | None, _names("--tag", "Only cases with one of these tags.")]
SkipTagOption = Annotated[list[str] | None, _names("--skip-tag", "Set aside these, such as nan or large.")]


def filters(
    dtype: Names, skip_dtype: Names, mode: Names, skip_mode: Names, tag: Names, skip_tag: Names
) -> Filters:
    return Filters(Choice.of(dtype, skip_dtype), Choice.of(mode, skip_mode), Choice.of(tag, skip_tag))


def command(
    specs: shared.SpecArguments = None,
    impl: shared.ImplOption = None,
    op: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A name, or path/file.py:Class. Default: all; for a function, the one its name suggests.",
        ),
    ] = None,
    build: shared.BuildOption = None,
    style: Annotated[shared.Style, typer.Option(help="Whose signature a function has.")] = shared.Style.torch,
    convention: shared.ConventionOption = None,
    device: shared.DeviceOption = None,
    profile: Annotated[
        Profile, typer.Option(help="quick and commit take seconds; deep goes past 2**31 elements.")
    ] = Profile["default"],
    seed: Annotated[
        int | None, typer.Option(help="Repeat an earlier run's cases. Default: a new one.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes. Default: one for each core.")
    ] = None,
    timeout: Annotated[
        float, typer.Option(help="Seconds before a small call counts as hung.")
    ] = DEFAULT_TIMEOUT,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop each implementation at its first failure.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on known defects and warnings too.")] = False,
    sanitize: Annotated[
        bool,
        typer.Option("--sanitize", help="Rerun a cross-section of the CUDA cases under compute-sanitizer."),
    ] = False,
    json_file: Annotated[
        Path | None, typer.Option("--json", metavar="FILE", help="Write the verdicts as JSON; - for stdout.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write them as JUnit XML; - for stdout.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the findings as a bug report; - for stdout.")
    ] = None,
    dtype: DtypeOption = None,
    skip_dtype: SkipDtypeOption = None,
    mode: ModeOption = None,
    skip_mode: SkipModeOption = None,
    tag: TagOption = None,
    skip_tag: SkipTagOption = None,
) -> None:
    """Check implementations against the contract, and show a minimal failing input for each fault."""
    from rich.console import Console

    from ..reports.summaries import verdicts
    from ..validation import junit as junit_xml
    from ..validation.markdown import bug_report

    shared.check_outputs({"--json": json_file, "--junit": junit, "--markdown": markdown})
    with shared.failing_on(UsageError):
        document, stopped = validate_and_save(
            json_file,
            specs=shared.declare([*(specs or ()), *(impl or ())], convention),
            build=build,
            devices=shared.devices(device),
            ops=op,
            profile=profile.value,
            style=style.value,
            filters=filters(dtype, skip_dtype, mode, skip_mode, tag, skip_tag),
            seed=seed,
            jobs=jobs,
            timeout=timeout,
            strict=strict,
            fail_fast=fail_fast,
            sanitize=sanitize,
        )
    verdicts.show(document, Console(stderr=shared.STDOUT in (json_file, junit, markdown)))
    if junit is not None:
        shared.write(junit, junit_xml.render(document))
    if markdown is not None:
        shared.write(markdown, bug_report(document))
    raise typer.Exit(stopped or _EXIT[document["status"]])


def validate_and_save(path: Path | None, **arguments: Any) -> tuple[Verdicts, int | None]:
    """The verdicts, saved to `path` as they come, and the exit status if the run was cut short."""
    latest: Verdicts | None = None
    status = None

    def checkpoint(document: Verdicts) -> None:
        nonlocal latest
        latest = document
        if path and shared.rewritable(path):
            _save(path, document)

    try:
        latest = _validate_with_progress(**arguments, checkpoint=checkpoint)
    except (KeyboardInterrupt, ChildProcessError) as stop:
        typer.echo(f"uniqbench: {shared.cause_of(stop)}", err=True)
        status = 2 if isinstance(stop, ChildProcessError) else shared.INTERRUPTED
        if latest is None:
            raise typer.Exit(status) from None
    if path:
        _save(path, latest)
    return latest, status


def _save(path: Path, document: Verdicts) -> None:
    shared.write(path, json.dumps(document, indent=1) + "\n")


def _validate_with_progress(**arguments: Any) -> Verdicts:
    """`runner.validate`, with a bar on a terminal's stderr and an occasional line on any other."""
    from rich import progress as bars
    from rich.console import Console

    from ..validation import runner

    console = Console(stderr=True)
    last = time.monotonic()
    columns = (
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def advance(now: runner.Progress) -> None:
            nonlocal last
            bar.update(task, description=now.label, completed=now.done, total=now.total or None)
            if not console.is_terminal and time.monotonic() - last > 10:
                typer.echo(f"validating: {now.done:,} cases done; {now.label}", err=True)
                last = time.monotonic()

        return runner.validate(**arguments, progress=advance)
