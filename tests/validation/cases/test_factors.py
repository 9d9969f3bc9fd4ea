"""The factor model: what every plan covers, that inputs are what their levels say, and what that catches."""

import functools
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.contract import ALL_DTYPES, REAL_DTYPES, changed
from uniqbench.impls.loading import spec
from uniqbench.validation.cases.design import SIZES
from uniqbench.validation.cases.model import built
from uniqbench.validation.cases.specials import CONTENT_TAGS
from uniqbench.validation.execute import worker
from uniqbench.validation.laws import keys
from uniqbench.validation.laws.facts import InputFacts

SOURCE = Path(__file__).parents[1] / "kernels" / "switching_kernels.py"
WIDTHS = {"1": 1, "2": 2, "3": 3, "4": 4, "5-8": 5, "9-16": 9, "17-64": 17, "65+": 65}
OUTPUTS = [("return_inverse", "return_counts"), ("return_inverse",), ("return_counts",), ()]
ALONG_A_DIM = ("2^4", "2^9", "2^12", "2^15", "2^17", "2^20")
SWITCHES = ("return_index", "equal_nan", "maintain_order", "return_order")


def levels(size, mode):
    """Written out here, so that the model is not its own witness."""
    uniques = {"one": 1, "few": 2, "hundreds": 17, "thousands": 514, "a tenth": 32, "a quarter": 4, "all": 1}
    uniques["every value"] = 256
    sliced = {
        "width": [name for name, least in WIDTHS.items() if least * size.max_length <= 10**7],
        "columns": ["all", "first", "last"],
        "shape": [(1, 0), (2, 0), (2, 1), (2, -1), (3, 0), (3, 1), (3, -1)],
    }
    views = "offset stepped padded transposed channels-last transposed-slice reversed read-only"
    return {
        "dtype": REAL_DTYPES,
        "shape": [(1, None), (2, None), (3, None), (4, None)],
        "uniques": [name for name, k in uniques.items() if k <= size.min_length],
        "values": [
            "from zero",
            "around zero",
            "up to -0.0",
            "far from zero",
            "gaps",
            "32 bits",
            "48 bits",
            "high bits",
            "any bits",
        ],
        "order": ["shuffled", "ascending", "descending", "runs", "zipf", "late_variety", "periodic"],
        "special": ["none", "near", "far", "extreme", "nan", "inf", "negative-zero", "subnormal"],
        "where": ["nowhere", "start", "throughout", "late", "end"],
        "layout": ["contiguous", *views.split()],
        "outputs": [*OUTPUTS, (*OUTPUTS[0], "return_index", "return_order")],
        "option": [
            (),
            ("sorted", False),
            ("size", "cut"),
            ("size", "padded"),
            *((s, True) for s in SWITCHES),
        ],
    } | (sliced if mode == "dim" else {})


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in (1, 2))])
def test_every_level_meets_every_size_in_both_modes(plan, seed):
    cases = [case for case in plan(REAL_DTYPES, "default", seed) if case.family == "factors" and case.levels]
    for size, mode in [
        *((size, "flat") for size in SIZES),
        *((s, "dim") for s in SIZES if s.name in ALONG_A_DIM),
    ]:
        own = [c for c in cases if c.mode == mode and size.min_length <= c.length <= size.max_length]
        wanted = {(factor, level) for factor, values in levels(size, mode).items() for level in values}
        assert {level for case in own for level in case.levels[1:]} == wanted, (size, mode)
        if mode == "flat" and size.name not in ("2^14", "2^19", "2^22"):
            pairs = {(row["special"], row["uniques"]) for row in (dict(case.levels) for case in own)}
            every_pair = set(itertools.product(*map(levels(size, mode).get, ("special", "uniques"))))
            assert pairs == every_pair - {(special, "every value") for special in CONTENT_TAGS}
    assert any(c.mode == "dim" and c.input.k > 2**20 and c.layout == "contiguous" for c in cases)


def test_inputs_and_options_are_what_their_levels_say(plan):
    cases = [
        case
        for case in plan(ALL_DTYPES, "default")
        if case.family == "factors" and case.levels and case.elements < 20_000
    ]
    for case in cases:
        row, x, options = dict(case.levels), built(case.input), case.options
        assert (x.dtype.name, (x.ndim, case.dim), case.layout) == (row["dtype"], row["shape"], row["layout"])
        width = x.size // case.length
        assert max(name for name in WIDTHS.values() if name <= width) == WIDTHS[row.get("width", "1")]
        assert row["special"] in ("none", "near", "far", "extreme", *case.tags())
        assert tuple(name for name in OUTPUTS[0] if getattr(options, name)) == row["outputs"][:2]
        assert not row["option"] or row["option"][0] in changed(options)
        if row["special"] == "none" and row["order"] in ("shuffled", "ascending") and x.dtype != bool:
            facts = InputFacts(x, case.dim)
            assert len(facts.census[1]) == case.input.k, row
            assert row["order"] == "shuffled" or x.dtype.kind == "c" or (np.diff(facts.classes) >= 0).all()
        if row["special"] == "nan":
            first = np.flatnonzero(keys.is_nan(keys.entries(x, case.dim)).any(axis=1))[0] / case.length
            assert first == 0 if row["where"] == "start" else row["where"] == "throughout" or first > 0.45
    assert len(cases) > 500


def test_an_input_can_hold_every_value_of_a_narrow_dtype(plan):
    cases = [c for c in plan(["int8", "uint16"], "default") if ("uniques", "every value") in c.levels]
    flat = [case for case in cases if case.mode == "flat" and case.length < 100_000]
    found = {(case.input.dtype, len(np.unique(built(case.input)))) for case in flat}
    assert found >= {("int8", 256), ("uint16", 65_536)}


def test_padding_uses_values_that_a_double_cannot_hold(plan):
    fills = [case.options.fill_value for case in plan(["int64"]) if (case.options.size or 0) > case.length]
    assert any(int(float(fill)) != fill for fill in fills)


@pytest.mark.slow
def test_faults_in_large_paths_are_caught(plan):
    implementation = spec.load(f"{SOURCE}:unique_first_8_columns")
    cases = [
        case
        for case in plan(REAL_DTYPES, "default", 0, implementation)
        if case.family == "factors" and case.levels
    ]
    cases = [case for case in cases if 2**15 < case.length < 2**18]

    def caught(name, body):
        """Only the cases that reach the faulty path are run."""
        request = worker.LoadRequest(Candidate(*[f"{SOURCE}:unique_{name}"] * 2), "unique", "torch")
        with np.errstate(all="ignore"):
            for case in sorted(cases, key=lambda case: case.elements):
                rows = rows_of(case.input, case.dim)
                faulty = body(rows) if case.input.dtype != "bfloat16" else None
                reached = faulty is not None and not np.array_equal(faulty, rows, equal_nan=True)
                if reached and worker.run(request, "cpu", case, False).outcome == "wrong":
                    return True

    rows_of = functools.cache(lambda recipe, dim: keys.entries(built(recipe), dim))
    kernels = sys.modules["switching_kernels"]
    assert [name for name in kernels.KERNELS if not caught(name, getattr(kernels, name))] == []
