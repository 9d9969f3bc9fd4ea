"""The lines of a reproducer that test the reduced rows."""

from __future__ import annotations

import inspect

import numpy as np

from uniqbench.impls.arrays import finfo
from uniqbench.impls.contract import ReduceOptions, ReduceResult

from ...cases.model import Case, built
from ...laws import keys
from ...laws.facts import InputFacts
from ..grouping import entries_source
from .laws import adds_exactly, first_illegal
from .oracle import is_legal, legal_range

_AGAINST_NUMPY = """\
groups = {{}}
for place, key in enumerate(entries(x)):
    groups.setdefault(key, []).append(place)
wanted = np.array([{reduction} for key in entries(unique_keys)])
{rounding}np.testing.{comparison}"""
_WITHIN_THE_BOUND = """\
rows, results = (a.reshape(len(a), -1).tolist() for a in (values, reduced))
groups = {{}}
for place, key in enumerate(entries(x)):
    groups.setdefault(key, []).append(place)
for n, (key, result) in enumerate(zip(entries(unique_keys), results)):
    choices = [[place] for place in groups[key]{chosen}] if "nan" in key else [groups[key]]
    legal = (is_legal(result, [rows[p] for p in places], {reduce!r}, values.dtype) for places in choices)
    assert any(legal), (key, result)"""


def one_element(facts: InputFacts, options: ReduceOptions, answer: ReduceResult) -> str | None:
    """An assertion about the first reduced value that is wrong. None if NaN keys leave its row free."""
    if keys.is_nan(facts.x).any() or (found := first_illegal(facts, options, answer, ours=False)) is None:
        return None
    index, low, high = found
    element = f"reduced[{', '.join(map(str, index))}].item()"
    if keys.is_nan(low):
        return f"assert np.isnan({element}), {element}"
    least, greatest = (repr(end.item()).replace("inf", "np.inf") for end in (low, high))
    test = f"{element} == {least}" if least == greatest else f"{least} <= {element} <= {greatest}"
    return f"assert {test}, {element}"


def every_element(case: Case) -> str:
    """Lines that hold for any keys. They quote the contract's bound only where a sum can round."""
    values = built(case.others[0])
    reduce = case.options.reduce
    is_float = keys.is_inexact(values.dtype)
    is_exact = reduce in ("min", "max") or (reduce == "sum" and not is_float) or adds_exactly(values)
    if keys.is_nan(built(case.input)).any() or not is_exact:
        chosen = " if inverse.tolist()[place] == n" if case.options.return_inverse else ""
        quoted = f"{inspect.getsource(legal_range)}\n{inspect.getsource(is_legal)}"
        return f"{quoted}\n{entries_source(case)}\n{_WITHIN_THE_BOUND.format(chosen=chosen, reduce=reduce)}"
    wide = "float64" if is_float or reduce == "mean" else "uint64" if values.dtype == np.uint64 else "int64"
    comparison = "assert_array_equal(reduced.tolist(), wanted)"
    if not is_float and reduce != "mean":
        comparison = "assert_equal(reduced.tolist(), wanted.tolist())"
    elif reduce == "mean":
        info = finfo(values.dtype if is_float else np.dtype(np.float64))
        tolerances = f"rtol={3 * float(info.eps)}, atol={float(info.smallest_normal)}"
        comparison = f"assert_allclose(reduced.tolist(), wanted, {tolerances})"
    test = _AGAINST_NUMPY.format(
        reduction=f"values[groups[key]].astype(np.{wide}).{reduce}(0)",
        rounding="wanted = wanted.astype(values.dtype).astype(float)\n" if is_float else "",
        comparison=comparison,
    )
    return f"{entries_source(case)}\n{test}"
