"""Saves the inputs of a program's `torch.unique` calls, for `uniqbench bench --input`."""

from __future__ import annotations

import contextlib
import logging
import math
import operator
import os
import re
import sys
from pathlib import Path
from typing import Any, Self

import torch

from ..harness.formats import recording as stored
from ..harness.formats import store
from ..impls import torch_private
from ..impls.arrays import dtype_of
from ..impls.contract import Array, Options, check_dim
from . import _tracing, _workers
from ._intercept import Arguments, handling, is_plain

_REASONS = ("over max_bytes", "over max_per_site", "empty", "traced", "unsupported", "not written")
_TALLIES = ("bytes", "numbered", "open", "missed workers", *_REASONS)
_HEADER_BYTES = 1024  # more than a file's header takes, besides its shape
_COUNTED_FILES = 2**16  # later files stand for one call each
_LIBRARIES = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)
_log = logging.getLogger("uniqbench")


def record(folder: str | os.PathLike[str], *, max_bytes: int = 256 << 20, max_per_site: int = 3) -> Recording:
    """A block or decorator that saves the inputs of `torch.unique` and `torch.unique_consecutive` calls.

    `uniqbench bench --input FOLDER` replays them, each with its operator, dim and outputs.

    Args:
        folder: must be new or empty.
        max_bytes: the most that the saved calls may take in all. An input is saved whole or not at all.
        max_per_site: the most calls to save from one line of the program with the same dtype and options.
    """
    for name, limit in (("max_bytes", max_bytes), ("max_per_site", max_per_site)):
        if not isinstance(limit, int | float):
            raise TypeError(f"{name} must be a number, not {type(limit).__name__}")
        if not limit > 0:
            raise ValueError(f"{name} must be positive, got {limit}")
    return Recording(Path(folder).absolute(), max_bytes, max_per_site)


