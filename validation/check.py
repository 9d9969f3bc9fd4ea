"""The exact check of one answer, fast enough to precede a timing."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import Options, Result

from .laws import Violation, consecutive, frac, unique
from .laws.common import on_host
from .laws.given import Given

_LAWS = {"unique": unique.check, "unique_consecutive": consecutive.check, "frac": frac.check}


def problem(op: str, x: np.ndarray, options: Options, result: Result) -> str | None:
    """What is wrong with `result` as the answer of `op` to the host array `x`; None if it is legal.

    The outputs may be in any library and on any device. A sorted answer with an inverse takes linear time.
    """
    try:
        _LAWS[op](Given(x, options.dim), options, on_host(result, options))
    except Violation as violation:
        return str(violation)
    return None
