from pathlib import Path

import pytest

from uniqbench.benchmarks.timing import cases
from uniqbench.cli import run
from uniqbench.reports.load import collection, reference
from uniqbench.validation import runner

FROZEN = Path(__file__).parents[1] / "reports" / "format1"


@pytest.mark.thorough
def test_the_main_job_on_a_users_array_then_report_and_keep(uniqbench, monkeypatch):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    status, out, err = uniqbench("run --input pairs.npy --dim 0 --out out --impl thrust --device cpu")
    page = Path("out/index.html").read_text()
    assert (status, out.splitlines()[-1]) == (0, f"Report: {Path.cwd() / 'out/index.html'}"), err
    assert "thrust" in out.splitlines()[-2]
    assert "Right on every case tried: thrust." in page
    assert "Fastest correct for pairs.npy, with inverse and counts, on the CPU: thrust" in page
    assert Path("out/notes.txt").read_text() == "mine"

    monkeypatch.setattr(reference, "checkout", lambda: None)
    assert uniqbench("report --out out")[0] == 0
    assert Path("out/index.html").read_text() == page

    assert uniqbench("keep out")[0] == 2
    assert uniqbench("keep out --into kept")[0] == 0
    kept = collection.load([Path("kept")])
    assert (len(kept.benches), len(kept.validations)) == (1, 1)


def test_the_overview_feeds_every_section_and_repeats_no_case():
    overview = cases.overview(["cpu"])
    assert len(set(overview)) == len(overview)
    left_out = {"adversarial", "non_numeric"}
    assert {case.group for case in overview} == {w.group for w in cases.select(["all"])} - left_out
    assert {case.outputs for case in overview if case.workload == "seed_rows"} == set(cases.OUTPUTS)
    assert len({case.size for case in overview if case.workload == "labels"}) > 2


@pytest.fixture
def planned(uniqbench, monkeypatch):
    """The plan and the validator's profile for a command line."""

    def plan_for(arguments):
        calls = []
        monkeypatch.setattr(
            run, "_run", lambda plan, named, build, profile, *_: calls.append((plan, profile)) or 0
        )
        status, _, err = uniqbench(f"run --device cpu {arguments}")
        assert status == 0, err
        return calls[0]

    return plan_for


def test_a_bare_run_is_the_quick_one(planned):
    plan, profile = planned("")
    assert plan.specs == ["naive", "thrust", "xla", "tuned", "torch", "numpy"]
    assert (set(plan.ops), profile) == ({"unique"}, "quick")
    timed = {(case.workload, case.outputs) for case in plan.cases}
    assert {("seed_rows", "values"), ("seed_rows", "both"), ("normal_f32", "values")} <= timed
    assert all(word in plan.note for word in ("--full", *(case.workload for case in plan.cases)))
    assert planned("--profile default") == (plan, "default")


def test_the_quick_run_on_a_gpu_has_the_same_workloads_and_adds_cupy():
    plan = run.quick_plan(cases.quick(["cpu", "cuda"]))
    assert plan.specs[-3:] == ["torch", "numpy", "cupy"]
    on = {
        d: [(case.workload, case.outputs) for case in plan.cases if case.device == d] for d in ("cpu", "cuda")
    }
    assert on["cpu"] == on["cuda"] != []


@pytest.mark.parametrize(
    ("arguments", "specs"),
    [("--full", []), ("mine.py:unique", ["mine.py:unique"]), ("--impl tuned", ["tuned"])],
)
def test_full_or_a_named_implementation_gets_every_operator_and_workload(planned, arguments, specs):
    assert planned(arguments) == (run.Plan(cases.overview(["cpu"]), specs, ops=None, note=None), "quick")


@pytest.mark.parametrize("arguments", ["--input pairs.npy", "--workload voxels", "--size 100", "--op frac"])
def test_chosen_cases_get_every_implementation(planned, arguments):
    plan, _ = planned(arguments)
    assert (plan.specs, plan.note) == ([], None)


@pytest.mark.slow
def test_the_quick_run_says_what_it_covered(uniqbench, monkeypatch):
    monkeypatch.setattr(cases, "quick", lambda devices: cases.of_workloads(["labels"], devices, [100]))
    monkeypatch.setattr(run, "_QUICK_IMPLEMENTATIONS", ())
    monkeypatch.setattr(run.registry, "STOCK", ("numpy",))
    monkeypatch.setattr(reference, "checkout", lambda: None)
    monkeypatch.setattr("uniqbench.validation.cases.plan.cases_for", lambda *_: [])
    status, out, err = uniqbench("run --out out --device cpu")
    assert status == 0, err
    note = "This quick run covers only the operator unique, timed on labels."
    assert note in out
    assert note in Path("out/index.html").read_text()


def test_a_users_own_page_is_never_replaced(uniqbench):
    Path("index.html").write_text("mine")
    for status, _, err in (uniqbench("run --out ."), uniqbench("report --out .", FROZEN)):
        assert (status, "not a uniqbench report" in err) == (2, True)
    assert Path("index.html").read_text() == "mine"


def test_report_names_a_damaged_file_and_goes_on(uniqbench):
    Path("bad.json").write_text("{")
    status, _, err = uniqbench("report bad.json", FROZEN / "bench.json")
    assert (status, "skipped bad.json" in err) == (0, True)
    assert "bad.json" in Path("uniqbench-report/index.html").read_text()


def test_an_interrupted_validation_reaches_the_report_and_passes_nothing(uniqbench, monkeypatch):
    def interrupt(self, tasks, width=None):
        self.runs[0].tally.outcomes["flat", "pass"] += 5
        raise KeyboardInterrupt

    monkeypatch.setattr(runner.ValidationRun, "_collect", interrupt)
    status, out, _ = uniqbench("run --input pairs.npy --out out --impl thrust --device cpu")
    assert (status, "INCOMPLETE: cut short after 5 cases" in out) == (130, True)
    (stored,) = collection.load([Path("out")]).validations
    assert (stored.document["status"], set(stored.table.outcome)) == ("incomplete", {"unfinished"})
    page = Path("out/index.html").read_text()
    assert "Validation was cut short for thrust." in page
    assert "Right on every case" not in page
