"""`uniqbench validate`."""

from __future__ import annotations

import enum
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ..harness.formats.documents import Verdicts
from ..validation.settings import DEFAULT_TIMEOUT, PROFILES, Choice, Filters, Names, UsageError
from . import _shared as shared

ProfileName = enum.StrEnum("ProfileName", tuple(PROFILES))  # type: ignore[misc]

_EXIT = {"pass": 0, "fail": 1, "nothing_ran": 2, "incomplete": 2}


def _filter_option(flag: str, description: str) -> Any:
    return typer.Option(
        flag, metavar="NAME", help=description, rich_help_panel="Filters (repeat, or use commas)"
    )


DtypeOption = Annotated[list[str] | None, _filter_option("--dtype", "Only these dtypes.")]
SkipDtypeOption = Annotated[list[str] | None, _filter_option("--skip-dtype", "Set these dtypes aside.")]
ModeOption = Annotated[list[str] | None, _filter_option("--mode", "Only this mode: flat or dim.")]
SkipModeOption = Annotated[list[str] | None, _filter_option("--skip-mode", "Set this mode aside.")]
TagOption = Annotated[list[str] | None, _filter_option("--tag", "Only cases with one of these tags.")]
SkipTagOption = Annotated[
    list[str] | None, _filter_option("--skip-tag", "Set aside these, such as nan or large.")
]
BaselineOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE|REVISION", help="Excuse the defects that these verdicts, or this revision, have."
    ),
]


def filters(
    dtype: Names, skip_dtype: Names, mode: Names, skip_mode: Names, tag: Names, skip_tag: Names
) -> Filters:
    return Filters(Choice.of(dtype, skip_dtype), Choice.of(mode, skip_mode), Choice.of(tag, skip_tag))


def files_in(baseline: str | None) -> list[Path]:
    """No output may overwrite a baseline: the next run would excuse this one's new defects."""
    return [Path(baseline)] if baseline and Path(baseline).is_file() else []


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
    baseline: BaselineOption = None,
    style: Annotated[shared.Style, typer.Option(help="Whose signature a function has.")] = shared.Style.torch,
    convention: shared.ConventionOption = None,
    device: shared.DeviceOption = None,
    profile: Annotated[
        ProfileName, typer.Option(help="quick and commit try fewer cases; deep goes past 2**31 elements.")
    ] = ProfileName["default"],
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

    shared.check_outputs({"--json": json_file, "--junit": junit, "--markdown": markdown}, files_in(baseline))
    with shared.failing_on(UsageError):
        document, stopped = validate_and_save(
            json_file,
            specs=shared.declare([*(specs or ()), *(impl or ())], convention),
            build=build,
            baseline=baseline,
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
    from ..validation import runner
    from . import _progress

    latest: Verdicts | None = None
    status = None

    def checkpoint(document: Verdicts) -> None:
        nonlocal latest
        latest = document
        if path and shared.rewritable(path):
            _save(path, document)

    try:
        with _progress.showing(log_interval=10) as update:
            latest = runner.validate(
                **arguments,
                checkpoint=checkpoint,
                progress=lambda now: update(now.done, now.total, now.label),
            )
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
