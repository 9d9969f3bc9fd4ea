"""Tests of the tester: every planted fault is caught, named, shrunk and reproduced."""

import functools
import math
import re
import runpy
import statistics
from pathlib import Path

import pytest

from uniqbench.impls import registry
from uniqbench.impls.contract import OPERATORS, UNIQUE, Options
from uniqbench.impls.loading.functions import guess_operator
from uniqbench.validation import text
from uniqbench.validation.explain.calls import call_for
from uniqbench.validation.settings import DEFAULT_TIMEOUT, Choice, Filters

SOURCE = Path(__file__).with_name("kernels") / "wrong_kernels.py"
with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(SOURCE.parent)
    FAULTS = runpy.run_path(str(SOURCE))["FAULTS"]
# These run in `make test`: every operator, and each way in which a kernel can fail.
CROSS_SECTION = {
    "int64_through_float64",
    "last_column_first",
    "nans_merged",
    "strides_ignored",
    "zero_made_positive",
    "inverse_of_sorted_input",
    "counts_in_8_bits",
    "counts_not_zeroed",
    "int32_inverse",
    "inverse_left_flat",
    "counts_as_numpy",
    "always_three_outputs",
    "sorts_in_place",
    "returns_a_distinct_input",
    "counts_in_a_workspace",
    "dim_wraps_around",
    "minimum_of_nothing",
    "segfaults",
    "consecutive_sorts",
    "frac_by_floor",
    "unique_segments_inverse_within_the_segment",
    "unique_segments_clamps_its_offsets",
    "reduce_by_key_max_starts_at_zero",
    "reduce_by_key_one_ulp_off",
    "count_unique_merges_nans",
}
IMPORTS_UNIQBENCH = re.compile(r"^(from|import) uniqbench\b", re.MULTILINE)


def test_an_import_of_uniqbench_would_be_noticed():
    call = call_for(registry.get("naive"), UNIQUE, "cpu", Options())
    assert IMPORTS_UNIQBENCH.search(call.setup)


def test_there_are_at_least_forty():
    assert len(FAULTS) >= 40


def test_the_cross_section_has_a_fault_of_every_operator():
    assert FAULTS.keys() >= CROSS_SECTION
    assert set(map(guess_operator, CROSS_SECTION)) == set(OPERATORS)


def complaints(fault, finding, ending, ending_once_fixed):
    size = math.prod(finding["input"]["shape"])
    wanted_endings = {"crash": ("dies", "raises"), "hang": ("dies",), "exception": ("raises",)}
    wanted_endings["refuses-large"] = ("raises",)
    checks = {
        f"blamed on {finding['law']}": finding["law"] in fault.laws,
        f"shrunk to an input tagged {finding['tags']}": fault.tag in (None, *finding["tags"]),
        f"shrunk to {size} elements": size <= (fault.max_elements or size),
        f"said to happen {finding['when']}": fault.when is None or fault.when in (finding["when"] or ""),
        "its reproducer is long": finding["reproducer"].count("\n") < 100,
        "not reproduced": finding["reproduced"],
        "its reproducer imports uniqbench": not IMPORTS_UNIQBENCH.search(finding["reproducer"]),
        f"its reproducer {ending}": ending in wanted_endings.get(finding["law"], ("asserts",)),
        f"its reproducer {ending_once_fixed} with a correct kernel": ending_once_fixed == "passes",
    }
    return [complaint for complaint, holds in checks.items() if not holds]


@pytest.fixture(scope="module")
def first_finding(validate):
    @functools.cache
    def find(name):
        fault = FAULTS[name]
        document = validate(
            [f"{SOURCE}:{name}"],
            filters=Filters(tags=Choice.of(fault.family, None)),
            timeout=5 if "hang" in fault.laws else DEFAULT_TIMEOUT,
            fail_fast=True,
        )
        assert document["status"] == "fail", f"{name} got past"
        return text.failing(document)[0]

    return find


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [name if name in CROSS_SECTION else pytest.param(name, marks=pytest.mark.thorough) for name in FAULTS],
)
def test_each_fault_is_caught_for_the_right_reason(name, first_finding, run_scripts):
    finding = first_finding(name)
    script = finding["reproducer"]
    fixed = script.replace(f"module.{name}(", f"module.right.{finding['op']}(")
    (ending,) = run_scripts([script], seconds=3 if finding["law"] == "hang" else 60)
    (ending_once_fixed,) = run_scripts([fixed])
    assert complaints(FAULTS[name], finding, ending, ending_once_fixed) == []


@pytest.mark.slow
def test_most_reproducers_are_under_ten_lines(first_finding):
    scripts = [first_finding(name)["reproducer"] for name in sorted(CROSS_SECTION)]
    assert statistics.median(script.count("\n") for script in scripts) < 10


@pytest.mark.slow
def test_a_run_carries_on_after_a_crash(validate):
    specs = [f"{SOURCE}:segfaults", f"{SOURCE}:correct"]
    filters = Filters(Choice.of("float32", None), Choice.of("flat", None), Choice.of("special", None))
    document = validate(specs, profile="quick", filters=filters)
    crashing, correct = (row for row in document["matrix"] if row["mode"] == "flat")
    assert (crashing["outcome"], correct["outcome"]) == ("crashed", "pass")
    assert crashing["cases"]["crashed"] > 1 and crashing["cases"]["pass"] > 10
    assert [finding["law"] for finding in document["findings"]] == ["crash"]
