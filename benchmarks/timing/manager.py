"""What measurements share: fork servers and inputs. Each implementation has a child process to itself."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from uniqbench.harness.candidates import Candidate, loaded_files
from uniqbench.harness.formats.documents import Files
from uniqbench.harness.process import layout
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.validation.execute.pool import PRELOAD

from . import timer, worker
from .failure import NotTimed
from .inputs import Inputs
from .settings import TimingSettings

HARNESS_TIMEOUT = 1800.0
"""Seconds for the harness's own work in a child: checking the largest answers takes minutes."""
_CLOCK_TOLERANCE = 1e-3  # seconds, for CPUs whose counters are not quite in step
_THREAD_VARIABLES = tuple(f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA", "UNIQBENCH"))


class WorkerProcess(Child):
    """A child that runs one candidate. Requests are methods of `worker.Worker`, and raise NotTimed."""

    def __init__(self, server: ForkServer, candidate: Candidate, settings: TimingSettings) -> None:
        super().__init__(server)
        self.candidate, self.timeout = candidate, settings.timeout
        self._setup = candidate, settings.op, settings.style

    def request(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._limit = (
            HARNESS_TIMEOUT if method in (worker.Worker.start, worker.Worker.check) else self.timeout
        )
        self._limit += arguments[0] if method is worker.Worker.turn else 0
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
        if not self._sent - _CLOCK_TOLERANCE <= reading <= timer.clock() + _CLOCK_TOLERANCE:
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

    def loaded_files(self) -> Files:
        """The candidate's files that the process has loaded so far. Empty if it has ended."""
        with contextlib.suppress(Crashed):
            if self.running:
                return self.call(HARNESS_TIMEOUT, loaded_files, self.candidate)
        return {}


def server_key(candidate: Candidate) -> tuple[str, str | None]:
    """Candidates with equal keys share a fork server, and so its hash seed and its libraries' addresses."""
    return candidate.python, candidate.packages


class WorkerManager(contextlib.ExitStack):
    """A context manager that leaves no process and no file behind."""

    def __init__(
        self,
        environment: Mapping[str, str] | None = None,
        threads: int | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        """`threads` limits its children to that many threads and CPUs. `inputs` are another manager's."""
        super().__init__()
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="uniqbench-"))).resolve()
        self.inputs = inputs or Inputs(self.scratch)
        self._threads = threads
        self._environment = {
            **(environment or {}),
            **dict.fromkeys(_THREAD_VARIABLES if threads else (), str(threads)),
        }
        self._preload = dict[tuple[str, str | None], list[str]]()
        self._servers = dict[tuple[str, str | None], ForkServer]()

    def preload(self, candidates: Iterable[Candidate], devices: Iterable[str], style: str) -> None:
        """Names what will be run, so that a server not yet started imports its frameworks once."""
        devices = set(devices)
        for candidate in candidates:
            modules = self._preload.setdefault(server_key(candidate), [])
            modules += [name for device in sorted(devices) for name in candidate.frameworks(device, style)]
            modules += ["cupy"] * ("cuda" in devices)  # for the timer

    def server(self, candidate: Candidate) -> ForkServer:
        if (key := server_key(candidate)) not in self._servers:
            preload = [*self._preload.get(key, ()), worker.__name__, layout.__name__, *PRELOAD]
            with _confined(self._threads):
                server = ForkServer(preload, python=key[0], packages=key[1], environment=self._environment)
            self._servers[key] = self.enter_context(server)
        return self._servers[key]

    def with_new_servers(self) -> WorkerManager:
        """A manager with the same settings and inputs, whose servers have yet to start."""
        manager = WorkerManager(self._environment, self._threads, self.inputs)
        manager._preload = self._preload
        return manager

    def process(self, candidate: Candidate, settings: TimingSettings) -> WorkerProcess:
        return WorkerProcess(self.server(candidate), candidate, settings)


@contextlib.contextmanager
def _confined(count: int | None) -> Iterator[None]:
    """Processes started meanwhile inherit `count` CPUs, since some libraries ignore the variables."""
    if count is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usable, key=lambda cpu: (_is_second_thread(cpu), cpu))[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)


def _is_second_thread(cpu: int) -> bool:
    """Whether it shares a physical core with a CPU of a lower number."""
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return siblings.exists() and re.split("[-,]", siblings.read_text().strip())[0] != str(cpu)
