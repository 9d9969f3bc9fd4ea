"""Workloads that are described in place of being named, and the random problems made of them."""

from collections import Counter

import numpy as np
import pytest

from uniqbench.benchmarks.timing import cases
from uniqbench.harness import workloads
from uniqbench.harness.workloads import problems
from uniqbench.impls.contract import ALL_DTYPES, OPERATORS


def made(text):
    (workload,) = cases.select([text])
    return workload.generate(0)[0]


def frequencies(x, dim=None):
    rows = x.reshape(-1, 1) if dim is None else np.moveaxis(x, dim, 0).reshape(x.shape[dim], -1)
    return Counter(map(tuple, rows.tolist()))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize(("shape", "dim"), [((500,), None), ((500, 9), 0), ((2, 500, 40), -2)])
def test_the_shape_dtype_and_uniques_are_exact(dtype, shape, dim):
    k = 2 if dtype == "bool" and dim is None else 200
    x = made(
        f"shape={'x'.join(map(str, shape))},dtype={dtype},uniques={k}" + f",dim={dim}" * (dim is not None)
    )
    assert (x.shape, x.dtype.name, len(frequencies(x, dim))) == (shape, dtype, k)
    assert x.flags.c_contiguous and np.isfinite(x).all()


@pytest.mark.parametrize(
    ("text", "low", "high", "count"),
    [
        ("shape=1e3,range=-5:5,uniques=1%", -5, 4, 10),
        ("shape=1e3,range=7", 0, 6, 7),
        ("shape=256,dtype=int8,uniques=100%", -128, 127, 256),
        (f"shape=9,dtype=uint64,range={2**64 - 3}:{2**64},uniques=3", 2**64 - 3, 2**64 - 1, 3),
        ("shape=2000,dtype=float16,range=1:2,uniques=1024", 1, 2 - 2**-10, 1024),
        ("shape=9000,dtype=float16,range=-2048.5:-2040", -2048, -2041, 8),
        ("shape=63487,dtype=float16,uniques=100%", -65504, 65504, 63487),
    ],
)
def test_a_range_can_be_filled_to_its_ends(text, low, high, count):
    values = made(text).tolist()
    assert (min(values), max(values), len(set(values))) == (low, high, count)


def test_skew_sets_the_frequencies():
    even, skewed = (sorted(frequencies(made(f"shape=1e5,uniques=100,skew={s}")).values()) for s in (0, 1))
    assert even[-1] < 1.5 * even[0]
    assert (len(skewed), round(skewed[-1] / skewed[-2]), round(skewed[-1] / skewed[-4])) == (100, 2, 4)


def test_only_the_seed_changes_the_data_of_one_problem():
    x = made("shape=100x2,uniques=10%,dim=0")
    assert np.array_equal(x, made("dim=-2, uniques=10, shape=1e2×2, dtype=int64, outputs=counts, seed=0"))
    assert not np.array_equal(x, made("shape=100x2,uniques=10%,dim=0,seed=1"))


def test_it_mixes_with_named_workloads_and_keeps_its_outputs():
    text = "shape=9x2,dim=1,outputs=counts"
    found = cases.of_workloads([text, "labels"], ["cpu"], [50], ["values"])
    assert [(c.workload, c.size, c.dim, c.outputs) for c in found] == [
        (text, None, 1, "counts"),
        ("labels", 50, None, "values"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("shap=3", "no key named 'shap'"),
        ("dtype=int8", "needs a shape"),
        ("shape=3,shape=4", "given twice"),
        ("shape=3x0", "positive lengths"),
        ("shape=1.5", "positive lengths"),
        ("shape=nan", "positive lengths"),
        ("shape=1e999999999", "positive lengths"),
        ("shape=1e15", "too large"),
        ("shape=3,dtype=int", "not 'int'"),
        ("shape=3,dim=1", "out of range"),
        ("shape=3,uniques=4", "its shape allows only 3"),
        ("shape=300,uniques=101%", "up to 100%"),
        ("shape=300x2,range=4,uniques=17,dim=0", "dtype and range allow only 16"),
        ("shape=3,dtype=uint8,range=-1:5", "only the range 0:256"),
        ("shape=3,dtype=float16,range=1e6", "only the range -65504:65504"),
        ("shape=3,range=0.2:0.4", "holds no int64"),
        ("shape=3,range=5:5", "LOW below HIGH"),
        ("shape=3,skew=-1", "from 0 up"),
        ("shape=3,outputs=all", "one of values"),
    ],
)
def test_an_impossible_description_says_why(text, cause):
    with pytest.raises(workloads.UnknownWorkloadError, match=cause):
        cases.select([text])


def test_the_operator_limits_the_description():
    assert cases.select(["shape=3"], "frac")[0].generate(0)[0].dtype == np.float32
    for text, cause in (("shape=3,dim=0", "takes no dim"), ("shape=3,outputs=both", "has no outputs")):
        with pytest.raises(workloads.UnknownWorkloadError, match=cause):
            cases.select([text], "frac")


@pytest.mark.parametrize("op", ["unique", "unique_consecutive", "frac"])
def test_each_random_problem_is_what_it_says(op):
    for workload in cases.select(problems.draw(60, 1, OPERATORS[op], 3000), op):
        (x,) = workload.generate(0)
        assert x.size <= 3000
        assert f"uniques={len(frequencies(x, workload.dim))}," in workload.name


def test_flat_random_problems_have_no_dim_and_some_have_runs():
    drawn = problems.draw(60, 1, OPERATORS["unique"], 3000, flat=True)
    assert 4 < sum("run=" in text for text in drawn) < 24
    for workload in cases.select(drawn, "unique"):
        (x,) = workload.generate(0)
        assert (x.ndim, workload.dim) == (1, None)
        assert f"uniques={len(frequencies(x, None))}," in workload.name


@pytest.mark.parametrize(
    ("text", "dim"), [("shape=5x2", None), ("shape=10x3,dim=0", 0), ("shape=3x10,dim=-1", 1)]
)
def test_runs_repeat_each_entry(text, dim):
    (workload,) = cases.select([f"{text},uniques=3,run=4"], "unique")
    (x,) = workload.generate(0)
    entries = x.reshape(10, 1) if dim is None else np.moveaxis(x, dim, 0)
    assert (entries[1:] != entries[:-1]).any(axis=1).nonzero()[0].tolist() == [3, 7]


def test_random_problems_repeat_and_spread():
    drawn = problems.draw(400, 5, OPERATORS["unique"], 3 * 10**6)
    assert (
        drawn[:20]
        == problems.draw(20, 5, OPERATORS["unique"], 3 * 10**6)
        != problems.draw(20, 6, OPERATORS["unique"], 3 * 10**6)
    )
    fields = [dict(part.split("=") for part in text.split(",")) for text in drawn]
    shapes = [tuple(map(int, each["shape"].split("x"))) for each in fields]
    assert {len(str(np.prod(shape))) for shape in shapes} >= {3, 4, 5, 6, 7}
    assert max(min(shape) for shape in shapes if len(shape) == 2) > 100
    assert 160 < sum(each["outputs"] == "values" for each in fields) < 240
    assert len(set(problems.draw(300, 0, OPERATORS["frac"], 1))) == 300
