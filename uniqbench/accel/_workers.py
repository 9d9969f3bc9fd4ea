"""What a program's worker processes need in order to join its routing and recording."""

from __future__ import annotations

import abc
import multiprocessing
import pickle
from collections.abc import Callable
from typing import Any

_KEY = "uniqbench"


# A worker may run under an interpreter that lacks uniqbench, so only the standard library may be needed to
# get as far as the `try`. pickle can call `eval` but not run statements, hence the two layers.
_RUN_CALL = """
import pickle
try:
    payload = pickle.loads(call)()
except ImportError:
    payload = None
"""
_EVALUATE = "exec(source, globals()) or payload"


class Payload(abc.ABC):
    """Unpickling it runs `call()`'s function. That returns the payload for the worker's own workers."""

    @abc.abstractmethod
    def call(self) -> Callable[[], Payload]: ...

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return eval, (_EVALUATE, {"source": _RUN_CALL, "call": pickle.dumps(self.call())})


def pass_on(payload: Payload | None) -> None:
    """Workers that are spawned, by multiprocessing, its fork server or loky, unpickle `payload` first.

    Each `Process` takes a copy of its parent's private `_config`, as it does for the authentication key.
    """
    config = getattr(multiprocessing.current_process(), "_config", {})
    if payload is None:
        config.pop(_KEY, None)
    else:
        config[_KEY] = payload


def running() -> set[int | None]:
    return {child.pid for child in multiprocessing.active_children()}
