"""A kernel and an operator, as the documentation of this release describes them."""

from typing import NamedTuple

import numpy as np

from uniqbench.harness.workloads import Workload, generators
from uniqbench.impls.contract import Array, Operator
from uniqbench.validation.laws.common import check_equal
from uniqbench.validation.operators import Definition


def unique(ar, return_inverse=False):
    values, inverse = np.unique(ar, return_inverse=True)
    return (values, inverse.astype("int32")) if return_inverse else values


def flip(x):
    return ~x


class NoOptions(NamedTuple):
    pass


class Flipped(NamedTuple):
    bits: Array


class Flip(Definition):
    operator = Operator(
        "flip", frozenset(), ("int32",), options_type=NoOptions, result_type=Flipped, stock=("numpy:invert",)
    )
    laws = {"bits": "Every bit is flipped."}
    workloads = (Workload("flip_labels", "int32 in [0,150)", generators.labels),)

    def check(self, facts, options, answer, ours):
        check_equal("bits", answer.bits, ~facts.x)

    def oracle(self, facts, options):
        return Flipped(np.asarray(-1 - facts.x))

    def assertion(self, law, case):
        return "assert (bits == ~x).all()"
