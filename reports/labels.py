"""Short labels for SPECs, for use where a whole path would not fit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .table import Paragraph

_FUNCTION = re.compile(r":[^\W\d]")


def shorten(specs: Iterable[str]) -> dict[str, str]:
    """A distinct label for each SPEC: its path keeps only the folders that tell it from the others."""
    suffixes = {spec: _suffixes(spec) for spec in specs}
    labels = {}
    for spec, own in suffixes.items():
        taken = {suffix for other, theirs in suffixes.items() if other != spec for suffix in theirs}
        labels[spec] = next((suffix for suffix in own if suffix not in taken), spec)
    return labels


def legend(labels: Mapping[str, str]) -> list[Paragraph]:
    """A line for each label that differs from its SPEC."""
    return [Paragraph(f"{label} is {spec}") for spec, label in labels.items() if label != spec]


def _suffixes(spec: str) -> list[str]:
    """The SPEC with none of its folders, then with one, and so on. A slash in a revision is not a folder."""
    function = _FUNCTION.search(spec)
    path = spec[: function.start()] if function else ""
    starts = [0, *(separator.end() for separator in re.finditer(r"[/\\]", path))]
    return [spec[start:] for start in reversed(starts)]
