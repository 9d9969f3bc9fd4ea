"""The laws and the oracle are written apart, so each checks the other."""

import random
from collections import namedtuple
from math import inf, nan

import numpy as np
import pytest

from uniqbench.impls.contract import ALL_DTYPES, REDUCTIONS, Options, Result
from uniqbench.validation import operators
from uniqbench.validation.cases import palettes, specials
from uniqbench.validation.cases.model import built
from uniqbench.validation.cases.sampler import Sampler
from uniqbench.validation.check import problem
from uniqbench.validation.laws import Violation
from uniqbench.validation.laws.facts import InputFacts


def calls(op, dtype, count):
    sampler, rng = Sampler(op + dtype, [dtype], True, 1), random.Random(dtype)
    definition = operators.get(op)
    allowed = definition.operator.options
    for _ in range(count):
        few = tuple(rng.choices(specials.every_special(dtype), k=3))
        options = {name: rng.random() < 0.5 for name in sorted(allowed - {"dim", "size", "fill_value"})}
        options["dim"] = rng.choice([None, 0, -1]) if "dim" in allowed else None
        if "reduce" in allowed:
            options["reduce"] = rng.choice(REDUCTIONS)
        if "size" in allowed and rng.random() < 0.4:
            options.update(size=rng.randrange(9), fill_value=1)
        shape = rng.choice([(7,), (6, 2), (2, 3, 4), (5, 14)])
        shape = shape if options["dim"] is not None or len(shape) in definition.flat_ranks else shape[:1]
        x = sampler.drawn(dtype, shape, options["dim"], 4, (palettes.chosen, few))
        others = list(map(built, definition.other_inputs(x, options["dim"])))
        yield InputFacts(built(x), options["dim"], others), definition.options(**options)


EVERY = [(op, dtype) for op in operators.built_in() for dtype in operators.get(op).operator.dtypes]


@pytest.mark.parametrize(("op", "dtype"), EVERY)
def test_the_oracles_answers_keep_the_laws(op, dtype):
    definition = operators.get(op)
    for facts, options in calls(op, dtype, 60):
        expected = definition.oracle(facts, options)
        definition.check(facts, options, expected, True)
        assert definition.disagreement(facts, options, expected, True) is None


@pytest.mark.parametrize(("op", "dtype"), [pair for pair in EVERY if pair[0] != "frac"])
def test_any_change_to_an_integer_output_breaks_a_law(op, dtype):
    rng, changed = random.Random(0), 0
    for facts, options in calls(op, dtype, 40):
        x, answer = facts.x, operators.get(op).oracle(facts, options)
        for field, output in answer._asdict().items():
            if field not in ("reduced", "inverse", "counts", *operators.get(op).output_dtypes):
                continue
            if output is None or not output.size or (field == "first" and "nan" in specials.content_tags(x)):
                continue
            spoilt = output.copy()
            spoilt.flat[rng.randrange(spoilt.size)] += rng.choice([-1, 1])
            if field == "inverse" and getattr(options, "size", None) is not None:
                spoilt.flat[0] = -1  # past size, another rank can be another legal answer
            assert problem(op, x, options, answer._replace(**{field: spoilt}), facts.others), (
                x,
                options,
                field,
            )
            changed += 1
    assert changed


def answer(values, inverse=None, counts=None, first=None, total=None, order=None, dtype="float64"):
    others = (a if a is None else np.array(a) for a in (inverse, counts, first, total, order))
    return Result(np.array(values, dtype), *others)


BOTH = {"return_inverse": True, "return_counts": True}
ORDER = {"return_order": True}


