"""Stock NumPy."""

from __future__ import annotations

from .capabilities import Backend, Implementation, Support
from .contract import REAL_DTYPES, TORCH_OPTIONS, Array, Options, Result


def _unique(x: Array, o: Options) -> Result:
    import numpy as np

    # `sorted` arrived in NumPy 2.3; before that the answer is always sorted, which is legal too.
    order = {} if o.sorted or np.lib.NumpyVersion(np.__version__) < "2.3.0" else {"sorted": False}
    unique: Array = np.unique
    out = unique(x, o.return_index, o.return_inverse, o.return_counts, o.dim, equal_nan=o.equal_nan, **order)
    if not isinstance(out, tuple):
        return Result(out)
    return Result(
        out[0],
        out[1 + o.return_index] if o.return_inverse else None,
        out[-1] if o.return_counts else None,
        out[1] if o.return_index else None,
    )


def _frac(x: Array, _: Options) -> Result:
    import numpy as np

    with np.errstate(invalid="ignore"):
        return Result(np.asarray(x - np.trunc(x)))


IMPLEMENTATION = Implementation(
    "numpy",
    "numpy.unique; x - trunc(x)",
    "library",
    {
        "cpu": Backend(
            "numpy",
            {
                "unique": Support(
                    _unique,
                    [name for name in REAL_DTYPES if name != "bfloat16"],
                    TORCH_OPTIONS | {"return_index", "equal_nan"},
                ),
                "frac": Support(_frac, ("float16", "float32", "float64")),
            },
        )
    },
    style="numpy",
)
