"""The code on every page of the manual, in a folder that holds the files which the pages name.

Python blocks run as written, a page's in one script. Commands run until they would start to validate, time or
draw: by then their flags, implementations, workloads, revisions and input files have all been read.
The README's three also run to their end: `compare` here, `validate` in test_workflow.py, and `run` in
test_wheel.py.
"""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest
import torch
from asv.commands import make_argparser

from uniqbench.benchmarks.compare import comparison
from uniqbench.benchmarks.timing import session
from uniqbench.benchmarks.track import tracker
from uniqbench.harness import candidates
from uniqbench.impls.loading import spec
from uniqbench.reports.html import page as report_page
from uniqbench.reports.load import reference
from uniqbench.validation import runner

STORED = manual.ROOT / "tests/reports/format1"
KERNEL = """
import torch

def unique(x, return_counts=False):
    if x.dtype != torch.int32:
        raise NotImplementedError
    return torch.unique(x, return_counts=return_counts)
"""
FEWER_CASES = """
from uniqbench.testing import assert_valid

assert_valid.__kwdefaults__.update(profile="quick", tags="shape", jobs=1)
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory, copy_sources, commit):
    folder = copy_sources(tmp_path_factory.mktemp("template"))
    for name in ("examples", "tools"):
        shutil.copytree(manual.ROOT / name, folder / name)
    (folder / "trimesh").mkdir()
    for name in ("my_kernel.py", "kernel.py", "rows.py"):
        (folder / name).write_text(KERNEL)
    (folder / "Makefile").write_text("all:\n")
    for _ in range(4):
        commit(folder, "A change")
    for revision in ("4.0.0", "824a72e", "6c65a72"):  # those that the pages name
        subprocess.run(["git", "tag", revision], cwd=folder, check=True)
    for name in ("trimesh/grouping.py", "impls/tuned/cpu/edit", "impls/tuned/cuda/edit"):
        (folder / name).touch()
    commit(folder, "Touch the paths that the pages track")
    subprocess.run(["git", "branch", "-M", "main"], cwd=folder, check=True)

    pairs = np.random.default_rng(0).integers(0, 9, (300, 2))
    np.save(folder / "pairs.npy", pairs)
    np.savetxt(folder / "edges.csv", pairs, "%d", ",", header="src,dst", comments="")
    torch.save({"batch": {"ids": torch.from_numpy(pairs)}}, folder / "checkpoint.pt")
    for name in ("sweep.json", "timings.json"):
        shutil.copy(STORED / "bench.json", folder / name)
    shutil.copy(STORED / "comparison.json", folder)
    for name in ("other", "uniqbench-report/runs"):
        shutil.copytree(STORED, folder / name)
    for place in (folder, folder / "uniqbench-report/runs"):
        shutil.copy(manual.ROOT / "tests/releases/cca762a/stored/history.json", place)
    shutil.copytree(STORED / "asv", folder / ".asv/results")
    (folder / "pytorch/.venv/bin").mkdir(parents=True)
    (folder / "pytorch/.venv/bin/python").symlink_to(sys.executable)
    return folder


@pytest.fixture
def project(template, tmp_path, monkeypatch):
    folder = shutil.copytree(template, tmp_path / "project", symlinks=True)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(reference, "checkout", lambda: folder)  # where `keep` writes
    return folder


@pytest.fixture
def stop_before_the_work(monkeypatch):
    def stop(specs=()):
        for name in specs:
            if not spec.is_function(name):
                assert spec.load(name)
            else:
                source = spec.split(name)[0]
                assert Path(source).is_file() if source.endswith(".py") else importlib.util.find_spec(source)
        raise SystemExit(0)

    monkeypatch.setattr(candidates, "_OUR_BUILD", "true")
    monkeypatch.setattr(runner.ValidationRun, "load", lambda self, tested, *_: stop([c.spec for c in tested]))
    monkeypatch.setattr(session, "run", lambda cases, timed, *_, **__: stop([c.spec for c in timed]))
    monkeypatch.setattr(
        comparison, "ComparisonRun", lambda _, *sides: stop([s.candidate.spec for s in sides[:2]])
    )
    monkeypatch.setattr(tracker, "Tracker", lambda job, *_: stop([job.spec]))
    monkeypatch.setattr(report_page, "write", lambda *_: stop())


def run_python_blocks(page, project):
    """From beside the project, so that the installed uniqbench is imported, with its compiled kernels."""
    code, script = "\n".join(manual.blocks(page, "python")), project.with_name("example.py")
    script.write_text(code, "utf-8")
    script.with_name("conftest.py").write_text(FEWER_CASES)
    as_tests = ["-P", "-m", "pytest"] * ("\ndef test_" in code)
    done = subprocess.run([sys.executable, *as_tests, script], cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", manual.PAGES)
@pytest.mark.thorough
def test_page(page, project, uniqbench, stop_before_the_work, monkeypatch):
    if manual.blocks(page, "python"):
        run_python_blocks(page, project)
    monkeypatch.setenv("HOME", str(project))
    for line in manual.commands(page, "uniqbench"):
        status, printed = uniqbench(line)
        assert status == 0 or "this run has no cuda device" in printed, f"{line}: {printed}"


def test_the_readmes_comparison_runs_to_its_end(project, uniqbench):
    (line,) = (line for line in manual.commands("README.md", "uniqbench") if line[0] == "compare")
    status, printed = uniqbench([*line, "--outputs", "counts"])
    assert "1 cell: " in printed and "failed" not in printed
    assert status == ("1 slower" in printed)  # noise may decide so short a comparison


@pytest.mark.parametrize("page", [page for page in manual.PAGES if manual.commands(page, "asv")])
def test_asv_takes_its_commands(page):
    parser, _ = make_argparser()
    for line in manual.commands(page, "asv"):
        assert callable(parser.parse_args(line).func)


@pytest.mark.parametrize(
    "line",
    ["bench --nonesuch", "bench --workload nonesuch", "validate --tag nonesuch", "compare torch torch@x"],
)
def test_a_stale_command_is_seen(line, project, uniqbench, stop_before_the_work):
    assert uniqbench(line.split())[0] == 2


@pytest.mark.parametrize("page", manual.PAGES)
def test_no_example_is_overlooked(page):
    languages = {token.info for token in manual.tokens(page) if token.type == "fence"}
    assert languages <= {"python", "sh", "text", "diff", "toml", "yaml"}, "mark each block with its language"
    lines = "".join(manual.blocks(page, "sh")).splitlines()
    assert len(manual.commands(page, "uniqbench")) >= sum(line.startswith("uniqbench ") for line in lines)
