"""Mistakes whose first symptom would point the wrong way."""

import textwrap

import numpy as np
import pytest
import torch

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.contract import Options
from uniqbench.validation import text
from uniqbench.validation.cases.inputs import Literal, spell
from uniqbench.validation.cases.model import Case
from uniqbench.validation.execute import worker
from uniqbench.validation.explain import reproducer
from uniqbench.validation.explain.display import abbreviate
from uniqbench.validation.explain.minimize import _variants
from uniqbench.validation.markdown import _block, bug_report
from uniqbench.validation.settings import Choice, Filters
from uniqbench.validation.verdict import Failure, Verdict

SOURCE = """
    import torch

    def swapped(x, return_inverse=False, return_counts=False):
        out = torch.unique(x, True, return_inverse, return_counts)
        return (out[0], out[2], out[1]) if return_inverse and return_counts else out

    def sparse(x):
        return torch.unique(x).to_sparse()

    def mask_bytes(x):
        values = torch.unique(x)
        return (values.view(torch.uint8) * 255).view(torch.bool) if x.dtype == torch.bool else values

    def flushes(x):
        torch.set_flush_denormal(True)
        return torch.unique(x)

    def asserts(x):
        assert x.is_cuda
"""
EXPECTED = {
    "swapped": "it would pass with the inverse and the counts swapped",
    "sparse": "got a torch.sparse_coo tensor",
    "mask_bytes": "True is stored as the byte 255",
    "flushes": "has set the CPU to flush subnormals to zero",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("wording") / "mistakes.py"
    path.write_text(textwrap.dedent(SOURCE))
    return path


@pytest.fixture(scope="module")
def findings(validate, source):
    filters = Filters(Choice(frozenset({"bool", "float64"})), tags=Choice(frozenset({"special"})))
    specs = [f"{source}:{name}" for name in (*EXPECTED, "asserts")]
    document = validate(specs, profile="quick", filters=filters, fail_fast=True)
    return {finding["implementation"].rpartition(":")[2]: finding for finding in text.failing(document)}


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.slow
def test_the_cause_is_named(findings, name):
    assert EXPECTED[name] in findings[name]["detail"]


@pytest.mark.slow
def test_their_reproducers_fail(findings, run_scripts):
    assert run_scripts([findings[name]["reproducer"] for name in EXPECTED]) == ["asserts"] * len(EXPECTED)


@pytest.mark.slow
def test_a_candidate_that_flushes_subnormals_does_not_bend_the_oracle(findings):
    assert "e-3" in findings["flushes"]["expected"]


@pytest.mark.slow
def test_a_traceback_holds_only_the_candidate(findings):
    assert findings["asserts"]["detail"] == "AssertionError"
    assert {line.partition(":")[0] for line in findings["asserts"]["output"].splitlines()} == {"mistakes.py"}


def request(spec):
    return worker.LoadRequest(Candidate(spec, spec), "unique", "torch")


def test_a_plain_failure_is_not_also_a_warning_about_autograd(source):
    case = Case(Literal.of([1.0], "float32"), Options(), "state", probe="autograd")
    assert worker.run(request(f"{source}:asserts"), "cpu", case, False).outcome == "crashed"


def test_a_race_that_sits_out_a_round_is_not_blamed_on_an_earlier_call():
    case = Case(Literal.of([1], "int64"), Options(), "state", probe="repeat")
    variants = list(_variants(Failure(case, Verdict("wrong", "counts"), previous=case)))
    assert variants[-1].after is not None
    assert variants[:-1].count(case) > 3


@pytest.mark.parametrize(
    ("parameters", "remark"),
    [
        ("x, sorted=True, dim=None", ""),
        ("x, return_count=False", "never passed return_count"),
        ("x, axis=None", "never passed axis (for NumPy's signature, use --style numpy)"),
        ("x, sorted=False, dim=0", "its default sorted=False, dim=0 is not torch's"),
    ],
)
def test_what_a_pass_would_not_show_about_a_signature(write_kernel, parameters, remark):
    described = worker.describe(request(write_kernel(f"def unique({parameters}): ..."))).implementation
    assert described.summary.partition("; ")[2] == remark


WRAPPERS = """
    import numpy as np
    import torch

    def plain(x, return_inverse=False, dim=None):
        return torch.unique(x, return_inverse=return_inverse, dim=dim)

    def hands_an_empty_input_back(x, return_inverse=False, dim=None):
        return plain(x, return_inverse, dim) if x.numel() else x

    def narrows(x, return_inverse=False):
        out = plain(x, return_inverse)
        return (out[0], out[1].int()) if return_inverse else out

    def reads_8_columns(x, dim=None):
        if dim != 0 or x.ndim != 2 or len(x) < 4096:
            return plain(x, False, dim)
        return x[np.unique(x[:, :8].numpy(), True, axis=0)[1]]
"""


@pytest.fixture
def found(validate):
    def run(spec, dtypes, tags, **arguments):
        filters = Filters(Choice.of(dtypes, ()), tags=Choice.of(tags, () if arguments else "large"))
        return validate([spec], filters=filters, **arguments)

    return run


@pytest.mark.thorough
def test_a_wrapper_fails_with_a_hint_at_its_library(found, write_kernel):
    document = found(write_kernel(WRAPPERS, "plain"), "float32", "nan")
    (finding,) = text.failing(document)
    assert "the source may be the known defect torch-nan-slices" in finding["hint"]
    report = bug_report(document)
    assert all(part in report for part in (f"```python\n{finding['reproducer']}```", "torch: 2.", "system: "))


@pytest.mark.slow
def test_a_bug_on_empty_inputs_is_one_finding(found, write_kernel):
    (finding,) = found(write_kernel(WRAPPERS, "hands_an_empty_input_back"), "int8", "empty")["findings"]
    assert {finding["law"], *finding["also"]} >= {"structure", "must-raise", "shape"}


@pytest.mark.thorough
def test_a_large_input_is_built_by_an_expression(found, write_kernel, run_scripts):
    spec = write_kernel(WRAPPERS, "reads_8_columns", "eight_columns.py")  # a name that no other test loads
    (finding,) = found(spec, "int32", "factors", fail_fast=True)["findings"]
    script = finding["reproducer"]
    assert "torch.zeros(4096, 9, dtype=torch.int32)" in script and script.count("\n") < 10, script
    assert run_scripts([script, script.replace("module.reads_8_columns", "module.plain")]) == [
        "asserts",
        "passes",
    ]


@pytest.mark.parametrize("field", [0, 1, 2])
def test_a_reproducer_stays_short_when_the_order_is_free(write_kernel, field):
    spec = write_kernel(f"""
        import torch
        def unique(x, sorted=True, return_inverse=False, return_counts=False):
            outputs = torch.unique(x, True, True, True)
            outputs[{field}][0] = 0
            return outputs
        """)
    case = Case(Literal.of([2, 1, 2], "int64"), Options(False, True, True), "shape")
    verdict = worker.run(request(spec), "cpu", case, False)
    script = reproducer.write(request(spec), "cpu", case, verdict, reproducer.Parent(".", "python"))
    assert script.count("\n") <= 10
    with pytest.raises(AssertionError):
        exec(script, {})
    exec(script.replace("module.unique", "torch.unique"), {})


def test_a_convention_that_would_pass_is_named(write_kernel):
    case = Case(Literal.of([2, 1], "int64"), Options(return_inverse=True), "shape")
    verdict = worker.run(request(write_kernel(WRAPPERS, "narrows")), "cpu", case, False)
    assert verdict.detail.endswith("declare the convention inverse=int32")


@pytest.mark.parametrize(
    ("merges", "outcome"), [("True", "pass"), ("ar.size > 9", "wrong"), ("ar.size < 9", "wrong")]
)
def test_a_function_without_equal_nan_keeps_one_rule_at_every_size(write_kernel, merges, outcome):
    spec = write_kernel(f"import numpy\ndef unique(ar): return numpy.unique(ar, equal_nan={merges})")
    case = Case(Literal.of([np.nan] * 20), Options(), "special")
    assert worker.run(request(spec)._replace(style="numpy"), "cpu", case, False).outcome == outcome


def test_nans_that_differ_show_their_bits():
    assert abbreviate(np.array([0x7FC00000, 0x7FC00001], "u4").view("f4")) == "[nan, nan(0x7fc00001)]"


def test_a_candidates_text_cannot_leave_its_code_block():
    assert _block("```\n# @everyone").startswith("````text\n")


@pytest.mark.slow
def test_a_kernel_that_damages_its_worker_still_gets_a_reproducer(validate, tmp_path):
    (tmp_path / "k.py").write_text(
        textwrap.dedent("""
            import os
            import numpy as np
            from uniqbench.validation.explain import reproducer

            def unique(ar):
                reproducer.write = lambda *_: os.abort()  # as a damaged heap would, some time later
                return np.unique(ar, equal_nan=False)[::-1].copy()
        """)
    )
    filters = Filters(Choice(frozenset({"int8"})), tags=Choice(frozenset({"special"})))
    document = validate([f"{tmp_path}/k.py:unique"], style="numpy", filters=filters, profile="quick")
    (finding,) = document["findings"]
    assert "assert" in finding["reproducer"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_torch_accepts_the_extremes_as_a_reproducer_spells_them(dtype):
    for extreme in (np.finfo(dtype).min, np.finfo(dtype).max):
        x = torch.full((1,), float(spell(np.array(extreme))), dtype=getattr(torch, dtype))
        assert x.item() == extreme
