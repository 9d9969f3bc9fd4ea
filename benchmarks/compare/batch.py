"""Pairs of fresh processes that start side by side, and are then timed one pair at a time."""

from __future__ import annotations

import contextlib
import itertools
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import ROLES
from uniqbench.impls.registry import UnknownImplementationError

from ..timing import inputs, limits, sampling
from ..timing.failure import NotTimed
from ..timing.manager import WorkerManager
from ..timing.sampling import ProcessSamples
from ..timing.settings import TimingSettings
from ..timing.worker import Worker
from .cells import CaseSamples
from .estimate import SecondsByTurn


class BaseMissingError(UnknownImplementationError):
    """The new side loads, but the base is a revision from before its function was written."""


class Side(NamedTuple):
    candidate: Candidate
    slowdown: float | None = None
    """For calibration: each call is prolonged by this share of its time."""


class Batch(contextlib.ExitStack):
    """A context manager that holds `size` pairs of processes."""

    def __init__(
        self, manager: WorkerManager, sides: Mapping[str, Side], settings: TimingSettings, size: int
    ) -> None:
        super().__init__()
        self._inputs = manager.inputs
        self._pairs = [
            # In random order, so that any advantage of starting first falls on either side.
            {
                role: self.enter_context(
                    manager.process(sides[role].candidate, settings, sides[role].slowdown)
                )
                for role in random.sample(ROLES, 2)
            }
            for _ in range(size)
        ]
        self._processes = [process for pair in self._pairs for process in pair.values()]
        for process in self._processes:
            self.callback(process.kill)  # all before any is waited for: ending a CUDA context is slow

    def load(self) -> None:
        """Raises UnknownImplementationError if a side cannot be loaded."""
        for process in self._processes:
            process.request(Worker.describe)
        for role in ("new", "base"):  # the base counts as missing only if the new side loads
            for pair in self._pairs:
                try:
                    pair[role].reply()
                except NotTimed as failure:
                    missing = role == "base" and failure.status == "unavailable"
                    kind = BaseMissingError if missing else UnknownImplementationError
                    raise kind(f"cannot load {pair[role].candidate.label}: {failure.reason}") from None

    def measure(self, cell: CaseSamples, audited: bool = True) -> None:
        """Adds every pair's samples to the cell, or else a failure, after which the batch cannot be used."""
        pairs = [{role: ProcessSamples(process) for role, process in pair.items()} for pair in self._pairs]
        self._sample(cell, [list(pair.values()) for pair in pairs], audited)
        for pair, role in itertools.product(pairs, ROLES):
            if failure := pair[role].failure:
                cell.failures.setdefault(role, failure)
        if not cell.failures:
            cell.pairs += [{role: _rounded(pair[role].samples) for role in ROLES} for pair in pairs]
            for pair, role in itertools.product(pairs, ROLES):
                cell.throttled[role] += len(pair[role].throttled)

    def _sample(self, cell: CaseSamples, pairs: list[list[ProcessSamples]], audited: bool) -> None:
        """Returns early if any process fails."""
        folder, device = self._inputs.folder(cell.case), cell.case.device
        cell.facts = inputs.about(folder)
        everyone = list(itertools.chain(*pairs))
        # A cell's first pair starts alone. The others then find its kernels compiled and its answer checked.
        leaders = 0 if cell.pairs else len(ROLES)
        first_calls: list[float] = []
        for group in (everyone[:leaders], everyone[leaders:]):
            gpus = sampling.ask_all(group, Worker.start, cell.case, str(folder), cell.caches == "flushed")
            for series, gpu in zip(group, gpus, strict=False):  # fewer only after a failure
                series.gpu = gpu
            first_calls += [seconds for seconds, _ in sampling.ask_all(group, Worker.call)]
            sampling.check_all(group)
            if any(series.failure for series in group):
                return
        rule = sampling.TimeLimit(limits.PAIR_SECONDS, limits.PAIR_ROUNDS[device], 2 * min(first_calls))
        for pair in pairs:
            # Cores differ in speed and load, so both sides always start on the same one.
            cores = itertools.repeat(random.randrange(2**16))
            turns = sampling.Turns(limits.TURN_SECONDS[device], limits.CALLS_PER_TURN, cores)
            sampling.sample(pair, turns, rule)
            if any(series.failure for series in pair):
                return
        bytes_moved = cell.facts["bytes_in"] + everyone[0].sizes["bytes_out"]
        if audited and len(cell.pairs) < limits.MIN_PAIRS:  # the first pairs share the checks among them
            sampling.audit(everyone, limits.CHECKS // limits.MIN_PAIRS, limits.PAIR_CHECK_SECONDS)
        if not cell.floor and not any(series.failure for series in everyone):
            for series in pairs[0]:  # both, so that their heaps have the same history
                with series.recording_failure():
                    cell.floor = bytes_moved / series.process.ask(Worker.peak_bandwidth)

    def free_inputs(self) -> bool:
        """Frees the last case's memory. False if a process fails meanwhile."""
        everyone = [ProcessSamples(process) for process in self._processes]
        sampling.ask_all(everyone, Worker.finish)
        return not any(series.failure for series in everyone)

    def environments(self) -> dict[str, dict[str, Any]]:
        """Each side's library versions, threads and loaded files."""
        found = {}
        for role, process in self._pairs[0].items():
            with contextlib.suppress(NotTimed):
                found[role] = process.ask(Worker.environment) | {"files": process.loaded_files()}
        return found


def _rounded(turns: SecondsByTurn) -> SecondsByTurn:
    return [[float(f"{seconds:.5g}") for seconds in turn] for turn in turns]
