"""What is tracked, with which options, and every threshold of the search."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from uniqbench.harness import candidates, loaded, machine
from uniqbench.impls import registry
from uniqbench.impls.loading.signatures import STYLES
from uniqbench.impls.loading.spec import is_function, split
from uniqbench.validation import operators, runner
from uniqbench.validation.baseline import FileBaseline
from uniqbench.validation.settings import Filters, Settings

from ..compare.rules import Rules
from ..timing.cases import BenchCase
from ..timing.settings import METHOD

DEFAULT_DEPTH = 50  # commits, if no range is given
RIVAL_LIMIT_SECONDS = 5.0  # a rival is not timed if a call would take longer
SLOW_RIVAL_SECONDS = 0.1  # if its call takes longer, it is timed at one point only
SHORT_CHECK_SECONDS = 1.5  # for a workload's optional checks, once a point has passed all of them
MIN_JOBS_PER_POINT = 2  # of the validator, when several points are validated at once
VOTE_LEADS = (2, 4)  # for each attempt at a bisection: a vote ends when one answer leads by this many pairs
MAX_VOTES = 11  # or after this many pairs
CLEAR_MARGIN = 0.2  # a pair counts twice if its log ratio is this far from the boundary
MAIN_SHARE = 0.5  # a range is not blamed if one commit in it has this share of its change
MAX_COMPARISONS = 3  # of the same two points, before a change near the threshold is dismissed


@dataclass(frozen=True)
class TrackSettings:
    spec: str
    cases: Sequence[BenchCase]
    """All of one operator."""
    build: str | None = None
    python: str | None = None
    rules: Rules = field(default_factory=Rules)
    """For the comparison that confirms a change. Also holds the style, the operator and the timeout."""
    profile: str = "commit"
    filters: Filters = field(default_factory=Filters)
    steps: int = 30
    """How many points of a longer history are measured before any bisection."""
    default_workloads: bool = False
    """True if the user named no workload, so that `cases` may be cut to what the kernel takes."""
    default_outputs: bool = False
    """True if a case that the kernel refuses may then be timed with other outputs."""
    end_profile: str | None = None
    """A larger profile than `profile`, which is also run at the range's ends and at the baseline."""
    seed: int = 0
    """Of the validator's cases."""
    beside: tuple[str, ...] = ()
    """Rivals other than the stock library, each as SPEC[@REVISION]. Their code is the same at every point."""

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(case.device for case in self.cases))

    @property
    def implementations(self) -> list[str]:
        """The names of those that are timed: the SPEC, and then its rivals."""
        return list(dict.fromkeys([self.spec, *chain.from_iterable(map(self.rivals, self.devices))]))

    def check(self) -> None:
        """Raises ValueError for a mistake that would otherwise show only after a build."""
        if candidates.parse(self.spec)[1] is not None:
            raise ValueError(f"{self.spec}: give the commits as a range after the SPEC, not with @")
        if self.spec in self.beside:
            raise ValueError(f"--beside {self.spec} is the tracked SPEC; name a revision: {self.spec}@HEAD")
        for spec, revision in map(candidates.parse, self.beside):
            if revision is None and (file := candidates.file_of(spec)) and not file.is_file():
                raise ValueError(f"--beside {spec}: no such file")
        for spec, _ in map(candidates.parse, (self.spec, *self.beside)):
            if is_function(spec):
                split(spec)
            elif not registry.has(spec):
                registry.get(spec)
        settings = Settings(self.profile, 0, self.filters, self.rules.timeout, strict=False, fail_fast=True)
        runner.check_usage(settings, self.devices, [operators.get(self.cases[0].op)], self.rules.style)

    def with_cases_of(self, baseline: FileBaseline) -> TrackSettings:
        """A file excuses only the cases that it lists, so the run must try the ones that its run tried."""
        if not baseline.lists_cases:
            return self
        profile, seed = baseline.verdicts["profile"], baseline.verdicts["seed"]
        if self.end_profile is None:  # the user chose the profile
            return replace(self, seed=seed)
        return replace(self, seed=seed, profile=profile, end_profile=None)

    def label(self, case: BenchCase) -> str:
        """The workload's name, and whichever of the size, outputs and device set it apart."""
        variants = [other for other in self.cases if other.workload == case.workload]
        parts = [case.workload]
        if len({other.size for other in variants if other.device == case.device}) > 1:
            parts.append(f"n={case.size}")
        unusual = case.outputs != "both" and any(other.outputs == "both" for other in self.cases)
        if unusual or len({other.outputs for other in variants}) > 1:
            parts.append(case.outputs)
        if len(self.devices) > 1:
            parts.append(case.device)
        return ", ".join(parts)

    def rivals(self, device: str) -> list[str]:
        """What is timed beside the SPEC: the stock library, and then those that the user named."""
        return list(dict.fromkeys(filter(None, (self._stock(device), *self.beside))))

    def _stock(self, device: str) -> str | None:
        """Preferably the library whose arrays the SPEC takes."""
        library = STYLES[self.rules.style].libraries[device]
        names = [name for name in self.cases[0].operator.stock if name != self.spec]
        names = [
            name for name in names if not registry.is_built_in(name) or device in registry.get(name).backends
        ]
        return min(names, key=lambda name: not name.startswith(library), default=None)

    def key(self) -> str:
        """Equal for runs that may share results: the same options, inputs, folder, machine and method."""
        facts, filters = machine.describe(), self.filters
        choices = [(sorted(c.only), sorted(c.skip)) for c in (filters.dtypes, filters.modes, filters.tags)]
        options = replace(self, cases=[replace(c, path=None) for c in self.cases], filters=Filters(), steps=0)
        facts["hardware"].pop("memory_bytes")  # a virtual machine's moves a little from boot to boot
        digest = hashlib.sha256(
            ascii((options, str(Path.cwd()), choices, facts["hardware"], facts["versions"], METHOD)).encode()
        )
        for folder in filter(None, (case.path for case in self.cases)):
            for file in sorted(Path(folder).glob("*.npy")):
                digest.update(loaded.digest(file).encode())
        return digest.hexdigest()[:12]
