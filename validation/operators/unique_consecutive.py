"""`unique_consecutive`: one entry for each run of equal neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from uniqbench.harness.workloads import Workload, grouped
from uniqbench.harness.workloads import generators as g
from uniqbench.impls.contract import CONSECUTIVE, Options, Result

from ..laws import Violation
from ..laws import keys as k
from ..laws.common import check_equal, first_true, show
from ..laws.facts import InputFacts
from .grouping import Grouping
from .grouping.oracle import Entry, describe, equal


class UniqueConsecutive(Grouping):
    operator = CONSECUTIVE
    laws = {**Grouping.laws, "runs": "The values hold one entry for each run of equal neighbours, in order."}
    switches = ("return_inverse", "return_counts")
    cost = 4
    order = "local"
    workloads = grouped(
        "consecutive",
        Workload("runs_short", "int64 in runs of mean length 2", partial(g.runs, mean_length=2)),
        Workload("runs_long", "int64 in runs of mean length 1000", partial(g.runs, mean_length=1000)),
        Workload(
            "runs_rows",
            "n×3 int32 in runs of mean length 8, dim 0",
            partial(g.runs, mean_length=8, width=3),
            0,
        ),
    )

    def check_groups(self, facts: InputFacts, options: Options, answer: Result, ours: bool) -> None:
        is_start = k.run_starts(facts.keys)
        is_start |= k.holds_nan(facts.keys, facts.x.dtype)
        starts = np.flatnonzero(is_start)
        got = facts.keys_of(answer.values)
        shared = min(len(got), len(starts))
        if (at := first_true(k.differ(got[:shared], facts.keys.take(starts[:shared], 0)))) is not None:
            value = show(answer.values, facts.dim, at)
            wanted = show(facts.x, facts.dim, starts[at])
            raise Violation("runs", f"values[{at}] = {value}, expected {wanted}")
        if len(got) != len(starts):
            raise Violation("runs", f"got {len(got)} runs, expected {len(starts)}")
        if answer.inverse is not None:
            check_equal("inverse", answer.inverse, np.cumsum(is_start) - 1)
        check_equal("counts", answer.counts, np.diff(starts, append=facts.length))

    def fixed_outputs(self, facts: InputFacts, options: Options) -> Sequence[str]:
        return Result._fields

    def in_lists(self, entries: Sequence[Entry], options: Options) -> Result:
        runs: list[list[int]] = []
        for position, entry in enumerate(entries):
            if not runs or not equal(entries[position - 1], entry):
                runs.append([])
            runs[-1].append(position)
        return describe(entries, runs)

    def group_assertion(self, law: str, options: Options) -> str:
        setup = """\
inputs = entries(x)
fresh = [i == 0 or "nan" in entry or entry != inputs[i - 1] for i, entry in enumerate(inputs)]
starts = np.flatnonzero(fresh).tolist()
"""
        tests = {
            "inverse": "assert inverse.reshape(-1).tolist() == (np.cumsum(fresh) - 1).tolist(), inverse",
            "counts": "assert counts.tolist() == np.diff([*starts, len(inputs)]).tolist(), counts",
        }
        return setup + tests.get(law, "assert entries(values) == [inputs[start] for start in starts], values")
