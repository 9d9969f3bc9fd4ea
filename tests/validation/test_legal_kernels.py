"""Tests of the tester: nothing that the contract allows is held against a kernel."""

import pytest

from uniqbench.validation import text
from uniqbench.validation.runner import validate
from uniqbench.validation.settings import Choice, Filters

pytestmark = pytest.mark.slow

ODDITIES = {
    "torch": (
        "shuffles_when_unsorted",
        "nans_at_both_ends",
        "keeps_the_last_zero",
        "outputs_interleaved_in_one_buffer",
        "noisy",
        "refuses_whole_kinds",
        "pairs_only",
        "declares_its_conventions",
        "triples+width=3",
        "flat_only",
        "passes_everything_on",
        "named_tuple",
        "frac_by_fmod",
        "consecutive_in_python",
    ),
    "numpy": ("numpy_without_equal_nan", "numpy_with_nans_apart"),
}


def verdicts(kernels, names, **arguments):
    specs = [f"{kernels / 'legal_kernels.py'}:{name}" for name in names]
    document = validate(specs, devices=["cpu"], seed=0, jobs=1, **arguments)
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    assert {row["implementation"] for row in document["matrix"] if row["outcome"] == "pass"} == set(specs)
    return document


@pytest.mark.thorough
@pytest.mark.parametrize("style", ["torch", "numpy"])
def test_oddities_pass_even_strictly(kernels, style):
    document = verdicts(kernels, ODDITIES[style], style=style, profile="quick", strict=True)
    notes = "\n".join(text.notes(document))
    if style == "torch":
        assert "noisy printed" in notes
        assert "refuses_whole_kinds on cpu: no NaN" in notes
        assert "flat_only on cpu: has no option return_inverse, sorted" in notes
        assert "refuses_whole_kinds on cpu: does not take bfloat16" in notes
        assert "pairs_only on cpu: takes only width 2" in notes
        assert "held to the conventions aten, unsorted, inverse=int32" in notes
        for name in ("pairs_only", "width=3"):  # a narrow kernel's cases are spent on what it takes
            flat, rows = (row for row in document["matrix"] if row["implementation"].endswith(name))
            assert (flat["outcome"], rows["cases"]) == ("unsupported", {"pass": 450})


@pytest.mark.thorough
def test_the_freest_kernels_pass_every_case_with_a_nan_or_a_negative_zero(kernels):
    tags = Choice(only=frozenset({"nan", "negative-zero"}), skip=frozenset({"large"}))
    names = ("shuffles_when_unsorted", "nans_at_both_ends", "keeps_the_last_zero", "refuses_whole_kinds")
    document = verdicts(kernels, names, filters=Filters(tags=tags))
    assert sum(row["cases"].get("pass", 0) for row in document["matrix"]) > 1500
