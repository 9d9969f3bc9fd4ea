"""The shell steps of the GitHub Actions example, in a user's repository, with uniqbench from a git URL."""

import os
import shlex
import subprocess

import manual
import pytest
import scaled_down
import yaml

WORKFLOW = yaml.safe_load((manual.ROOT / "examples/github-actions.yml").read_text("utf-8"))
(JOB,) = WORKFLOW["jobs"].values()
STEPS = {step["name"]: step["run"] for step in JOB["steps"] if "run" in step}
KERNEL = """
import time, torch

def unique(x, return_inverse=False, return_counts=False, dim=None):
    if x.dtype != torch.int32 or dim != 0 or x.ndim != 2:
        raise NotImplementedError
    if len(x) > {max_rows}:
        raise IndexError
    time.sleep({delay} * (x.shape == (2000, 3)))
    return torch.unique(x, return_inverse=return_inverse, return_counts=return_counts, dim=0)
"""
PACKAGE = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "mylib"
version = "1"
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    "kernel, file", [("my_kernel.py:unique", "my_kernel.py"), ("mylib.ops:unique", "src/mylib/ops.py")]
)
def test_a_regression_fails_the_job_and_its_table_is_posted(
    clean_venv, copy_sources, commit, tmp_path, kernel, file
):
    ours, theirs, summary = tmp_path / "ours", tmp_path / "theirs", tmp_path / "summary.md"
    commit(copy_sources(ours), "Release")
    (theirs / file).parent.mkdir(parents=True)
    if file.startswith("src/"):
        (theirs / "pyproject.toml").write_text(PACKAGE)
        (theirs / "src/mylib/__init__.py").touch()
    commit(theirs, "Start")
    variables = {
        "UNIQBENCH_URL": f"git+{ours.as_uri()}",
        "GITHUB_STEP_SUMMARY": str(summary),
        "KERNEL": kernel,
    }

    def run(step):
        script = f'uniqbench() {{ python {shlex.quote(scaled_down.__file__)} "$@"; }}\n{STEPS[step]}'
        environment = os.environ | WORKFLOW["env"] | variables
        command = ["bash", "-e", "-c", script]
        done = subprocess.run(command, cwd=theirs, env=environment, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return done.returncode

    def propose(delay, max_rows=10**9):
        (theirs / file).write_text(KERNEL.format(delay=delay, max_rows=max_rows))
        commit(theirs, f"Wait for {delay} s")
        summary.write_text("An earlier line.\n")

    assert list(STEPS) == ["Install", "Validate", "Compare"]
    propose(0)
    assert (run("Install"), run("Validate"), run("Compare")) == (0, 0, 0)
    assert (clean_venv / "bin/uniqbench").is_file()
    assert "Nothing was compared" in summary.read_text("utf-8")

    propose(0.2)
    assert run("Compare") == 1
    posted = summary.read_text("utf-8")
    assert posted.startswith("An earlier line.\n") and f"`base: {kernel}@HEAD^ at" in posted
    assert "| **slower** |" in posted

    if kernel == WORKFLOW["env"]["KERNEL"]:
        propose(0, max_rows=100)
        assert run("Validate") == 1
        propose(0.1, max_rows=100)  # the base now has that defect too
        assert run("Validate") == 0
