"""What a process printed, and how it ended."""

from __future__ import annotations

import fcntl
import os
import re
import signal
import tempfile
import weakref

_HARNESS_FRAME = re.compile(
    r'  File "(.*/(validation/(execute|explain)|benchmarks/timing|harness/process|impls/loading)/\w+\.py'
    r'|.*/(impls/capabilities|harness/importer)\.py|<frozen runpy>)"'
)
_AFTER_PYTHON_STACK = re.compile(r"\n(Extension modules|Current thread's C stack trace)")


class Log:
    """A nameless file that takes a process's stdout and stderr."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)  # so that emptying it rewinds the writer too

    def fileno(self) -> int:
        return self._file.fileno()

    def clear(self) -> int:
        """Returns how many bytes it held."""
        if size := os.fstat(self.fileno()).st_size:
            self._file.truncate(0)
        return size

    def tail(self) -> str:
        start = max(0, os.fstat(self.fileno()).st_size - 2**16)
        return os.pread(self.fileno(), 2**16, start).decode(errors="replace")

    def last_line(self) -> str:
        return self.tail().strip().rpartition("\n")[2][:500]


def ending(status: int) -> str:
    """An exit status in words."""
    if status >= 0:
        return f"the process exited with status {status}"
    return f"the process was killed by {signal.Signals(-status).name} ({signal.strsignal(-status)})"


def excerpt(output: str) -> str:
    """The last lines, without the harness's stack frames or the folders of the others."""
    lines = _AFTER_PYTHON_STACK.split(output)[0].splitlines()
    kept = [line for line in lines if line and not _HARNESS_FRAME.match(line)]
    return "\n".join(re.sub(r'File ".*/', 'File "', line)[:200] for line in kept[-10:])
