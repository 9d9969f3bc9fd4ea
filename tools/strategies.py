"""SPECs for `uniqbench validate` that put every strategy of `tuned` through a case at once.

    uniqbench validate tools/strategies.py:unique --device cuda

Each returns `tuned`'s own answer, for the validator to check, and then forces each strategy in turn. Their
answers must have the same bits, or else keep the laws. That is several times as quick as validating
`tuned-hash` and the others one by one, since most of a case's time goes to making its input and checking it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

import uniqbench
from uniqbench.impls.arrays import to_numpy
from uniqbench.impls.contract import OPERATORS
from uniqbench.impls.tuned import STRATEGIES
from uniqbench.impls.tuned.native_calls import result_of
from uniqbench.validation.check import problem

Answer = torch.Tensor | tuple[torch.Tensor, ...]


def _outputs(answer: Answer) -> tuple[torch.Tensor, ...]:
    return answer if isinstance(answer, tuple) else (answer,)


def _bytes(answer: Answer) -> torch.Tensor:
    flat = (output.detach().flatten() for output in _outputs(answer))
    return torch.cat(
        [output.clone(memory_format=torch.contiguous_format).view(torch.uint8) for output in flat]
    )


def _identical(expected: Answer, answers: Sequence[Answer]) -> list[bool]:
    """Whether each answer has the bits of `expected`. It waits for the device only once."""
    forms = [[(output.dtype, output.shape) for output in _outputs(each)] for each in (expected, *answers)]
    if any(form != forms[0] for form in forms):
        return [False] * len(answers)
    return (torch.stack(list(map(_bytes, answers))) == _bytes(expected)).all(dim=1).tolist()


def _with_every_strategy(op: str) -> Callable[..., Answer]:
    public: Callable[..., Answer] = getattr(uniqbench, op)

    @functools.wraps(public)
    def function(*inputs: torch.Tensor, **keywords: Any) -> Answer:
        planned = public(*inputs, **keywords)
        forced = {name: public(*inputs, **keywords, impl=f"tuned-{name}") for name in STRATEGIES}
        for name, is_identical in zip(forced, _identical(planned, list(forced.values())), strict=True):
            if is_identical:
                continue
            options = OPERATORS[op].options_type(**keywords)
            x, *others = map(to_numpy, inputs)
            if found := problem(op, x, options, result_of(op, forced[name], options), others):
                raise AssertionError(f"tuned-{name} is wrong: {found}")
        return planned

    return function


unique = _with_every_strategy("unique")
reduce_by_key = _with_every_strategy("reduce_by_key")
count_unique = _with_every_strategy("count_unique")
