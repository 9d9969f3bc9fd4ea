"""Lets asv measure any commit with the packages already installed. asv.conf.json loads this module."""

from __future__ import annotations

import atexit
import os

from asv import machine, util

from .benchmarks.asv_support import environment, selection, service
from .benchmarks.timing.manager import WorkerManager


def setup() -> None:
    """Called by asv: names the machine without asking, and starts the service that measures."""
    facts = environment.machine_facts()
    machine.Machine.hardcoded_machine_name = facts["machine"]
    # Leaves ~/.asv-machine.json, which the user's other projects share, alone.
    machine.MachineCollection.load = staticmethod(lambda name, _path=None: facts | {"machine": name})
    machine.MachineCollection.save = staticmethod(lambda *_, **__: None)
    # With --parallel, asv would build in other processes, and the service would have to build again.
    util.get_multiprocessing = lambda parallel: (1, None)
    selection.install()
    manager = WorkerManager()
    atexit.register(manager.close)
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(manager.scratch / "jax"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    service.Service(manager).start()