@pytest.mark.parametrize(
    ("x", "options", "result", "law"),
    [
        ([2, nan, 1, nan], BOTH, answer([nan, 1, nan, 2], [3, 2, 1, 0], [1, 1, 1, 1]), None),
        ([2, nan, 1, nan], BOTH, answer([1, 2, nan, nan], [1, 2, 0, 2], [1, 1, 1, 1]), "inverse"),
        ([nan, nan], {"return_index": True}, answer([nan, nan], first=[1, 0]), None),
        ([nan, nan], {"return_index": True}, answer([nan, nan], first=[0, 0]), "index"),
        ([nan, -nan], {"equal_nan": True}, answer([nan, nan]), "values"),
        ([[nan, 1], [nan, 2]], {"dim": 0, "equal_nan": True}, answer([[nan, 1]]), "values"),
        ([[4], [nan], [4]], {"dim": 0}, answer([[4], [nan], [4]]), "values"),
        ([0.0, -0.0], {}, answer([-0.0]), None),
        ([-0.0], {}, answer([0.0]), "zero-sign"),
        ([1, 2, 3], {"sorted": False}, answer([3, 1, 2]), None),
        ([1, 2, 3], {"sorted": False}, answer([3, 1, 1]), "values"),
        ([3, 1, 3], {"maintain_order": True}, answer([1, 3]), "order"),
        ([3, 1, 2], {"size": 2}, answer([1, 3], total=3), "order"),
        ([3, 1, 2], {"size": 2, "sorted": False}, answer([3, 1], total=3), None),
        ([3, 1, 2], {"size": 2}, answer([1, 2], total=2), "total"),
        ([3, 1, 2], {"size": 1, "return_inverse": True}, answer([1], [1, 0, 2], total=3), "inverse"),
        ([3], {"size": 2, "fill_value": inf}, answer([3, 0], total=1), "padding"),
        ([3, 1, 3], ORDER, answer([1, 3], order=[1, 0, 2]), None),
        ([3, 1, 3], ORDER, answer([1, 3], order=[1, 2, 0]), "permutation"),
        ([3, 1, 3], ORDER, answer([1, 3], order=[0, 2, 1]), "permutation"),
        ([3, 1, 3], ORDER | {"sorted": False}, answer([3, 1], order=[0, 1, 2]), "permutation"),
        ([nan, nan], ORDER, answer([nan, nan], order=[1, 0]), None),
        ([nan, nan], ORDER | BOTH, answer([nan, nan], [0, 1], [1, 1], order=[1, 0]), "permutation"),
        ([3, 1, 2], ORDER | {"size": 1}, answer([1], total=3, order=[1, 0, 2]), "permutation"),
        ([1, 2], {}, answer([1, 2], dtype="float32"), "dtype"),
        ([1, 2], {}, Result([1.0, 2.0]), "type"),
        ([1, 2], {"return_counts": True}, answer([1, 2]), "structure"),
    ],
)
def test_what_the_contract_leaves_free_and_what_it_does_not(x, options, result, law):
    found = problem("unique", np.array(x, "float64"), Options(**options), result)
    assert (found and found.partition(":")[0]) == law


def test_another_revisions_result_is_known_by_its_fields():
    x, options = np.array([3.0, 1, 3]), Options(**ORDER)
    right = answer([1, 3], order=[1, 0, 2])
    assert problem("unique", x, options, namedtuple("Result", right._fields)(*right)) is None
    for lacking in (namedtuple("Result", right._fields[:-1])(*right[:-1]), tuple(right)):
        assert "in place of the class Result" in problem("unique", x, options, lacking)


def test_only_our_own_implementations_must_put_nan_last():
    facts = InputFacts(np.array([nan, 1]), None)
    with pytest.raises(Violation, match="nan-order"):
        operators.get("unique").check(facts, Options(), answer([nan, 1]), True)


def test_the_oracle_on_the_contracts_examples():
    in_lists = operators.get("unique").in_lists
    assert in_lists([(4,), (nan,), (4,)], Options()).counts == [2, 1]
    assert in_lists([(inf, 2), (inf, 1), (inf, 2)], Options()).values == [(inf, 1), (inf, 2)]
    assert in_lists([(nan, 1), (4, 1), (nan, 1)], Options(equal_nan=True)).inverse == [1, 0, 1]
    assert in_lists([(1 + 2j,), (complex(0, nan),), (1 - 1j,)], Options()).first == [2, 0, 1]
    assert in_lists([(3,), (1,), (3,)], Options(size=3, fill_value=9)) == (
        [(1,), (3,), (9,)],
        [1, 0, 1],
        [1, 2, 0],
        [1, 0, 0],
        2,
        [1, 0, 2],
    )
    fractions = operators.get("frac").oracle(InputFacts(np.array([-2.0, -0.0, inf, -1.5]), None), Options())
    assert repr(fractions.values.tolist()) == "[0.0, 0.0, nan, -0.5]"


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL_DTYPES if "float" in dtype])
def test_the_special_values_are_what_their_names_say(dtype):
    for kind, pool in specials.groups(dtype).items():
        wanted = {kind} & set(specials.CONTENT_TAGS)
        assert specials.content_tags(specials.from_bits(pool, dtype)) == wanted
    assert "nan" in specials.groups(dtype)


@pytest.mark.parametrize(("counts", "law"), [([2, 1], "dtype"), ([1, 2], "counts")])
def test_counts_of_the_wrong_dtype_do_not_hide_that_they_are_wrong_too(counts, law):
    answer = Result(np.array([0, 1]), counts=np.array(counts, np.uint16))
    assert problem("unique", np.array([0, 0, 1]), Options(return_counts=True), answer).startswith(f"{law}:")
