"""Answers the benchmarks of `benchmark` from a thread of asv's main process."""

from __future__ import annotations

import contextlib
import math
import os
import secrets
import socket
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Listener

from uniqbench.harness import candidates
from uniqbench.impls import availability

from ..timing import cases
from ..timing.failure import NotTimed
from ..timing.manager import WorkerManager
from ..timing.runner import BenchRunner, Measurement
from ..timing.settings import TimingSettings
from .benchmark import DEFAULT_SIZE, SERVICE_VARIABLE, Request


@contextlib.contextmanager
def listening(answer: Callable[[Request], Measurement]) -> Iterator[None]:
    """Serves the benchmarks that this process starts meanwhile, which find the port in the environment."""
    key = secrets.token_hex(16)
    listener = Listener(("127.0.0.1", 0), authkey=key.encode())
    closed = threading.Event()
    os.environ[SERVICE_VARIABLE] = f"{listener.address[1]} {key}"

    def serve() -> None:
        while not closed.is_set():
            with contextlib.suppress(OSError, EOFError, AuthenticationError), listener.accept() as benchmark:
                request = benchmark.recv()
                try:
                    cell = answer(request)
                except Exception:
                    cell = NotTimed("crashed", traceback.format_exc(-3)).record()
                benchmark.send(cell)

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield
    finally:
        closed.set()
        socket.create_connection(listener.address).close()  # wakes the thread
        listener.close()


def settings_for(style: str, op: str | None, limit: float = math.inf) -> TimingSettings:
    # Eight rounds: with three to six samples, asv's rank test misses even a hundredfold slowdown.
    return TimingSettings(
        budget=0.3, limit=limit, rounds=8, samples_per_round=3, net_of_waiting=True, style=style, op=op
    )


class Measurer:
    """Keeps a commit's processes and results until another commit is asked for."""

    def __init__(self, manager: WorkerManager) -> None:
        self._manager, self._runner = manager, BenchRunner(manager)
        self._commit: str | None = None
        self._cells: dict[Request, Measurement] = {}
        self._candidates: dict[str, candidates.Candidate] = {}

    def __call__(self, request: Request) -> Measurement:
        if request.commit not in (None, self._commit):
            self._runner.close()
            self._commit, self._runner = request.commit, BenchRunner(self._manager)
            self._cells, self._candidates = {}, {}
        if request not in self._cells:  # asv asks once for the time and once for the memory
            self._cells[request] = self._measure(request)
        return self._cells[request]

    def _measure(self, request: Request) -> Measurement:
        _, device, workload, size, outputs, spec = request.params
        if reason := availability.missing(device, ()):
            return NotTimed("unavailable", reason).record()
        if spec not in self._candidates:
            text = f"{spec}@{request.commit}" if request.commit else spec
            self._candidates[spec] = candidates.resolve(text, request.build)
        candidate, sizes = self._candidates[spec], [] if size == DEFAULT_SIZE else [int(size)]
        (case,) = cases.of_workloads(
            [workload], [device], sizes, [outputs], op=request.op or request.params.op
        )
        self._manager.preload([candidate], [device], request.style)
        settings = settings_for(request.style, request.op, math.inf if request.own else 3.0)
        return self._runner.measure(case, [candidate], settings)[1][candidate]
