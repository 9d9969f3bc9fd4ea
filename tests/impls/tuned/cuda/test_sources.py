"""Every CUDA source compiles for each GPU generation that we support. Needs no GPU."""

import itertools
import shutil
import subprocess
from pathlib import Path

import pytest

from uniqbench.impls.tuned.cuda.gpu import KERNELS, variant
from uniqbench.impls.tuned.keys import CODECS

ROOT = Path(__file__).parents[4]
SOURCES = sorted((ROOT / "impls").rglob("*.cu"))
FLAT, NARROW, WIDE = (True, False, False), (False, False, False), (False, True, True)
# The shared memory that a block can have, in KiB, and the input for which each generation is compiled.
GENERATIONS = {
    75: (64, "int64", FLAT, True),
    80: (163, "complex64", NARROW, False),
    86: (99, "float32", WIDE, False),
    90: (227, "float16", FLAT, False),
    100: (227, "uint8", WIDE, True),
    120: (99, "int32", NARROW, False),
}


@pytest.fixture
def nvcc():
    if path := shutil.which("nvcc"):
        return path
    pytest.skip("needs nvcc, from the CUDA toolkit, on PATH")


def test_sources_are_found():
    assert KERNELS.resolve() / "choose.cu" in SOURCES


def pairs():
    """`make test` compiles each source for one generation, and meets them all. The rest is thorough."""
    for (i, source), (j, generation) in itertools.product(enumerate(SOURCES), enumerate(GENERATIONS)):
        mark = pytest.mark.slow if i % len(GENERATIONS) == j else pytest.mark.thorough
        name = f"{source.parent.name}-{source.stem}-sm_{generation}"
        yield pytest.param(source, generation, id=name, marks=mark)


@pytest.mark.parametrize(("source", "generation"), list(pairs()))
def test_compiles(nvcc, source, generation, tmp_path):
    shared, dtype, shape, wide_index = GENERATIONS[generation]
    if source.stem in ("frac", "consecutive"):
        dtype, shape = "float32", FLAT
    defines = variant(CODECS[dtype], min(208, shared - 8), *shape, wide_index)
    macros = [f"-D{name}={value}" for name, value in defines.items()]
    binary = tmp_path / "out.cubin"
    command = [nvcc, "-std=c++17", f"-arch=sm_{generation}", *macros, "-cubin", "-o", binary, source]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert binary.stat().st_size > 0
