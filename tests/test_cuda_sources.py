"""Every CUDA source compiles by itself, for each GPU generation that we support. Needs no GPU."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("uniqbench", "impls", "validation", "benchmarks", "reports")
SOURCES = sorted({path.resolve() for folder in FOLDERS for path in (ROOT / folder).rglob("*.cu")})
ARCHITECTURES = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90")


@pytest.fixture
def nvcc():
    if path := shutil.which("nvcc"):
        return path
    if os.environ.get("CI"):
        pytest.fail("CI must compile the CUDA sources, but nvcc is not on PATH")
    pytest.skip("needs nvcc, from the CUDA toolkit, on PATH")


def test_sources_are_found():
    assert "frac.cu" in {source.name for source in SOURCES}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_compiles(nvcc, source, architecture, tmp_path):
    cubin = tmp_path / "out.cubin"
    command = [
        nvcc,
        "-std=c++17",
        f"-arch={architecture}",
        "-cubin",
        "-I",
        source.parent,
        "-o",
        cubin,
        source,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert cubin.stat().st_size > 0
