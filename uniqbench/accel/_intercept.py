"""Hands each library's calls of `unique` to the active handlers, in every thread and worker."""

from __future__ import annotations

import abc
import contextlib
import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from .._import_hook import import_after
from ..impls.contract import Array
from ..impls.lazy_import import FORK_LOCK

ALL_LIBRARIES = ("numpy", "cupy", "torch")
_MODULE_FOR = {"numpy": "_numpy", "cupy": "_cupy", "multiprocessing": "_workers"}
"""What we import once the program has imported each package. `uniqbench` itself does that for torch."""
_import_after_once = functools.cache(import_after)

Arguments: TypeAlias = tuple[Any, ...]
"""The first fields of `Options`, as the program passed them: four for torch, and six for NumPy and CuPy."""

Handler: TypeAlias = Callable[["Library", str, Array, Arguments], Any]
"""Takes the library, the operator's name, the input and the arguments.

It returns what the library would, or None to pass the call on. It is pickled for each worker that is spawned.
No handler runs after one has answered. Those with a `priority` attribute run first, the lowest number first.
"""

log = logging.getLogger("uniqbench")


class Library(abc.ABC):
    """What the handlers need to know of one array library."""

    name: str

    def __init__(self) -> None:
        self.handlers: tuple[Handler, ...] = ()
        self._patches = contextlib.ExitStack()

    def set_handlers(self, handlers: tuple[Handler, ...]) -> None:
        """The library is patched only while it has handlers."""
        if not handlers:
            self._patches.close()
        elif not self.handlers:
            self._patches.enter_context(self.patched())
        self.handlers = handlers

    def dispatch(self, op: str, x: Array, arguments: Arguments) -> Any:
        """The first answer of a handler, or else the library's own."""
        for handler in self.handlers:
            if (answer := handler(self, op, x, arguments)) is not None:
                return answer
        return self.run_own(op, x, arguments)

    @abc.abstractmethod
    def patched(self) -> contextlib.AbstractContextManager[None]:
        """While this block runs, the library's calls go to `dispatch`."""

    @abc.abstractmethod
    def run_own(self, op: str, x: Array, arguments: Arguments) -> Any:
        """The answer of the library's own function."""

    @abc.abstractmethod
    def run_tuned(self, op: str, x: Array, arguments: Arguments) -> Any:
        """The answer of `tuned` in the library's form, or a `str` that says why it declines the call."""

    @abc.abstractmethod
    def why_unreadable(self, x: Array) -> str | None:
        """None for a plain array whose data can be read now. Otherwise "traced" or "unsupported"."""

    @abc.abstractmethod
    def to_numpy(self, x: Array) -> Array:
        """A readable array on the host. Dtypes that NumPy lacks become integers with the same bits."""

    @abc.abstractmethod
    def equal(self, ours: Array, theirs: Array) -> bool:
        """Whether two outputs of the same shape and dtype agree as closely as routing promises."""

    def outputs(self, answer: Any, arguments: Arguments) -> dict[str, Array]:
        """The outputs that were asked for, by name. This default is for NumPy's order."""
        _, inverse, counts, _, index, _ = arguments
        wanted = {"values": True, "index": index, "inverse": inverse, "counts": counts}
        names = [name for name in wanted if wanted[name]]
        return dict(zip(names, answer if isinstance(answer, tuple) else [answer], strict=True))

    def describe(self, x: Array) -> tuple[str, tuple[int, ...]]:
        """The dtype's name and the shape, of any input."""
        dtype = getattr(x, "dtype", None)
        return type(x).__name__ if dtype is None else _dtype_text(dtype), tuple(getattr(x, "shape", ()))

    def device(self, x: Array) -> str:
        return "cpu"

    def warm_up(self, op: str, x: Array) -> None:  # noqa: B027
        """Loads what a first call on the readable array `x` would, so that a profile can leave that out."""

    def synchronize(self, x: Array) -> None:  # noqa: B027
        """Waits for the work that is queued on the device of a readable array."""


_dtype_text = functools.lru_cache(256)(str)  # `str` of a NumPy dtype takes several microseconds


def route(library: Library, op: str, x: Array, arguments: Arguments) -> Any:
    """The handler that lets `tuned` answer."""
    answer = library.run_tuned(op, x, arguments)
    return None if type(answer) is str else answer


class Registration(NamedTuple):
    handler: Handler
    libraries: tuple[str, ...]


registrations: list[Registration] = []
on_change: list[Callable[[], None]] = []
"""Called after a registration is added or removed."""
_libraries: list[Library] = []


def add_library(library: Library) -> None:
    """Called by the module that defines it, which is imported once the program has imported the library."""
    with FORK_LOCK:
        try:
            library.set_handlers(_handlers_of(library))
        except RuntimeError as error:  # a version that cannot be patched must not stop the program
            log.warning("uniqbench: calls stay with %s: %s", library.name, error)
        else:
            _libraries.append(library)


def add(registration: Registration) -> None:
    for name in (*registration.libraries, "multiprocessing"):
        if name in _MODULE_FOR:
            _import_after_once(name, f"{__package__}.{_MODULE_FOR[name]}")
    with FORK_LOCK:
        registrations.append(registration)
        try:
            _update()
        except BaseException:
            remove(registration)
            raise


def add_once(registration: Registration) -> None:
    if registration not in registrations:
        add(registration)


def remove(registration: Registration) -> None:
    with FORK_LOCK:
        if registration in registrations:
            registrations.remove(registration)
            _update()


@contextlib.contextmanager
def handling(registration: Registration) -> Iterator[None]:
    """Adds a handler for the block. Blocks may end in any order."""
    add(registration)
    try:
        yield
    finally:
        remove(registration)


def _handlers_of(library: Library) -> tuple[Handler, ...]:
    handlers = [each.handler for each in registrations if library.name in each.libraries]
    return tuple(sorted(handlers, key=lambda handler: getattr(handler, "priority", math.inf)))


def _update() -> None:
    for library in _libraries:
        library.set_handlers(_handlers_of(library))
    for callback in on_change:
        callback()
