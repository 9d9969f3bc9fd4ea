"""Has asv run a job's benchmarks on one point, and store the results as `asv run` does."""

from __future__ import annotations

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from asv import config, machine, results, runner, util
from asv.benchmarks import Benchmarks

from ..asv_support import environment, project, service
from ..asv_support.benchmark import DEFAULT_SIZE, Params, Request
from ..timing import cases
from ..timing.cases import BenchCase
from ..timing.failure import NotTimed
from ..timing.runner import Measurement
from .axes import Axis, Point
from .job import Job

Measure = Callable[[BenchCase], dict[str, Measurement]]
"""Times a case, and returns a cell for each implementation's name."""

_LONGEST_SOCKET_FOLDER = 60  # characters; asv's fork server listens on a path below the temporary folder


class _Environment(environment.Borrowed):
    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        """The tracker has built the commit already."""


class Recorder(contextlib.ExitStack):
    """A context manager. `folder` becomes an asv project like the one that `uniqbench init` writes."""

    def __init__(self, job: Job, axis: Axis, folder: Path) -> None:
        super().__init__()
        self._axis, self._cases = axis, {_params(case): case for case in job.cases}
        names = [job.spec, *(stock.label for device in job.devices if (stock := job.stock(device)))]
        params = [list(dict.fromkeys(values)) for values in (*zip(*self._cases, strict=True), names)]
        root = axis.root or Path.cwd()
        project.write(folder, project.files(root.name, str(root), repr(params), job.rules.style, None, None))
        self._conf = conf = config.Config.load(str(folder / project.CONFIGURATION))
        for name in ("benchmark_dir", "env_dir", "results_dir"):
            setattr(conf, name, str(folder.resolve() / getattr(conf, name)))
        conf.branches = []  # so that discovery needs no repository
        self._facts, self._env = environment.machine_facts(), _Environment(conf, environment.PYTHON, {}, {})
        with _quietly():
            self._benchmarks = Benchmarks.discover(conf, None, [self._env], [axis.points[-1].id])
        if axis.root:
            self._benchmarks.save()
            described = machine.Machine()
            vars(described).update(self._facts)
            described.save(conf.results_dir)
        self._cells: dict[BenchCase, dict[str, Measurement]] = {}
        self._error: Exception | None = None
        self.enter_context(service.listening(self._answer))

    def run(self, point: Point, measure: Measure) -> dict[BenchCase, dict[str, Measurement]]:
        """Every case's cells. Only a commit has a place among asv's stored results."""
        self._measure, self._cells, self._error, env = measure, {}, None, self._env
        date = int(1000 * datetime.fromisoformat(point.date).timestamp()) if point.date else None
        params = self._facts | {"python": env.python} | env.requirements
        stored = results.Results(params, env.requirements, point.id, date, env.python, env.name, {})
        launch = "forkserver" if len(tempfile.gettempdir()) < _LONGEST_SOCKET_FOLDER else "spawn"
        with _quietly():
            runner.run_benchmarks(self._benchmarks, env, stored, record_samples=True, launch_method=launch)
        if self._error:
            raise self._error
        if len(self._cells) < len(self._cases):
            raise ChildProcessError(
                f"asv did not run every benchmark: {' '.join(map(str, stored.stderr.values()))}"
            )
        if self._axis.root:
            stored.save(self._conf.results_dir)
        return self._cells

    def _answer(self, request: Request) -> Measurement:
        """asv asks for every combination of its parameters, one implementation at a time."""
        case, skip = self._cases.get(request.params[:-1]), NotTimed("unsupported", "not tracked").record()
        if case and case not in self._cells and not self._error:
            try:
                self._cells[case] = self._measure(case)
            except Exception as error:  # the harness's own failure, which must not be stored as the commit's
                self._error = error
        return self._cells[case].get(request.params.impl, skip) if case in self._cells else skip


def _params(case: BenchCase) -> tuple[Any, ...]:
    size = case.size if case.size and case.size != cases.DEFAULT_SIZE[case.device] else DEFAULT_SIZE
    return Params(case.operator.name, case.device, case.workload, size, case.outputs, "")[:-1]


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Without asv's own log, and with Ctrl-C as what it is."""
    try:
        with contextlib.redirect_stdout(log := io.StringIO()):
            yield
    except util.UserError as error:
        if "Interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise ChildProcessError(f"asv failed: {error}\n{log.getvalue()[-2000:]}") from None
