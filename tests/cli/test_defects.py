"""Each defect's own history in `track`, and `--baseline` there and in `validate`."""

import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from uniqbench.benchmarks.timing import limits
from uniqbench.benchmarks.track import tracker
from uniqbench.harness import git
from uniqbench.validation.settings import PROFILES

pytestmark = pytest.mark.slow

LINES = {
    "empty": "if not ar.size: return values.astype(np.float64)",
    # These two break the same law. An input with the second shrinks, if it may, to one with the first.
    "single": "if values.size == 1: return values[:0]",
    "long": "if 8 < ar.size != 500: return values[:-1]",
    "raises": "if ar.ndim == 3: raise IndexError('three dims')",
    "broken": "raise KeyError",
    "reversed": "return values[::-1]",
    "workload": "if ar.size == 500: return values[1:]",
    # As when a kernel writes out of bounds: the damage may show in the next call, or go unnoticed.
    "damages": "was_damaged, unique.damaged = getattr(unique, 'damaged', False), ar.ndim == 3",
    "overruns": "if unique.damaged: return values.astype(np.float64)",
    "suffers": "if was_damaged and not unique.damaged: raise KeyError",
    "wears": "unique.calls = getattr(unique, 'calls', 0) + (8 < ar.size != 500)",
    "worn": "if unique.calls > 20 and ar.size > 8: raise KeyError",
    "slow": "time.sleep(0.02 * (ar.size == 500))",
}
RELEASES = Path(__file__).parents[1] / "releases"
CASES = "--style numpy --device cpu --dtype int32 --mode flat --tag shape --profile commit"
TRACK = f"track k.py:unique {CASES} --workload labels --size 500 --outputs values --threshold 400"
TRACK_BY_DEFAULT = TRACK.replace(" --profile commit", "")
VALIDATE = f"validate k.py:unique {CASES} --jobs 1"


@pytest.fixture
def add(uniqbench, commit):
    """Commits a kernel with the named lines, and returns the hash."""

    def add(*names):
        body = "".join(f"    {LINES[name]}\n" for name in names)
        head = "import time\nimport numpy as np\n\ndef unique(ar):\n    values = np.unique(ar)\n"
        Path("k.py").write_text(f"{head}{body}    return values\n")
        commit(Path(), " and ".join(names) or "right")
        return git.output(".", "rev-parse", "HEAD")

    return add


@pytest.fixture
def track(uniqbench, monkeypatch):
    """Returns the exit status, the history and the summary. It writes no report and compares no times."""
    monkeypatch.setattr(tracker.Tracker, "_find_speed_changes", lambda *arguments: None)
    monkeypatch.setattr("uniqbench.cli.report.write", lambda *arguments: None)

    def run(more="", line=TRACK):
        status, out, err = uniqbench(f"{line} --json - {more}")
        return status, json.loads(out), err

    return run


def stretches(history):
    return [(each["law"], each["introduced"], each["mended"]) for each in history["defects"]]


def test_an_old_defect_hides_neither_a_new_one_nor_the_times(uniqbench, add, monkeypatch):
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3})
    start, broken, mended = add("empty"), add("empty", "reversed"), add("empty", "slow")
    status, out, err = uniqbench(f"{TRACK} --json history.json --markdown pr.md")
    history = json.loads(Path("history.json").read_text())
    assert stretches(history) == [("dtype", None, None), ("order", broken, mended)], err
    assert (status, history["wrong"]) == (1, [start, broken, mended])
    assert ["k.py:unique" in each["times"]["labels"] for each in history["commits"]] == [True, False, True]
    assert [(each["commit"], each["standing"]) for each in history["regressions"]] == [(mended, True)]
    for text in (out, Path("pr.md").read_text().replace("`", "")):
        assert f"Defect 2 (order): k.py:unique is wrong at {broken[:8]}" in text
        assert f"mended at {mended[:8]}" in text
    assert "convention" not in out + err + Path("uniqbench-report/index.html").read_text()

    script = history["defects"][1]["finding"]["reproducer"]
    done = subprocess.run([sys.executable, "-c", script], cwd="/", capture_output=True, text=True)
    assert broken in script and "AssertionError" in done.stderr  # though the working tree is mended


