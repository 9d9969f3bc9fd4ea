"""`track` and `init` in a user's repository, on changes that dwarf any noise."""

import json
import pstats
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

from uniqbench.benchmarks.timing import limits
from uniqbench.benchmarks.track import measure, validator
from uniqbench.harness import git
from uniqbench.reports.load import collection

pytestmark = pytest.mark.slow

KERNEL = """
import time
import numpy as np

def unique(ar):
    time.sleep({nap} * (ar.size == 500))
    return np.unique(ar){cut}
"""
RIGHT, SLOW, WRONG = (KERNEL.format(nap=n, cut=c) for n, c in [(0, ""), (0.02, ""), (0, "[::-1]")])
# The threshold is far above any noise, and far below the planted change.
SMALL = "--style numpy --workload labels --size 500 --outputs values --device cpu"
TRACK = f"{SMALL} --dtype int32 --tag shape --profile commit --threshold 400 --json history.json"


@pytest.fixture
def repository(uniqbench, commit, monkeypatch):
    """Commits the files that it is given, and returns the new hash."""
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3})
    Path(".gitignore").write_text("history.json\n*.md\n*.so\n")

    def add(subject, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        commit(Path(), subject)
        return git.output(".", "rev-parse", "HEAD")

    return add


def history():
    return json.loads(Path("history.json").read_text())


def test_each_commit_is_built_once_and_the_wrong_one_is_named(uniqbench, repository, tmp_path_factory):
    builds = tmp_path_factory.mktemp("outside") / "builds"
    sources = {"unbuildable": "# no", "right": RIGHT, "wrong": WRONG, "unbuildable again": "# no"}
    hashes = [repository(subject, {"source.py": text}) for subject, text in sources.items()]
    build = f"cksum source.py >> {builds} && grep -q def source.py && cp source.py kernel.py"

    _, out, err = uniqbench(f"track kernel.py:unique {TRACK} --mode flat --build", build)
    statuses = [entry["status"] for entry in history()["commits"]]
    assert statuses == ["build failed", "measured", "wrong", "build failed"], err
    assert history()["wrong"] == [hashes[2]]
    assert f"is wrong at {hashes[2][:8]}" in out
    built = builds.read_text().splitlines()
    assert len(built) == len(set(built)) == 3

    (project,) = Path("uniqbench-report/asv").iterdir()
    (timeline,) = collection.load([project / ".asv/results"]).timelines()
    assert list(timeline.commits.commit) == hashes
    own = {key.metric: key for key in timeline.series if key.impl == "kernel.py:unique"}
    assert np.isfinite(timeline.series[own["time"]][:, 0]).tolist() == [False, True, False, False]
    assert own["time"] in timeline.failing


def test_timed_calls_get_fewer_checks_only_until_one_fails(uniqbench, repository, monkeypatch):
    for number, text in enumerate((RIGHT, WRONG, RIGHT)):
        repository(f"Commit {number}", {"kernel.py": f"{text}# {number}"})
    asked, choose = [], measure.Measurer._check_seconds
    monkeypatch.setattr(
        measure.Measurer, "_check_seconds", lambda self: asked.append(choose(self)) or asked[-1]
    )
    uniqbench(f"track kernel.py:unique {TRACK} --mode flat")
    assert asked == [np.inf, measure.SHORT_CHECK_SECONDS, np.inf]  # the newest commit comes first


@pytest.mark.thorough
def test_each_commit_is_judged_and_only_the_slow_one_is_blamed(uniqbench, repository, tmp_path_factory):
    texts = {
        "missing": {"source.py": "", "Makefile": "kernel.py: source.py\n\tcp source.py kernel.py\n"},
        "measured": {"source.py": RIGHT},
        "wrong": {"source.py": WRONG},
        "crashed": {"source.py": "import os; os.abort()"},
        "mended": {"source.py": RIGHT + "\n"},
        "slow <b>": {"source.py": SLOW},
        "build failed": {"Makefile": "kernel.py:\n\techo no such header; false\n"},
        "last": {"Makefile": "kernel.py:\n\tcp source.py kernel.py\n"},
    }
    hashes = {subject: repository(subject, files) for subject, files in texts.items()}
    Path("source.py").write_text("an edit in progress")
    before = git.output(".", "status", "--porcelain"), Path(".git/index").read_bytes()

    builds = tmp_path_factory.mktemp("outside") / "builds"
    build = "--build", f"pwd >> {builds} && make"
    status, out, err = uniqbench(f"track kernel.py:unique {TRACK} --markdown pr.md", *build)
    assert len(builds.read_text().splitlines()) == len(texts)  # though some were also compared
    found = history()
    statuses = [entry["status"] for entry in found["commits"]]
    assert statuses == [*list(texts)[:4], "measured", "measured", "build failed", "measured"], err
    assert (status, found["wrong"]) == (1, [hashes["wrong"]])
    (regression,) = found["regressions"]
    assert (regression["commit"], regression["workload"]) == (hashes["slow <b>"], "labels")
    assert regression["standing"] and regression["ratio"] > 5 and regression["evidence"]["pairs"] >= 3
    assert "unique (kernel.py)" in regression["causes"][0]["name"]
    assert regression["changed_files"] == ["source.py"]
    assert (
        "no such header" in found["commits"][-2]["log"] and found["commits"][2]["findings"][0]["reproducer"]
    )
    assert set(found["commits"][-1]["times"]["labels"]) == {"kernel.py:unique", "numpy"}
    assert hashes["slow <b>"][:8] in out and hashes["slow <b>"][:8] in Path("pr.md").read_text()
    assert before == (git.output(".", "status", "--porcelain"), Path(".git/index").read_bytes())

    (project,) = Path("uniqbench-report/asv").iterdir()
    assert len(list(project.glob(".asv/results/*/*-borrowed-*.json"))) == len(texts)
    asv = {"cwd": project, "text": True}
    subprocess.check_output([sys.executable, "-m", "asv", "publish"], **asv)
    assert list(project.glob(".asv/html/graphs/summary/suite.Kernel.track_time.json"))
    pair = hashes["mended"], hashes["slow <b>"]
    changed = subprocess.check_output(
        [sys.executable, "-m", "asv", "compare", "--only-changed", *pair], **asv
    )
    assert "'kernel.py:unique'" in changed

    status, _, err = uniqbench(f"track kernel.py:unique {TRACK}", *build)
    assert (status, "reused 4 commits" in err) == (1, True), err
    assert history()["regressions"] == found["regressions"]


@pytest.mark.thorough
def test_an_interrupted_run_resumes_along_first_parents(uniqbench, repository, monkeypatch):
    first = repository("Start", {"kernel.py": RIGHT})
    git.output(".", "checkout", "-qb", "side")
    repository("Break it on a branch", {"kernel.py": WRONG})
    side = repository("Mend it there", {"kernel.py": RIGHT})
    git.output(".", "checkout", "-q", "-")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    git.output(".", *identity, "merge", "--no-ff", "--no-gpg-sign", "-qm", "Merge", side)
    measured = []

    def interrupted_once(self, point, original=measure.Measurer.measure):
        measured.append(point.subject)
        if len(measured) == 2:
            raise KeyboardInterrupt
        return original(self, point)

    monkeypatch.setattr(measure.Measurer, "measure", interrupted_once)
    line = f"track kernel.py:unique {first}..HEAD {TRACK}"
    assert (uniqbench(line)[0], history()["complete"]) == (130, False)
    assert (uniqbench(line)[0], history()["complete"], history()["wrong"]) == (0, True, [])
    assert measured == ["Merge", "Start", "Merge", "Start"]


def test_sampling_finds_both_ends_of_a_wrong_stretch(uniqbench, repository, monkeypatch):
    hashes = [repository(str(number), {"kernel.py": str(number)}) for number in range(40)]

    def judged(self, point):
        status = "wrong" if 11 <= int(point.subject) <= 16 else "measured"
        return measure.PointResult(measure.new_record(point, status))

    monkeypatch.setattr(measure.Measurer, "measure", judged)
    uniqbench(f"track kernel.py:unique {TRACK} --steps 7")
    assert history()["wrong"] == hashes[11:17]
    assert sum(entry["status"] == "not measured" for entry in history()["commits"]) > 20


def test_with_many_cores_the_commits_are_validated_at_once(uniqbench, repository, monkeypatch):
    texts = [RIGHT, "import nonesuch", WRONG, RIGHT + "\n"]
    hashes = [repository(str(number), {"kernel.py": text}) for number, text in enumerate(texts)]
    together, started = threading.Barrier(len(texts), timeout=60), []

    def when_all_have_started(self, candidate, jobs, original=validator.PointValidator._try_cases):
        started.append(jobs)
        together.wait()
        original(self, candidate, jobs)

    monkeypatch.setattr(validator, "default_jobs", lambda: 8)
    monkeypatch.setattr(validator.PointValidator, "_try_cases", when_all_have_started)
    _, _, err = uniqbench(f"track kernel.py:unique {TRACK} --mode flat")
    statuses = [entry["status"] for entry in history()["commits"]]
    assert statuses == ["measured", "crashed", "wrong", "measured"], err
    assert (history()["wrong"], started) == ([hashes[2]], [2] * 4)


@pytest.mark.thorough
def test_the_default_workloads_find_a_slowdown_of_the_values_alone(uniqbench, repository):
    kernel = """
import time
import numpy as np

def unique(ar, return_inverse=False, return_counts=False):
    time.sleep({nap} * (ar.shape == (15320, 2) and not return_inverse and not return_counts))
    return np.unique(ar, return_inverse=return_inverse, return_counts=return_counts)
"""
    repository("Fast", {"kernel.py": kernel.format(nap=0)})
    slow = repository("Slow", {"kernel.py": kernel.format(nap=0.05)})
    options = "--style numpy --device cpu --dtype int64 --tag shape --threshold 400 --json history.json"
    status, _, err = uniqbench(f"track kernel.py:unique {options} --profile commit")
    found = [(change["commit"], change["workload"]) for change in history()["regressions"]]
    assert (status, found) == (1, [(slow, "seed_flat, values")]), err
    assert "seed_rows" not in history()["workloads"]


def wheel(version, text):
    path, about = Path(f"acme-{version}-py3-none-any.whl"), f"acme-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("acme.py", text)
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: acme\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


@pytest.mark.thorough
def test_releases_make_a_history(uniqbench, monkeypatch):
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(Path.cwd()))
    wheel("1.0", SLOW)
    releases = f"--release 0.9 --release 1.0 --release {wheel('2.0', RIGHT)}"
    status, _, err = uniqbench(f"track acme:unique {releases} {TRACK}")
    found = history()
    assert [(entry["commit"], entry["status"]) for entry in found["commits"]] == [
        ("0.9", "build failed"),
        ("1.0", "measured"),
        ("2.0", "measured"),
    ], err
    assert (status, found["axis"], [change["commit"] for change in found["improvements"]]) == (
        0,
        "release",
        ["2.0"],
    )


