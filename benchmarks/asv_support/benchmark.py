"""The base classes of an asv suite, in this repository or in a user's.

`asv run` starts a process for each case. That process only asks `service`, in asv's main process, for the
result, so imports, compilation and the CUDA context are paid for once per commit.
"""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from multiprocessing.connection import Client
from typing import Any, ClassVar, NamedTuple

from asv_runner.benchmarks.track import TrackBenchmark

from uniqbench.harness.formats.documents import FAILURES
from uniqbench.validation import operators

from ..timing import cases
from ..timing.settings import METHOD, TimingSettings

VERSION = str(METHOD)
MEMORY_VERSION = "3"
"""Raise this when a change to how memory is measured makes old results incomparable."""

DEFAULT_SIZE = "default"
SERVICE_VARIABLE, BUILD_VARIABLE = "UNIQBENCH_ASV_SERVICE", "ASV_BUILD_COMMAND"


class Params(NamedTuple):
    """Every benchmark has these axes, so that a result file can be read without the suite."""

    op: str
    device: str
    workload: str
    size: int | str
    outputs: str
    impl: str


class Query(NamedTuple):
    """What a benchmark asks the service to measure."""

    params: Params
    commit: str | None
    """None for an implementation that is measured as installed, or in the working tree."""
    build: str | None
    style: str
    op: str | None
    own: bool
    """Whether this is the code under development, which is timed however slow it is."""
    profile_path: str | None = None
    """Where to write cProfile's statistics of its calls, for `asv profile`."""


def timing_settings(style: str, op: str | None, limit: float = math.inf) -> TimingSettings:
    """For times that are compared across commits, whether `asv run` or `track` takes them."""
    # Eight rounds: with three to six samples, asv's rank test misses even a hundredfold slowdown.
    return TimingSettings(
        budget=0.3, limit=limit, rounds=8, samples_per_round=3, net_of_waiting=True, style=style, op=op
    )


def axes(
    patterns: Sequence[str],
    implementations: Sequence[str],
    sizes: Sequence[int] = (),
    outputs: Sequence[str] = ("both",),
    op: str | None = None,
) -> list[list[Any]]:
    """A benchmark's `params`, for workloads of one operator."""
    chosen = cases.select(patterns, op)
    (own,) = {workload.op for workload in chosen}
    lengths: Sequence[Any] = sizes or (() if chosen[0].fixed else chosen[0].sizes) or [DEFAULT_SIZE]
    choices = [name for name, _ in cases.variants(own, [chosen[0].outputs] if chosen[0].outputs else outputs)]
    names, name = [workload.name for workload in chosen], operators.get(own).name
    return [list(axis) for axis in ([name], cases.DEFAULT_SIZE, names, lengths, choices, implementations)]


def _ask_service(query: Query) -> Any:
    port, key = os.environ[SERVICE_VARIABLE].split()
    with Client(("127.0.0.1", int(port)), authkey=key.encode()) as service:
        service.send(query)
        return service.recv()


def profile_in_service(benchmark: TrackBenchmark, filename: str) -> None:
    """Replaces asv's `do_profile`, which would profile this process, where the kernel never runs."""
    suite = getattr(benchmark.func, "__self__", None)
    if not isinstance(suite, Timed):
        super(TrackBenchmark, benchmark).do_profile(filename)
    elif reason := _ask_service(suite.query._replace(profile_path=os.path.abspath(filename))).get("reason"):
        raise RuntimeError(f"cannot profile {suite.query.params.impl}: {reason}")


TrackBenchmark.do_profile = profile_in_service


class Timed:
    """A subclass sets `params` with `axes`. Its first implementation is the one under development."""

    params: list[list[Any]]
    param_names: ClassVar = list(Params._fields)
    version = VERSION
    timeout = 3600  # the service has its own, shorter one
    style = "torch"
    """The signature of a function given as a SPEC."""
    op: str | None = None
    """Its operator, where its name does not tell."""
    rivals_from_commit = True
    """False measures the other implementations as they are installed."""

    def setup(self, *values: Any) -> None:
        params = Params(*values)
        own = params.impl == self.params[-1][0]
        commit = os.environ.get("ASV_COMMIT") if own or self.rivals_from_commit else None
        build = os.environ.get(BUILD_VARIABLE) if commit else None
        self.query = Query(params, commit, build, self.style, self.op, own)
        self.timing = _ask_service(self.query)
        if self.timing["status"] in FAILURES:
            raise RuntimeError(
                f"{params.impl} on {params.workload}: {self.timing['status']}: {self.timing['reason']}"
            )
        if self.timing["status"] != "ok":
            raise NotImplementedError(self.timing["reason"])  # asv then skips the case

    def track_time(self, *_: Any) -> dict[str, Any]:
        return {"samples": self.timing["samples"], "number": 1}

    track_time.unit = "seconds"  # type: ignore[attr-defined]


class TimedAndWeighed(Timed):
    """Tracks memory as well as time."""

    def track_memory(self, *_: Any) -> float:
        """Peak working memory beyond the outputs."""
        return math.nan if self.timing["working_bytes"] is None else float(self.timing["working_bytes"])

    track_memory.unit = "bytes"  # type: ignore[attr-defined]
    track_memory.version = MEMORY_VERSION  # type: ignore[attr-defined]