@pytest.mark.thorough
def test_defects_of_one_law_are_bisected_apart_and_may_come_back(add, track):
    faults = ["single", "single long", "single long", "long", "single long"]
    hashes = []
    for number, names in enumerate(faults):
        Path("note").write_text(str(number))
        hashes.append(add(*names.split()))
    expected = [("values", None, hashes[3]), ("values", hashes[1], None), ("values", hashes[4], None)]
    _, history, said = track("--steps 2")
    assert stretches(history) == expected, said
    _, history, said = track("--steps 2")
    assert stretches(history) == expected and "[shrinking]" not in said


@pytest.mark.thorough
def test_giving_back_the_time_that_a_defect_saved_is_no_standing_regression(uniqbench, add, monkeypatch):
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3})
    _, _, mended = add("slow"), add("empty"), add("slow")
    status, _, _ = uniqbench(f"{TRACK} --json history.json")
    (regression,) = json.loads(Path("history.json").read_text())["regressions"]
    assert (status, regression["commit"], regression["standing"]) == (0, mended, False)


def test_an_exception_and_a_wrong_timed_call_are_named(add, track):
    _, raises, wrong = add(), add("raises"), add("workload")
    status, history, said = track()
    assert (status, stretches(history)) == (1, [("exception", raises, wrong), ("values", wrong, None)])
    assert "IndexError: three dims, for [[[0]]] (int32, shape (1, 1, 1))" in said
    assert "for the workload labels" in said and "could not be measured" not in said


def test_a_commit_that_always_raises_mends_no_wrong_answer(add, track):
    _, broken = add("empty", "workload"), add("broken")
    _, history, said = track()
    found = {each["law"]: (each["mended"], each.get("unseen_since")) for each in history["defects"]}
    assert found == {"dtype": (None, broken), "values": (None, broken), "exception": (None, None)}, said
    assert "may not be mended" in said and "It is mended" not in said


@pytest.mark.thorough
def test_a_defect_that_needs_an_earlier_call_is_not_mended_while_that_call_is_wrong(add, track):
    shown, hidden = add("damages", "suffers", "overruns"), add("damages", "overruns")
    _, history, said = track()
    (stateful,) = (each for each in history["defects"] if each["law"] == "exception")
    assert stateful["finding"]["when"] == "after an earlier call"
    assert (stateful["commits"], stateful["mended"], stateful["unseen_since"]) == ([shown], None, hidden)
    assert "may not be mended" in said and "It is mended" not in said
    assert "It shows after an earlier call." in said

    right = add()
    assert {each["mended"] for each in track()[1]["defects"]} == {right}


@pytest.fixture
def small_commit_profile(monkeypatch):
    """It then misses the defect "long"."""
    monkeypatch.setitem(PROFILES, "commit", replace(PROFILES["commit"], max_elements=8))


def test_what_only_the_default_profile_finds_is_bisected_by_replay(add, track, small_commit_profile):
    hashes = []
    for number, names in enumerate(["", "single", "single long", "single long"]):
        Path("note").write_text(str(number))
        hashes.append(add(*names.split()))
    status, history, said = track(line=TRACK_BY_DEFAULT)
    assert stretches(history) == [("values", hashes[1], None), ("values", hashes[2], None)], said
    assert (status, said.count("[default profile]")) == (1, 2)


def test_a_defect_that_needs_a_whole_run_is_bisected_by_whole_runs(add, track, small_commit_profile):
    hashes = []
    for number, names in enumerate(["", "", "wears worn", "wears worn"]):
        Path("note").write_text(str(number))
        hashes.append(add(*names.split()))
    status, history, said = track(line=TRACK_BY_DEFAULT)
    assert (status, stretches(history)) == (1, [("exception", hashes[2], None)]), said


