"""Each dtype's extremes, special values and the values that kernels use as sentinels, as bit patterns."""

from __future__ import annotations

import functools

import numpy as np

from uniqbench.impls.arrays import finfo, numpy_dtype, part_dtype

from ..laws import keys

_SENTINEL_BYTES = ("ff", "fe", "7f", "80", "55", "aa", "cd", "3f", "efbeadde", "157c4a7fb979379e")
_SENTINEL_NUMBERS = (-1, -2, -100, -999, -9999, 999999, 10**9, 10**18, 2**61 - 1, 10**9 + 7)
_POWERS = (7, 8, 11, 15, 16, 23, 24, 31, 32, 52, 53, 62, 63, 64)
CONTENT_TAGS = ("nan", "inf", "negative-zero", "subnormal")


@functools.cache
def groups(dtype: str) -> dict[str, tuple[int, ...]]:
    """Bit patterns by kind. Every dtype has `extreme` and `sentinel`; floats have CONTENT_TAGS too."""
    part = part_dtype(dtype)
    if part.kind == "b":
        return {"extreme": (0, 1), "sentinel": (1, 0)}
    size = part.itemsize
    sign = 1 << (8 * part.itemsize - 1)
    patterns = [int.from_bytes((bytes.fromhex(text) * 8)[:size], "little") for text in _SENTINEL_BYTES]
    numbers = [*_SENTINEL_NUMBERS, *(s * 2**p + d for p in _POWERS for s in (1, -1) for d in (-1, 0, 1))]
    if part.kind in "iu":
        info = np.iinfo(part)
        fitting = [number % (2 * sign) for number in numbers if info.min <= number <= info.max]
        extremes = (0, 1, sign - 2, sign - 1, sign, sign + 1, 2 * sign - 2, 2 * sign - 1)
        return {"extreme": extremes, "sentinel": tuple(dict.fromkeys(patterns + fitting))}
    return _float_groups(part, patterns, numbers)


def _float_groups(part: np.dtype, patterns: list[int], numbers: list[int]) -> dict[str, tuple[int, ...]]:
    info = finfo(part)
    sign = 1 << (8 * part.itemsize - 1)

    def bits(*values: float) -> list[int]:
        with np.errstate(over="ignore"):
            return list(keys.bits_of(np.array(values, np.float64).astype(part)).tolist())

    largest, smallest_normal, one = bits(float(info.max), float(info.smallest_normal), 1.0)
    quiet = (largest + 1) | (smallest_normal >> 1)
    magnitudes = [
        0,
        1,
        2,
        smallest_normal - 1,
        smallest_normal,
        smallest_normal + 1,
        one - 1,
        one,
        one + 1,
        largest - 1,
        largest,
    ]
    magnitudes += [
        min(pattern, sign - 1) for pattern in (largest + 1, quiet, quiet + 1, largest + 2, sign - 1)
    ]
    edges = [pattern | negative for pattern in magnitudes for negative in (0, sign)]
    borders = [
        p + step for p in bits(*(2.0**power for power in _POWERS)) for step in (-1, 1) if p + 1 < largest
    ]
    others = bits(*map(float, numbers), 0.1, -0.5, 2.5, 1e-30, 1e30, 65504, 3.4028234663852886e38)
    found: dict[str, list[int]] = {}
    for default_kind, pool in (("extreme", edges), ("sentinel", patterns + others + borders)):
        for pattern in dict.fromkeys(pool):
            tags = content_tags(np.array([pattern], f"u{part.itemsize}").view(part))
            found.setdefault(min(tags, default=default_kind), []).append(pattern)
    return {kind: tuple(dict.fromkeys(pool)) for kind, pool in found.items()}


def every_special(dtype: str) -> tuple[int, ...]:
    return tuple(pattern for pool in groups(dtype).values() for pattern in pool)


def from_bits(patterns: object, dtype: str) -> np.ndarray:
    """Values of `dtype`; a complex one gets the pattern as its real part."""
    part = part_dtype(dtype)
    with np.errstate(invalid="ignore"):
        return np.array(patterns, f"u{part.itemsize}").view(part).astype(numpy_dtype(dtype))


def content_masks(x: np.ndarray) -> dict[str, np.ndarray]:
    """For each of CONTENT_TAGS, which elements of `x` are of that kind. Empty for integers."""
    if not keys.is_inexact(x.dtype):
        return {}
    if x.dtype.kind == "c":
        real = content_masks(x.real)
        imaginary = content_masks(x.imag)
        return {tag: real[tag] | imaginary[tag] for tag in real}
    bits = keys.bits_of(x).reshape(x.shape)
    nan = keys.is_nan(x)
    magnitude = bits & ~keys.sign_bit(bits)
    with np.errstate(invalid="ignore"):
        infinite = np.isinf(x)
    subnormal = (magnitude > 0) & (magnitude < 1 << finfo(x.dtype).nmant)
    return dict(
        zip(CONTENT_TAGS, (nan, infinite, (bits == keys.sign_bit(bits)) & ~nan, subnormal), strict=True)
    )


def content_tags(x: np.ndarray) -> set[str]:
    return {tag for tag, mask in content_masks(x).items() if mask.any()}
