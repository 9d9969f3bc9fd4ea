"""Validating a function as it was at a revision."""

import subprocess
import sys

import pytest

from uniqbench.harness import candidates, importer
from uniqbench.validation.runner import validate
from uniqbench.validation.settings import UsageError

KERNEL = """
import pathlib
import numpy as np
LIMIT = int(pathlib.Path(__file__).with_name("built.txt").read_text())
def unique(ar):
    return np.unique(ar.ravel()[:LIMIT], equal_nan=False)
"""


@pytest.mark.thorough
def test_each_revision_is_built_and_judged_on_its_own_code(
    write_kernel, commit, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "limit.txt").write_text("100000")
    commit(tmp_path, "No kernel yet")
    spec, build = write_kernel(KERNEL), "cp limit.txt built.txt"
    commit(tmp_path, "Wrong on large inputs")
    (tmp_path / "limit.txt").write_text(str(2**40))
    commit(tmp_path, "Right")

    quick = {"style": "numpy", "devices": ["cpu"], "profile": "quick", "seed": 0, "jobs": 1}
    assert validate([f"{spec}@HEAD"], build=build, **quick)["status"] == "pass"
    earlier = candidates.resolve(f"{spec}@HEAD~", build)
    (finding,) = validate([earlier], fail_fast=True, **quick | {"profile": "commit"})["findings"]
    assert (finding["implementation"], finding["law"]) == (f"{spec}@HEAD~", "values")
    script = finding["reproducer"]
    assert f"commit {earlier.commit} of {tmp_path}\n# Build command: {build}\n" in script
    done = subprocess.run([sys.executable, "-c", script], cwd="/", capture_output=True, text=True)
    assert "AssertionError" in done.stderr
    with pytest.raises(UsageError, match="that revision has no") as raised:
        validate([f"{spec}@HEAD~2"], **quick)
    assert isinstance(raised.value.__cause__, importer.MissingError)
