"""What is timed: an input, an operator with its options, and a device."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from uniqbench.harness.formats.documents import StoredCase
from uniqbench.harness.workloads import OUTPUTS, UnknownWorkloadError, Workload, inline
from uniqbench.impls.contract import Operator
from uniqbench.validation import operators

DEFAULT_SIZE = {"cpu": 10**6, "cuda": 10**7}


@dataclass(frozen=True)
class BenchCase:
    workload: str
    group: str
    op: str
    """What `operators.get` takes."""
    dim: int | None
    size: int | None
    """None for an input that has only one size."""
    device: str
    outputs: str = "both"
    sorted: bool = True
    path: str | None = None
    """Where `inputs.save` put a user's own input."""
    summary: str = ""
    threads: int | None = None
    """The CPU threads that it may use. None for all."""
    site: str | None = None
    library: str | None = None
    calls: int | None = None
    """For a recorded call: where the program made it, of which library's function, and how often."""
    order: str = ""
    """See `Workload.order`."""
    further_options: tuple[tuple[str, object], ...] = ()

    @property
    def operator(self) -> Operator:
        return operators.get(self.op).operator

    @property
    def entry_order(self) -> str:
        """Its own `order`, or else its operator's."""
        return self.order or operators.get(self.op).order

    def options(self) -> dict[str, Any]:
        """The operator's keyword arguments, where they differ from the defaults."""
        options: dict[str, Any] = {
            self.operator.optional_outputs[name]: True for name in OUTPUTS[self.outputs]
        }
        if self.dim is not None:
            options["dim"] = self.dim
        if not self.sorted:
            options["sorted"] = False
        return options | dict(self.further_options)

    def record(self) -> StoredCase:
        """As stored. Results get shared, so the path of a user's input is left out."""
        fields = dataclasses.asdict(self) | {"op": self.operator.name}
        unset = [name for name in ("threads", "site", "library", "calls") if fields[name] is None]
        left_out = ("path", "order", "further_options", *unset)
        return cast(StoredCase, {name: value for name, value in fields.items() if name not in left_out})

    def __str__(self) -> str:
        size = f" n={self.size:,}" if self.size else ""
        threads = f", threads={self.threads}" if self.threads else ""
        return f"{self.workload}{size}, {self.outputs}, {self.device}{threads}"


def select(patterns: Iterable[str], op: str | None = None) -> list[Workload]:
    """The workloads that names, groups, `all`, shell patterns or descriptions stand for, each once, in order.

    Those of an operator that is not built in are known only if it is named as `op`.
    A description, such as `shape=1000,uniques=10`, is for `op`, by default the first built-in one.
    """
    ops = [*operators.built_in(), op] if op else operators.built_in()
    known = {w.name: w for each in ops for w in operators.get(each).workloads}
    chosen: list[Workload] = []
    for pattern in patterns:
        if "=" in pattern:
            chosen.append(_described(pattern, op or operators.built_in()[0]))
            continue
        found = [w for w in known.values() if w.group == pattern]
        found = found or [known[name] for name in fnmatch.filter(known, "*" if pattern == "all" else pattern)]
        if not found:
            groups = ", ".join(dict.fromkeys(w.group for w in known.values()))
            raise UnknownWorkloadError(
                f"no workload matches {pattern!r}; choose a group ({groups}, all) "
                "or a name from `uniqbench list`, or describe one, as in shape=1000x3,dim=0"
            )
        chosen += found
    return list({workload.name: workload for workload in chosen}.values())


@functools.cache  # so that the check for free memory is made once, before the run
def _described(text: str, op: str) -> Workload:
    definition = operators.get(op)
    workload = inline.workload(text, definition.operator, definition.timed_inputs)
    return dataclasses.replace(workload, op=definition.spec)


def default_patterns(op: str) -> list[str]:
    """What is timed for `op` when no workload is named."""
    definition = operators.get(op)
    return [w.name for w in definition.workloads if w.group in definition.default_groups]


def of_workloads(
    patterns: Iterable[str],
    devices: Sequence[str],
    sizes: Sequence[int] = (),
    outputs: Sequence[str] = ("both",),
    sorted: bool = True,
    op: str | None = None,
) -> list[BenchCase]:
    """Every combination, with the cases that share an input side by side and sizes ascending."""
    chosen = select(patterns, op)
    return [
        BenchCase(
            w.name,
            w.group,
            w.op,
            w.dim,
            size,
            device,
            *variant,
            summary=w.summary,
            order=w.order,
            further_options=w.options,
        )
        for device in devices
        for w in chosen
        for size in _sizes(w, device, sizes)
        for variant in variants(w.op, [w.outputs] if w.outputs else outputs, sorted)
    ]


def quick(devices: Sequence[str]) -> list[BenchCase]:
    """A bare `uniqbench run`: the 15320×2 table, then small integers, wide ones, floats and rows."""
    cases = []
    for device in devices:
        cases += of_workloads(["seed_rows", "seed_flat"], [device], outputs=["values", "both"])
        cases += of_workloads(["labels", "ids_hashed"], [device])
        cases += of_workloads(["normal_f32"], [device], outputs=["values"])
        # At the default size, torch and NumPy take seconds a call on rows.
        cases += of_workloads(["edges"], [device], [DEFAULT_SIZE[device] // 10])
    return cases


def overview(devices: Sequence[str]) -> list[BenchCase]:
    """`uniqbench run --full`: enough for every section of the report, and few enough to take minutes."""
    others = [name for op in operators.built_in()[1:] for name in default_patterns(op)]
    cases = []
    for device in devices:
        usual = DEFAULT_SIZE[device]
        cases += of_workloads(["seed_rows", "seed_flat"], [device], outputs=list(OUTPUTS))
        cases += of_workloads(["seed_rows_f32", "standard", "real", "order_ids_hashed", *others], [device])
        cases += of_workloads(["labels", "ids_hashed"], [device], [usual // 1000, usual // 100, usual // 10])
        cases += of_workloads(["share_1e-?", "share_0.01", "share_0.1", "share_1"], [device], [usual // 10])
    return cases


def _sizes(workload: Workload, device: str, asked: Sequence[int]) -> Sequence[int | None]:
    if workload.fixed:
        return (None,)
    return sorted({*(asked or workload.sizes or (DEFAULT_SIZE[device],))})


def variants(op: str, outputs: Sequence[str], sorted: bool = True) -> list[tuple[str, bool]]:
    """The pairs of outputs and order that `op` can tell apart."""
    operator = operators.get(op).operator
    kept = [name for name in dict.fromkeys(outputs) if set(OUTPUTS[name]) <= operator.optional_outputs.keys()]
    return [(name, sorted or "sorted" not in operator.options) for name in kept or ["values"]]
