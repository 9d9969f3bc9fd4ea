"""Checks the answers of timed calls, outside the clock."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uniqbench.harness.workloads.generators import Data
from uniqbench.impls.contract import NON_NUMERIC, AnyResult
from uniqbench.validation import check

from .cases import BenchCase


def problem(
    case: BenchCase,
    inputs: Sequence[Data],
    answer: AnyResult,
    folder: Path,
    variant: int,
    conventions: tuple[str, ...] = (),
) -> str | None:
    """What is wrong with this answer of NumPy arrays, or None. `folder` notes the digests of right ones."""
    passed = folder / _digest(answer, repr((case.op, case.options(), case.device, variant, conventions)))
    if passed.exists():
        return None
    x, options = inputs[0], case.operator.options_type(**case.options())
    if x.dtype.name.startswith(NON_NUMERIC):
        if (answer.values.dtype, answer.values.ndim) != (x.dtype, 1):
            return f"values: got {answer.values.ndim}-d {answer.values.dtype}, expected 1-d {x.dtype}"
        x, options = _as_integer_rows(x), options._replace(dim=0)
        answer = answer._replace(values=_as_integer_rows(answer.values))
    found = check.problem(case.op, x, options, answer, inputs[1:], conventions)
    if found is None:
        passed.touch()
    return found


def _as_integer_rows(x: Data) -> Data:
    """1-d strings, or dates without NaT, as rows that sort alike, so that the laws for numbers apply."""
    return x[:, None].view(np.uint32 if x.dtype.kind == "U" else np.int64)


def _digest(arrays: Sequence[Data | None], question: str) -> str:
    digest = hashlib.sha256(question.encode())
    for array in arrays:
        digest.update(repr(None if array is None else (array.dtype, array.shape)).encode())
        if array is not None:
            digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def identical(a: Data, b: Data) -> bool:
    """Bit for bit."""
    word = f"u{math.gcd(a.itemsize, 8)}"
    return (a.dtype, a.shape) == (b.dtype, b.shape) and np.array_equal(
        np.ascontiguousarray(a).view(word), np.ascontiguousarray(b).view(word)
    )
