"""tools/strategies.py tells a wrong strategy from one whose answer only differs."""

import runpy
from pathlib import Path

import pytest
import torch

import uniqbench


@pytest.fixture
def unique(monkeypatch):
    """The tool's function, with a `tuned-hash` that reverses the order of its values."""
    real = uniqbench.unique

    def reversed_by_hash(x, impl=None, **options):
        values = real(x, **options)
        return values.flip(0) if impl == "tuned-hash" else values

    monkeypatch.setattr(uniqbench, "unique", reversed_by_hash)
    return runpy.run_path(Path(__file__).parents[3] / "tools/strategies.py")["unique"]


def test_a_wrong_strategy_is_named(unique):
    with pytest.raises(AssertionError, match="tuned-hash is wrong"):
        unique(torch.tensor([3, 1, 3, 2]))


def test_another_legal_answer_passes(unique):
    assert sorted(unique(torch.tensor([3, 1, 3, 2]), sorted=False).tolist()) == [1, 2, 3]
