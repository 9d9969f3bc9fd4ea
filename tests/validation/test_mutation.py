"""The mutation tool: its kernels are right, and it tells a caught mutant from a survivor."""

import importlib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from uniqbench.impls.contract import OPERATORS


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("tools.mutation.judge")


@pytest.fixture
def mutants(judge):
    module = importlib.import_module("tools.mutation.mutants")
    return {mutant.name: mutant for op in OPERATORS for mutant in module.mutants_of(op)}


@pytest.mark.slow
@pytest.mark.parametrize("op", OPERATORS)
def test_the_unmutated_kernel_passes(judge, op):
    kernel = judge.Kernel.reference(op)
    cases = judge.cases_of(op, "quick", seed=0)[::3]
    assert {judge.verdict(kernel, case).outcome for case in cases} == {"pass"}


def test_a_wrong_mutant_is_caught_and_a_harmless_one_is_not(judge, mutants):
    wrong = mutants["frac.vector_loop: negative zero kept"]
    harmless = mutants["frac.choose_path: threshold doubled"]
    assert harmless.why_harmless and not wrong.why_harmless
    assert list(judge.catch("frac", [wrong, harmless], judge.cases_of("frac", "quick", seed=0))) == [wrong]


def test_every_reason_names_a_mutant(mutants):
    for patterns in importlib.import_module("tools.mutation.harmless").HARMLESS.values():
        for pattern in patterns:
            assert any(fnmatchcase(name, pattern) for name in mutants), pattern
