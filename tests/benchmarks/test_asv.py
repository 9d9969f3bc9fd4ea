"""Runs asv itself, without a terminal, in a new repository whose commits slow and then break one adapter."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from uniqbench.reports.load import collection

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
CASE = r"SeedTable.track_time\('unique', 'cpu', 'seed_flat', 'default', 'values', '{}'\)"
NAP = 0.05
PLANT = """
import dataclasses as _d, time as _t
_operators = IMPLEMENTATION.backends["cpu"].operators
_old = _operators["unique"]
_operators["unique"] = _d.replace(_old, function=lambda x, o, f=_old.function: {})
"""


class Repository:
    def __init__(self, path):
        self.path, self.commits = path, {}
        for name in ("uniqbench", "impls", "benchmarks", "validation", "reports"):
            shutil.copytree(
                ROOT / name, path / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", "*.so")
            )
        shutil.copy(ROOT / "asv.conf.json", path)
        self.git("init", "-q")

    def git(self, *arguments):
        options = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        return subprocess.check_output(["git", *options, *arguments], cwd=self.path, text=True).strip()

    def plant(self, expression):
        with (self.path / "impls/libraries/numpy.py").open("a") as file:
            file.write(PLANT.format(expression))

    def commit(self, subject):
        self.git("add", "uniqbench", "impls", "benchmarks", "validation", "reports", "asv.conf.json")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        self.commits[subject] = self.git("rev-parse", "HEAD")

    def asv(self, *arguments):
        done = subprocess.run(
            [sys.executable, "-m", "asv", *arguments],
            cwd=self.path,
            env=os.environ | {"HOME": str(self.path / "home")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return done.returncode, done.stdout

    def stored(self, subject, impl, column="result"):
        (path,) = (self.path / "first-results").glob(f"*/{self.commits[subject][:8]}-*.json")
        document = json.loads(path.read_text())
        row = dict(
            zip(document["result_columns"], document["results"]["suite.SeedTable.track_time"], strict=False)
        )
        implementations = row["params"][-1]
        return row[column][4 * len(implementations) + implementations.index(repr(impl))]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repo = Repository(tmp_path_factory.mktemp("repository"))
    registry = repo.path / "impls" / "registry.py"
    complete = registry.read_text()
    registry.write_text(complete + "\ndel _MODULES['thrust']\n")
    repo.commit("start")
    registry.write_text(complete)
    repo.commit("fast")
    repo.plant(f"_t.sleep({NAP}) or f(x, o)")
    repo.commit("slow <b>")
    repo.commit("still slow")
    repo.plant("Result(f(x, o).values[1:])")
    repo.commit("wrong")
    repo.plant("1 / 0")  # only in the working tree
    repo.status, repo.log = repo.asv(
        "run", "ALL", "--record-samples", "--bench", CASE.format("(numpy|thrust)")
    )
    shutil.copytree(repo.path / ".asv" / "results", repo.path / "first-results")
    return repo


@pytest.mark.thorough
def test_each_commit_is_measured_and_not_the_working_tree(repository):
    assert repository.stored("fast", "numpy") < NAP <= repository.stored("slow <b>", "numpy"), repository.log


@pytest.mark.thorough
def test_samples_and_statistics_are_kept(repository):
    samples = repository.stored("fast", "numpy", "samples")
    assert len(samples) > 1
    assert min(samples) <= repository.stored("fast", "numpy", "stats_q_25") <= max(samples)


@pytest.mark.thorough
def test_a_wrong_answer_fails_and_gets_no_time(repository):
    assert repository.stored("wrong", "numpy") is None
    assert repository.stored("wrong", "thrust") > 0
    assert repository.status == 2


@pytest.mark.thorough
def test_what_a_commit_lacks_is_skipped(repository):
    assert math.isnan(repository.stored("start", "thrust"))
    assert repository.stored("start", "numpy") > 0


@pytest.mark.thorough
def test_the_report_reads_every_commit(repository):
    found = collection.load([repository.path / "first-results"])
    assert found and not found.skipped


@pytest.mark.thorough
def test_find_finds_the_slow_commit(repository):
    span = f"{repository.commits['start']}..{repository.commits['still slow']}"
    _, log = repository.asv("find", "--skip-save", span, CASE.format("numpy"))
    assert f"Greatest regression found: {repository.commits['slow <b>'][:8]}" in log


@pytest.mark.thorough
def test_continuous_compare_and_publish(repository):
    pair = repository.commits["fast"], repository.commits["slow <b>"]
    status, log = repository.asv("continuous", "--bench", CASE.format("numpy"), *pair)
    assert (status, "PERFORMANCE DECREASED" in log) == (1, True), log
    assert "'numpy'" in repository.asv("compare", "--only-changed", *pair)[1]
    assert repository.asv("publish")[0] == 0
    assert (repository.path / ".asv" / "html" / "index.html").exists()


def test_a_failed_build_shows_its_log(tmp_path):
    repo = Repository(tmp_path)
    configuration = json.loads((tmp_path / "asv.conf.json").read_text())
    configuration["build_command"] = [f"echo >> {tmp_path}/builds; printf 'no %s here' compiler; exit 3"]
    (tmp_path / "asv.conf.json").write_text(json.dumps(configuration))
    repo.commit("start")
    status, log = repo.asv("run", "--bench", CASE.format("numpy"))
    assert status != 0
    assert "no compiler here" in log
    assert (tmp_path / "builds").read_text() == "\n"


@pytest.mark.thorough
def test_nothing_is_left_in_the_home_folder_or_running(repository):
    assert not (repository.path / "home" / ".asv-machine.json").exists()
    processes = psutil.process_iter(["cmdline"])
    workers = [p for p in processes if any(str(repository.path) in word for word in p.info["cmdline"] or ())]
    assert not psutil.wait_procs(workers, timeout=20)[1]


@pytest.mark.gpu
def test_a_cuda_case_is_timed(repository):
    status, log = repository.asv("run", "-e", "--bench", CASE.format("(torch|cupy)").replace("cpu", "cuda"))
    assert status == 0, log
    found = collection.load([repository.path / ".asv" / "results"])
    assert not found.skipped
    (history,) = found.timelines()
    assert {key.impl for key in history.series if key.device == "cuda"} == {"torch", "cupy"}, log
