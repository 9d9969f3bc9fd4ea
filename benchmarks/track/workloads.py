"""The workloads that `track` times when none is named: a small, varied set, cut to what the kernel takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from uniqbench.harness.formats.documents import FAILURES
from uniqbench.impls.contract import FLOATS, SIGNED, UNSIGNED

from ..timing import cases, inputs
from ..timing.cases import BenchCase
from ..timing.failure import NotTimed
from ..timing.manager import WorkerProcess
from ..timing.worker import Worker
from .settings import TrackSettings

# A library may take another path for the values alone, as NumPy does. Most inputs are a tenth of the usual
# size, since each one is timed at every commit.
_VARIED = (  # workload, outputs, divisor of the usual size
    ("seed_rows", "both", 1),
    ("seed_flat", "both", 1),
    ("seed_flat", "values", 1),
    ("labels", "both", 1),
    ("ids_hashed", "both", 10),
    ("distinct_i64", "values", 10),
    ("normal_f32", "values", 10),
    ("voxels", "both", 10),
)
_IN_ANY_DTYPE = ("shape=15320x2,range=100,dim=0", "shape=15320x2,range=100", "shape=100000")
"""For a kernel that does not take int64."""
_DTYPES = dict.fromkeys(("int32", "uint32", "uint64", "float32", "float64", *SIGNED, *UNSIGNED, *FLOATS))
"""The commonest first."""
_OUTPUTS = ("both", "counts", "inverse", "values")


def varied(usual: Sequence[BenchCase], keep_size: bool, keep_outputs: bool) -> list[BenchCase]:
    """A few of the cases that `bench` would time. Other operators than unique have only a few anyway."""
    chosen = [
        replace(
            case,
            outputs=case.outputs if keep_outputs else outputs,
            size=case.size if keep_size or case.size is None else case.size // divisor,
        )
        for workload, outputs, divisor in _VARIED
        for case in usual
        if case.workload == workload
    ]
    return list(dict.fromkeys(chosen or usual))


class WorkloadChooser:
    """Finds the cases that a kernel takes, by calling it in `process`."""

    def __init__(self, settings: TrackSettings, process: WorkerProcess, made: inputs.Inputs) -> None:
        self._settings = settings
        self._process = process
        self._inputs = made

    def accepted(self) -> list[BenchCase]:
        """Empty if it takes none."""
        found = {device: self._on_device(device) for device in self._settings.devices}
        if not any(found.values()):
            return []
        # A device keeps one refused case, since the devices of the cases are also those that are validated.
        return [case for device, taken in found.items() for case in taken or self._wanted(device)[:1]]

    def _wanted(self, device: str) -> list[BenchCase]:
        return [case for case in self._settings.cases if case.device == device]

    def _on_device(self, device: str) -> list[BenchCase]:
        wanted = self._wanted(device)
        taken = self._taken(wanted)
        seeds = [case for case in wanted if case.group == "seed"]
        if seeds and not any(case.group == "seed" for case in taken):
            outputs = [case.outputs for case in seeds]
            for dtype in _DTYPES:
                names = [f"{description},dtype={dtype}" for description in _IN_ANY_DTYPE]
                if others := self._taken(cases.of_workloads(names, [device], (), outputs, seeds[0].sorted)):
                    return others + taken
        return taken

    def _taken(self, wanted: Sequence[BenchCase]) -> list[BenchCase]:
        taken = (next(filter(self._takes, self._alternatives(case)), None) for case in wanted)
        return list(dict.fromkeys(filter(None, taken)))

    def _alternatives(self, case: BenchCase) -> Iterator[BenchCase]:
        yield case
        if self._settings.default_outputs:
            for outputs, _ in cases.variants(case.op, _OUTPUTS):
                if outputs != case.outputs:
                    yield replace(case, outputs=outputs)

    def _takes(self, case: BenchCase) -> bool:
        """A crash is no refusal: the case stays, so that the crash is reported."""
        filters = self._settings.filters
        if not filters.modes.admits("flat" if case.dim is None else "dim"):
            return False
        try:
            self._process.ask(Worker.admit, case)
            if not filters.dtypes.admits(inputs.about(self._inputs.folder(case))["dtype"]):
                return False
            self._process.start_case(case)
            self._process.ask(Worker.call, False)
        except NotTimed as failure:
            return failure.status in FAILURES
        return True
