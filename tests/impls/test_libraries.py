"""The adapters pass options on and put outputs in the contract's order."""

import itertools

import numpy as np
import pytest

from uniqbench.impls import arrays, registry
from uniqbench.impls.capabilities import skip_reason
from uniqbench.impls.contract import Options

LIBRARIES = [name for name in registry.names() if registry.get(name).origin == "library"]
X = np.array([[7, 1], [7, 1], [2, 7]], "int64")
# values, inverse, counts, first occurrences
ANSWERS = {
    ("unique", None): ([1, 2, 7], [[2, 0], [2, 0], [1, 2]], [2, 1, 3], [1, 4, 0]),
    ("unique", 0): ([[2, 7], [7, 1]], [1, 1, 0], [1, 2], [2, 0]),
    ("unique_consecutive", None): ([7, 1, 7, 1, 2, 7], [[0, 1], [2, 3], [4, 5]], [1] * 6, None),
    ("unique_consecutive", 0): ([[7, 1], [2, 7]], [0, 0, 1], [2, 1], None),
}


def library(name, device):
    impl = registry.get(name)
    if skip := skip_reason(impl, "unique", device):
        pytest.skip(f"{skip.kind}: {name} {skip.reason}")
    return impl, lambda x: arrays.convert(x, impl.backends[device].library, device)


@pytest.mark.parametrize("name", LIBRARIES)
def test_every_combination_of_outputs(name, device):
    impl, native = library(name, device)
    ran = 0
    for (op, dim), answer in ANSWERS.items():
        for inverse, counts, first in itertools.product([False, True], repeat=3):
            options = Options(True, inverse, counts, dim, first)
            if skip_reason(impl, op, device, "int64", X.shape, options):
                continue
            result = impl.call(op, device, native(X), options)[:4]
            wanted = zip(answer, (True, inverse, counts, first), strict=True)
            assert [out if out is None else out.tolist() for out in result] == [
                out if asked else None for out, asked in wanted
            ]
            assert {arrays.dtype_of(out) for out in result[1:] if out is not None} <= {"int64"}
            ran += 1
    assert ran >= 2


def test_jax_runs_with_its_default_of_32_bits(device):
    impl, native = library("jax", device)
    values = impl.call("unique", device, native(np.array([2**32 + 1, 1])), Options()).values
    assert (arrays.dtype_of(values), values.tolist()) == ("int64", [1])
