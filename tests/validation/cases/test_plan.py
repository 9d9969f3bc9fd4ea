"""The plan of cases, and the check of inputs too large to make in a test."""

import ml_dtypes
import numpy as np
import pytest

from uniqbench.impls import registry
from uniqbench.impls.contract import ALL_DTYPES, Options, changed
from uniqbench.validation import operators
from uniqbench.validation.cases.inputs import Repeated
from uniqbench.validation.cases.model import TAGS, Case, built
from uniqbench.validation.execute import probes
from uniqbench.validation.execute.invocation import Invocation
from uniqbench.validation.laws import Violation


def test_the_seed_decides_the_cases(plan):
    assert plan(["int64"]) == plan(["int64"]) != plan(["int64"], seed=1)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.thorough
def test_each_dtypes_inputs_are_rebuilt_exactly_by_their_source(plan, dtype):
    for recipe in {case.input for case in plan([dtype]) if case.elements < 300}:
        scope = {"np": np, "ml_dtypes": ml_dtypes}
        with np.errstate(all="ignore"):
            exec(f"from __future__ import annotations\n{recipe.source()}", scope)
        x = built(recipe)
        assert (x.dtype.name, x.shape) == (dtype, recipe.shape)
        assert (scope["x"].dtype, scope["x"].shape, scope["x"].tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_the_deep_profile_has_every_family_and_every_combination_of_options(plan):
    cases = plan(["int64", "int8"], "deep")
    families = {"factors", "borders", *(family.__name__ for family in operators.get("unique").families)}
    assert {case.family for case in cases} == families <= TAGS.keys()
    assert max(case.elements for case in cases) > 2**32
    assert len({frozenset(changed(case.options)) - {"fill_value"} for case in cases}) == 2**9


@pytest.mark.parametrize("spoilt", [None, "inverse", "counts", "first"])
def test_the_check_of_huge_inputs_on_a_small_one(taking_everything, spoilt):
    def candidate(x, options):
        result = registry.get("numpy").call("unique", "cpu", x, options)
        if spoilt:
            getattr(result, spoilt)[1] += 1
        return result

    options = Options(True, True, True, return_index=True)
    case = Case(Repeated("int8", (5, 3, 5), (3, 1000, 2)), options, "huge", probe="huge")
    invocation = Invocation(taking_everything(candidate), operators.get("unique"), "cpu", case)
    if spoilt is None:
        probes.huge(invocation)
        assert invocation.answer.counts.tolist() == [1000, 5]
    else:
        with pytest.raises(Violation, match=spoilt.replace("first", "index")):
            probes.huge(invocation)
