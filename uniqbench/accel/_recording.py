"""Saves the inputs of a program's calls of `unique`, for `uniqbench bench --input`."""

from __future__ import annotations

import contextlib
import math
import operator
import os
import re
from pathlib import Path
from typing import Any, Self

from ..harness.formats import recording as stored
from ..harness.formats import store
from ..impls.arrays import dtype_of
from ..impls.contract import Array, Options, check_dim
from . import _sites, _workers
from ._counters import Counters
from ._intercept import Arguments, Library, Registration, handling, log

MAX_BYTES, MAX_PER_SITE = 256 << 20, 3
_BAD_DTYPE = "of a dtype that bench cannot time"
_REASONS = (
    "over max_bytes",
    "over max_per_site",
    "empty",
    "traced",
    "unsupported",
    _BAD_DTYPE,
    "not written",
)
_TALLIES = ("bytes", "numbered", "open", "missed workers", *_REASONS)
_HEADER_BYTES = 1024  # more than a file's header takes, besides its shape
_COUNTED_FILES = 2**16  # later files stand for one call each


class Recording(contextlib.ContextDecorator):
    """A block or decorator that saves inputs. Entering it again continues it, under the same limits."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        libraries: tuple[str, ...],
        max_bytes: int = MAX_BYTES,
        max_per_site: int = MAX_PER_SITE,
        by_magnitude: bool = False,
    ) -> None:
        """With `by_magnitude`, `max_per_site` holds for each power of ten in the inputs' size."""
        for name, limit in (("max_bytes", max_bytes), ("max_per_site", max_per_site)):
            if not isinstance(limit, int | float):
                raise TypeError(f"{name} must be a number, not {type(limit).__name__}")
            if not limit > 0:
                raise ValueError(f"{name} must be positive, got {limit}")
        self.folder, self._libraries = Path(folder).absolute(), libraries
        self._max_bytes, self._max_per_site, self._by_magnitude = max_bytes, max_per_site, by_magnitude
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
                self._watching.enter_context(handling(Registration(_Watcher(self), self._libraries)))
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
            log.warning(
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
            log.warning("uniqbench: %s: %s", self.folder, stored.describe_missed(len(missed)))

    def _summarise(self) -> None:
        repeats = self._tally.repeats[: self._tally["numbered"] + 1]
        calls = {f"{number:04}": 1 + count for number, count in enumerate(repeats) if count}
        summary = {"complete": not self._tally["open"], "left_out": self.left_out, "calls": calls}
        text = stored.encode(summary | {"missed_workers": self._tally["missed workers"]})
        try:
            store.write_text(self.folder / stored.SUMMARY, text + "\n")
        except OSError as error:
            log.warning("uniqbench: the recording's summary was not written: %s", error)

    def _watch(self, library: Library, op: str, x: Array, arguments: Arguments) -> None:
        """Runs before the call, so that one that crashes is on disk."""
        if not self._tally["open"]:  # a worker outlives the block
            return
        if reason := library.why_unreadable(x) or self._save(library, op, x, Options(*arguments)):
            with self._tally.locked():
                if self._tally.add(reason, 1) == 1:
                    self._summarise()

    def _save(self, library: Library, op: str, x: Array, options: Options) -> str | None:
        """Why the call was left out, if it was."""
        if not (elements := math.prod(x.shape)):
            return "empty"
        if (call := _call_of(library, op, x, options)) is None:
            return "unsupported"
        if not stored.can_hold(x, call):
            return _BAD_DTYPE
        magnitude = int(math.log10(elements)) if self._by_magnitude else None
        kind, size = (call, magnitude), x.nbytes + _HEADER_BYTES + 24 * x.ndim
        with self._tally.locked():
            if len(saved := self._saved.setdefault(kind, {})) >= self._max_per_site:
                self._count_repeat(saved, elements)
                return "over max_per_site"
            if self._tally["bytes"] + size > self._max_bytes:
                return "over max_bytes"
            self._tally.add("bytes", size)
            number = self._tally.add("numbered", 1)
            saved[number] = elements
        name = f"{number:04}-" + re.sub(r"[^\w.]+", "-", call.site, flags=re.ASCII).strip("-") + stored.SUFFIX
        try:
            stored.write_call(self.folder / name, call, library.to_numpy(x))
        except Exception as error:  # whatever went wrong, the program goes on
            log.warning("uniqbench: the call at %s was not recorded: %r", call.site, error)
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


class _Watcher:
    """A recording's handler."""

    priority = 1  # before the handlers that answer

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __call__(self, library: Library, op: str, x: Array, arguments: Arguments) -> None:
        self._recording._watch(library, op, x, arguments)


class _Tally:
    """The counters that threads and workers share. Change them only while they are locked."""

    def __init__(self) -> None:
        self._counters = Counters(len(_TALLIES) + _COUNTED_FILES)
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


def _call_of(library: Library, op: str, x: Array, options: Options) -> stored.Call | None:
    """None for a call with bad arguments, which the library is about to refuse."""
    try:
        if options.dim is not None:
            check_dim(x.shape, options.dim)
        dim = None if options.dim is None else operator.index(options.dim)
        flags = [bool(flag) for flag in (options.sorted, options.return_inverse, options.return_counts)]
    except (TypeError, IndexError, ValueError):
        return None
    site = _sites.find(library.name, op).shareable
    return stored.Call._make((op, dim, *flags, library.device(x), site, library.name, dtype_of(x)))
