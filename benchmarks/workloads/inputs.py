"""A case's input as a folder of files, which every child maps into its memory.

The parent makes it, since a child's version of NumPy may draw other numbers from the same seed.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uniqbench import validation
from uniqbench.harness.workloads import generators
from uniqbench.harness.workloads.generators import Data
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.validation import operators

from .. import timing, workloads
from .cases import BenchCase

CACHE_VARIABLE = "UNIQBENCH_CACHE"
_LARGEST_CACHED, _SCRATCH_BYTES = 2**28, 2**32  # so that a sweep of sizes cannot fill the disk
_MOST_DRAWS, _ELEMENTS_IN_DRAWS = 16, 2**20  # a small workload is drawn many times, a large one twice


def save(arrays: Sequence[Data], folder: Path) -> None:
    """As raw bytes with the dtype in the file's name, since .npy cannot name bfloat16 or float8."""
    folder.mkdir(exist_ok=True)
    for position, array in enumerate(arrays):
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        np.save(folder / f"{position}.{array.dtype.name}.npy", native.view(f"V{array.itemsize}"))


def load(folder: Path) -> list[Data]:
    files = sorted(folder.glob("*.npy"))
    return [np.asarray(np.load(f, mmap_mode="r")).view(numpy_dtype(f.suffixes[0][1:])) for f in files]


def draws(folder: Path) -> list[list[Data]]:
    """The input, then any further draws from the same distribution."""
    return [load(each) for each in (folder, *sorted(folder.glob("draw-*")))]


def about(folder: Path) -> dict[str, Any]:
    """What stored results say of an input."""
    first, *others = load(folder)
    size = sum(array.nbytes for array in (first, *others))
    return {"shape": list(first.shape), "dtype": first.dtype.name, "bytes_in": size}


class Inputs:
    """Generates each input once: in the folder that UNIQBENCH_CACHE names, if any, else in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._bytes = scratch, dict[Path, int]()
        self._cache = Path(os.environ.get(CACHE_VARIABLE) or scratch, "inputs").resolve()

    def folder(self, case: BenchCase) -> Path:
        if case.path:
            return Path(case.path)
        identity = repr((case.workload, case.size, _code_digest(case.op)))
        name = hashlib.sha256(identity.encode()).hexdigest()[:20]
        if made := next((p for p in (self._cache / name, self._scratch / name) if p.exists()), None):
            return made
        (workload,) = workloads.select([case.workload], case.op)
        arrays = workload.generate(case.size or 0)
        size = sum(array.nbytes for array in arrays)
        folder = (self._cache if size <= _LARGEST_CACHED else self._scratch) / name
        count = min(max(2, _ELEMENTS_IN_DRAWS // (arrays[0].size or 1)), _MOST_DRAWS)
        size *= (count := count if size <= _LARGEST_CACHED else 1)
        while self._bytes and sum(self._bytes.values()) + size > _SCRATCH_BYTES:
            del self._bytes[oldest := next(iter(self._bytes))]
            shutil.rmtree(oldest)
        if folder.is_relative_to(self._scratch):
            self._bytes[folder] = size
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
            save(arrays, Path(partial))
            for draw in range(1, count):
                if np.array_equal((more := workload.generate(case.size or 0, draw))[0], arrays[0]):
                    break  # it is not random
                save(more, Path(partial, f"draw-{draw:02}"))
            with contextlib.suppress(OSError):  # another process has just made the same
                os.rename(partial, folder)
        return folder


@functools.cache
def _code_digest(op: str) -> str:
    """Of the code that makes an input or checks an answer, since the folder also notes right answers."""
    modules = (validation, generators, workloads, timing)
    files = [file for module in modules for file in sorted(Path(module.__file__ or "").parent.rglob("*.py"))]
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for file in (*files, Path(inspect.getfile(type(operators.get(op))))):
        digest.update(file.read_bytes())
    return digest.hexdigest()
