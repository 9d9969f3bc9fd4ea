"""An operator from outside the package: examples/isin.py, with its two inputs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from uniqbench.impls.loading import spec
from uniqbench.validation import operators, text
from uniqbench.validation.check import problem

EXAMPLE = Path(__file__).parents[3] / "examples" / "isin.py"
ISIN = f"{EXAMPLE}:Isin"
QUICK = {"ops": [ISIN], "profile": "quick"}

KERNELS = """
import numpy as np

def right(x, tests, invert=False):
    return np.isin(x, tests, invert=invert)

def skips_the_last_test(x, tests, invert=False):
    return right(x, tests.ravel()[: max(tests.size - 1, 2)], invert)

def matches_nan(x, tests, invert=False):
    return (right(x, tests) | ((x != x) & (tests != tests).any())) != invert

def sorts_the_tests(x, tests, invert=False):
    if tests.flags.writeable:
        tests.sort()
    return right(x, tests, invert)

def ignores_strides(x, tests, invert=False):
    if tests.strides == (2 * tests.itemsize,):
        tests = np.lib.stride_tricks.as_strided(tests, strides=(tests.itemsize,))
    return right(x, tests, invert)

def returns_bytes(x, tests, invert=False):
    return right(x, tests, invert).astype("u1")
"""
# The law that each breaks, and the most elements that its two shrunk inputs may have together.
FAULTS = {
    "skips_the_last_test": ("mask", 4),
    "matches_nan": ("mask", 2),
    "sorts_the_tests": ("input-changed", 3),
    "ignores_strides": ("mask", 3),
    "returns_bytes": ("dtype", 2),
}


@pytest.mark.thorough
def test_the_example_and_the_stock_libraries_pass(validate):
    specs = [f"{EXAMPLE}:isin_by_search", *operators.get(ISIN).operator.stock]
    verdicts = validate(specs, **QUICK)
    assert verdicts["status"] == "pass", "\n".join(map(text.details, verdicts["findings"]))
    assert [(row["op"], row["cases"]["pass"] > 300) for row in verdicts["matrix"]] == [("isin", True)] * 3


@pytest.mark.slow
def test_wrong_kernels_are_caught_shrunk_and_reproduced(validate, write_kernel, run_scripts):
    specs = [write_kernel(KERNELS, name) for name in FAULTS]
    findings = validate(specs, style="numpy", fail_fast=True, **QUICK)["findings"]
    assert [finding["implementation"] for finding in findings] == specs
    for finding, (law, max_elements) in zip(findings, FAULTS.values(), strict=True):
        shown = finding["input"]["text"]
        assert (finding["law"], finding["reproduced"]) == (law, True)
        assert "\ntest_elements = " in shown and shown.count(",") + 2 <= max_elements, shown
    scripts = [finding["reproducer"] for finding in findings]
    mended = [s.replace(f"module.{name}(", "module.right(") for s, name in zip(scripts, FAULTS, strict=True)]
    assert run_scripts(scripts + mended) == ["asserts"] * len(FAULTS) + ["passes"] * len(FAULTS)


@pytest.mark.slow
def test_two_operator_files_may_have_one_name(validate, write_kernel, tmp_path):
    copies = [tmp_path / folder / "membership.py" for folder in ("first", "second")]
    for copy in copies:
        copy.parent.mkdir()
        copy.write_text(EXAMPLE.read_text("utf-8"), "utf-8")
    operators.get(f"{copies[0]}:Isin")
    kernel = write_kernel(KERNELS, "returns_bytes")
    verdicts = validate([kernel], ops=[f"{copies[1]}:Isin"], profile="quick", style="numpy", fail_fast=True)
    assert [finding["law"] for finding in verdicts["findings"]] == ["dtype"]


def test_an_answer_on_a_workload_is_checked():
    definition, numpy = operators.get(ISIN), spec.load("numpy:isin", op=ISIN)
    for workload in definition.workloads:
        (x, tests), options = workload.generate(1000), definition.options(invert=True)
        result = numpy.call("isin", "cpu", x, options, [tests])
        assert problem(workload.op, x, options, result, [tests]) is None
        result.mask[7] ^= np.True_
        assert problem(workload.op, x, options, result, [tests]).startswith("mask: mask[7]")


@pytest.mark.slow
def test_a_package_registers_an_operator(tmp_path, write_kernel):
    (tmp_path / "acme_ops.py").write_text(EXAMPLE.read_text("utf-8"), "utf-8")
    (info := tmp_path / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[uniqbench.operators]\nisin = acme_ops:Isin\nodd = acme_ops:Isin\n"
    )

    def uniqbench(*arguments):
        command, environment = [sys.executable, "-m", "uniqbench", *arguments], {"PYTHONPATH": str(tmp_path)}
        return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True).stdout

    listed = uniqbench("list")
    assert "isin_keys" in listed and "registered as 'odd', but defines 'isin'" in listed
    kernel = write_kernel(KERNELS.replace("right", "my_isin"), "my_isin")
    options = "--style numpy --device cpu --profile quick --dtype int32 --seed 0 --jobs 1 --json -"
    (row,) = json.loads(uniqbench("validate", kernel, *options.split()))["matrix"]
    assert (row["op"], row["outcome"]) == ("isin", "pass")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("class Isin(", "class Other(", "no class 'Isin'"),
        ("(Definition)", "", "not a subclass"),
        ("def oracle", "def other", "does not define oracle"),
        ('"isin",', '"frac",', "a built-in operator's name"),
        ("import numpy", "import absent_package", "No module named 'absent_package'"),
    ],
)
def test_a_broken_definition_says_why(write_kernel, old, new, cause):
    with pytest.raises(operators.UnknownOperatorError, match=cause):
        operators.get(write_kernel(EXAMPLE.read_text("utf-8").replace(old, new), "Isin", "broken.py"))


def test_checking_an_answer_needs_only_numpy():
    code = """
import sys
sys.modules.update(dict.fromkeys(["ml_dtypes", "psutil", "packaging", "torch"]))
from uniqbench.validation import check, operators
from uniqbench.validation.explain import reproducer
assert all(operators.get(name).workloads for name in operators.built_in())
"""
    subprocess.run([sys.executable, "-c", code], check=True)
