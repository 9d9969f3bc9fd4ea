"""What `unique` and `unique_consecutive` share: both sort an input's entries into groups of equals."""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence

import numpy as np

from uniqbench.impls.contract import Options, Result

from ...cases import families, set_families
from ...cases.inputs import Repeated
from ...cases.model import Case
from ...laws import Violation, keys
from ...laws.common import check_shape
from ...laws.facts import InputFacts, zero_signs
from ..definition import Definition
from .oracle import Entry, disagreement

_ENTRIES = """\
def entries(a, dim={dim}):
    a = np.array(a.tolist(), object).reshape(tuple(a.shape))
    rows = a.reshape(-1, 1) if dim is None else [np.ravel(row) for row in np.moveaxis(a, dim, 0)]
    return [tuple("nan" if v != v else {number} for v in row) for row in rows]
"""
_ZERO_SIGNS = """\
parts = lambda v: (v.real, v.imag) if isinstance(v, complex) else (v,)
zeros = lambda a: {{str(p) for v in a.reshape(-1).tolist() for p in parts(v) if p == 0}}
assert zeros(values) <= zeros(x){filled}, values"""


class Grouping(Definition):
    laws = {
        "inverse": "The inverse sends each element, or slice, to its own entry of the values.",
        "counts": "Each count is how often its entry occurs.",
    }
    output_dtypes = dict.fromkeys(Result._fields[1:], "int64")
    labels = {"first": "index", "total": "true count"}
    per_element = "inverse"
    families = (*families.FAMILIES, *set_families.FAMILIES)

    @abc.abstractmethod
    def check_groups(self, facts: InputFacts, options: Options, answer: Result, ours: bool) -> None:
        """`check` for the operator's own laws, on outputs of the right shapes."""

    @abc.abstractmethod
    def in_lists(self, entries: Sequence[Entry], options: Options) -> Result:
        """The oracle's answer with every output, as Python lists."""

    @abc.abstractmethod
    def group_assertion(self, law: str, options: Options) -> str:
        """`assertion` for the operator's own laws. Its lines may call `entries()` on an array."""

    def check(self, facts: InputFacts, options: Options, answer: Result, ours: bool) -> None:
        check_shapes(facts, options, answer)
        self.check_groups(facts, options, answer, ours)
        unpadded = answer.values[(slice(None),) * (facts.dim or 0) + (slice(answer.total),)]
        if (kept := zero_signs(unpadded)) and (foreign := kept - facts.zero_signs):
            raise Violation("zero-sign", f"the values hold {foreign.pop()}, and the input does not")

    def oracle(self, facts: InputFacts, options: Options) -> Result:
        x = facts.x
        listed = self.in_lists(_entries(facts.x, options.dim), options)
        outputs = {
            field: np.array(getattr(listed, field), np.int64) for field in self.operator.outputs(options)[1:]
        }
        rest = () if options.dim is None else tuple(np.delete(x.shape, options.dim))
        values = np.empty((len(listed.values), math.prod(rest)), x.dtype)
        if values.size:
            values[...] = np.array(listed.values, x.dtype)
        outputs["values"] = np.moveaxis(values.reshape(len(values), *rest), 0, options.dim or 0)
        if options.dim is None and "inverse" in outputs:
            outputs["inverse"] = outputs["inverse"].reshape(x.shape)
        return Result(**outputs)

    def disagreement(self, facts: InputFacts, options: Options, answer: Result, ours: bool) -> str | None:
        lists = type(answer)(*(None if a is None else a.reshape(-1).tolist() for a in answer))
        total = None if answer.total is None else int(answer.total)
        got = lists._replace(values=_entries(answer.values, options.dim), total=total)
        return disagreement(self.in_lists(_entries(facts.x, options.dim), options), got, options, ours)

    def oracle_by_run(self, recipe: Repeated, case: Case) -> Result:
        expected: Result = super().oracle_by_run(recipe, case)
        if expected.counts is not None:
            members = np.array(self.in_lists(_entries(recipe.heads(), None), case.options).inverse)
            expected = expected._replace(counts=np.bincount(members, recipe.lengths).astype(np.int64))
        if expected.first is not None:
            expected = expected._replace(first=np.cumsum((0, *recipe.lengths))[expected.first])
        return expected

    def assertion(self, law: str, case: Case) -> str:
        if law == "shape":
            names = [self.variable(field) for field in self.operator.outputs(case.options)]
            return "\n".join(f"assert tuple({n}.shape) == {_shape(n, case)}, {n}.shape" for n in names)
        if law == "zero-sign":
            return _ZERO_SIGNS.format(filled="" if case.options.size is None else ' | {"0.0"}')
        return f"{entries_source(case)}\n{self.group_assertion(law, case.options)}"


def entries_source(case: Case) -> str:
    """A reproducer's `entries()`, which gives an array's entries as tuples, with "nan" for a NaN."""
    number = "(v.real, v.imag)" if case.input.dtype.startswith("complex") else "v"
    return _ENTRIES.format(dim=case.dim, number=number)


def check_shapes(facts: InputFacts, options: Options, answer: Result) -> None:
    """Checks that the outputs agree on the number of groups, whether or not that number is right."""
    axis = facts.dim or 0
    values = answer.values
    shape = [facts.length] if facts.dim is None else list(facts.x.shape)
    if values.ndim != len(shape):
        raise Violation("shape", f"values: got shape {values.shape}, expected rank {len(shape)}")
    length = shape[axis] = values.shape[axis] if options.size is None else options.size
    check_shape("values", values, tuple(shape))
    check_shape("inverse", answer.inverse, facts.x.shape if facts.dim is None else (facts.length,))
    check_shape("counts", answer.counts, (length,))
    check_shape("index", answer.first, (length,))
    check_shape("order", answer.order, (facts.length,))
    check_shape("true count", answer.total, ())


def _entries(x: np.ndarray, dim: int | None) -> list[Entry]:
    return list(map(tuple, keys.entries(x, dim).tolist()))


def _shape(name: str, case: Case) -> str:
    shape = case.input.shape
    dim = case.options.dim
    size = case.options.size
    if name == "order":
        return str((case.length,))
    if name == "inverse":
        return str(shape if dim is None else (shape[dim],))
    length = f"(*values.shape, -1)[{0 if dim is None else dim % len(shape)}]" if size is None else str(size)
    if name == "values" and dim is not None:
        extents = [length if axis == dim % len(shape) else str(n) for axis, n in enumerate(shape)]
        return f"({', '.join(extents)},)"
    return "()" if name == "true_count" else f"({length},)"
