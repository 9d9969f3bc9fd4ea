"""The caller's handles on a fork server and on the fresh processes that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterable
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any

from ..failure import Failure
from ..supervisor import DEFAULT_ENVIRONMENT, last_words
from .sides import Side, SideError

_IMPORT_TIMEOUT = 300  # seconds; a framework on a cold network disk


class Server:
    """Starts importing at once. It ends, with its children, when its socket closes: also if we are killed."""

    def __init__(self, python: str, modules: Iterable[str]) -> None:
        self._python = python
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_IMPORT_TIMEOUT)
        with theirs:
            self._process = subprocess.Popen(
                [python, str(Path(__file__).with_name("server.py")), str(theirs.fileno()), *modules],
                env=DEFAULT_ENVIRONMENT | dict(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=(theirs.fileno(),),
                start_new_session=True,
            )

    def ask(self, request: str, *descriptors: int) -> int:
        try:
            socket.send_fds(self._control, [request.encode()], descriptors)
            return int(self._control.recv(32))
        except (OSError, ValueError):
            cause = last_words(self._stop(), _tail(self._log))
            raise SideError(f"{self._python} cannot run a side: {cause}") from None

    def _stop(self) -> int:
        self._control.close()
        try:
            return self._process.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            return self._process.wait()

    def close(self) -> None:
        self._stop()
        self._log.close()


class Process:
    """One fresh process of one side. Requests are the methods of `runner.Runner`."""

    def __init__(self, server: Server, side: Side, timeout: float) -> None:
        self._server, self._timeout = server, timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._connection, theirs = Pipe()
        with theirs:
            self._pid: int | None = server.ask("fork", theirs.fileno(), self._log.fileno())
        self._connection.send(vars(side))

    def send(self, request: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # `receive` says what became of it
            self._connection.send((request, arguments))

    def receive(self) -> Any:
        try:
            if not self._connection.poll(self._timeout):
                raise Failure("timed out", f"no answer within {self._timeout:g} s")
            status, value = self._connection.recv()
        except (EOFError, OSError):
            raise Failure("crashed", last_words(self._stop(), _tail(self._log))) from None
        if status != "ok":
            raise Failure(status, value)
        return value

    def ask(self, request: str, *arguments: Any) -> Any:
        self.send(request, *arguments)
        return self.receive()

    def _stop(self) -> int | None:
        pid, self._pid = self._pid, None
        return None if pid is None else self._server.ask(str(pid))

    def dismiss(self) -> None:
        """Lets it start to end, without waiting."""
        self._connection.close()

    def close(self) -> None:
        with self._log, self._connection, contextlib.suppress(SideError):
            self._stop()


def _tail(log: IO[bytes]) -> str:
    start = max(0, os.fstat(log.fileno()).st_size - 2**16)
    return os.pread(log.fileno(), 2**16, start).decode(errors="replace")
