"""A second `track` reuses a result only if nothing that it depends on has changed."""

import json
import os
from pathlib import Path

import pytest

from uniqbench.benchmarks.track import tracker

pytestmark = pytest.mark.slow

RIGHT = "import numpy as np\ndef unique(ar): return np.unique(ar)\n"
WRONG = RIGHT.replace("(ar)\n", "(ar)[::-1]\n")
TRACK = (
    "track k.py:unique --style numpy --workload labels --size 500 --outputs values --device cpu"
    " --dtype int32 --tag shape --mode flat --profile commit --json -"
)


@pytest.fixture
def track(uniqbench, monkeypatch):
    """Returns the statuses, and the line on reuse. It does not search for slowdowns."""

    monkeypatch.setattr(tracker.Tracker, "_find_speed_changes", lambda *arguments: None)
    monkeypatch.setattr("uniqbench.cli.report.write", lambda *arguments: None)

    def run(*more):
        _, out, err = uniqbench(TRACK, *more)
        run.commits = json.loads(out)["commits"]
        said = [line for line in err.splitlines() if line.startswith("reused")]
        return [entry["status"] for entry in run.commits], "\n".join(said)

    return run


@pytest.fixture
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


def commit_twice(commit, kernel):
    for number in (1, 2):
        Path("k.py").write_text(f"{kernel}\n# {number}\n")
        commit(Path(), f"Version {number}")


@pytest.mark.thorough
def test_a_dependency_a_variable_or_fresh_ends_the_reuse(track, commit, outside, monkeypatch):
    (outside / "dependency.py").write_text(RIGHT)
    monkeypatch.setenv("PYTHONPATH", str(outside), prepend=os.pathsep)
    commit_twice(commit, "from dependency import unique")
    assert track() == (["measured"] * 2, "")
    assert [Path(name).name for name in track.commits[0]["files"]] == ["dependency.py", "k.py"]
    assert track()[1].startswith("reused 1 commit and")
    assert track("--fresh")[1] == "reused nothing: --fresh was given"
    (outside / "dependency.py").write_text(WRONG)
    assert track() == (["wrong"] * 2, f"reused nothing: {outside}/dependency.py has changed")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert track()[1] == "reused nothing: the environment variables have changed"


def test_a_kernel_that_compiles_into_a_cache_is_reused(track, commit, outside):
    """As Triton and CuPy do: the first run calls a compiler, and later ones read what it wrote."""
    cached = [outside / ("A2" * 26) / "kernel.ptx", outside / f"{'0f' * 20}.cubin"]
    cached[0].parent.mkdir()
    kernel = f"""
import os, shutil, subprocess
import numpy as np

def unique(ar):
    for file in {list(map(str, cached))}:
        if os.path.exists(file):
            open(file).close()
        else:
            subprocess.run([shutil.which("touch"), file])
    return np.unique(ar)
"""
    commit_twice(commit, kernel)
    assert track() == (["measured"] * 2, "")
    assert len(track.commits[-1]["files"]) == 2  # k.py and the compiler
    assert track()[1].startswith("reused 1 commit and")


def test_a_failed_build_is_tried_again_and_a_changed_header_is_noticed(track, commit, outside):
    commit_twice(commit, "from built import unique")
    build = "--build", f"cp {outside}/header built.py && (grep -q 2 k.py || test -e {outside}/tool)"
    (outside / "header").write_text(RIGHT)
    assert track(*build)[0] == ["build failed", "measured"]
    (outside / "tool").touch()
    assert track(*build)[0] == ["measured"] * 2

    Path("k.py").write_text("from built import unique\n")
    commit(Path(), "A commit that no run has seen")
    (outside / "header").write_text(f"{RIGHT}# another header\n")
    statuses, said = track(*build)
    assert statuses == ["measured"] * 3 and said.startswith("reused nothing: built.py is not the same")
    assert len({entry["files"]["built.py"] for entry in track.commits}) == 1


@pytest.mark.thorough
def test_rivals_are_timed_beside_each_commit_and_again_after_an_edit(track, uniqbench, commit, outside):
    (outside / "rival.py").write_text(RIGHT)
    (outside / "wrong.py").write_text(WRONG)
    commit_twice(commit, RIGHT)
    rival, wrong, first = f"{outside}/rival.py:unique", f"{outside}/wrong.py:unique", "k.py:unique@HEAD~1"
    beside = "--beside", rival, "--beside", wrong, "--beside", first, "--beside", "numpy"
    status, out, err = uniqbench(TRACK, *beside)
    assert status == 0 and err.count(f"{wrong} has no time on labels: wrong: ") == 1, err
    timed = [list(entry["times"]["labels"]) for entry in json.loads(out)["commits"]]
    assert timed == [["k.py:unique", "numpy", rival, first]] * 2
    (outside / "rival.py").write_text(f"{RIGHT}# faster\n")
    assert track(*beside)[1] == f"reused nothing: {outside}/rival.py has changed"


@pytest.mark.parametrize(
    ("rival", "message"),
    [("k.py:unique", "is the tracked SPEC"), ("absent.py:unique", "no such file"), ("thurst", "thurst")],
)
def test_a_mistaken_rival_is_refused_before_any_work(uniqbench, commit, rival, message):
    commit_twice(commit, RIGHT)
    status, _, err = uniqbench(TRACK, "--beside", rival)
    assert status == 2 and message in err and not Path("uniqbench-report").exists()
