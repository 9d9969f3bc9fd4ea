"""The one owner of what uniqbench stores. Imports only the standard library.

To change a format in a way that older files do not meet, raise its version and add a migration from the
version before. A new key that readers can do without needs neither.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from . import documents

D = TypeVar("D")


class FormatError(ValueError):
    """A document cannot be opened. The message gives the cause, and leaves the file's name to the caller."""


@dataclass(frozen=True)
class Format(Generic[D]):
    name: str
    version: int
    migrations: Mapping[int, Callable[[dict[str, Any]], dict[str, Any]]] = field(default_factory=dict)
    """By version, the function that turns a document of that version into one of the next."""

    def new(self, **fields: Any) -> D:
        return cast(D, {"format": self.name, "format_version": self.version, **fields})

    def holds(self, document: Any) -> bool:
        return isinstance(document, dict) and document.get("format") == self.name

    def open(self, document: Any) -> D:
        """The parsed document, migrated to the current version."""
        if not self.holds(document):
            raise FormatError(f"not a {self.name} document")
        version = document.get("format_version")
        if type(version) is not int or version < min(self.migrations, default=self.version):
            raise FormatError(f"has format version {version!r}, which no uniqbench has written")
        if version > self.version:
            raise FormatError(
                f"has format version {version}, and this uniqbench reads up to {self.version}: upgrade it"
            )
        for step in range(version, self.version):
            document = self.migrations[step](document) | {"format_version": step + 1}
        return cast(D, document)

    def read(self, path: Path) -> D:
        return self.open(parse(path.read_bytes()))


def parse(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON ({error})") from None


def _first_method(document: dict[str, Any]) -> dict[str, Any]:
    return document | {"method": 1}


TIMINGS = Format[documents.Timings]("uniqbench-timings", 2, {1: _first_method})
VERDICTS = Format[documents.Verdicts]("uniqbench-verdicts", 1)
COMPARISON = Format[documents.Comparison]("uniqbench-comparison", 2, {1: _first_method})
HISTORY = Format[documents.History]("uniqbench-history", 1)
PROGRESS = Format[documents.Progress]("uniqbench-progress", 1)
INSPECTION = Format[documents.Inspection]("uniqbench-inspection", 1)
RECORDING = Format[documents.RecordingSummary]("uniqbench-recording", 1)
