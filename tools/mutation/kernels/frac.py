"""`frac`: a scalar loop, a vector loop that truncates through integers, and a table for 16-bit floats."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import Options, Result

from .common import bits_of, native, parts

LANES = 16
PARALLEL = 100_000
THREADS = 3
INTEGER_LIMIT = 2.0**63


def frac(x: np.ndarray, _: Options) -> Result:
    return Result(choose_path(native(x).reshape(-1)).reshape(x.shape))


def choose_path(x: np.ndarray) -> np.ndarray:
    if len(x) < PARALLEL:
        return vector_loop(x)
    if x.itemsize == 2:
        return look_up(x)
    return run_in_parts(x)


def scalar_loop(x: np.ndarray) -> np.ndarray:
    wide = x.astype(np.float64)
    return (wide - np.trunc(wide)).astype(x.dtype)


def vector_loop(x: np.ndarray) -> np.ndarray:
    """Whole vectors are truncated through integers. The scalar loop takes the tail."""
    result = np.zeros(len(x), x.dtype)
    whole = len(x) - len(x) % LANES
    body = x[:whole].astype(np.float64)
    truncated = np.where(np.abs(body) < INTEGER_LIMIT, body.astype(np.int64), body)
    result[:whole] = (body - truncated + 0.0).astype(x.dtype)
    result[whole:] += scalar_loop(x[whole:])
    return result


def look_up(x: np.ndarray) -> np.ndarray:
    """A table holds the answer for each of the 65,536 bit patterns."""
    every = np.arange(2**16).astype(bits_of(x).dtype).view(x.dtype).astype(np.float32)
    table = (every - np.trunc(every)).astype(x.dtype)
    return table[bits_of(x).astype(np.uint16)]


def run_in_parts(x: np.ndarray) -> np.ndarray:
    """Each thread takes whole vectors of its part, truncated through integers, and then its own tail."""
    result = np.zeros(len(x), x.dtype)
    for start, stop in parts(len(x), THREADS):
        tail = stop - (stop - start) % LANES
        body = x[start:tail].astype(np.float64)
        truncated = np.where(np.abs(body) < INTEGER_LIMIT, body.astype(np.int64), body)
        result[start:tail] = body - truncated + 0.0
        result[tail:stop] += x[tail:stop] - np.trunc(x[tail:stop])
    return result
