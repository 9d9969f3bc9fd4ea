"""Tests of the tester: nothing that the contract allows is held against a kernel."""

import pytest

from uniqbench.validation import text
from uniqbench.validation.settings import Choice, Filters

pytestmark = pytest.mark.slow

# Each kernel, with what the notes on its verdicts must say.
KERNELS = {
    "shuffles_when_unsorted": [],
    "nans_at_both_ends": [],
    "keeps_the_last_zero": [],
    "outputs_interleaved_in_one_buffer": [],
    "noisy": ["noisy printed"],
    "refuses_whole_kinds": ["on cpu: no NaN", "on cpu: does not take bfloat16"],
    "pairs_only": ["on cpu: takes only width 2"],
    "declares_its_conventions": ["held to the conventions aten, unsorted, inverse=int32"],
    "triples+width=3": [],
    "flat_only": ["on cpu: has no option return_inverse, sorted"],
    "passes_everything_on": [],
    "named_tuple": [],
    "frac_by_fmod": [],
    "consecutive_in_python": [],
    "numpy_without_equal_nan": [],
    "numpy_with_nans_apart": [],
}


@pytest.mark.parametrize("name", KERNELS)
def test_an_unusual_kernel_passes_even_strictly(validate, kernels, name):
    style = "numpy" if name.startswith("numpy") else "torch"
    document = validate([f"{kernels / 'legal_kernels.py'}:{name}"], style=style, profile="quick", strict=True)
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    notes = "\n".join(text.notes(document))
    assert [note for note in KERNELS[name] if note not in notes] == []
    if name in ("pairs_only", "triples+width=3"):  # a narrow kernel's cases are spent on what it takes
        flat, rows = document["matrix"]
        assert (flat["outcome"], rows["cases"]) == ("unsupported", {"pass": 450})


@pytest.mark.thorough
def test_the_freest_kernels_pass_every_case_with_a_nan_or_a_negative_zero(validate, kernels):
    tags = Choice.of("nan,negative-zero", skip="large")
    names = ("shuffles_when_unsorted", "nans_at_both_ends", "keeps_the_last_zero", "refuses_whole_kinds")
    specs = [f"{kernels / 'legal_kernels.py'}:{name}" for name in names]
    document = validate(specs, filters=Filters(tags=tags))
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    assert {row["implementation"] for row in document["matrix"] if row["outcome"] == "pass"} == set(specs)
    assert sum(row["cases"].get("pass", 0) for row in document["matrix"]) > 1500
