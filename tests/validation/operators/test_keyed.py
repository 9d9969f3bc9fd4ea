"""The operators built on `unique`: what their contracts leave free, and every implementation of them."""

from math import inf, nan

import numpy as np
import pytest

from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.contract import (
    REAL_DTYPES,
    REDUCTIONS,
    Options,
    ReduceOptions,
    ReduceResult,
    SegmentsResult,
)
from uniqbench.validation import operators, text
from uniqbench.validation.cases import specials
from uniqbench.validation.check import problem
from uniqbench.validation.laws.facts import InputFacts
from uniqbench.validation.operators.reduce_by_key import laws as reduce_laws
from uniqbench.validation.settings import Choice, Filters

KEYED = ["unique_segments", "reduce_by_key", "count_unique"]


def law(*arguments):
    found = problem(*arguments)
    return found and found.partition(":")[0]


@pytest.mark.parametrize(
    ("x", "offsets", "values", "value_offsets", "broken"),
    [
        ([2, 1, 2, 2], [0, 3, 3, 4], [1, 2, 2], [0, 2, 2, 3], None),
        ([2, 1, 2, 2], [0, 3, 3, 4], [1, 2, 2], [0, 2, 3, 3], "values"),
        ([2, 1, 2, 2], [0, 3, 3, 4], [1, 2, 2], [0, 2, 1, 3], "value_offsets"),
        ([2, 1, 2, 2], [0, 3, 3, 4], [2, 1, 2], [0, 2, 2, 3], "order"),
        ([1, nan, 3], [0, 2, 3], [nan, 1, 3], [0, 2, 3], None),
        ([1, nan, 3], [0, 2, 3], [1, nan, 3], [0, 1, 3], "values"),
        ([0.0, -0.0], [0, 1, 2], [0.0, 0.0], [0, 1, 2], "zero-sign"),
    ],
)
def test_segments_are_judged_one_by_one(x, offsets, values, value_offsets, broken):
    answer = SegmentsResult(np.array(values, float), np.array(value_offsets))
    assert law("unique_segments", np.array(x, float), Options(), answer, [np.array(offsets)]) == broken


@pytest.mark.parametrize(
    ("values", "reduce", "result", "legal"),
    [
        ([1, 2, 4], "sum", 7, True),
        ([1, 2, 4], "sum", np.nextafter(np.float32(7), 8), False),
        ([2**24, 1, -(2**24)], "sum", 0, True),  # added from the left
        ([2**24, 1, -(2**24)], "sum", 6, False),
        ([1, 1, 0], "mean", np.float32(2) * (1 / np.float32(3)), True),
        ([1, 1, 0], "mean", 0.66667, False),
        ([1e-45, 1e-45], "sum", 0, True),
        ([1e-45, 0], "max", 0, False),
        ([3e38, 3e38, -3e38], "sum", inf, True),
        ([3e38, 3e38, nan], "sum", inf, False),
        ([inf, -inf], "sum", nan, True),
        ([inf, 1], "mean", nan, False),
        ([1, nan], "min", 1, False),
    ],
)
def test_the_laws_and_the_oracle_give_a_float_the_same_freedom(values, reduce, result, legal):
    keys, values, options = np.zeros(len(values)), np.array(values, "f4"), ReduceOptions(reduce)
    answer = ReduceResult(keys[:1], np.array([result], "f4"))
    assert law("reduce_by_key", keys, options, answer, [values]) == (None if legal else "reduced")
    departure = operators.get("reduce_by_key").disagreement(
        InputFacts(keys, None, [values]), options, answer, True
    )
    assert (departure is None) == legal


@pytest.mark.parametrize(("reduced", "broken"), [([7, 5], None), ([5, 7], None), ([5, 5], "reduced")])
def test_nan_keys_may_come_in_any_order(reduced, broken):
    keys = np.array([nan, nan])
    answer = ReduceResult(keys, np.array(reduced))
    assert law("reduce_by_key", keys, ReduceOptions(), answer, [np.array([5, 7])]) == broken


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("column", range(5))
def test_a_wrong_sum_is_found_in_any_block_of_columns(monkeypatch, threads, column):
    monkeypatch.setattr(reduce_laws, "_BLOCK", 8)
    monkeypatch.setattr(reduce_laws, "usable_threads", lambda: threads)
    keys, values = np.array([0, 1, 0, 1]), np.arange(20.0).reshape(4, 5)
    answer = ReduceResult(keys[:2], values[:2] + values[2:])
    assert problem("reduce_by_key", keys, ReduceOptions(), answer, [values]) is None
    answer.reduced[1, column:] += 1
    assert f"reduced[1, {column}]" in problem("reduce_by_key", keys, ReduceOptions(), answer, [values])


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_the_oracles_reductions_of_special_values_keep_the_laws(dtype):
    rng, definition = np.random.default_rng(0), operators.get("reduce_by_key")
    pool = specials.from_bits(specials.every_special(dtype), dtype)
    pool = np.concatenate([pool, np.arange(9).astype(numpy_dtype(dtype))])
    for reduce in REDUCTIONS * 5:
        facts = InputFacts(rng.integers(0, 12, 30), None, [rng.choice(pool, (30, 2))])
        with np.errstate(all="ignore"):
            definition.check(
                facts, ReduceOptions(reduce), definition.oracle(facts, ReduceOptions(reduce)), True
            )


@pytest.mark.thorough
def test_every_implementation_passes(validate, device):
    filters = Filters(tags=Choice(only=frozenset({"segments", "values", "errors", "shape", "outputs"})))
    names = ["naive", "thrust", "torch", "tuned"]
    document = validate(names, devices=[device], ops=KEYED, filters=filters, profile="quick")
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    assert {row["outcome"] for row in document["matrix"]} == {"pass"}
