"""`uniqbench init`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from ..harness.readers.options import ReadOptions
from . import _shared as shared
from ._selection import OutputsOption, Selection, SizeOption, StyleOption, WorkloadOption


def command(
    spec: Annotated[str, typer.Argument(help="path/file.py:function or package.module:function.")],
    build: shared.BuildOption = None,
    workload: WorkloadOption = None,
    size: SizeOption = None,
    op: shared.OpOption = None,
    outputs: OutputsOption = None,
    style: StyleOption = shared.Style.torch,
    convention: shared.ConventionOption = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files of the same names.")] = False,
) -> None:
    """Write the files that let plain `asv run` measure your kernel in this repository."""
    from ..benchmarks.asv_support import project
    from ..benchmarks.compare.rules import Rules
    from ..benchmarks.track.settings import TrackSettings
    from ..harness import candidates, git

    (spec,) = shared.declare([spec], convention)
    with Selection(workload, size, [], None, op, outputs, False, None).cases([spec], ReadOptions()) as chosen:
        settings = TrackSettings(spec, chosen, rules=Rules(style=str(style)))
    with shared.failing_on(ValueError):
        settings.check()
        root = git.root_of(Path.cwd(), strict=True)
    if not root or candidates.repository_of(spec) != root:
        shared.fail(f"run init inside the git repository that holds {spec}")
    if (file := candidates.file_of(spec)) and not file.is_file():
        shared.fail(f"{spec.rpartition(':')[0]}: no such file")
    if len({case.op for case in chosen}) > 1:
        shared.fail("these workloads are for several operators: pass --op")

    arguments = [repr(list(dict.fromkeys(case.workload for case in chosen))), repr(settings.implementations)]
    if size:
        arguments.append(f"sizes={size!r}")
    arguments.append(f"op={op or chosen[0].op!r}")
    arguments.append(f"outputs={list(dict.fromkeys(case.outputs for case in chosen))!r}")
    params = "benchmark.axes(\n" + "".join(f"        {argument},\n" for argument in arguments) + "    )"
    texts = project.files(root.name, os.path.relpath(root), params, str(style), op, build)
    taken = [
        name for name in texts if os.path.exists(name) and Path(name).read_bytes() != texts[name].encode()
    ]
    if taken and not force:
        shared.fail(f"{taken[0]} exists already; --force replaces it")
    with shared.failing_on(OSError):
        project.write(Path(), texts)
    typer.echo(f"Wrote {project.CONFIGURATION} and {project.SUITE_FOLDER}/. Now try:")
    typer.echo("  asv run HEAD~5..HEAD\n  asv continuous HEAD~1 HEAD\n  asv publish")
