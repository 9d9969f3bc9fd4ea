"""The registered implementations, and the known defects of the libraries among them."""

from dataclasses import replace

import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.impls import registry
from uniqbench.validation import defects, document, operators, runner, text
from uniqbench.validation.defects.known import DEFECTS
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.settings import Choice, Filters, Settings, Target
from uniqbench.validation.verdict import Tally, Verdict

WITNESSES = Filters(tags=Choice(only=frozenset({"witness"})))
NUMPY = Target(Candidate("numpy", "numpy"), operators.get("unique"), "cpu", registry.get("numpy"), "2.4")
NAN_SLICES = defects.known_for(NUMPY)[0]


def report(verdicts):
    return "\n".join(f"{text.headline(found)}\n{text.details(found)}" for found in text.failing(verdicts))


@pytest.mark.thorough
def test_the_baselines_pass_strictly(validate, device):
    verdicts = validate(["naive", "thrust"], devices=[device], profile="quick", strict=True)
    assert verdicts["status"] == "pass", report(verdicts)


@pytest.mark.thorough
def test_libraries_fail_only_by_their_known_defects(device, run_scripts):
    names = [name for name in registry.names() if registry.get(name).origin == "library"]
    verdicts = runner.validate(names, devices=[device], ops=["unique"], profile="quick", seed=0, jobs=1)
    assert verdicts["status"] == "pass", report(verdicts)
    present = {defect["id"] for defect in verdicts["defects"] if defect["status"] == "present"}
    assert present == {finding["defect"] for finding in verdicts["findings"]}
    assert "torch-nan-slices" in present
    assert not any("uniqbench" in finding["reproducer"] for finding in verdicts["findings"])
    # Whether damage to the heap crashes depends on the process, so a crash need not recur in the script's.
    corrupting = {defect.id for defect in DEFECTS if defect.corrupts}
    scripts = [
        finding["reproducer"]
        for finding in verdicts["findings"]
        if finding["defect"] not in corrupting or finding["law"] == "values"
    ]
    for script, ending in zip(scripts, run_scripts(scripts), strict=True):
        assert ending != "passes", script


@pytest.mark.thorough
def test_strict_fails_on_a_known_defect_and_a_users_copy_is_never_excused(validate):
    assert validate(["numpy"], ops=["unique"], filters=WITNESSES, strict=True)["status"] == "fail"
    copy = validate(["numpy:unique"], filters=Filters(tags=Choice.of("nan", "large")), fail_fast=True)
    assert [(finding["outcome"], finding["tags"]) for finding in copy["findings"]] == [("wrong", ["nan"])]


def judged_with(monkeypatch, verdict_for):
    monkeypatch.setattr(Sandbox, "run", lambda self, case, explain=False: verdict_for(case))
    sandbox = Sandbox(None, NUMPY, Settings("quick", 0, Filters(), 1, False, False))
    return sandbox.verdict(NAN_SLICES.witness)[1].outcome


def test_an_entry_excuses_only_its_own_failure(monkeypatch):
    def breaking(law):
        return lambda case: Verdict("wrong", law) if case.options.equal_nan else Verdict("pass")

    assert judged_with(monkeypatch, breaking("values")) == "known_defect"
    assert judged_with(monkeypatch, breaking("input-changed")) == "wrong"
    assert judged_with(monkeypatch, lambda case: Verdict("wrong", "values")) == "wrong"
    monkeypatch.setattr(defects, "DEFECTS", [replace(NAN_SLICES, versions="<1")])
    assert judged_with(monkeypatch, breaking("values")) == "wrong"


def test_a_defect_whose_witness_passes_is_reported_as_fixed():
    tally = Tally()
    assert [row["status"] for row in document.defect_rows(NUMPY, tally)] == ["not_seen"] * 2
    for defect in defects.known_for(NUMPY):  # the second needs AVX-512
        tally.record(defect.witness, Verdict("pass"), None)
    assert [row["status"] for row in document.defect_rows(NUMPY, tally)] == ["fixed", "not_seen"]


@pytest.mark.parametrize("defect", DEFECTS, ids=lambda defect: defect.id)
def test_each_entry_is_documented_and_its_control_lacks_the_trigger(defect, pytestconfig):
    assert f"`{defect.id}`" in (pytestconfig.rootpath / "docs" / "defects.md").read_text("utf-8")
    assert defect.without(defect.without(defect.witness)) is None
