"""The class that an operator's module fills in."""

from __future__ import annotations

import abc
import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniqbench.harness.workloads import Workload
from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import AnyOptions, AnyResult, EmptySliceError, Operator, check_dim
from uniqbench.impls.conventions import Conventions

from ..cases.families import FAMILIES
from ..cases.input_factors import InputFactors
from ..cases.inputs import Input, Repeated
from ..cases.model import Case, built
from ..cases.sampler import EVERY_COMBINATION, Family, Sample, Sampler
from ..laws import LAWS
from ..laws.facts import InputFacts

_MAX_LENGTH_FOR_EXTRA_CALLS = 30_000


class Definition(abc.ABC):
    """All that the harness knows about one operator. docs/operators.md shows how to write one."""

    operator: Operator
    laws: Mapping[str, str] = {}
    """The wording of each law that `check` raises, besides those in `laws.LAWS`."""
    output_dtypes: Mapping[str, str] = {}
    """For the outputs that do not have the first input's dtype."""
    labels: Mapping[str, str] = {}
    """What messages call an output, where that is not its field's name."""
    per_element: str = ""
    """The output with an element for each of the first input's, if there is one."""
    differentiable = False
    families: Sequence[Family] = FAMILIES
    flat_ranks: tuple[int, ...] = (1, 2, 3, 4)
    """The ranks that the factor model gives the first input in calls without a dim."""
    switches: tuple[str, ...] = ()
    """The boolean options that cases cross in every combination."""
    rare_options: Mapping[str, float] = {}
    """Options that are set only in some extra calls, each with its probability in such a call."""
    option_values: Mapping[str, tuple[Any, ...]] = {}
    """The levels that the factor model gives an option, where they are not just its other boolean value."""
    input_factors = InputFactors()
    """The factors of its further inputs, which the covering array crosses with those of the first."""
    cost = 1
    """The relative time that its cases take, for sharing out workers."""
    workloads: tuple[Workload, ...] = ()
    default_groups: tuple[str, ...] = ()
    """The groups of workloads that are timed when none is named. All of them, if left empty."""
    order = "random"
    """How its first input may be reordered between timed calls: see `Workload.order`."""

    def __init__(self, spec: str) -> None:
        self.spec = spec
        """What `operators.get` takes to find this definition, in any process and working directory."""
        self.name = self.operator.name
        self.takes_dim = "dim" in self.operator.options
        self.workloads = tuple(replace(w, op=spec, group=w.group or self.name) for w in self.workloads)
        self.default_groups = self.default_groups or tuple(dict.fromkeys(w.group for w in self.workloads))

    @abc.abstractmethod
    def check(self, facts: InputFacts, options: AnyOptions, answer: AnyResult, ours: bool) -> None:
        """Raises a Violation unless the answer is legal. It must be fast on millions of elements.

        The answer has the outputs asked for, as NumPy arrays of the right dtypes. `ours` is true for
        uniqbench's own implementations, which may promise more than the contract does.
        """

    @abc.abstractmethod
    def oracle(self, facts: InputFacts, options: AnyOptions) -> AnyResult:
        """A right answer as NumPy arrays, worked out in plain Python with no code from `check`."""

    @abc.abstractmethod
    def assertion(self, law: str, case: Case) -> str:
        """The lines of a reproducer that test `law`. They must accept every legal answer.

        They see the first input as the NumPy array `x`, and the further inputs and the outputs by name.
        """

    def disagreement(
        self, facts: InputFacts, options: AnyOptions, answer: AnyResult, ours: bool
    ) -> str | None:
        """How the answer departs from the oracle's. Override it if more than one answer is legal."""
        for field, got, wanted in zip(answer._fields, answer, self.oracle(facts, options), strict=True):
            if got is not None and repr(got.tolist()) != repr(wanted.tolist()):  # as text, NaN equals NaN
                return f"{self.label(field)}: the oracle's differs"
        return None

    def fixed_outputs(self, facts: InputFacts, options: AnyOptions) -> Sequence[str]:
        """The outputs that equal the oracle's in every legal answer, which a reproducer can simply state."""
        one_answer = type(self).disagreement is Definition.disagreement
        return self.operator.outputs(options) if one_answer else ()

    def invariants(self, facts: InputFacts, options: AnyOptions) -> Iterator[str]:
        """Expressions in `x` and the outputs that have one value in every legal answer, for a reproducer."""
        yield from ()

    def pinpoint(self, law: str, facts: InputFacts, options: AnyOptions, answer: AnyResult) -> str | None:
        """A one-line assertion that this answer fails and every legal one passes, for a free output."""
        return None

    def check_conventions(
        self, facts: InputFacts, options: AnyOptions, answer: AnyResult, conventions: Conventions
    ) -> tuple[AnyOptions, AnyResult]:
        """Checks the outputs whose laws the conventions replace, and returns what is left for `check`."""
        return options, answer

    def oracle_by_run(self, recipe: Repeated, case: Case) -> AnyResult:
        """The answer for a few enormous runs, in which `per_element` has one element for each run."""
        return self.oracle(InputFacts(recipe.heads(), None, [*map(built, case.others)]), case.options)

    def dtypes(self, inputs: Sequence[str], options: AnyOptions) -> Mapping[str, str]:
        """Each output's dtype, given those of the inputs."""
        return {**dict.fromkeys(self.operator.result_type._fields, inputs[0]), **self.output_dtypes}

    def other_inputs(self, first: Input, dim: Any) -> tuple[Input, ...]:
        """The further inputs to go with a first one that a shared family made."""
        return ()

    def others_at(self, case: Case, kept: np.ndarray) -> tuple[Input, ...]:
        """The further inputs, once shrinking has kept only these ascending positions of the first."""
        return case.others

    def plainer_others(self, case: Case) -> Iterator[tuple[Input, ...]]:
        """Further inputs for shrinking to try, where a constant or a ramp would not be a valid one."""
        yield from ()

    def timed_inputs(self, rng: np.random.Generator, x: np.ndarray, dim: int | None) -> tuple[Any, ...]:
        """All the inputs, where a user gives only the first: in a file, or as an inline workload."""
        if (count := len(self.operator.inputs)) > 1:
            raise ValueError(f"it gives one input, and {self.name} takes {count}")
        return (x,)

    def first_entries(self, inputs: Sequence[Any], dim: int | None, length: int) -> list[Any]:
        """Smaller inputs, to forecast a call's time. Further inputs as long as the first are cut with it."""
        x, *others = inputs
        cut = [y[:length] if y.shape[:1] == (x.shape[dim or 0],) else y for y in others]
        return [x.take(np.arange(length), axis=dim), *cut]

    def option_sets(self, sample: Sample, sampler: Sampler, support: Support) -> Iterator[dict[str, Any]]:
        """The options of each call on one input, besides its dim."""
        basic = _combinations(tuple(name for name in self.switches if name in support.options))
        rare = tuple(name for name in self.rare_options if name in support.options)
        if sample.calls == EVERY_COMBINATION:
            yield from (one | other for one in basic for other in reversed(_combinations(rare)))
            return
        if sample.probe == "huge":
            yield from basic
            return
        deck = sample.dim is None, int(math.log10(sample.length + 1))  # one for each mode and magnitude
        # The first call has every switch on, since more outputs show more faults.
        picks = [0, *(sampler.deal(range(1, len(basic)) or range(1), deck) for _ in range(sample.calls - 1))]
        yield from basic if sample.calls >= len(basic) else (basic[pick] for pick in picks)
        extra_calls = sample.calls / 4 if sample.length < _MAX_LENGTH_FOR_EXTRA_CALLS else 0
        for _ in range(int(extra_calls + sampler.random.random()) if rare else 0):
            chosen = basic[sampler.deal(range(len(basic)), deck)]
            forced = sampler.deal(rare)
            yield chosen | {
                name: name == forced or sampler.random.random() < self.rare_options[name] for name in rare
            }

    def resolve_options(
        self, chosen: dict[str, Any], sample: Sample, sampler: Sampler, support: Support
    ) -> dict[str, Any]:
        """The options of one call, with a real value for each placeholder, such as `size=True`."""
        return chosen

    def rejects(self, case: Case, style: str) -> bool:
        """Whether the contract answers this call with an error."""
        try:
            if case.dim is not None:
                check_dim(case.input.shape, case.dim)
        except EmptySliceError:
            return style == "torch"
        except (TypeError, IndexError):
            return True
        return False

    def options(self, dim: Any = None, **others: Any) -> AnyOptions:
        return self.operator.options_type(**others, **({} if dim is None else {"dim": dim}))

    def label(self, field: str) -> str:
        return self.labels.get(field, field)

    def variable(self, field: str) -> str:
        """An output's name in a reproducer."""
        return self.label(field).replace(" ", "_")

    def wording(self, law: str) -> str:
        return self.laws.get(law) or LAWS.get(law, law)


@functools.cache
def _combinations(names: tuple[str, ...]) -> list[dict[str, Any]]:
    return [dict(zip(names, on, strict=True)) for on in itertools.product((True, False), repeat=len(names))]
