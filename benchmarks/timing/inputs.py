"""A case's input as a folder of files, which every child maps into its memory.

The parent makes it, since a child's version of NumPy may draw other numbers from the same seed.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np

from uniqbench import validation
from uniqbench.harness.machine import CACHE_VARIABLE
from uniqbench.harness.workloads import generators
from uniqbench.harness.workloads.generators import Data
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.validation import operators

from .. import timing
from . import cases, rare
from .cases import BenchCase

_MAX_CACHED_BYTES, _SCRATCH_BYTES = 2**28, 2**32  # so that a sweep of sizes cannot fill the disk
_MAX_DRAWS, _ELEMENTS_IN_DRAWS = 16, 2**20  # a small workload is drawn many times, a large one twice


class Draw(NamedTuple):
    """Arrays like a case's input, from which the inputs of timed calls are made."""

    arrays: list[Data]
    rare: list[int]
    """The positions of the first array's entries that `rare.plant` left with one occurrence."""


class InputDescription(TypedDict, total=False):
    """What stored results say of an input: see `documents.StoredCase`."""

    shape: list[int]
    dtype: str
    bytes_in: int


def save(arrays: Sequence[Data], folder: Path) -> None:
    """As raw bytes with the dtype in the file's name, since .npy cannot name bfloat16 or float8."""
    folder.mkdir(exist_ok=True)
    for position, array in enumerate(arrays):
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        np.save(folder / f"{position}.{array.dtype.name}.npy", native.view(f"V{array.itemsize}"))


def load(folder: Path) -> list[Data]:
    files = sorted(folder.glob("*.npy"))
    return [np.asarray(np.load(f, mmap_mode="r")).view(numpy_dtype(f.suffixes[0][1:])) for f in files]


def draws(folder: Path) -> list[Draw]:
    folders = sorted(folder.glob("draw-*"))
    return [Draw(load(each), json.loads((each / "rare.json").read_text())) for each in folders]


def about(folder: Path) -> InputDescription:
    first, *others = load(folder)
    size = sum(array.nbytes for array in (first, *others))
    return {"shape": list(first.shape), "dtype": first.dtype.name, "bytes_in": size}


class Inputs:
    """Generates each input once: in the folder that UNIQBENCH_CACHE names, if any, else in `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._bytes = scratch, dict[Path, int]()
        self._cache = Path(os.environ.get(CACHE_VARIABLE) or scratch, "inputs").resolve()

    def folder(self, case: BenchCase) -> Path:
        """Holds the input as it is, and its draws in subfolders. A user's own data is never cached."""
        source = (case.path, case.op, case.dim, case.device) if case.path else (case.workload, case.size)
        name = hashlib.sha256(repr((*source, _code_digest(case.op))).encode()).hexdigest()[:20]
        if made := next((p for p in (self._cache / name, self._scratch / name) if p.exists()), None):
            return made
        arrays = load(Path(case.path)) if case.path else _generate(case, 0)
        size = sum(array.nbytes for array in arrays)
        if case.path or size > _MAX_CACHED_BYTES:
            folder, count = self._scratch / name, 1
        else:
            folder = self._cache / name
            count = min(max(2, _ELEMENTS_IN_DRAWS // (arrays[0].size or 1)), _MAX_DRAWS)
        self._make_room(folder, size * (1 + count))
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
            save(arrays, Path(partial))
            for number, draw in enumerate(_make_draws(case, arrays, count)):
                save(draw.arrays, subfolder := Path(partial, f"draw-{number:02}"))
                (subfolder / "rare.json").write_text(json.dumps(draw.rare))
            with contextlib.suppress(OSError):  # another process has just made the same
                os.rename(partial, folder)
        return folder

    def _make_room(self, folder: Path, size: int) -> None:
        """Deletes the oldest inputs in the scratch folder until `size` more bytes fit."""
        while self._bytes and sum(self._bytes.values()) + size > _SCRATCH_BYTES:
            del self._bytes[oldest := next(iter(self._bytes))]
            shutil.rmtree(oldest)
        if folder.is_relative_to(self._scratch):
            self._bytes[folder] = size


def _generate(case: BenchCase, draw: int) -> Sequence[Data]:
    (workload,) = cases.select([case.workload], case.op)
    return workload.generate(case.size or 0, draw)


def _make_draws(case: BenchCase, first: Sequence[Data], count: int) -> Iterator[Draw]:
    """Up to `count`: the input itself, then others from its distribution, each with some rare entries."""
    rng = np.random.default_rng(0)
    for number in range(count):
        x, *others = _generate(case, number) if number else first
        if number and np.array_equal(x, first[0]):
            return  # it is not random
        x = x.copy(order="K" if case.device == "cpu" else "C")
        if case.path and case.entry_order == "random":  # so that a kernel gains nothing from the file's order
            rows = rare.entries(x, case.dim)
            rows[...] = rows[rng.permutation(len(rows))]
        yield Draw([x, *others], rare.plant(x, case.dim, rng))


@functools.cache
def _code_digest(op: str) -> str:
    """Of the code that makes an input or checks an answer, since the folder also notes right answers."""
    modules = (validation, generators, timing)
    files = [file for module in modules for file in sorted(Path(module.__file__ or "").parent.rglob("*.py"))]
    digest = hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for file in (*files, Path(inspect.getfile(type(operators.get(op))))):
        digest.update(file.read_bytes())
    return digest.hexdigest()
