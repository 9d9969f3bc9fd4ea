"""The parent's handle on a fork server."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from .log import Log, ending

_IMPORT_TIMEOUT = 300  # seconds; a framework on a cold network disk
_DEFAULT_ENVIRONMENT = {
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX takes most of the GPU
    # Left alone, glibc moves these two thresholds as blocks are freed. Whether a call pays for fresh pages
    # then depends on all that the process did before, and identical code can differ by 40%.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),  # where glibc's own adjustment ends
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


class ForkServer:
    """A context manager, safe to share among threads. It starts importing `preload` at once.

    It ends with all its children when it is closed, and also when this process is killed.
    `packages` is a folder whose packages come before the interpreter's own.
    `launcher` is a command that runs the interpreter, such as a sanitizer.
    """

    def __init__(
        self,
        preload: Iterable[str] = (),
        *,
        python: str = sys.executable,
        packages: str | None = None,
        environment: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
    ) -> None:
        # Not the working directory, where a user's own random.py would shadow what the harness imports.
        ours = [path for path in map(os.path.abspath, sys.path) if path != os.getcwd()]
        path = [*filter(None, [packages]), *(ours if python == sys.executable else ())]
        setup = json.dumps({"path": path, "preload": list(dict.fromkeys(preload))})
        self._python, self._log, self._lock = python, Log(), threading.Lock()
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_IMPORT_TIMEOUT)
        script = str(Path(__file__).with_name("server.py"))
        with theirs:
            self._process = subprocess.Popen(
                [*launcher, python, "-P", script, str(theirs.fileno()), setup],
                env={**_DEFAULT_ENVIRONMENT, **os.environ, **(environment or {})},
                stdin=subprocess.DEVNULL,
                stdout=self._log.fileno(),
                stderr=self._log.fileno(),
                pass_fds=(theirs.fileno(),),
                start_new_session=True,
            )

    def __enter__(self) -> ForkServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(self, text: str, *descriptors: int) -> int:
        """See `server.serve`. Raises ChildProcessError once the server is gone."""
        with self._lock:
            try:
                socket.send_fds(self._control, [text.encode()], descriptors)
                return int(self._control.recv(32))
            except (OSError, ValueError):
                cause = f"{ending(self.close())}: {self._log.last_line()}".removesuffix(": ")
                raise ChildProcessError(
                    f"{self._python} stopped serving ({cause}); it must be Python 3.11 or newer, with NumPy"
                ) from None
            except BaseException:  # interrupted: the unread reply would answer the next request
                self.close()
                raise

    def close(self) -> int:
        """Returns the server's exit status."""
        self._control.close()
        try:
            return self._process.wait(2)
        except subprocess.TimeoutExpired:  # still importing
            self._process.kill()
            return self._process.wait()
