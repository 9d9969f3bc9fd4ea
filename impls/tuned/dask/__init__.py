"""`tuned` over the blocks of a Dask array.

front        checks a call; `blocks` rechunks the input where an operator needs it
unique       the graphs that group: uniques of each block, an `exchange` by range, and the `outputs`
consecutive  the graph of `unique_consecutive`
parts        what the tasks of `unique` compute; `ranges` has their order and the splitters
limits       the thresholds
adapter      lets the validator and the benchmarks, which have NumPy arrays, reach all of the above
"""

from __future__ import annotations

import functools
from typing import Any

from ...capabilities import Backend, Implementation, Support
from ...contract import OPERATORS, SEGMENTS, AnyOptions, Array


def _call(op: str, x: Array, options: AnyOptions, *others: Array) -> Any:
    from . import adapter

    return adapter.call(op, x, options, *others)


_OPERATORS = {
    name: Support(functools.partial(_call, name), op.dtypes, op.options - {"return_order"})
    for name, op in OPERATORS.items()
    if op is not SEGMENTS
}
IMPLEMENTATION = Implementation(
    "dask",
    "tuned on the blocks of a Dask array; other arrays are cut into uneven and empty chunks",
    "ours",
    {"cpu": Backend("numpy", _OPERATORS, ("dask",), takes_dask=True)},
)