@pytest.mark.thorough
def test_a_baseline_excuses_only_its_own_defects_in_track(uniqbench, add, track):
    base = add("empty", "single")
    uniqbench(f"{VALIDATE} --seed 7 --json .git/base.json")
    add("single")
    for baseline in (base, ".git/base.json"):
        status, history, said = track(f"HEAD~..HEAD --baseline {baseline}", TRACK_BY_DEFAULT)
        assert (status, len(history["wrong"])) == (0, 2), said
        assert f"Mended since {baseline}: dtype" in said
    add("single", "long")
    Path("note").touch()
    add("single", "long")
    # The range starts after the new defect, so only a revision can tell the two apart.
    for baseline, excused in ((base, [False, True]), (".git/base.json", [False])):
        status, history, said = track(f"HEAD~..HEAD --baseline {baseline}", TRACK_BY_DEFAULT)
        assert (status, sorted(each["excused"] for each in history["defects"])) == (1, excused), said


@pytest.mark.parametrize("baseline", ["HEAD", "base.json"])
def test_a_baseline_excuses_only_its_own_defects_in_validate(uniqbench, add, baseline):
    def validate(*names):
        add(*names)
        git.output(".", "reset", "-q", "HEAD~")
        status, out, err = uniqbench(f"{VALIDATE} --fail-fast --json - --baseline {baseline}")
        return status, json.loads(out)["findings"], err

    add("empty", "single")
    assert uniqbench(f"{VALIDATE} --seed 7 --json base.json")[0] == 1
    status, findings, said = validate("single")
    assert (status, {finding["outcome"] for finding in findings}) == (0, {"excused"}), said
    assert f"mended since {baseline}: dtype" in said

    status, findings, said = validate("empty", "single", "long")
    (new,) = (finding for finding in findings if finding["outcome"] != "excused")
    assert (status, new["law"], "mended" in said) == (1, "values", False)
    assert math.prod(new["input"]["shape"]) > 8 or baseline != "HEAD"  # only a revision guides the shrinking


def test_a_file_of_other_cases_excuses_no_failure_that_only_resembles_its_own(uniqbench, add):
    add("empty")
    uniqbench(f"{VALIDATE} --seed 0 --json base.json")
    verdicts = json.loads(Path("base.json").read_text())
    for finding in verdicts["findings"]:  # as if another release had made other empty inputs
        finding["failures"] = {case[::-1]: law for case, law in finding["failures"].items()}
    for row in verdicts["matrix"]:
        row["plan"] = "other"
    Path("base.json").write_text(json.dumps(verdicts))
    for more, reason in (("", "uniqbench's release"), ("--seed 1", "made with --profile commit --seed 0")):
        status, out, _ = uniqbench(f"{VALIDATE} --baseline base.json {more}")
        said = " ".join(out.split())
        assert (status, reason in said, "Write it again" in said) == (1, True, True), out


@pytest.mark.parametrize("file", sorted(RELEASES.glob("*/stored/verdicts.json")), ids=lambda f: f.parts[-3])
def test_every_releases_verdicts_open_as_a_baseline_and_excuse_nothing_new(uniqbench, add, file):
    add("reversed")
    status, out, err = uniqbench(f"{VALIDATE} --json - --baseline", str(file))
    assert (status, {each["outcome"] for each in json.loads(out)["findings"]}) == (1, {"wrong"}), err


def test_a_baseline_without_the_kernel_excuses_nothing(uniqbench, add, commit):
    Path("note").touch()
    commit(Path(), "Start")
    add("empty")
    status, out, _ = uniqbench(f"{VALIDATE} --baseline HEAD~")
    assert (status, "it excuses nothing" in out) == (1, True)
    git.output(".", "reset", "-q", "HEAD~")  # an untracked kernel must not be its own baseline
    status, out, _ = uniqbench(f"{VALIDATE} --baseline HEAD")
    assert (status, "it excuses nothing" in out) == (1, True)


@pytest.mark.parametrize("command", [TRACK, VALIDATE])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--baseline nonesuch.json", "neither a file nor a revision"),
        ("--baseline k.py", "not valid JSON"),
        ("--baseline k.py --json k.py", "would be overwritten"),
    ],
)
def test_a_bad_baseline_exits_2_with_its_cause(uniqbench, add, command, arguments, cause):
    add()
    status, _, err = uniqbench(f"{command} {arguments}")
    assert (status, cause in err) == (2, True), err
