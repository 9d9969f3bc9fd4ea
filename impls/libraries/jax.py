"""Stock `jax.numpy.unique`, under the process's own configuration: 32-bit unless x64 is enabled."""

from __future__ import annotations

from ..capabilities import Backend, Implementation, StockCall, Support
from ..contract import NUMPY_OPTIONS, REAL_DTYPES, Array, Options, Result
from .numpy_style import call_unique


def _unique(x: Array, o: Options) -> Result:
    import jax
    import jax.numpy as jnp

    # What a user's array becomes on its way into JAX.
    narrowed = x.astype(jax.dtypes.canonicalize_dtype(x.dtype))
    padding = {} if o.size is None else {"size": o.size, "fill_value": o.fill_value}
    values, *indices = call_unique(jnp.unique, narrowed, o, equal_nan=o.equal_nan, **padding)
    # Back in the contract's dtypes, so that only a lost value counts as a difference.
    with jax.enable_x64(True):
        return Result(values.astype(x.dtype), *(i if i is None else i.astype("int64") for i in indices))


def _backend(max_elements: int | None) -> Backend:
    options = NUMPY_OPTIONS | {"size", "fill_value"}
    call = StockCall("jax.numpy.unique", omits=("sorted",))
    support = Support(_unique, REAL_DTYPES, options, max_elements=max_elements, stock_call=call)
    return Backend("jax", {"unique": support})


IMPLEMENTATION = Implementation(
    "jax", "jax.numpy.unique", "library", {"cpu": _backend(2**24), "cuda": _backend(None)}, style="numpy"
)
