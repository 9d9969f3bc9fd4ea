"""Uses what the documentation of this release calls public. Runs with plugin.py installed."""

import importlib
import json

import numpy as np
import torch

import uniqbench
from uniqbench.impls.capabilities import skip_reason
from uniqbench.impls.contract import Options, Result
from uniqbench.testing import assert_valid


def lists(outputs):
    return [output.tolist() for output in outputs]


x = torch.tensor([3, 1, 3])
assert lists(uniqbench.unique(x, True, True, True, 0)) == [[1, 3], [1, 0, 1], [1, 2]]
padded = uniqbench.unique(
    input=x, return_index=True, equal_nan=True, maintain_order=True, size=3, fill_value=9
)
assert lists(padded) == [[3, 1, 9], [0, 1, 0], 2]
assert lists(uniqbench.unique_consecutive(x, False, True, None, impl="torch")) == [[3, 1, 3], [1, 1, 1]]
assert uniqbench.frac(input=np.array([1.5]), impl="numpy").tolist() == [0.5]
for name in ("tuned", "tuned-hash", "naive", "thrust", "torch", "numpy", "acme", "acme-full"):
    assert lists(uniqbench.unique(x, return_counts=True, impl=name)) == [[1, 3], [1, 2]], name

assert lists(uniqbench.numpy.unique([3, 1, 3], True, False, True, None, equal_nan=True)) == [
    [1, 3],
    [1, 0],
    [1, 2],
]
assert uniqbench.numpy.unique_all([3, 1, 3]).inverse_indices.tolist() == [1, 0, 1]
assert uniqbench.numpy.unique_counts([3, 1, 3]).counts.tolist() == [1, 2]
assert uniqbench.numpy.unique_inverse([3, 1, 3]).values.tolist() == [1, 3]
assert sorted(uniqbench.numpy.unique_values([3, 1, 3])) == [1, 3]

with (
    uniqbench.torch.use_tuned(),
    uniqbench.torch.record("calls", max_bytes=9999, max_per_site=1) as recording,
):
    assert [x.unique().tolist() for _ in range(2)] == [[1, 3]] * 2
assert isinstance(recording, uniqbench.torch.Recording)
assert (len(recording.files), recording.left_out, recording.folder.name) == (
    1,
    {"over max_per_site": 1},
    "calls",
)
assert lists(torch.ops.uniqbench.unique_padded(x, 3, 7, True, False, True)) == [[1, 3, 7], [1, 2, 0], 2]

declared = importlib.import_module("plugin").IMPLEMENTATION
assert skip_reason(declared, "unique", "cpu", "int8").kind == "unsupported"
assert skip_reason(declared, "unique", "cpu", "int64", (3,), Options(dim=0)) is None
answer = declared.call("unique", "cpu", x, Options(True, False, True))
assert isinstance(answer, Result)
assert lists(answer.public()) == [[1, 3], [1, 2]]

filters = {"dtypes": "int64", "skip_dtypes": (), "modes": ["flat"], "skip_modes": (), "tags": "special"}
verdicts = assert_valid(
    "plugin.py:unique", op="unique", style="numpy", device="cpu", profile="quick", seed=1, strict=True,
    fail_fast=True, skip_tags=["nan"], jobs=1, timeout=60.0, **filters,
)  # fmt: skip
assert json.loads(json.dumps(verdicts))["status"] == "pass"

for module in ("uniqbench.benchmarks.compare.calibrate", "uniqbench.benchmarks.dask_scale"):  # for python -m
    assert importlib.util.find_spec(module), module
