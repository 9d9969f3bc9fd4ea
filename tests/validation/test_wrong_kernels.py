"""Tests of the tester: every planted fault is caught, named, shrunk and reproduced."""

import math
import re
import statistics
import sys
from pathlib import Path

import pytest

from uniqbench.impls import registry
from uniqbench.impls.contract import UNIQUE, Options
from uniqbench.impls.loading import spec
from uniqbench.validation.cases import plan
from uniqbench.validation.explain.calls import call_for
from uniqbench.validation.runner import validate
from uniqbench.validation.settings import Choice, Filters

SOURCE = Path(__file__).with_name("kernels") / "wrong_kernels.py"
spec.load(f"{SOURCE}:correct")
FAULTS = sys.modules["wrong_kernels"].FAULTS
KEYED = [name for name in FAULTS if name.startswith(("unique_segments", "reduce_by_key", "count_unique"))]
AIDED = [name for name in FAULTS if FAULTS[name].family]
PLAIN = [name for name in FAULTS if name not in KEYED + AIDED]
KEYED_AND_AIDED = [name for name in KEYED if name in AIDED]
# A batch shares its workers, whose start would otherwise take longer than the search.
BATCHES = [
    KEYED_AND_AIDED[::2],
    pytest.param(KEYED_AND_AIDED[1::2], marks=pytest.mark.thorough),
    [name for name in KEYED if name not in AIDED] + PLAIN[::7],
    *(pytest.param(PLAIN[start::7], marks=pytest.mark.thorough) for start in range(1, 7)),
    pytest.param([name for name in AIDED if name not in KEYED], marks=pytest.mark.thorough),
]
IMPORTS_UNIQBENCH = re.compile(r"^(from|import) uniqbench\b", re.MULTILINE)


@pytest.fixture(scope="module")
def plans():
    return {}


@pytest.fixture(autouse=True)
def shared_plans(monkeypatch, plans):
    """Most of these kernels have one signature, and planning takes longer than catching one."""
    cases_for = plan.cases_for

    def remembered(target, settings, scope):
        key = repr((target.definition.name, target.library, target.support, settings, scope))
        return plans[key] if key in plans else plans.setdefault(key, cases_for(target, settings, scope))

    monkeypatch.setattr(plan, "cases_for", remembered)


def test_an_import_of_uniqbench_would_be_noticed():
    call = call_for(registry.get("naive"), UNIQUE, "cpu", Options())
    assert IMPORTS_UNIQBENCH.search(call.setup)


def test_there_are_at_least_forty():
    assert len(FAULTS) >= 40


def complaints(fault, finding, ending, ending_once_fixed):
    size = math.prod(finding["input"]["shape"])
    wanted_endings = {"crash": ("dies", "raises"), "hang": ("dies",), "exception": ("raises",)}
    wanted_endings["refuses-large"] = ("raises",)
    checks = {
        f"blamed on {finding['law']}": finding["law"] in fault.laws,
        f"shrunk to an input tagged {finding['tags']}": fault.tag in (None, *finding["tags"]),
        f"shrunk to {size} elements": size <= (fault.most or size),
        f"said to happen {finding['when']}": fault.when is None or fault.when in (finding["when"] or ""),
        "its reproducer is long": finding["reproducer"].count("\n") < 100,
        "not reproduced": finding["reproduced"],
        "its reproducer imports uniqbench": not IMPORTS_UNIQBENCH.search(finding["reproducer"]),
        f"its reproducer {ending}": ending in wanted_endings.get(finding["law"], ("asserts",)),
        f"its reproducer {ending_once_fixed} with a correct kernel": ending_once_fixed == "passes",
    }
    return [complaint for complaint, holds in checks.items() if not holds]


@pytest.mark.parametrize("names", BATCHES, ids=lambda names: f"{names[0]}-and-{len(names) - 1}-more")
@pytest.mark.slow
def test_each_fault_is_caught_for_the_right_reason(names, run_scripts):
    families = frozenset(FAULTS[name].family for name in names) - {None}
    document = validate(
        [f"{SOURCE}:{name}" for name in names],
        devices=["cpu"],
        filters=Filters(tags=Choice(only=families)),
        seed=0,
        jobs=1,
        timeout=5,
        fail_fast=True,
    )
    failures = [finding for finding in document["findings"] if finding["outcome"] != "warning"]
    found = {finding["implementation"].rpartition(":")[2]: finding for finding in failures}
    assert set(names) - set(found) == set(), "these got past"

    scripts = [found[name]["reproducer"] for name in names]
    fixed = [
        script.replace(f"module.{name}(", f"module.right.{found[name]['op']}(")
        for name, script in zip(names, scripts, strict=True)
    ]
    endings = run_scripts(scripts + fixed, seconds=6)
    problems = {
        name: listed
        for name, broken, mended in zip(names, endings, endings[len(names) :], strict=False)
        if (listed := complaints(FAULTS[name], found[name], broken, mended))
    }
    assert problems == {}
    assert families or statistics.median(script.count("\n") for script in scripts) < 10
