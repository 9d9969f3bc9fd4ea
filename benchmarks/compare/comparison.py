"""Times each case in fresh pairs of processes until it has a verdict, and builds the stored document."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from uniqbench.harness import machine
from uniqbench.harness.formats import COMPARISON, documents
from uniqbench.harness.formats.documents import ROLES
from uniqbench.harness.process.servers import server_key

from ..profiling.causes import ComparisonProfiler
from ..timing import inputs, limits
from ..timing.cases import BenchCase
from ..timing.manager import WorkerManager
from ..timing.settings import METHOD
from .batch import Batch, Side
from .batch_pool import BatchPool
from .cells import CaseSamples
from .estimate import pair_logs
from .rules import Rules


class ComparisonRun:
    def __init__(
        self,
        manager: WorkerManager,
        base: Side,
        new: Side,
        cases: Sequence[BenchCase],
        caches: Sequence[str],
        rules: Rules,
        pool: BatchPool | None = None,
    ) -> None:
        """With `pool`, it shares its processes with the comparisons of other cases."""
        self._pool = pool
        self._manager, self._sides, self._rules = manager, {"base": base, "new": new}, rules
        self._cells = [CaseSamples(case, state) for case in cases for state in dict.fromkeys(caches)]
        self._environments: dict[str, Any] = {}
        manager.preload((base.candidate, new.candidate), (case.device for case in cases), rules.style)
        self._one_server = server_key(base.candidate) == server_key(new.candidate)
        if self._one_server:
            manager.server(base.candidate)  # imports while the inputs are made
        self._provenance: dict[str, Any] = {}
        self._profiles: dict[int, documents.Profiles] = {}  # by the position of the cell

    def run(
        self, progress: Callable[[str], None] = lambda text: None, after: Callable[[], None] = lambda: None
    ) -> None:
        """`after` is called each time a cell is done. Raises UnknownImplementationError for a bad side."""
        self._provenance = machine.describe()
        while pending := self._pending():
            size, start = self._batch_size(pending), time.perf_counter()
            pairs = min(len(cell.pairs) for cell in pending) + size
            progress(
                f"{len(self._cells) - len(pending)} of {len(self._cells)} cells done; process pair {pairs}"
            )
            with self._batch(size) as batch:
                batch.load()
                self._measure(batch, pending, (time.perf_counter() - start) / len(pending), after)

    def profile(self, explain: bool, progress: Callable[[str], None] = lambda text: None) -> None:
        """After `run`: adds the device time of each cell on a GPU and, with `explain`, each cell's causes."""
        base, new = (self._sides[role].candidate for role in ROLES)
        with ComparisonProfiler(self._manager, base, new, self._rules.timing) as profiler:
            for position, cell in enumerate(self._cells):
                record = cell.record(len(self._cells), self._rules)
                if "wall" in record and (explain or cell.case.device == "cuda"):
                    progress(f"profiling cell {position + 1} of {len(self._cells)}")
                    self._profiles[position] = profiler.profile(cell.case, record, explain)

    def run_one_pair(self) -> Mapping[str, Any]:
        """For a comparison of one cell: its `ratio` in a single pair of processes, or else its `problems`."""
        (cell,) = self._cells
        with self._batch(1) as batch:
            batch.measure(cell, audited=False)
        if cell.failures:
            return cell.record(1, self._rules)
        return {"ratio": math.exp(pair_logs(*(cell.pairs[0][role] for role in ROLES))[1])}

    def _batch(self, size: int) -> contextlib.AbstractContextManager[Batch]:
        if self._pool is None:
            return self._new_batch(size)
        return self._pool.lend(tuple(self._sides.values()), self._cells, size, self._new_batch)

    @contextlib.contextmanager
    def _new_batch(self, size: int) -> Iterator[Batch]:
        """Sides that cannot share a fork server get new servers for each batch.

        A server's hash seed and the addresses of its libraries would otherwise bias every pair the same way.
        """
        with contextlib.ExitStack() as stack:
            manager = self._manager
            if not self._one_server:
                manager = stack.enter_context(manager.with_new_servers())
            yield stack.enter_context(Batch(manager, self._sides, self._rules.timing, size))

    def _pending(self) -> list[CaseSamples]:
        """Those with the fewest pairs first, since a failure ends a batch early."""
        pending = [cell for cell in self._cells if not cell.stopped(len(self._cells), self._rules)]
        return sorted(pending, key=lambda cell: len(cell.pairs))

    def _batch_size(self, pending: Sequence[CaseSamples]) -> int:
        if not self._one_server:
            return 1  # pairs from the same two servers would not be independent
        size = max(1, min(limits.USUAL_PAIRS, machine.usable_threads() // 4))
        folders = (self._manager.inputs.folder(cell.case) for cell in pending)
        if size > 1 and any(inputs.about(f)["bytes_in"] > limits.LARGE_INPUT_BYTES for f in folders):
            return 1
        return size

    def _measure(
        self, batch: Batch, cells: Sequence[CaseSamples], overhead: float, after: Callable[[], None]
    ) -> None:
        self._environments = self._environments or batch.environments()
        for cell in cells:
            self._manager.inputs.folder(cell.case)  # making the input is not the cell's time
            start = time.perf_counter()
            batch.measure(cell)
            cell.seconds += overhead + time.perf_counter() - start
            if cell.stopped(len(self._cells), self._rules):
                after()
            if cell.failures:
                return
        self._environments |= batch.environments()  # now with what the calls have imported

    def document(self) -> documents.Comparison:
        """The result so far."""
        op = self._rules.op and self._cells[0].case.operator.name
        cells = [cell.record(len(self._cells), self._rules) for cell in self._cells]
        return COMPARISON.new(
            complete=not self._pending(),
            method=METHOD,
            provenance=self._provenance,
            settings=dataclasses.asdict(self._rules) | {"op": op},
            **{
                role: s.candidate.about() | self._environments.get(role, {})
                for role, s in self._sides.items()
            },
            cells=[{**cell, **self._profiles.get(position, {})} for position, cell in enumerate(cells)],
        )


def exit_status(document: documents.Comparison, fail_on_noise: bool = False) -> int:
    """1 for a regression or a failure on either side, 2 if nothing was compared, else 0."""
    verdicts = {cell["verdict"] for cell in document["cells"]}
    if verdicts & {"slower", "failed"} or (fail_on_noise and "too noisy" in verdicts):
        return 1
    return 2 if verdicts <= {"skipped", "unfinished"} else 0
