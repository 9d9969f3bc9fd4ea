"""Runs tasks side by side: each in a thread of this process, with a worker process for its candidate."""

from __future__ import annotations

import contextlib
import os
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.machine import usable_threads
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.harness.process.servers import ServerPool

from .sanitizer import SanitizedServer

T = TypeVar("T")

PRELOAD = ("uniqbench.validation.explain.reproducer", "ml_dtypes")
"""What every worker needs, for a fork server to import before any framework."""


def new_servers(jobs: int, devices: Sequence[str]) -> ServerPool:
    """For `jobs` workers at a time, which share the cores, and whose idle threads must not spin."""
    threads = str(max(2, usable_threads() // jobs))  # never one: parallel paths must run
    defaults = {"OMP_NUM_THREADS": threads, "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    environment = {**defaults, **os.environ}
    if set(devices) == {"cpu"}:
        environment["JAX_PLATFORMS"] = "cpu"
    return ServerPool(PRELOAD, environment)


class Cancelled(Exception):
    """The task's results are no longer wanted."""


class PoolWorker(Child):
    """A child whose calls raise Cancelled once its candidate is in `cancelled`."""

    def __init__(self, server: ForkServer, candidate: Candidate, cancelled: set[Candidate]) -> None:
        super().__init__(server)
        self.server = server
        self.candidate = candidate
        self._cancelled = cancelled

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T:
        try:
            if self.candidate not in self._cancelled:
                return super().call(timeout, function, *arguments)
        except Crashed:
            if self.candidate not in self._cancelled:
                raise
        raise Cancelled


class Task(NamedTuple):
    key: Any
    """Comes back with each of its events."""
    candidate: Candidate
    device: str
    events: Callable[[PoolWorker], Iterable[Any]]
    sanitizer: str | None = None
    """The tool that its worker runs under."""


class Pool(contextlib.ExitStack):
    """Runs up to `size` tasks at a time. Workers are forked from `server`, or else from its own servers."""

    def __init__(self, size: int, tested: Sequence[Candidate], style: str, server: ForkServer | None) -> None:
        super().__init__()
        self.size = size
        self._tested = tested
        self._style = style
        self._lent = server
        self.cancelled: set[Candidate] = set()
        self._server_pools: dict[str, ServerPool] = {}
        self._workers: set[PoolWorker] = set()

    def run(self, tasks: Sequence[Task], width: int | None = None) -> Iterator[tuple[Any, Any]]:
        """Yields (key, event) as they come, from at most `width` tasks at a time."""
        events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.cancelled.clear()
        threads = ThreadPoolExecutor(width or self.size)
        self.callback(threads.shutdown, wait=False, cancel_futures=True)
        self.callback(self.cancel, *(task.candidate for task in tasks))
        for task in tasks:
            threads.submit(self._work, task, self._server(task), events.put).add_done_callback(events.put)
        for _ in tasks:
            while not isinstance(event := events.get(), Future):
                yield event
            event.result()
        threads.shutdown()

    def cancel(self, *candidates: Candidate) -> None:
        """Drops or interrupts their tasks in the current `run`."""
        self.cancelled.update(candidates)
        for worker in list(self._workers):
            if worker.candidate in candidates:
                worker.kill()

    def _work(self, task: Task, server: ForkServer, report: Callable[[Any], None]) -> None:
        if task.candidate in self.cancelled:
            return
        with contextlib.ExitStack() as stack, contextlib.suppress(Cancelled):
            if task.sanitizer:  # its reports do not name their process, so the task gets a server to itself
                arguments = self._server_pools[task.device].server_arguments(task.candidate)
                server = stack.enter_context(SanitizedServer(task.sanitizer, **arguments))
            worker = stack.enter_context(PoolWorker(server, task.candidate, self.cancelled))
            self._workers.add(worker)
            stack.callback(self._workers.remove, worker)
            for event in task.events(worker):
                report((task.key, event))

    def _server(self, task: Task) -> ForkServer:
        servers = self._server_pool(task.device)
        return self._lent or servers.server(task.candidate)

    def _server_pool(self, device: str) -> ServerPool:
        if device not in self._server_pools:
            self._server_pools[device] = self.enter_context(new_servers(self.size, [device]))
            self._server_pools[device].preload(self._tested, [device], self._style)
        return self._server_pools[device]
