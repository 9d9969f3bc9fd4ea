"""Tells an intended departure from the contract, for which a convention is the remedy, from a bug."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..cases.inputs import Literal
from ..cases.model import Case
from ..cases.sampler import COMMON_DTYPES
from ..execute.sandbox import Sandbox
from ..verdict import CONVENTION_ADVICE, without_advice

_LENGTH = 100
_DISTINCT = 30


def checked_detail(sandbox: Sandbox, case: Case, detail: str) -> str:
    """`detail`, without its advice if the function keeps the contract on an ordinary input.

    A convention holds for every call, so a function that departs only on some inputs has a bug.
    """
    if CONVENTION_ADVICE not in detail:
        return detail
    controls = _ordinary_cases(sandbox, case, with_nans=detail.endswith("merged-nans"))
    return without_advice(detail) if any(sandbox.run(each).outcome == "pass" for each in controls) else detail


def _ordinary_cases(sandbox: Sandbox, case: Case, with_nans: bool) -> Iterator[Case]:
    """The same call on positive numbers, shuffled and with repeats, on which any convention would show."""
    rng = np.random.default_rng(0)
    own = () if case.input.dtype == "bool" else (case.input.dtype,)
    for dtype in dict.fromkeys((*own, *COMMON_DTYPES)):
        if with_nans and "float" not in dtype:
            continue
        largest = 10**6 if dtype in COMMON_DTYPES else 127
        x = rng.choice(rng.choice(largest, _DISTINCT, replace=False), _LENGTH).astype(np.float64)
        if with_nans:
            x[:2] = np.nan
        for dim in (None,) if case.dim is None else (None, 0):
            data = Literal.of(x if dim is None else np.c_[x, x], dtype)
            options = case.options if case.dim is None else case.options._replace(dim=dim)
            others = sandbox.target.definition.other_inputs(data, dim)
            yield Case(data, options, case.family, others=others)
