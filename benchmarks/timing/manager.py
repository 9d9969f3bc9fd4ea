"""The parent's side of timing. Each implementation runs in a worker process of its own."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Files
from uniqbench.harness.importer import loaded_files
from uniqbench.harness.process import layout
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.harness.process.servers import ServerPool
from uniqbench.validation import operators

from . import limits, timer, worker
from .cases import BenchCase
from .failure import NotTimed
from .inputs import Inputs
from .settings import TimingSettings

T = TypeVar("T")


class WorkerProcess(Child):
    """A child that runs one candidate. Requests are methods of `worker.Worker`, and raise NotTimed."""

    def __init__(self, server: ForkServer, setup: worker.WorkerSetup, timeout: float, inputs: Inputs) -> None:
        super().__init__(server)
        self.candidate = setup.candidate
        self._setup = setup
        self._timeout = timeout
        self._inputs = inputs

    def request(self, method: Callable[..., Any], *arguments: Any) -> None:
        """The first half of `ask`, so that several processes can work at once."""
        if method in (worker.Worker.start, worker.Worker.check):
            self._limit = limits.HARNESS_TIMEOUT
        elif method is worker.Worker.turn:
            self._limit = self._timeout + arguments[0]  # the turn's own seconds
        else:
            self._limit = self._timeout
        self._sent = timer.clock()
        self.send(layout.call, worker.serve, self._setup, method, *arguments)

    def reply(self) -> Any:
        try:
            reading, reply = self.receive(self._limit)
        except Crashed as end:
            last = end.output.rpartition("\n")[2]
            cause = f"{end}: {last}" if last and not last.startswith(("  File", "Stack (")) else str(end)
            raise NotTimed(end.status, cause, end.output) from None
        # The clock is the system's, so a true reading lies between ours however busy the machine is.
        if not self._sent - limits.CLOCK_TOLERANCE <= reading <= timer.clock() + limits.CLOCK_TOLERANCE:
            self.stop()
            raise NotTimed("wrong", "its process's clock disagrees with the parent's")
        if isinstance(reply, NotTimed):
            if reply.status == "crashed":  # its CUDA context may be lost
                self.stop()
            raise reply
        return reply

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        self.request(method, *arguments)
        return self.reply()

    def start_case(self, case: BenchCase, flushed: bool = False) -> Any:
        """Makes the case's input if need be, and passes it to `Worker.start`."""
        return self.ask(worker.Worker.start, case, str(self._inputs.folder(case)), flushed)

    def loaded_files(self) -> Files:
        """The candidate's files that the process has loaded so far. Empty if it has ended."""
        return self.call_if_running(loaded_files, self.candidate) or {}

    def call_if_running(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """The result of one of the harness's own functions, or None if the process has ended."""
        with contextlib.suppress(Crashed):
            if self.running:
                return self.call(limits.HARNESS_TIMEOUT, function, *arguments)
        return None


class WorkerManager(ServerPool):
    """Starts worker processes and makes their inputs. On exit, it leaves no process and no file behind."""

    def __init__(
        self,
        environment: Mapping[str, str] | None = None,
        threads: int | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        """`inputs` are another manager's, to share."""
        definitions = [f"{operators.__name__}.{name}" for name in operators.built_in()]
        super().__init__((worker.__name__, layout.__name__, *definitions), environment, threads)
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="uniqbench-"))).resolve()
        self.inputs = inputs or Inputs(self.scratch)

    def _frameworks_of(self, candidate: Candidate, device: str, style: str) -> list[str]:
        frameworks = super()._frameworks_of(candidate, device, style)
        return [*frameworks, "cupy"] if device == "cuda" else frameworks  # the timer uses CuPy

    def with_new_servers(self) -> WorkerManager:
        """A manager with the same settings and inputs, whose servers have yet to start, for timing only."""
        manager = WorkerManager(self._environment, self._threads, self.inputs)
        manager._frameworks = self._frameworks
        return manager

    def process(
        self, candidate: Candidate, settings: TimingSettings, slowdown: float | None = None
    ) -> WorkerProcess:
        setup = worker.WorkerSetup(candidate, settings.op, settings.style, slowdown)
        return WorkerProcess(self.server(candidate), setup, settings.timeout, self.inputs)