class Recording(contextlib.ContextDecorator):
    """What `record` returns. Entering it again continues it, under the same limits."""

    def __init__(self, folder: Path, max_bytes: int, max_per_site: int) -> None:
        self.folder = folder
        self._max_bytes, self._max_per_site = max_bytes, max_per_site
        self._tally = _Tally()
        self._saved: dict[Any, dict[int, int]] = {}
        """For each kind of call, the number of elements in each saved input, by the number of its file."""
        self._claimed, self._reported = False, 0
        self._watching = contextlib.ExitStack()
        self._watched: set[int | None] = set()
        self._missed: set[int | None] = set()
        """The ids of the workers that started inside a block, and of those that were running before."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_watching": contextlib.ExitStack()}

    @property
    def files(self) -> list[Path]:
        """The saved calls, in order."""
        return stored.files_in(self.folder)

    @property
    def left_out(self) -> dict[str, int]:
        """How many calls were not saved, by reason."""
        return {reason: self._tally[reason] for reason in _REASONS if self._tally[reason]}

    def __enter__(self) -> Self:
        with self._tally.locked():
            if not self._claimed:
                self._claim()
            if self._tally.add("open", 1) == 1:
                self._watching.enter_context(handling(self._watch, first=True))
                self._note_missed()
                self._summarise()
        return self

    def __exit__(self, *_: object) -> None:
        with self._tally.locked():
            if self._tally.add("open", -1):
                return
            self._watching.close()
            self._watched = _workers.running() - self._missed
            self._summarise()
        if len(left_out := self.left_out) > self._reported:
            self._reported, saved = len(left_out), len(self.files)
            _log.warning(
                "uniqbench: %s has %d calls; left out: %s", self.folder, saved, stored.describe(left_out)
            )

    def _claim(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if any(self.folder.iterdir()):
            raise FileExistsError(f"{self.folder} is not empty: record into a new or empty folder")
        (self.folder / stored.SUMMARY).touch(exist_ok=False)  # of two processes, one fails here
        self._claimed = True

    def _note_missed(self) -> None:
        if missed := _workers.running() - self._watched - self._missed:
            self._missed |= missed
            self._tally.add("missed workers", len(missed))
            _log.warning("uniqbench: %s: %s", self.folder, stored.describe_missed(len(missed)))

    def _summarise(self) -> None:
        repeats = self._tally.repeats[: self._tally["numbered"] + 1]
        calls = {f"{number:04}": 1 + count for number, count in enumerate(repeats) if count}
        summary = {"complete": not self._tally["open"], "left_out": self.left_out, "calls": calls}
        text = stored.encode(summary | {"missed_workers": self._tally["missed workers"]})
        try:
            store.write_text(self.folder / stored.SUMMARY, text + "\n")
        except OSError as error:
            _log.warning("uniqbench: the recording's summary was not written: %s", error)

    def _watch(self, op: str, x: Array, arguments: Arguments) -> None:
        """Runs before the call, so that one that crashes is on disk."""
        if not self._tally["open"]:  # a worker outlives the block
            return
        if reason := self._save(op, x, Options(*arguments)):
            with self._tally.locked():
                if self._tally.add(reason, 1) == 1:
                    self._summarise()

    def _save(self, op: str, x: Array, options: Options) -> str | None:
        """Why the call was left out, if it was."""
        if (call := _call_of(op, x, options)) is None:
            return (
                "traced"
                if _tracing.is_traced(x) and not torch_private.functorch_is_active()
                else "unsupported"
            )
        if not x.numel():
            return "empty"
        kind, size = (call, x.dtype), x.nbytes + _HEADER_BYTES + 24 * x.ndim
        with self._tally.locked():
            if len(saved := self._saved.setdefault(kind, {})) >= self._max_per_site:
                self._count_repeat(saved, x.numel())
                return "over max_per_site"
            if self._tally["bytes"] + size > self._max_bytes:
                return "over max_bytes"
            self._tally.add("bytes", size)
            number = self._tally.add("numbered", 1)
            saved[number] = x.numel()
        name = f"{number:04}-" + re.sub(r"[^\w.]+", "-", call.site, flags=re.ASCII).strip("-") + stored.SUFFIX
        try:
            _write_new(self.folder / name, _serialise(x, call))
        except Exception as error:  # whatever went wrong, the program goes on
            _log.warning("uniqbench: the call at %s was not recorded: %r", call.site, error)
            with self._tally.locked():
                self._tally.add("bytes", -size)
            return "not written"
        return None

    def _count_repeat(self, saved: dict[int, int], elements: int) -> None:
        """Adds an unsaved call to the saved input nearest in size; among equals, to each in turn."""
        repeats = self._tally.repeats
        ranks = [
            (abs(math.log(size / elements)), repeats[n], n) for n, size in saved.items() if n < len(repeats)
        ]
        if ranks:
            repeats[min(ranks)[-1]] += 1


class _Tally:
    """The counters that threads and workers share. Change them only while they are locked."""

    def __init__(self) -> None:
        self._counters = _workers.Counters(len(_TALLIES) + _COUNTED_FILES)
        self.locked = self._counters.locked

    @property
    def repeats(self) -> memoryview:
        """By a file's number, the unsaved calls of its kind whose size is nearest to its own."""
        return self._counters.values[len(_TALLIES) :]

    def __getitem__(self, name: str) -> int:
        return self._counters.values[_TALLIES.index(name)]

    def add(self, name: str, amount: int) -> int:
        self._counters.values[_TALLIES.index(name)] += amount
        return self[name]


def _call_of(op: str, x: Array, options: Options) -> stored.Call | None:
    """None for a call that could not be replayed."""
    if not is_plain(x) or dtype_of(x) == "complex128":  # which .safetensors lacks
        return None
    if x.is_cuda and torch.cuda.is_current_stream_capturing():
        return None
    dim = options.dim
    if dim is not None and x.numel():
        try:
            check_dim(x.shape, dim)
        except (TypeError, IndexError):
            return None
        dim = operator.index(dim)
    flags = map(bool, (options.sorted, options.return_inverse, options.return_counts))
    return stored.Call._make((op, dim, *flags, x.device.type, _site()))


def _site() -> str:
    """Recordings get shared, so the site names no folder."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)[-48:]}:{frame.f_lineno}"


def _serialise(x: Array, call: stored.Call) -> bytes:
    from safetensors.torch import save

    host = x.detach().cpu().resolve_conj().resolve_neg().contiguous()
    content: bytes = save({"input": host}, {stored.METADATA_KEY: stored.encode(call._asdict())})
    return content


def _write_new(path: Path, content: bytes) -> None:
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists")
    with store.replacing(path) as partial:
        partial.write_bytes(content)
