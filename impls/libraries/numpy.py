"""Stock NumPy."""

from __future__ import annotations

from ..capabilities import Backend, Implementation, StockCall, Support
from ..contract import NUMPY_OPTIONS, Array, Options, Result
from .numpy_style import NUMPY_DTYPES, call_unique


def _unique(x: Array, o: Options) -> Result:
    import numpy as np

    # `sorted` arrived in NumPy 2.3; before that the answer is always sorted, which is legal too.
    order = {} if o.sorted or np.lib.NumpyVersion(np.__version__) < "2.3.0" else {"sorted": False}
    return call_unique(np.unique, x, o, equal_nan=o.equal_nan, **order)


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
                    NUMPY_DTYPES,
                    NUMPY_OPTIONS,
                    stock_call=StockCall("np.unique"),
                    takes_non_numeric=True,
                ),
                "frac": Support(
                    _frac,
                    ("float16", "float32", "float64"),
                    stock_call=StockCall("(lambda x: np.asarray(x - np.trunc(x)))"),
                ),
            },
        )
    },
    style="numpy",
)
