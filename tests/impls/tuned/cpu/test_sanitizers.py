"""A short seeded pass of the fuzzer in fuzz/. Some of its problems have a thread that rewrites the input."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest


@pytest.mark.thorough
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_the_core_is_right_and_clean(sanitizers, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)  # for cmake and ninja
    for command in (
        ["cmake", Path(__file__).parent / "fuzz", "-G", "Ninja", f"-DSANITIZE={sanitizers}", "-DOPTIMIZE=0"],
        ["cmake", "--build", ".", "--parallel", "2"],
        ["./fuzz", "400"],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout == "400 problems passed\n"
