"""uniqbench's own asv suite. asv passes parameters by index, so none may depend on the commit."""

from __future__ import annotations

import os

from uniqbench.benchmarks.asv_support import benchmark
from uniqbench.benchmarks.timing import cases
from uniqbench.harness.workloads import OUTPUTS
from uniqbench.validation import operators

_IMPLEMENTATIONS = ("tuned", "torch", "numpy", "cupy", "thrust", "xla", "naive")


class SeedTable(benchmark.Timed):
    """The 15320×2 table of pytorch/pytorch#18648."""

    params = benchmark.axes(("seed_rows", "seed_flat"), _IMPLEMENTATIONS, outputs=tuple(OUTPUTS))


class Workloads(benchmark.TimedAndWeighed):
    params = benchmark.axes(("seed_rows_f32", "standard", "real"), _IMPLEMENTATIONS)


class Order(benchmark.TimedAndWeighed):
    params = benchmark.axes(("order",), _IMPLEMENTATIONS)


# Each further operator gets a benchmark of its usual workloads, named after their first group.
for _op in operators.built_in()[1:]:
    _name = operators.get(_op).default_groups[0].title()
    _params = benchmark.axes(cases.default_patterns(_op), _IMPLEMENTATIONS)
    globals()[_name] = type(_name, (benchmark.TimedAndWeighed,), {"params": _params})

if os.environ.get("UNIQBENCH_PROFILE") == "large":

    class Scaling(benchmark.TimedAndWeighed):
        params = benchmark.axes(("standard",), _IMPLEMENTATIONS, sizes=[10**power for power in range(3, 9)])

    class Adversarial(benchmark.TimedAndWeighed):
        params = benchmark.axes(("adversarial", "share"), _IMPLEMENTATIONS)
