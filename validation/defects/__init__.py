"""Which of the known defects of libraries apply to a target."""

from __future__ import annotations

from packaging.specifiers import SpecifierSet

from ..settings import Target
from .known import DEFECTS, KnownDefect


def known_for(target: Target) -> list[KnownDefect]:
    """The defects of the target's library, in any version. A user's function has none, even a wrapper."""
    own = target.implementation.name if target.implementation.origin == "library" else None
    return [defect for defect in of_any_library(target) if defect.library == own]


def of_any_library(target: Target) -> list[KnownDefect]:
    return [d for d in DEFECTS if d.op == target.definition.name and target.device in d.devices]


def applicable(target: Target) -> list[KnownDefect]:
    """The known defects of the installed version."""
    return [
        defect
        for defect in known_for(target)
        if SpecifierSet(defect.versions).contains(target.version or "0", prereleases=True)
    ]
