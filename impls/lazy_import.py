"""Imports on first use, which a fork in another thread cannot cut short.

A child that is forked in the middle of an import inherits the module's lock, held by a thread that the child
does not have. It would hang at its own first call. So a fork waits until these imports have ended.
"""

from __future__ import annotations

import importlib
import logging  # noqa: F401  # see below
import os
import threading
from types import ModuleType

FORK_LOCK = threading.RLock()
"""No other thread forks while this is held."""

# The handler that is registered last runs first. Ours must precede that of logging, which takes a lock that
# the import in progress may need.
os.register_at_fork(
    before=FORK_LOCK.acquire, after_in_parent=FORK_LOCK.release, after_in_child=FORK_LOCK.release
)


def import_module(name: str, package: str | None = None) -> ModuleType:
    with FORK_LOCK:
        return importlib.import_module(name, package)
