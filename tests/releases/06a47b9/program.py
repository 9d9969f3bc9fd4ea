"""Uses what this release added to the public functions."""

import numpy as np
import torch

import uniqbench


def lists(outputs):
    return [output.tolist() for output in outputs]


x = torch.tensor([3, 1, 3, 3])
flags = {"return_inverse": True, "return_counts": True}
assert lists(uniqbench.unique(x, return_index=True, return_order=True)) == [[1, 3], [1, 0], [1, 0, 2, 3]]
assert lists(uniqbench.unique_segments(input=x.view(2, 2))) == [[1, 3, 3], [0, 2, 3]]
segments = uniqbench.unique_segments(x, [0, 3, 4], return_index=True, equal_nan=True, impl="tuned", **flags)
assert lists(segments) == [[1, 3, 3], [0, 2, 3], [1, 0, 1, 2], [1, 2, 1], [1, 0, 3]]
means = uniqbench.reduce_by_key(keys=x, values=torch.tensor([1.0, 5, 2, 6]), reduce="mean", dim=None, **flags)
assert lists(means) == [[1, 3], [5, 3], [1, 0, 1, 1], [1, 3]]
assert lists(uniqbench.reduce_by_key(x.view(2, 2), x[:2], "max", 1, impl="torch")) == [
    [[1, 3], [3, 3]],
    [1, 3],
]
assert uniqbench.count_unique(np.full((2, 2), np.nan), 0, equal_nan=True, impl=None) == 1
