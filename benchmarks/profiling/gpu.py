"""A call's kernels, copies and waits, as CUPTI reports them through torch's profiler."""

from __future__ import annotations

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from . import symbols
from .result import CallProfile, ProfilerError

HOST_CODE = "host code, while the GPU is idle"

_MAX_CALLS, _MAX_SECONDS = 20, 0.5
_CALL = "uniqbench call"
_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_CUDA_API = ("cuda_runtime", "cuda_driver")
_COPYING_OPERATORS = ("aten::item", "aten::_local_scalar_dense", "aten::copy_")
"""If one of these waits, all its time on the host is part of that wait."""


class Event(NamedTuple):
    """Its times are in seconds."""

    start: float
    end: float
    category: str
    name: str
    correlation: int | None
    """Shared by a kernel or copy and the API call that launched it."""

    def contains(self, other: Event) -> bool:
        return self.start <= other.start <= self.end


def profile(calls: Iterator[Callable[[], Any]], synchronize: Callable[[], Any]) -> CallProfile:
    """Raises ProfilerError if torch cannot trace the GPU. CUPTI may slow this process's later launches."""
    return analyse(record(calls, synchronize))


def record(calls: Iterator[Callable[[], Any]], synchronize: Callable[[], Any]) -> list[dict[str, Any]]:
    """The events of some calls, in Chrome's trace format."""
    try:
        from torch import profiler
    except ImportError:
        raise ProfilerError("tracing the GPU needs torch") from None
    if profiler.ProfilerActivity.CUDA not in profiler.supported_activities():
        raise ProfilerError("tracing the GPU needs a build of torch with CUDA")
    next(calls)()  # it may import or compile
    with profiler.profile() as trace:
        next(calls)()  # the first traced launches are slow, and their records may be lost
        start = perf_counter()
        for _ in range(_MAX_CALLS):
            call = next(calls)
            synchronize()
            with profiler.record_function(_CALL):
                result = call()
            synchronize()
            del result
            if perf_counter() - start > _MAX_SECONDS:
                break
    with tempfile.TemporaryDirectory(prefix="uniqbench-") as folder:
        trace.export_chrome_trace(f"{folder}/trace.json")
        return list(json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"])


def analyse(trace: Iterable[Mapping[str, Any]]) -> CallProfile:
    """The median of each figure over the traced calls."""
    events = [_event(entry) for entry in trace if entry.get("ph") == "X"]
    events.sort(key=lambda event: (event.start, -event.end))  # an operator before those that it calls
    launches = {event.correlation: event for event in events if event.category in _CUDA_API}
    profiles = []
    for call in events:
        if (call.category, call.name) == ("user_annotation", _CALL):
            work = [
                event
                for event in events
                if event.category in _ON_DEVICE and call.contains(launches.get(event.correlation, event))
            ]
            if work:
                inside = [event for event in events if call.contains(event)]
                profiles.append(_profile_of_call(call, _on_host_clock(work, launches), inside))
    if not profiles:
        raise ProfilerError("CUPTI recorded no kernel or copy; another profiler may be using it")
    return CallProfile(
        host_weights={HOST_CODE: 1.0},
        device_seconds=_medians([each.device_seconds for each in profiles]),
        wait_seconds=_medians([each.wait_seconds for each in profiles]),
        counts=_medians([each.counts for each in profiles]),
        device_time=statistics.median(each.device_time for each in profiles),
        max_host_seconds=statistics.median(each.max_host_seconds for each in profiles),
    )


def _event(entry: Mapping[str, Any]) -> Event:
    start, correlation = entry["ts"] / 1e6, entry.get("args", {}).get("correlation")
    return Event(start, start + entry["dur"] / 1e6, entry.get("cat", ""), entry["name"], correlation)


def _on_host_clock(work: Sequence[Event], launches: Mapping[int | None, Event]) -> list[Event]:
    """The GPU's clock drifts from the host's, so the promptest kernel is taken to start with its launch."""
    offset = min(event.start - launches.get(event.correlation, event).start for event in work)
    return [event._replace(start=event.start - offset, end=event.end - offset) for event in work]


def _profile_of_call(call: Event, work: Sequence[Event], inside: Sequence[Event]) -> CallProfile:
    """A wait is charged the GPU's idle time that it causes, and not the kernels that it waits for."""
    waits, device, counts = (defaultdict[str, float](float) for _ in range(3))
    for event in work:
        name = symbols.shorten(event.name) if event.category == "kernel" else event.name
        device[name] += event.end - event.start
        counts[name] += 1
    charged_until = call.start
    for wait in dict.fromkeys(_waits(inside)):  # an operator may both copy and synchronize
        # Without the wait, the host would have been this far ahead, with more work queued.
        lost_lead = _busy(work, wait.start, wait.end)
        start, end = max(wait.start, charged_until), min(wait.end + lost_lead, call.end)
        waits[wait.name] += max(0.0, end - start - _busy(work, start, end))
        counts[wait.name] += 1
        charged_until = max(charged_until, end)
    idle = call.end - call.start - _busy(work, call.start, call.end)
    return CallProfile(
        device_seconds=device,
        wait_seconds=waits,
        counts=counts,
        device_time=_busy(work, call.start, float("inf")),
        max_host_seconds=idle - sum(waits.values()),
    )


def _waits(events: Sequence[Event]) -> Iterator[Event]:
    """Each is named after the outermost torch operator around it, or else after its API call."""
    operators = [event for event in events if event.category == "cpu_op"]
    downloads = {event.correlation for event in events if "DtoH (Device -> Pageable)" in event.name}
    for event in events:
        if event.category in _CUDA_API and ("Synchronize" in event.name or event.correlation in downloads):
            around = [operator for operator in operators if operator.contains(event)]
            span = next((operator for operator in around if operator.name in _COPYING_OPERATORS), event)
            yield span._replace(name=f"wait in {(around[0] if around else event).name}")


def _busy(work: Sequence[Event], start: float, end: float) -> float:
    """The seconds between `start` and `end` in which any of the work runs. It is sorted by its start."""
    total = 0.0
    for event in work:
        total += max(0.0, min(event.end, end) - max(event.start, start))
        start = max(start, event.end)
    return total


def _medians(figures: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for each in figures for name in each)
    return {name: statistics.median(each.get(name, 0.0) for each in figures) for name in names}
