"""Every CUDA source compiles by itself, for each GPU generation that we support. Needs no GPU."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ("uniqbench", "impls", "validation", "benchmarks", "reports")
SOURCES = sorted({path.resolve() for folder in FOLDERS for path in (ROOT / folder).rglob("*.cu")})
# A source compiles for rows by default. This one has another kernel for single elements.
FLAT = ["-DWORD=u32", "-DKEY=u32", "-DINDEX=u32", "-DFLAT=1", "-DFLOATING=1"]
VARIANTS = [(source, []) for source in SOURCES] + [(ROOT / "impls/tuned/cuda/bulk.cu", FLAT)]
# Generations that no source tells apart share a run of the front end. Each gets machine code of its own.
GENERATIONS = ((75,), (80, 86, 89), (90,))


@pytest.fixture
def nvcc():
    if path := shutil.which("nvcc"):
        return path
    if os.environ.get("CI"):
        pytest.fail("CI must compile the CUDA sources, but nvcc is not on PATH")
    pytest.skip("needs nvcc, from the CUDA toolkit, on PATH")


def test_sources_are_found():
    assert "frac.cu" in {source.name for source in SOURCES}


def test_no_source_tells_apart_the_generations_that_are_compiled_together():
    text = "".join(path.read_text("utf-8") for source in SOURCES for path in source.parent.glob("*.cu*"))
    borders = set(re.findall(r"__CUDA_ARCH__ *([<>=!]+ *\d+)", text))
    assert borders <= {f"{sign} {first}0" for sign in (">=", "<") for first, *_ in GENERATIONS}


@pytest.mark.parametrize("generations", GENERATIONS, ids=lambda generations: f"sm_{generations[0]}")
@pytest.mark.parametrize(("source", "defines"), VARIANTS, ids=lambda value: getattr(value, "name", ""))
def test_compiles(nvcc, source, defines, generations, tmp_path):
    binary = tmp_path / "out.fatbin"
    targets = [f"-arch=compute_{generations[0]}", *(f"-code=sm_{number}" for number in generations)]
    command = [nvcc, "-std=c++17", *targets, *defines, "-fatbin", "-I", source.parent, "-o", binary, source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert binary.stat().st_size > 0
