"""Kernels and a plugin, as the documentation of this release describes them."""

import numpy as np
import torch

from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.contract import TORCH_OPTIONS, Options, Result


def unique(ar, return_counts=False):
    return np.unique(ar, return_counts=return_counts, equal_nan=False)


def fast_frac(input):
    return input.frac()


def _declared(x: torch.Tensor, options: Options) -> Result:
    values, inverse, counts = torch.unique(x, True, True, True, options.dim)
    return Result(
        values, inverse if options.return_inverse else None, counts=counts if options.return_counts else None
    )


IMPLEMENTATION = Implementation(
    name="ignored",
    summary="from another package",
    origin="user",
    backends={
        "cpu": Backend(
            "torch",
            {
                "unique": Support(
                    _declared, ["int64"], TORCH_OPTIONS, None, max_elements=10**6, max_slices=10**5
                )
            },
            requires=("numpy",),
        )
    },
    style="torch",
)
