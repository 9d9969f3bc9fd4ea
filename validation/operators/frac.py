"""`frac`: the fractional part of each element."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from uniqbench.harness.workloads import Workload
from uniqbench.harness.workloads import generators as g
from uniqbench.impls.arrays import finfo, numpy_dtype
from uniqbench.impls.contract import FRAC, Options, Result

from ..cases import families, palettes, patterns
from ..cases.model import Case
from ..cases.sampler import Sample, Sampler
from ..laws import Violation
from ..laws import keys as k
from ..laws.common import check_shape, first_true
from ..laws.facts import InputFacts
from .definition import Definition


def special(s: Sampler) -> Iterator[Sample]:
    """Every binade, and both sides of each whole number where the fraction's bits run out."""
    for dtype in s.dtypes:
        largest = min(finfo(numpy_dtype(dtype)).maxexp - 1, 70)
        for power in range(largest):
            for sign in (1, -1):
                edge = int(k.bits_of(np.array([sign * 2.0**power]).astype(numpy_dtype(dtype)))[0])
                yield s.entries(dtype, 9, None, 9, (palettes.neighbours, edge - 4), patterns.ascending)
        for n in (100, 200_003):
            yield s.entries(dtype, n, None, n, (palettes.magnitudes, largest), patterns.shuffled)
            yield s.entries(dtype, n, None, n, (palettes.any_bits, None), patterns.shuffled)


class Frac(Definition):
    operator = FRAC
    laws = {"fraction": "Each value is x - trunc(x), bit for bit."}
    per_element = "values"
    differentiable = True
    families = (*families.FAMILIES, special)
    workloads = tuple(
        Workload(
            f"frac_f{bits}",
            f"normal × 100, float{bits}",
            partial(g.normal, dtype=f"float{bits}", scale=100),
            sizes=(10**4, 10**5, 10**7),
        )
        for bits in (16, 32, 64)
    )

    def check(self, facts: InputFacts, options: Options, answer: Result, ours: bool) -> None:
        check_shape("values", answer.values, facts.x.shape)
        x = facts.x.reshape(-1)
        got = answer.values.reshape(-1)
        wanted = _fraction(x)
        wrong = (k.bits_of(got) != k.bits_of(wanted)) & ~(k.is_nan(got) & k.is_nan(wanted))
        if (at := first_true(wrong)) is not None:
            raise Violation(
                "fraction",
                f"element {at}: frac({x[at].item()}) is {got[at].item()}, expected {wanted[at].item()}",
            )

    def oracle(self, facts: InputFacts, options: Options) -> Result:
        parts = [math.fmod(x, 1.0) + 0.0 if math.isfinite(x) else math.nan for x in facts.x.ravel().tolist()]
        return Result(np.array(parts, facts.x.dtype).reshape(facts.x.shape))

    def assertion(self, law: str, case: Case) -> str:
        if law == "shape":
            return "assert tuple(values.shape) == x.shape, values.shape"
        return """\
wide = x.astype(np.float64)
got, wanted = np.array(values.tolist()), wide - np.trunc(wide)
assert repr(got.ravel().tolist()) == repr(wanted.ravel().tolist()), (got, wanted)"""


def _fraction(x: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float32) if x.itemsize < 4 else x
        whole = np.trunc(wide)
        fraction = (wide - whole).astype(x.dtype)
    # Below 1 the answer is the input itself: copied, so that a flush-to-zero mode cannot touch it.
    bits = k.bits_of(x)
    return np.where((whole == 0) & (bits != k.sign_bit(bits)), bits, k.bits_of(fraction)).view(x.dtype)
