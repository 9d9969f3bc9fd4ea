"""In what order, and how often, `k` entries fill `n` places.

Reproducers quote these functions, so each may use NumPy and nothing else.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator


def uniform(rng: Generator, n: int, k: int) -> np.ndarray:
    return rng.integers(0, k, n)


def shuffled(rng: Generator, n: int, k: int) -> np.ndarray:
    """Every entry, equally often."""
    return rng.permutation(n) % k


def lone_ends(rng: Generator, n: int, k: int) -> np.ndarray:
    """The first and last places hold entries found nowhere else."""
    picks = rng.integers(1, max(k - 1, 2), n) % k
    picks[0] = k - 1
    picks[-1] = 0
    return picks


def ascending(rng: Generator, n: int, k: int) -> np.ndarray:
    return np.arange(n) * k // n


def descending(rng: Generator, n: int, k: int) -> np.ndarray:
    return np.arange(n)[::-1] * k // n


def ascending_but_last(rng: Generator, n: int, k: int) -> np.ndarray:
    return np.r_[np.arange(n - 1) * k // n, 0]


def ascending_but_one(rng: Generator, n: int, k: int) -> np.ndarray:
    picks = np.arange(n) * k // n
    picks[rng.integers(n // 2, n)] = 0
    return picks


def ascending_tiles(rng: Generator, n: int, k: int) -> np.ndarray:
    """Ascending everywhere but at one seam, which falls on a power of two."""
    return np.roll(np.arange(n) * k // n, 1 << max(n.bit_length() - 2, 0))


def zipf(rng: Generator, n: int, k: int) -> np.ndarray:
    return (rng.zipf(1.1, n) - 1) % k


def runs(rng: Generator, n: int, k: int) -> np.ndarray:
    """Runs of every length. An entry may occur in several runs."""
    fresh = rng.random(n) < rng.choice([0.002, 0.1, 0.6], n // 512 + 1).repeat(512)[:n]
    return rng.integers(0, k, n + 1)[np.cumsum(fresh)]


def tile_runs(rng: Generator, n: int, k: int) -> np.ndarray:
    """Runs that end on, just before and just after the edges of tiles, or cross them."""
    edge = np.isin(np.arange(n) % 32, (31, 0, 1))
    return np.cumsum(edge & (rng.random(n) < 0.3)) % k


def late_variety(rng: Generator, n: int, k: int) -> np.ndarray:
    """The first 80% holds only two entries, and the rest holds all of them."""
    return np.where(np.arange(n) < 0.8 * n, k - 1 - np.arange(n) % min(k, 2), rng.integers(0, k, n))


def early_variety(rng: Generator, n: int, k: int) -> np.ndarray:
    return np.where(np.arange(n) < 0.1 * n, rng.integers(0, k, n), k // 2)


def periodic(rng: Generator, n: int, k: int) -> np.ndarray:
    """Looks constant to a sample taken at any even stride."""
    return np.where(np.arange(n) % 2, rng.integers(0, k, n), k // 2)


def needle(rng: Generator, n: int, k: int) -> np.ndarray:
    """Entry 0 occurs once, where a sample is unlikely to look."""
    picks = rng.integers(min(1, k - 1), k, n)
    picks[min(int(rng.integers(n // 2, n)) | 1, n - 1)] = 0
    return picks


def one_hot(rng: Generator, n: int, k: int) -> np.ndarray:
    """One entry nearly everywhere, and the others once each."""
    picks = np.full(n, k // 2)
    picks[rng.integers(0, n, k)] = np.arange(k)
    return picks


def plant(rng: Generator, x: np.ndarray, where: str, bits: tuple[int, ...], flip: bool, column: int) -> None:
    """Overwrites some rows with copies of one row, each with one element set to, or flipped by, `bits`."""
    words = x.view(f"u{x.itemsize}")
    (n, width) = x.shape
    count = min(2 * len(bits) * min(width, 16) - 1, n // 4)
    places = {
        "start": np.arange(count),
        "throughout": rng.choice(n, max(n // 50, count), replace=False),
        "late": 2 * (n // 4 + rng.choice(n // 4, count, replace=False)) + 1,  # an even stride misses them
        "end": n - 1 - np.arange(count),
    }[where]
    turn, change = np.divmod(np.arange(1, len(places) + 1) // 2, len(bits))  # twice each, but for the first
    columns = np.r_[column, ~column, rng.permutation(width)].take(turn, mode="wrap")
    words[places] = words[n // 3]
    words[places, columns] = np.array(bits, words.dtype)[change] ^ (words[places, columns] if flip else 0)


MISLEADING = (
    ascending,
    descending,
    ascending_but_last,
    ascending_but_one,
    ascending_tiles,
    zipf,
    runs,
    tile_runs,
    late_variety,
    early_variety,
    periodic,
    needle,
    one_hot,
)
