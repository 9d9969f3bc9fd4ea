"""A new operator in one file: `isin`, which tells for each element whether a second array holds it.

uniqbench validate examples/isin.py:isin_by_search --op examples/isin.py:Isin
uniqbench bench --impl examples/isin.py:isin_by_search --impl torch:isin --op examples/isin.py:Isin
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from uniqbench.harness.workloads import Workload, generators
from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import SIGNED, Array, Operator
from uniqbench.validation.cases import patterns
from uniqbench.validation.cases.covering import Row
from uniqbench.validation.cases.input_factors import InputFactors, Levels
from uniqbench.validation.cases.inputs import Drawn, Input, Literal, Repeated
from uniqbench.validation.cases.model import Case
from uniqbench.validation.cases.sampler import Sampler
from uniqbench.validation.laws.common import check_equal, check_shape
from uniqbench.validation.laws.facts import InputFacts
from uniqbench.validation.operators import Definition


class IsinOptions(NamedTuple):
    invert: bool = False


class IsinResult(NamedTuple):
    mask: Array


def labels_and_few(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    return generators.labels(rng, n), generators.labels(rng, 20)


def keys_and_many(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    keys = generators.random_keys(rng, n)
    return keys, rng.choice(keys, n // 10 + 1)


class TestElementFactors(InputFactors):
    """Kernels compare with each of a few test elements, and search or hash many, which may be sorted."""

    def levels(self, support: Support) -> Levels:
        return {"test count": ("few", "one", "hundreds", "as many"), "test order": ("uniform", "ascending")}

    def apply(self, case: Case, row: Row, sampler: Sampler) -> Case:
        (tests,) = case.others
        assert isinstance(tests, Drawn)
        counts = {"one": 1, "few": 7, "hundreds": 300, "as many": case.length}
        shape = (counts[row["test count"]],)
        tests = replace(tests, full_shape=shape, pattern=getattr(patterns, row["test order"]))
        return replace(case, others=(tests,))


class Isin(Definition):
    operator = Operator(
        "isin",
        frozenset(IsinOptions._fields),
        (*SIGNED, "uint8", "float32", "float64"),
        inputs=("elements", "test_elements"),
        options_type=IsinOptions,
        result_type=IsinResult,
        stock=("torch:isin", "numpy:isin"),
    )
    laws = {
        "mask": "The mask is true where an element equals a test element; with invert, where it does not."
    }
    output_dtypes = {"mask": "bool"}
    per_element = "mask"
    switches = ("invert",)
    input_factors = TestElementFactors()
    workloads = (
        Workload("isin_labels", "int32 in [0,150), against 20 labels", labels_and_few),
        Workload("isin_keys", "random 64-bit keys, against a tenth of them", keys_and_many),
    )

    def other_inputs(self, first: Input, dim: None) -> tuple[Input, ...]:
        """Test elements that match some of the elements and miss others."""
        if isinstance(first, Drawn):  # the same seed draws from the same table of values
            count = first.k // 2 + first.seed % 4 + 1
            return (replace(first, full_shape=(count,), pattern=patterns.uniform),)
        values = first.heads() if isinstance(first, Repeated) else first.build().reshape(-1)
        return (Literal.of(values[1::2]),)

    def check(self, facts: InputFacts, options: IsinOptions, answer: IsinResult, ours: bool) -> None:
        check_shape("mask", answer.mask, facts.x.shape)
        x, tests = facts.x.reshape(-1), np.sort(facts.others[0], axis=None)
        found = tests.searchsorted(x, "left") < tests.searchsorted(x, "right")
        found &= x == x  # NaN equals nothing
        check_equal("mask", answer.mask, found != options.invert)

    def oracle(self, facts: InputFacts, options: IsinOptions) -> IsinResult:
        tests = set(facts.others[0].ravel().tolist())
        mask = [(element in tests) != options.invert for element in facts.x.ravel().tolist()]
        return IsinResult(np.array(mask, bool).reshape(facts.x.shape))

    def assertion(self, law: str, case: Case) -> str:
        return (
            "tests = set(test_elements.ravel().tolist())\n"
            f"wanted = [(element in tests) != {case.options.invert} for element in x.ravel().tolist()]\n"
            "assert tuple(mask.shape) == x.shape and mask.reshape(-1).tolist() == wanted, mask"
        )


def isin_by_search(elements: Any, test_elements: Any, invert: bool = False) -> Any:
    """A kernel to try it on, for torch tensors: a binary search among the sorted test elements."""
    import torch

    tests = test_elements[test_elements == test_elements].sort().values  # a NaN would mislead the search
    flat = elements.contiguous().view(-1)
    if not len(tests):
        return torch.full(elements.shape, invert, device=elements.device)
    nearest = tests[torch.searchsorted(tests, flat).clamp_(max=len(tests) - 1)]
    return (nearest != flat if invert else nearest == flat).view(elements.shape)
