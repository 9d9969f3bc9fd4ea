"""The ranking of keys, on which every law rests."""

import numpy as np
import pytest

from uniqbench.validation.laws import keys


@pytest.mark.parametrize("width", [1, 2, 5, 13])
@pytest.mark.parametrize(("bits", "shift"), [(1, 0), (3, 60), (20, 7), (55, 0), (56, 0), (64, 0)])
def test_rows_are_ranked_as_python_sorts_them(width, bits, shift):
    rng = np.random.default_rng(0)
    pool = rng.integers(0, 2**bits, (40, width), np.uint64) << shift
    rows = pool[rng.integers(0, len(pool), 300)]
    wanted = [list(row) for row in sorted(set(map(tuple, rows.tolist())))]
    for given in (rows, np.array(wanted, np.uint64), np.array(sorted(rows.tolist()), np.uint64)):
        distinct, ranks = keys.rank(given)
        assert distinct.tolist() == wanted
        assert distinct[ranks].tolist() == given.tolist()
