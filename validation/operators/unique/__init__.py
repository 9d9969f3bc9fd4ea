"""`unique`: the distinct elements, or slices, of an array."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import UNIQUE, Options, Result
from uniqbench.impls.conventions import Conventions

from ...cases.inputs import Drawn
from ...cases.model import Case
from ...cases.sampler import Sample, Sampler
from ...laws import keys
from ...laws.facts import InputFacts
from ..grouping import Grouping, check_shapes
from ..grouping.oracle import Entry, describe, equal, key
from .laws import check, check_any_index
from .reproducer import assertion
from .workloads import WORKLOADS


class Unique(Grouping):
    operator = UNIQUE
    laws = {
        **Grouping.laws,
        "values": "The values hold each unique of the input once, and nothing else.",
        "order": "The values ascend, or follow first appearance with maintain_order.",
        "nan-order": "uniqbench's own implementations rank NaN last, and keep ties in order of appearance.",
        "index": "Each index is where its entry first occurs.",
        "any-index": "Each index is a place where its entry occurs.",
        "permutation": "The order is the stable permutation that sorts the inverse.",
        "total": "With size, the last output is the true number of uniques.",
        "padding": "With size, values are padded with fill_value, and counts and index with 0.",
    }
    switches = ("return_inverse", "return_counts", "sorted")
    rare_options = {
        "return_index": 0.5,
        "equal_nan": 0.5,
        "maintain_order": 0.3,
        "size": 0.3,
        "return_order": 0.4,
    }
    option_values = {"size": ("cut", "padded")}
    cost = 8
    workloads = WORKLOADS
    default_groups = ("seed", "standard")
    check_groups = staticmethod(check)
    group_assertion = staticmethod(assertion)

    def check_conventions(
        self, facts: InputFacts, options: Options, answer: Result, conventions: Conventions
    ) -> tuple[Options, Result]:
        if "any-index" not in conventions or answer.first is None:
            return options, answer
        check_shapes(facts, options, answer)
        check_any_index(facts, answer)
        return options._replace(return_index=False), answer._replace(first=None)

    def fixed_outputs(self, facts: InputFacts, options: Options) -> Sequence[str]:
        ordered = options.maintain_order or (options.sorted and not keys.is_nan(facts.x).any())
        return Result._fields if ordered else ("total",)

    def invariants(self, facts: InputFacts, options: Options) -> Iterator[str]:
        if options.size is not None or not facts.x.size:
            return
        if options.return_counts:
            yield from ("sorted(counts.tolist())", "counts.sum().item()", "counts.max().item()")
        if options.dim in (None, 0) and facts.x.dtype.kind != "c" and not keys.is_nan(facts.x).any():
            yield "sorted(values.tolist())"
            if (
                options.return_inverse
                and facts.x.ndim
                and not facts.x.dtype.name.startswith(("uint", "float8"))
            ):
                yield "(values[inverse] != x).sum().item()"

    def in_lists(self, entries: Sequence[Entry], options: Options) -> Result:
        members: dict[Any, list[int]] = {}
        for position, entry in enumerate(entries):
            alone = not options.equal_nan and not equal(entry, entry)
            members.setdefault((key(entry), position if alone else 0), []).append(position)
        answer = describe(
            entries, [members[each] for each in (members if options.maintain_order else sorted(members))]
        )
        if options.size is None:
            return answer
        size = options.size
        width = len(entries[0]) if entries else 1

        def fit(outputs: Any, filler: Any) -> list[Any]:
            return [*outputs, *[filler] * size][:size]

        values = fit(answer.values, (options.fill_value,) * width)
        return answer._replace(values=values, counts=fit(answer.counts, 0), first=fit(answer.first, 0))

    def option_sets(self, sample: Sample, sampler: Sampler, support: Support) -> Iterator[dict[str, Any]]:
        every = super().option_sets(sample, sampler, support)
        yield from (chosen for chosen in every if sample.probe != "huge" or chosen.get("sorted", True))
        if sample.probe == "huge" and "return_index" in support.options:
            yield {"return_index": True}
        # Only the `errors` family has such a dim. It also tries a bad size.
        if isinstance(sample.dim, float) and "size" in support.options:
            yield {"size": -1, "dim": None}

    def resolve_options(
        self, chosen: dict[str, Any], sample: Sample, sampler: Sampler, support: Support
    ) -> dict[str, Any]:
        """Picks a `size` below, at or above the likely number of uniques, and a `fill_value`."""
        n = sample.length
        k = sample.input.k if isinstance(sample.input, Drawn) else n
        sizes = {"cut": (k // 2, max(k - 1, 0)), "padded": (k + 99, n + 3), False: (None,), -1: (-1,)}
        level = chosen.get("size", False)
        size = sampler.random.choice(sizes.get(level, (0, 1, k // 2, max(k - 1, 0), k, k + 1, n, n + 3)))
        if size is None or "fill_value" not in support.options:
            return chosen | {"size": size}
        plain, awkward = _fill_values(sample.input.dtype)
        return chosen | {
            "size": size,
            "fill_value": sampler.deal(awkward if level == "padded" else plain + awkward),
        }

    def rejects(self, case: Case, style: str) -> bool:
        return (case.options.size or 0) < 0 or super().rejects(case, style)


PLAIN = Unique("unique")
"""For the operators that are defined in terms of `unique`."""


def _fill_values(dtype: str) -> tuple[list[float], list[float]]:
    """Plain values, and those that a detour through another type would change."""
    if "int" in dtype:
        info = np.iinfo(dtype)
        if info.min == 0:
            return [0, 1, 7], [info.max, info.max - 1]
        return [0, 1, 7, -1], [info.max, info.max - 1, info.min + 1]
    if dtype.startswith("float") and "float8" not in dtype:
        return [0, 1, 7, math.inf], [-1.5, 0.1, -1e300] if dtype == "float64" else [-1.5]
    return [0], [1]
