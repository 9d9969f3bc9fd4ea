"""SPECs for `uniqbench bench`: torch's functions and recipes, with `tuned` answering their calls of `unique`.

    uniqbench bench tuned torch tools/routed.py:reduce_by_key --workload reduce

Importing this file turns `use_tuned()` on for the whole process. In `bench`, each SPEC has its own.
"""

from __future__ import annotations

import contextlib
import functools

import torch

import uniqbench

_routing = contextlib.ExitStack()
_routing.enter_context(uniqbench.torch.use_tuned())

unique = torch.unique
unique_consecutive = torch.unique_consecutive
unique_segments = functools.partial(uniqbench.unique_segments, impl="torch")
reduce_by_key = functools.partial(uniqbench.reduce_by_key, impl="torch")
count_unique = functools.partial(uniqbench.count_unique, impl="torch")


def unique_with_order(
    input: torch.Tensor, return_counts: bool = False, dim: int | None = None, return_order: bool = False
) -> tuple[torch.Tensor, ...]:
    """For the workloads of the group `order`, which ask for the counts and the order."""
    if not (return_counts and return_order):
        raise NotImplementedError("takes only return_counts with return_order")
    values, inverse, counts = torch.unique(input, return_inverse=True, return_counts=True, dim=dim)
    return values, counts, inverse.flatten().argsort(stable=True)
