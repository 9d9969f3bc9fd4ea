"""What a run is asked to do."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from uniqbench.impls.arrays import LIBRARIES
from uniqbench.impls.capabilities import Implementation, Skip, Support
from uniqbench.impls.conventions import Conventions, parse

if TYPE_CHECKING:  # the command line imports this module, and must start without NumPy
    from uniqbench.harness.candidates import Candidate

    from .operators import Definition

DEFAULT_TIMEOUT = 20.0
Names = str | Iterable[str] | None
"""One or more names. A string may hold several, separated by commas."""


def split(names: Names) -> tuple[str, ...]:
    texts = [names] if isinstance(names, str) else names or ()
    return tuple(name.strip() for text in texts for name in text.split(","))


class UsageError(ValueError):
    """The run cannot start as asked."""


class MaxCases(NamedTuple):
    """The most cases for one operator, by how often it compiles (`Target.compilation`). None means all."""

    never: int | None
    sometimes: int
    always: int


@dataclass(frozen=True)
class Profile:
    max_elements: float = math.inf
    """In any one input."""
    max_flat_length: float = math.inf
    max_slices: float = math.inf
    paired_sizes: tuple[tuple[str, str], ...] | None = None
    """The modes and size classes at which pairs of levels are covered. The others get each level once.

    None gives each size class its full strength.
    """
    skipped_sizes: tuple[str, ...] = ()
    family_budget: float = math.inf
    """The most that the families may cost, counted in small calls. The factors and borders come on top."""
    max_cases: MaxCases = MaxCases(None, 400, 36)  # noqa: RUF009
    effort: int = 1
    """Scales the number of cases that are drawn from the seed."""
    huge: bool = False
    """Whether inputs of more than 2**31 elements are tried."""

    @property
    def is_full(self) -> bool:
        return self.paired_sizes is None

    def max_length(self, mode: str) -> float:
        return min(self.max_elements, self.max_flat_length if mode == "flat" else self.max_slices)


PROFILES = {
    "quick": Profile(max_elements=70_001, max_slices=5003, paired_sizes=(), max_cases=MaxCases(450, 24, 3)),
    "commit": Profile(
        max_elements=5_000_000,
        max_flat_length=1_200_000,
        max_slices=150_000,
        # A short, a medium and a large size: most kernels have a path for each.
        paired_sizes=(("flat", "2^4"), ("flat", "2^12"), ("flat", "2^17"), ("dim", "2^9"), ("dim", "2^15")),
        skipped_sizes=("2^16", "2^19"),
        family_budget=5000,
        max_cases=MaxCases(None, 24, 3),
    ),
    "default": Profile(),
    "deep": Profile(max_cases=MaxCases(None, 20_000, 1000), effort=3, huge=True),
}


@dataclass(frozen=True)
class Choice:
    """Some of a set of names: those in `only` (all, if it is empty) that are not in `skip`."""

    only: frozenset[str] = frozenset()
    skip: frozenset[str] = frozenset()

    @classmethod
    def of(cls, only: Names, skip: Names) -> Choice:
        return cls(frozenset(split(only)), frozenset(split(skip)))

    def __bool__(self) -> bool:
        return bool(self.only or self.skip)

    def admits(self, *names: str) -> bool:
        return self.skip.isdisjoint(names) and not (self.only and self.only.isdisjoint(names))


@dataclass(frozen=True)
class Filters:
    dtypes: Choice = Choice()
    modes: Choice = Choice()
    tags: Choice = Choice()


@dataclass(frozen=True)
class Settings:
    profile: str
    seed: int
    filters: Filters
    timeout: float
    """Seconds for a small call. Large inputs, a worker's first call and compilation get more."""
    strict: bool
    fail_fast: bool
    sanitize: bool = False


class TargetIdentity(TypedDict):
    implementation: str
    device: str
    op: str


@dataclass(frozen=True)
class Target:
    """One operator of one implementation on one device."""

    candidate: Candidate
    definition: Definition
    device: str
    implementation: Implementation
    """Its capabilities alone: the functions exist only in a worker process."""
    version: str | None = None
    """The library's version, if the implementation is a stock library."""
    skip: Skip | None = None
    """Why it cannot run at all."""

    @property
    def identity(self) -> TargetIdentity:
        """The keys that name it in the verdicts."""
        return {"implementation": self.candidate.label, "device": self.device, "op": self.definition.name}

    @property
    def support(self) -> Support:
        return self.implementation.backends[self.device].operators[self.definition.name]

    @property
    def conventions(self) -> Conventions:
        return parse(self.support.conventions)

    @property
    def library(self) -> str:
        return self.implementation.backends[self.device].library

    @property
    def compilation(self) -> Literal["never", "sometimes", "always"]:
        """How often a new shape makes the target compile.

        A backend that only calls into a compiling library can pad its inputs to a few shapes.
        """
        backend = self.implementation.backends[self.device]
        compiling = {name for name, library in LIBRARIES.items() if library.compiles_each_shape}
        if backend.library in compiling:
            return "always"
        return "sometimes" if backend.compiles or compiling.intersection(backend.requires) else "never"
