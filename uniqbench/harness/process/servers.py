"""A pool of fork servers, with one for each interpreter and set of packages."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from uniqbench.impls.loading.spec import is_function

from ..candidates import Candidate
from .forkserver import ForkServer

ServerKey = tuple[str, str | None]

_THREAD_VARIABLES = tuple(f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMBA", "UNIQBENCH"))


def server_key(candidate: Candidate) -> ServerKey:
    """Candidates with equal keys share a fork server, and so its hash seed and its libraries' addresses."""
    return candidate.python, candidate.packages


class ServerPool(contextlib.ExitStack):
    """A context manager. Starts each server when it is first needed, and ends them all on exit."""

    def __init__(
        self, modules: Sequence[str], environment: Mapping[str, str] | None = None, threads: int | None = None
    ) -> None:
        """Every server imports `modules` first. `threads` limits its children's threads and CPUs."""
        super().__init__()
        self._modules, self._threads = modules, threads
        self._environment = dict(environment or {})
        if threads:
            self._environment |= dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._frameworks: dict[ServerKey, list[str]] = {}
        self._servers: dict[ServerKey, ForkServer] = {}

    def preload(self, candidates: Iterable[Candidate], devices: Iterable[str], style: str) -> None:
        """Makes the servers that have yet to start import these candidates' frameworks."""
        devices = sorted(set(devices))
        for candidate in candidates:
            frameworks = self._frameworks.setdefault(server_key(candidate), [])
            for device in devices:
                frameworks += self._frameworks_of(candidate, device, style)

    def _frameworks_of(self, candidate: Candidate, device: str, style: str) -> list[str]:
        frameworks = candidate.frameworks(device, style)
        if device == "cuda" and style == "torch" and is_function(candidate.spec):
            frameworks.append(f"{__package__}.triton_preload")
        return frameworks

    def server(self, candidate: Candidate) -> ForkServer:
        if (key := server_key(candidate)) not in self._servers:
            with _confined(self._threads):
                self._servers[key] = self.enter_context(ForkServer(**self.server_arguments(candidate)))
        return self._servers[key]

    def server_arguments(self, candidate: Candidate) -> dict[str, Any]:
        """The keyword arguments of this candidate's `ForkServer`."""
        return {
            "preload": [*self._modules, *self._frameworks.get(server_key(candidate), ())],
            "python": candidate.python,
            "packages": candidate.packages,
            "environment": self._environment,
        }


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
