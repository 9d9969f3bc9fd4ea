"""The data behind the workloads. Each function maps a random generator and a size to an array."""

from __future__ import annotations

import re
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Data: TypeAlias = NDArray[Any]


def _zipf(rng: Generator, shape: int | tuple[int, ...], span: int) -> Data:
    return rng.zipf(1.1, shape) % span


def _drawn_from(rng: Generator, pool: Data, n: int) -> Data:
    return pool.take(rng.integers(0, len(pool), n), axis=0)


def _part(n: int, divisor: int) -> int:
    return max(1, n // divisor)


def pairs(rng: Generator, n: int) -> Data:
    return rng.integers(0, 100, (n, 2))


def float_pairs(rng: Generator, n: int) -> Data:
    return _drawn_from(rng, rng.standard_normal((4000, 2), np.float32), n)


def labels(rng: Generator, n: int) -> Data:
    return rng.integers(0, 150, n, np.int32)


def ids_zipf(rng: Generator, n: int) -> Data:
    return _zipf(rng, n, 10**7)


def ids_hashed(rng: Generator, n: int) -> Data:
    keys = random_keys(rng, _part(n, 20))
    return keys[_zipf(rng, n, len(keys))]


def random_keys(rng: Generator, n: int) -> Data:
    return rng.integers(-(2**63), 2**63, n, np.int64)


def normal(rng: Generator, n: int, dtype: str = "float32", scale: float = 1) -> Data:
    values = rng.standard_normal(n, np.float64 if dtype == "float64" else np.float32)
    values *= scale
    return values.astype(dtype, copy=False)


def voxels(rng: Generator, n: int) -> Data:
    points = rng.standard_normal((n, 3), np.float32)
    points *= np.array([60, 60, 6], np.float32)
    return np.floor(points, out=points).astype(np.int32)


def edges(rng: Generator, n: int) -> Data:
    return _zipf(rng, (2, n), 10**6)


def vertices(rng: Generator, n: int) -> Data:
    return _drawn_from(rng, rng.standard_normal((_part(n, 6), 3), np.float32), n)


def wide_rows(rng: Generator, n: int) -> Data:
    return _drawn_from(rng, rng.integers(0, 50000, (_part(n, 64), 64), np.int32), _part(n, 16))


def words(rng: Generator, n: int) -> Data:
    letters = rng.integers(ord("a"), ord("z") + 1, (5000, 11), np.uint32)
    letters[np.arange(11) >= rng.integers(3, 12, (5000, 1))] = 0
    return _drawn_from(rng, letters.view("U11").ravel(), n)


def timestamps(rng: Generator, n: int) -> Data:
    minutes = rng.integers(0, 30 * 24 * 60, n).astype("timedelta64[m]")
    return np.datetime64("2024-01-01", "ns") + minutes


def photo(_rng: Generator, _n: int) -> Data:
    from matplotlib import cbook, image

    return image.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))).reshape(-1, 3)


def elevation(_rng: Generator, _n: int) -> Data:
    from matplotlib import cbook

    with np.load(str(cbook.get_sample_data("jacksboro_fault_dem.npz", asfileobj=False))) as archive:
        return archive["elevation"]


def tokens(_rng: Generator, _n: int) -> Data:
    from pydoc_data.topics import topics

    ids: dict[str, int] = {}
    words = re.findall(r"\w+", " ".join(topics.values()))
    return np.array([ids.setdefault(word, len(ids)) for word in words], np.int64)


def runs(rng: Generator, n: int, mean_length: int, width: int | None = None) -> Data:
    run = np.cumsum(rng.random(n, np.float32) < 1 / mean_length)
    count = int(run[-1]) + 1
    if width is None:
        return rng.integers(0, 10**6, count)[run]
    return rng.integers(0, 1000, (count, width), np.int32).take(run, axis=0)


def ascending(rng: Generator, n: int) -> Data:
    return np.cumsum(rng.integers(0, 2, n) * rng.integers(1, 2**32, n))


def descending(rng: Generator, n: int) -> Data:
    return ascending(rng, n)[::-1]


def nearly_ascending(rng: Generator, n: int) -> Data:
    values = ascending(rng, n)
    values[-1 - n // 100] = -1
    return values


def constant(rng: Generator, n: int) -> Data:
    return np.full(n, rng.integers(2**40, 2**41))


def outliers(rng: Generator, n: int) -> Data:
    values = rng.integers(0, 1000, n)
    values[rng.integers(0, n, 4)] = (-(2**63), -(2**50), 2**50, 2**63 - 1)
    return values


def shared_low_bits(rng: Generator, n: int) -> Data:
    return rng.integers(0, _part(n, 20), n) << 36


def shared_product_bits(rng: Generator, n: int) -> Data:
    """Keys whose products with the golden-ratio multiplier are small, so that their top bits agree."""
    inverse = np.uint64(pow(0x9E3779B97F4A7C15, -1, 2**64))
    return (rng.integers(0, _part(n, 20), n, np.uint64) * inverse).view(np.int64)


def unlike_start(rng: Generator, n: int, distinct_start: bool) -> Data:
    few, many = rng.integers(0, 16, n), random_keys(rng, n)
    start, rest = (many, few) if distinct_start else (few, many)
    late = rng.integers(n // 2, n, 8)
    rest[late] = many[late]  # so that the start does not hold every value
    rest[: n // 10] = start[: n // 10]
    return rest


def long_rows(rng: Generator, n: int) -> Data:
    rows = np.tile(rng.integers(0, 50000, _part(n, 16), np.int32), (16, 1))
    rows[:, -1] = rng.integers(0, 6, 16)
    return rows


def with_share(rng: Generator, n: int, share: float) -> Data:
    keys = random_keys(rng, max(1, round(n * share)))
    return keys[rng.permutation(n) % len(keys)]