@pytest.mark.thorough
def test_init_lets_plain_asv_build_each_commit_once_and_measure(uniqbench, repository, tmp_path_factory):
    builds = tmp_path_factory.mktemp("outside") / "builds"
    makefile = f"kernel.py:\n\tcksum source.py >> {builds}\n\tcp source.py kernel.py\n"
    fast = repository(
        "Fast", {"source.py": RIGHT, "Makefile": makefile, "front.py": "from kernel import unique"}
    )
    slow = repository("Slow", {"source.py": SLOW})
    line = "init front.py:unique --build make --style numpy --outputs values --workload shape=500,uniques=10%"
    assert uniqbench(line)[0] == uniqbench(line)[0] == 0
    status, _, err = uniqbench(f"{line} --workload labels")
    assert (status, "--force" in err) == (2, True)

    command = [sys.executable, "-m", "asv", "run", "ALL", "--parallel=2", "-e", "--bench=time.*cpu.*front"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    built = builds.read_text().splitlines()
    assert len(built) == len(set(built)) == 2
    (timeline,) = collection.load([Path(".asv/results")]).timelines()
    (times,) = timeline.series.values()
    assert list(timeline.commits.commit) == [fast, slow]
    assert times[0, 0] > 0 and times[1, 0] > 0.01  # only the second commit sleeps
    assert git.output(".", "status", "--porcelain").split() == [
        "??",
        "asv.conf.json",
        "??",
        "asv_benchmarks/",
    ]

    command = [sys.executable, "-m", "asv", "profile", ".*time.*cpu.*front.*", slow, "--output", "calls.prof"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    functions = {(Path(file).name, function) for file, _, function in pstats.Stats("calls.prof").stats}
    assert ("kernel.py", "unique") in functions


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("kernel.py:unique nowhere..HEAD", "not a range of commits"),
        ("kernel.py:unique HEAD..HEAD", "holds no commit"),
        ("kernel.py:unique@HEAD", "as a range after the SPEC"),
        ("kernel.py", "names no function"),
        ("nonesuch", "no implementation named"),
        ("kernel.py:unique --dtype int7", "no dtype named"),
        ("kernel.py:unique --release 1.0", "PACKAGE==1.0"),
        ("numpy HEAD --release 1.0", "one of RANGE"),
        ("numpy --python python3 --python nonesuch", "no such interpreter"),
    ],
)
def test_bad_usage_exits_2_with_one_line(uniqbench, repository, arguments, cause):
    repository("Start", {"kernel.py": RIGHT})
    status, out, err = uniqbench(f"track {arguments} {SMALL}")
    assert (status, out, err.count("\n"), cause in err) == (2, "", 1, True), err
