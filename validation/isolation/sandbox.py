"""A child process that runs functions on request, and may die or hang doing so."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import psutil

T = TypeVar("T")

_LONGEST_COMPILE = 900.0
_PR_SET_PDEATHSIG = 1
_COMPILING = re.compile(
    r"numba/core/|llvmlite/|jax/_src/(compiler|interpreters/mlir)|cupy/cuda/compiler|cuda/(compute|core)/"
    r"|triton/(compiler|runtime/build)|torch/_(inductor|dynamo)/|cpp_extension|importlib\._bootstrap"
    r"| in \w*(compile|nvrtc)(?!d)"
)
_OUR_FRAME = re.compile(
    r'  File "(.*/validation/(isolation/|explain/)?\w+\.py|.*/impls/(bare|capabilities)\.py|<frozen runpy>)"'
)
_COMPILERS = re.compile(r"cc1|nvcc|cicc|ptxas|ninja|clang|rustc|gcc|[gc]\+\+|^ld")


class Died(Exception):
    """The sandbox ended. The message says how; `output` is the last that it printed."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


class Hung(Died):
    """The sandbox was ended, having run out of time."""


class Cancelled(Exception):
    """The pool has spoken, or gone away."""


class Sandbox:
    """Starts on the first call, and again on the call after its end."""

    def __init__(self, pool: Connection, environment: Mapping[str, str]) -> None:
        import fcntl

        self._pool, self._environment = pool, environment
        self._pid: int | None = None
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        fcntl.fcntl(self._log, fcntl.F_SETFL, os.O_APPEND)  # so that emptying it rewinds the child too
        self._probed = 0
        self.printed = 0
        """Bytes that calls which returned have written to stdout and stderr."""

    @property
    def running(self) -> bool:
        return self._pid is not None

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T:
        if self._pid is None:
            self._start()
        self._probed = 0
        try:
            self._connection.send((function, arguments))
            self._await_reply(timeout)
            succeeded, reply = self._connection.recv()
        except (EOFError, OSError):
            raise Died(self._cause_of_death(), self._drain()) from None
        if size := os.fstat(self._log.fileno()).st_size:
            self.printed += size - self._probed
            self._log.truncate(0)
        if not succeeded:
            raise Died("it left its process unable to go on", reply)
        return reply

    def _await_reply(self, timeout: float) -> None:
        """Time spent compiling does not count."""
        step, spent, start = min(timeout / 4, 1.0), 0.0, time.monotonic()
        while not (ready := wait([self._connection, self._pool], step)):
            if psutil.Process(self._pid).status() == psutil.STATUS_ZOMBIE:  # its children keep the pipe open
                raise EOFError
            spent += step
            if spent >= timeout / 2:
                stack = self._stack()
                if self._compiling(stack) and time.monotonic() - start < _LONGEST_COMPILE:
                    spent = 0.0
                elif spent >= timeout:
                    self.stop()
                    self._drain()
                    raise Hung(f"no answer in {timeout:.3g} s", _tidy(stack))
        if self._pool in ready:
            raise Cancelled

    def _stack(self) -> str:
        assert self._pid is not None
        self.printed += os.fstat(self._log.fileno()).st_size - self._probed
        self._log.truncate(0)
        os.kill(self._pid, signal.SIGUSR1)
        time.sleep(0.03)
        self._probed = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), 2**16, 0).decode(errors="replace")

    def _compiling(self, stack: str) -> bool:
        with contextlib.suppress(psutil.Error):
            if any(_COMPILERS.search(child.name()) for child in psutil.Process(self._pid).children(True)):
                return True
        # Only the innermost frames: a compiled function is called from its compiler's modules too.
        frames = [line for line in stack.splitlines() if line.startswith("  File ")]
        return any(map(_COMPILING.search, frames[:12]))

    def _drain(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), 2**14, max(size - 2**14, 0)).decode(errors="replace")
        self._log.truncate(0)
        return _tidy(text)

    def _cause_of_death(self) -> str:
        status = self.stop()
        if status >= 0:
            return f"the process exited with status {status}"
        return f"the process was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"

    def _start(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                self._connection.close()
                self._pool.close()
                _enter(self._log.fileno(), self._environment)
                _serve(theirs)
            finally:
                os._exit(1)
        with contextlib.suppress(OSError):  # it does the same: whichever of us comes first
            os.setpgid(self._pid, self._pid)
        theirs.close()

    def stop(self) -> int:
        """End the process and whatever it started. Returns its exit status, negative for a signal."""
        if self._pid is None:
            return 0
        pid, self._pid = self._pid, None
        kill_family(pid)
        self._connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def close(self) -> None:
        self.stop()
        self._log.close()


def kill_family(pid: int) -> None:
    """Kill a process of ours that leads its own group: the group, and descendants that have left it."""
    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(pid).children(recursive=True)
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    for process in descendants:
        with contextlib.suppress(psutil.Error):
            process.kill()


def _enter(log: int, environment: Mapping[str, str]) -> None:
    import resource

    os.setpgid(0, 0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ.update(environment)
    os.dup2(log, 1)
    os.dup2(log, 2)
    faulthandler.enable(log, all_threads=False)
    faulthandler.register(signal.SIGUSR1, log, all_threads=False)


def _serve(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            reply = True, function(*arguments)
        except Exception:
            reply = False, traceback.format_exc(-3)
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        connection.send(reply)


def _tidy(output: str) -> str:
    """The last lines, without our own frames or the directories of theirs."""
    lines = [
        line
        for line in output.partition("\nExtension modules")[0].splitlines()
        if line and not _OUR_FRAME.match(line)
    ]
    return "\n".join(re.sub(r'File ".*/', 'File "', line)[:200] for line in lines[-10:])
