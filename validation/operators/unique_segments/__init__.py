"""`unique_segments`: the distinct elements of each row, or of each ragged segment."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniqbench.impls.contract import SEGMENTS, Options, Result, SegmentsResult

from ...cases.inputs import Drawn, Input, Literal, Patched, Repeated
from ...cases.model import Case, built
from ...laws import keys
from ...laws.facts import InputFacts
from ..definition import Definition
from ..grouping import Grouping
from ..grouping.oracle import Entry, disagreement
from ..unique import PLAIN
from ..unique.reproducer import assertion
from . import cases
from .factors import SegmentFactors
from .laws import check
from .workloads import WORKLOADS

_ENTRIES = """\
bounds = {bounds}

def entries(a):
    ends, flat = bounds if a is x else value_offsets.tolist(), a.reshape(-1).tolist()
    assert len(ends) == len(bounds) and ends == sorted(ends) and (ends[0], ends[-1]) == (0, len(flat)), ends
    return [(s, "nan" if v != v else {number}) for s, end in enumerate(ends[1:]) for v in flat[ends[s] : end]]
"""
_ZERO_SIGNS = """\
zeros = lambda a: {(s, str(p)) for s, v in entries(a) for p in np.ravel(v).tolist() if p == 0}
assert zeros(values) <= zeros(x), values"""


class UniqueSegments(Definition):
    operator = SEGMENTS
    laws = {
        **{law: PLAIN.laws[law] for law in ("inverse", "counts", "index", "nan-order")},
        "value_offsets": "The value offsets say where each segment starts in the values, and where they end.",
        "values": "The values hold each unique of each segment once, and nothing else.",
        "order": "Within a segment, the values ascend.",
    }
    output_dtypes = dict.fromkeys(SegmentsResult._fields[1:], "int64")
    labels = {"first": "index"}
    per_element = "inverse"
    families = (*Grouping.families, *cases.FAMILIES)
    switches = ("return_inverse", "return_counts")
    rare_options = {"return_index": 0.5, "equal_nan": 0.5}
    flat_ranks = (1, 2, 3)
    input_factors = SegmentFactors()
    cost = 6
    workloads = WORKLOADS
    check = staticmethod(check)

    def other_inputs(self, first: Input, dim: Any) -> tuple[Input, ...]:
        return (cases.offsets_for(first),) if len(first.shape) == 1 else ()

    def others_at(self, case: Case, kept: np.ndarray) -> tuple[Input, ...]:
        if not case.others:
            return ()
        (offsets,) = case.others
        start = int(kept[0])
        if isinstance(offsets, Drawn) and kept[-1] - start + 1 == len(kept):
            length, spread, cut, _ = offsets.arg
            return (replace(offsets, arg=(length, spread, cut + start, cut + start + len(kept))),)
        return (Literal.of(kept.searchsorted(built(offsets).astype(np.int64)), offsets.dtype),)

    def plainer_others(self, case: Case) -> Iterator[tuple[Input, ...]]:
        """One segment, then equal ones: of one element, of the mean length, and of the greatest length."""
        if not case.others:
            return
        (offsets,) = case.others
        n = case.length
        lengths = np.diff(built(offsets).astype(np.int64))
        yield (Literal.of([0, n], offsets.dtype),)
        for length in dict.fromkeys((1, max(1, n // len(lengths)), int(lengths.max()))):
            count = -(-n // length)
            last = Literal.of([n], offsets.dtype).data
            places = (count,) if n % length else ()
            yield (
                Patched(offsets.dtype, (count + 1,), count + 1, places, last if places else b"", step=length),
            )

    def timed_inputs(self, rng: np.random.Generator, x: np.ndarray, dim: int | None) -> tuple[Any, ...]:
        return (x,)

    def first_entries(self, inputs: Sequence[Any], dim: int | None, length: int) -> list[Any]:
        x, *offsets = inputs
        if offsets:
            return [x[:length], offsets[0][: offsets[0].searchsorted(length) + 1].clip(max=length)]
        return [x.reshape(-1, x.shape[-1])[: -(-length // x.shape[-1]), :length]]

    def rejects(self, case: Case, style: str) -> bool:
        shape = case.input.shape
        if not case.others:
            return not shape
        offsets = built(case.others[0])
        if len(shape) != 1 or offsets.ndim != 1 or offsets.dtype.kind not in "iu" or not offsets.size:
            return True
        return bool(offsets[0] != 0 or offsets[-1] != shape[0] or (offsets[1:] < offsets[:-1]).any())

    def oracle(self, facts: InputFacts, options: Options) -> SegmentsResult:
        bounds = _bounds(facts)
        listed = PLAIN.in_lists(_entries(facts.x, bounds), options)
        sizes = [0] * len(bounds)
        for segment, _ in listed.values:
            sizes[segment + 1] += 1
        asked = {f: np.array(getattr(listed, f), np.int64) for f in self.operator.outputs(options)[2:]}
        if "inverse" in asked:
            asked["inverse"] = asked["inverse"].reshape(facts.x.shape)
        values = np.array([value for _, value in listed.values], facts.x.dtype)
        return SegmentsResult(values, np.array(list(itertools.accumulate(sizes)), np.int64), **asked)

    def disagreement(
        self, facts: InputFacts, options: Options, answer: SegmentsResult, ours: bool
    ) -> str | None:
        lists = (None if output is None else output.reshape(-1).tolist() for output in answer[2:])
        got = Result(_entries(answer.values, answer.value_offsets.tolist()), *lists)
        return disagreement(PLAIN.in_lists(_entries(facts.x, _bounds(facts)), options), got, options, ours)

    def fixed_outputs(self, facts: InputFacts, options: Options) -> Sequence[str]:
        return ("value_offsets",) if keys.is_nan(facts.x).any() else SegmentsResult._fields

    def invariants(self, facts: InputFacts, options: Options) -> Iterator[str]:
        if options.return_counts:
            yield "sorted(counts.tolist())"
        if options.return_index:
            yield "sorted(index.tolist())"
        if facts.x.dtype.kind != "c":
            yield "[v for v in values.tolist() if v == v]"

    def oracle_by_run(self, recipe: Repeated, case: Case) -> SegmentsResult:
        starts = np.cumsum((0, *recipe.lengths))
        facts = InputFacts(recipe.heads(), None, [starts.searchsorted(built(case.others[0]))])
        each = self.oracle(facts, case.options._replace(return_inverse=True, return_index=True))
        counts = np.bincount(each.inverse, recipe.lengths).astype(np.int64)  # type: ignore[arg-type]
        each = each._replace(counts=counts, first=starts[each.first])
        return SegmentsResult(
            **{field: getattr(each, field) for field in self.operator.outputs(case.options)}
        )

    def assertion(self, law: str, case: Case) -> str:
        if law == "shape":
            segments = "len(offsets) - 1" if case.others else "np.prod(x.shape[:-1])"
            shapes = {"value_offsets": f"({segments} + 1,)", "inverse": "x.shape"}
            names = map(self.variable, self.operator.outputs(case.options))
            wanted = {name: shapes.get(name, "(len(values.reshape(-1)),)") for name in names}
            return "\n".join(f"assert tuple({n}.shape) == {shape}, {n}.shape" for n, shape in wanted.items())
        rows = "[row * x.shape[-1] for row in range(int(np.prod(x.shape[:-1])) + 1)]"
        number = "(v.real, v.imag)" if case.input.dtype.startswith("complex") else "v"
        setup = _ENTRIES.format(bounds="offsets.tolist()" if case.others else rows, number=number)
        return f"{setup}\n{_ZERO_SIGNS if law == 'zero-sign' else assertion(law, case.options)}"


def _bounds(facts: InputFacts) -> list[int]:
    if facts.others:
        return list(facts.others[0].tolist())
    *leading, width = facts.x.shape
    return [row * width for row in range(int(np.prod(leading)) + 1)]


def _entries(x: np.ndarray, bounds: Sequence[int]) -> list[Entry]:
    """Each element, after the number of its segment."""
    flat = x.reshape(-1).tolist()
    return [(s, v) for s, (start, stop) in enumerate(itertools.pairwise(bounds)) for v in flat[start:stop]]
