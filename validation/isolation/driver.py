"""The process that runs the pool's tasks: `python -m uniqbench.validation.isolation.driver FD`."""

from __future__ import annotations

import contextlib
import sys
import traceback
from multiprocessing.connection import Connection

from .sandbox import Cancelled


def serve(pool: Connection) -> None:
    """A task is a generator function, which is given the connection so that its sandbox can watch it."""
    while True:
        request = pool.recv()
        if request is None:  # cancels a task that had already ended
            continue
        task, arguments = request
        try:
            with contextlib.suppress(Cancelled):
                for event in task(pool, *arguments):
                    pool.send(("event", event))
        except Exception:
            pool.send(("error", traceback.format_exc()))
        else:
            pool.send(("done", None))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, OSError):
        serve(Connection(int(sys.argv[1])))
