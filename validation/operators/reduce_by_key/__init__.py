"""`reduce_by_key`: a sum, mean, minimum or maximum for each distinct key."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniqbench.impls.arrays import dtype_of, numpy_dtype
from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import (
    REAL_DTYPES,
    REDUCE,
    REDUCTIONS,
    ReduceOptions,
    ReduceResult,
    reduced_dtype,
)

from ...cases.inputs import Drawn, Input, Literal, Repeated
from ...cases.model import Case, built, length
from ...cases.sampler import Sample, Sampler
from ...laws import keys
from ...laws.facts import InputFacts
from ..definition import Definition
from ..grouping import Grouping
from ..unique import PLAIN
from . import cases, reproducer
from .factors import ValueFactors
from .laws import adds_exactly, as_unique, check, key_options
from .oracle import is_legal, nearest
from .workloads import WORKLOADS


class ReduceByKey(Definition):
    operator = REDUCE
    laws = {
        **{law: PLAIN.laws[law] for law in ("inverse", "counts", "nan-order")},
        "values": "The unique keys hold each key once, and nothing else.",
        "order": "The unique keys ascend.",
        "reduced": "Each reduced row combines the values of its key: exactly, or within a float sum's bound.",
    }
    labels = {"unique_keys": "unique keys"}
    per_element = "inverse"
    families = (*Grouping.families, *cases.FAMILIES)
    flat_ranks = (1,)
    switches = ("return_inverse", "return_counts")
    input_factors = ValueFactors()
    cost = 8
    workloads = WORKLOADS
    check = staticmethod(check)

    def dtypes(self, inputs: Sequence[str], options: ReduceOptions) -> Mapping[str, str]:
        outputs = inputs[0], reduced_dtype(inputs[1], options.reduce), "int64", "int64"
        return dict(zip(ReduceResult._fields, outputs, strict=True))

    def other_inputs(self, first: Input, dim: Any) -> tuple[Input, ...]:
        return (cases.values_for(first, length(first.shape, dim)),)

    def others_at(self, case: Case, kept: np.ndarray) -> tuple[Input, ...]:
        (values,) = case.others
        if not isinstance(values, Drawn) or kept[-1] - kept[0] + 1 != len(kept):
            return (Literal.of(built(values)[kept]),)
        (start, _), *rest = values.window or [(0, extent) for extent in values.shape]
        return (replace(values, window=((start + int(kept[0]), start + int(kept[-1]) + 1), *rest)),)

    def timed_inputs(self, rng: np.random.Generator, x: np.ndarray, dim: int | None) -> tuple[Any, ...]:
        return x.reshape(-1) if dim is None else x, rng.standard_normal(length(x.shape, dim), np.float32)

    def option_sets(self, sample: Sample, sampler: Sampler, support: Support) -> Iterator[dict[str, Any]]:
        if sample.others is None and sample.dim is None and len(sample.input.shape) != 1:
            return
        sets = list(super().option_sets(sample, sampler, support))
        if sample.probe == "huge":
            yield from sets
        elif isinstance(sample.input, Repeated):  # a very long sum
            yield {}
        elif "reduce" not in support.options:
            yield from sets
        elif sample.others is None:
            yield from (chosen | {"reduce": sampler.deal(REDUCTIONS)} for chosen in sets)
        else:
            yield from (sampler.random.choice(sets) | {"reduce": reduce} for reduce in REDUCTIONS)
            if sample.length == 1:
                yield {"reduce": "median"}  # an unknown reduction must raise

    def rejects(self, case: Case, style: str) -> bool:
        (values,) = case.others
        return (
            super().rejects(case, style)
            or case.options.reduce not in REDUCTIONS
            or (case.dim is None and len(case.input.shape) != 1)
            or values.shape[:1] != (case.length,)
            or values.dtype not in REAL_DTYPES
        )

    def oracle(self, facts: InputFacts, options: ReduceOptions) -> ReduceResult:
        (values,) = facts.others
        grouped = PLAIN.oracle(facts, key_options(options)._replace(return_inverse=True, return_counts=True))
        assert grouped.counts is not None
        results = [
            nearest(column, options.reduce, values.dtype)
            for rows in _members(values, grouped.inverse, len(grouped.counts))
            for column in zip(*rows, strict=True)
        ]
        with np.errstate(over="ignore"):
            reduced = np.array(results, numpy_dtype(reduced_dtype(dtype_of(values), options.reduce)))
        return ReduceResult(
            grouped.values,
            reduced.reshape(len(grouped.counts), *values.shape[1:]),
            grouped.inverse if options.return_inverse else None,
            grouped.counts if options.return_counts else None,
        )

    def disagreement(
        self, facts: InputFacts, options: ReduceOptions, answer: ReduceResult, ours: bool
    ) -> str | None:
        if found := PLAIN.disagreement(facts, key_options(options), as_unique(answer), ours):
            return found.replace("values", "unique keys")
        inverse = answer.inverse
        (values,) = facts.others
        if inverse is None:
            if not ours and keys.is_nan(facts.x).any():
                return None  # any row may go with any NaN key, which only the laws can check
            inverse = PLAIN.oracle(facts, key_options(options)._replace(return_inverse=True)).inverse
        results = keys.entries(answer.reduced, 0).tolist()
        groups = _members(values, inverse, len(answer.reduced))
        legal = (is_legal(*pair, options.reduce, values.dtype) for pair in zip(results, groups, strict=True))
        return None if all(legal) else "the reduced rows differ"

    def fixed_outputs(self, facts: InputFacts, options: ReduceOptions) -> Sequence[str]:
        if keys.is_nan(facts.x).any():
            return ()
        return [field for field in ReduceResult._fields if field != "reduced" or _is_exact(facts, options)]

    def invariants(self, facts: InputFacts, options: ReduceOptions) -> Iterator[str]:
        if keys.is_nan(facts.x).any() and _is_exact(facts, options):
            yield "sorted(str(v + 0) for v in reduced.reshape(-1).tolist())"  # adding 0 makes -0.0 positive
        if options.return_counts:
            yield "sorted(counts.tolist())"

    def pinpoint(
        self, law: str, facts: InputFacts, options: ReduceOptions, answer: ReduceResult
    ) -> str | None:
        return reproducer.one_element(facts, options, answer) if law == "reduced" else None

    def oracle_by_run(self, recipe: Repeated, case: Case) -> ReduceResult:
        (values,) = case.others
        assert isinstance(values, Repeated)
        lengths = np.array(recipe.lengths)
        sums = self.oracle(InputFacts(recipe.heads(), None, [values.heads() * lengths]), case.options)
        counts = self.oracle(InputFacts(recipe.heads(), None, [lengths]), case.options).reduced
        return sums._replace(counts=counts if case.options.return_counts else None)

    def assertion(self, law: str, case: Case) -> str:
        options = case.options
        if law == "reduced":
            return reproducer.every_element(case)
        lines = f"values = unique_keys\n{PLAIN.assertion(law, replace(case, options=key_options(options)))}"
        if law != "shape":
            return lines
        wanted = f"(values.shape[{case.dim or 0}], *{case.others[0].shape[1:]})"
        return f"{lines}\nassert tuple(reduced.shape) == {wanted}, reduced.shape"


def _is_exact(facts: InputFacts, options: ReduceOptions) -> bool:
    """Whether each group has only one legal result."""
    (values,) = facts.others
    if options.reduce == "sum":
        return not keys.is_inexact(values.dtype) or adds_exactly(values)
    return options.reduce != "mean"


def _members(values: np.ndarray, inverse: Any, count: int) -> list[list[list[Any]]]:
    """For each group, its rows of values."""
    groups: list[list[list[Any]]] = [[] for _ in range(count)]
    for group, row in zip(inverse.tolist(), keys.entries(values, 0).tolist(), strict=True):
        groups[group].append(row)
    return groups
