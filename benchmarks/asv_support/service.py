"""Measures for plain `asv run`: a thread of asv's main process answers each benchmark's query."""

from __future__ import annotations

import contextlib
import math
import os
import secrets
import threading
import traceback
from multiprocessing import AuthenticationError
from multiprocessing.connection import Listener

from uniqbench.harness import candidates
from uniqbench.impls import availability

from ..timing import cases
from ..timing.manager import WorkerManager
from ..timing.runner import BenchRunner, Measurement
from ..timing.worker import Worker
from .benchmark import DEFAULT_SIZE, SERVICE_VARIABLE, Query, timing_settings

_PROFILED_CALLS, _PROFILED_SECONDS = 100, 1.0  # whichever comes first
_RIVAL_LIMIT_SECONDS = 3.0  # only the code under development is timed if a call would take longer


class Service:
    """Keeps a commit's processes and results until another commit is asked for."""

    def __init__(self, manager: WorkerManager) -> None:
        self._manager, self._runner = manager, BenchRunner(manager)
        self._commit: str | None = None
        self._timings: dict[Query, Measurement] = {}
        self._candidates: dict[str, candidates.Candidate] = {}

    def start(self) -> None:
        """Serves until this process ends. Its children find the port and the key in the environment."""
        key = secrets.token_hex(16)
        listener = Listener(("127.0.0.1", 0), authkey=key.encode())
        os.environ[SERVICE_VARIABLE] = f"{listener.address[1]} {key}"
        threading.Thread(target=self._serve, args=[listener], daemon=True).start()

    def _serve(self, listener: Listener) -> None:
        while True:
            with contextlib.suppress(OSError, EOFError, AuthenticationError), listener.accept() as benchmark:
                query = benchmark.recv()
                try:
                    timing = self._answer(query)
                except Exception:
                    timing = Measurement(status="crashed", reason=traceback.format_exc(-3))
                benchmark.send(timing)

    def _answer(self, query: Query) -> Measurement:
        if query.commit not in (None, self._commit):
            self._runner.close()
            self._commit, self._runner = query.commit, BenchRunner(self._manager)
            self._timings, self._candidates = {}, {}
        if query not in self._timings:  # asv asks once for the time and once for the memory
            self._timings[query] = self._measure(query)
        return self._timings[query]

    def _measure(self, query: Query) -> Measurement:
        op, device, workload, size, outputs, spec = query.params
        if reason := availability.missing(device, ()):
            return Measurement(status="unavailable", reason=reason)
        if spec not in self._candidates:
            text = f"{spec}@{query.commit}" if query.commit else spec
            self._candidates[spec] = candidates.resolve(text, query.build)
        candidate, sizes = self._candidates[spec], [] if size == DEFAULT_SIZE else [int(size)]
        (case,) = cases.of_workloads([workload], [device], sizes, [outputs], op=query.op or op)
        self._manager.preload([candidate], [device], query.style)
        settings = timing_settings(query.style, query.op, math.inf if query.own else _RIVAL_LIMIT_SECONDS)
        timing = self._runner.measure_one(case, candidate, settings)
        if query.profile_path and timing["status"] == "ok":
            calls = min(_PROFILED_CALLS, math.ceil(_PROFILED_SECONDS / max(timing["samples"])))
            process = self._runner.process(candidate, settings)
            process.start_case(case)
            process.ask(Worker.write_python_profile, query.profile_path, calls)
            process.ask(Worker.finish)
        return timing
