"""The format of a recording: a folder with a summary, and a .safetensors file for each call."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..readers.options import Unreadable
from . import RECORDING, FormatError, parse

SUMMARY = "recording.json"
SUFFIX = ".safetensors"
METADATA_KEY = "uniqbench"
LIBRARY = "torch"
"""The implementation that a recorded program called."""


class Call(NamedTuple):
    """What a file's metadata says of the call whose input it holds."""

    op: str
    dim: int | None
    sorted: bool
    return_inverse: bool
    return_counts: bool
    device: str
    site: str
    """The caller's file name and line."""


def encode(fields: Mapping[str, Any]) -> str:
    return json.dumps(RECORDING.new(**fields))


def _decode(text: str | bytes, types: Mapping[str, Any]) -> dict[str, Any]:
    """The fields named in `types`."""
    try:
        document: Mapping[str, Any] = RECORDING.open(parse(text))
    except FormatError as error:
        raise Unreadable(f"the description of the recording cannot be read: {error}") from None
    for name, kind in types.items():
        if name not in document or not isinstance(document[name], kind):
            raise Unreadable(f"the description of the recording has no valid {name!r}")
    return {name: document[name] for name in types}


def is_recording(path: Path) -> bool:
    return (path / SUMMARY).is_file()


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[0-9]*{SUFFIX}"))


def summary_of(folder: Path) -> dict[str, Any]:
    """`left_out` counts calls by reason. Unless `complete`, those counts are lower bounds."""
    return _decode((folder / SUMMARY).read_bytes(), {"complete": bool, "left_out": dict})


def about(path: Path) -> dict[str, Any]:
    """For a recorded call: its `site`, and how many `calls` of the program it stands for. Otherwise empty."""
    if (call := call_in(path)) is None:
        return {}
    calls = RECORDING.read(path.with_name(SUMMARY)).get("calls", {}) if is_recording(path.parent) else {}
    return {"site": call.site, "calls": calls.get(path.name.partition("-")[0], 1)}


def describe(left_out: Mapping[str, int]) -> str:
    return "; ".join(f"{count} {reason}" for reason, count in left_out.items())


def describe_missed(workers: int) -> str:
    return f"calls in {workers} of the program's workers are not recorded, as they started before the block"


def gaps(folder: Path) -> list[str]:
    """What the recording lacks, in words."""
    summary = summary_of(folder)
    found = []
    if not summary["complete"]:
        found.append("the program did not finish this recording")
    if summary["left_out"]:
        found.append(f"calls left out: {describe(summary['left_out'])}")
    if missed := RECORDING.read(folder / SUMMARY).get("missed_workers"):
        found.append(describe_missed(missed))
    return found


def call_in(path: Path) -> Call | None:
    """The recorded call in a file, or None if it holds none. The file's reader reports any damage."""
    from safetensors import SafetensorError, safe_open

    from uniqbench.impls.contract import CONSECUTIVE, UNIQUE

    if not path.is_file():
        return None
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except (SafetensorError, OSError):
        return None
    if text is None:
        return None
    types = (str, int | None, bool, bool, bool, str, str)
    call = Call(**_decode(text, dict(zip(Call._fields, types, strict=True))))
    if call.op not in (UNIQUE.name, CONSECUTIVE.name):
        raise Unreadable(f"a recording of an unknown operator, {call.op!r}")
    return call
