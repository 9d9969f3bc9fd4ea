"""Where kernels cut their input, and the edits that put something there.

A cut at `c` separates entry `c - 1` from entry `c`. Each edit changes its array in place.
Reproducers quote these functions, so each may use NumPy, the others, and nothing else.
"""

from __future__ import annotations

import numpy as np


def likely_cuts(n: int) -> np.ndarray:
    """The cuts between threads, for each usual way to divide `n`, and the first and last between tiles."""
    cuts = [
        tile * np.array([1, 2, 3, n // tile]) for tile in (*2 ** np.arange(3, 24), *10 ** np.arange(2, 7))
    ]
    for threads in (2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64):
        if 4 * threads**2 <= n:  # more threads would leave a short input with nothing but cuts
            i = np.arange(1, threads)
            size, rest = divmod(n, threads)
            cuts += [i * size, i * (size + 1), i * n // threads, i * size + np.minimum(i, rest)]
    every = np.unique(np.concatenate(cuts))
    return every[(every > 1) & (every < n - 1)]


def straddle(x: np.ndarray, axis: int | None, where: str, bits: tuple[int, int], flip: bool) -> None:
    """Puts two copies of one entry around each cut. Their last elements are set to, or flipped by, `bits`."""
    entries = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    n = len(entries)
    pair = entries.take([n // 2, n // 2], axis=0)
    last = pair.reshape(2, -1).view(f"u{x.real.itemsize}")[:, -1]
    last[:] = np.array(bits, last.dtype) ^ (last if flip else 0)
    if where == "everywhere":
        places = np.arange(n // 16, n - n // 16)
    else:
        cuts = likely_cuts(n) if where == "at the cuts" else np.array([n // 2])
        places = np.r_[cuts - 1, cuts]
    entries[places] = pair.take(places % 2, axis=0)


def end_runs(x: np.ndarray, axis: int | None, shifts: tuple[int, ...], seed: int | None) -> None:
    """Makes sorted entries into runs that end at these distances from the cuts. A seed then shuffles them."""
    entries = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    n = len(entries)
    lengths = np.diff(np.unique(np.add.outer(likely_cuts(n), shifts)), prepend=0, append=n)
    picks = np.repeat(np.arange(len(lengths)) * n // len(lengths), lengths)
    entries[:] = entries.take(
        picks if seed is None else np.random.default_rng(seed).permutation(picks), axis=0
    )


def replace_ends(x: np.ndarray, axis: int | None, first: tuple[int, ...], last: tuple[int, ...]) -> None:
    """Starts and ends sorted entries with a run for each bit pattern, which is put in their last element."""
    entries = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    n = len(entries)
    run = n // 16
    for bits, start, copied in ((first, 0, 0), (last, n - run * len(last), n - 1)):
        if bits:
            runs = entries.take([copied] * run * len(bits), axis=0)
            words = runs.reshape(len(runs), -1).view(f"u{x.real.itemsize}")
            words[:, -1] = np.array(bits, words.dtype).repeat(run)
            entries[start : start + len(runs)] = runs


def restart(x: np.ndarray, axis: int | None, cut: int, overlap: int) -> None:
    """Makes sorted entries into two sorted parts, each of which reaches `overlap` entries into the other."""
    entries = x.reshape(-1) if axis is None else np.moveaxis(x, axis, 0)
    n = len(entries)
    first = np.linspace(0, min(cut - 1 + overlap, n - 1), cut)
    second = np.linspace(max(cut - overlap, 0), n - 1, n - cut)
    entries[:] = entries.take(np.r_[first, second].round().astype(int), axis=0)
