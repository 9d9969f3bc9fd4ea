"""Carries the active handlers into spawned workers. Imported once multiprocessing is."""

from __future__ import annotations

import functools
import multiprocessing
import pickle
from collections.abc import Callable
from typing import Any

from . import _intercept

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


class _Payload:
    """Unpickled in a spawned worker, it adds the parent's current handlers, as a fork would."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        call = functools.partial(_join, tuple(_intercept.registrations))
        return eval, (_EVALUATE, {"source": _RUN_CALL, "call": pickle.dumps(call)})


def _join(registrations: tuple[_intercept.Registration, ...]) -> _Payload:
    """Runs in the worker, and returns the payload for that worker's own workers."""
    for registration in registrations:
        _intercept.add_once(registration)
    return _Payload()


def _update_payload() -> None:
    """Workers that are spawned, by multiprocessing, its fork server or loky, unpickle the payload first.

    Each `Process` takes a copy of its parent's private `_config`, as it does for the authentication key.
    """
    config = getattr(multiprocessing.current_process(), "_config", {})
    if _intercept.registrations:
        config[_KEY] = _Payload()
    else:
        config.pop(_KEY, None)


def running() -> set[int | None]:
    return {child.pid for child in multiprocessing.active_children()}


_intercept.on_change.append(_update_payload)
_update_payload()
