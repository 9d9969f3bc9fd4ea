"""Imports the frameworks once, then forks fresh processes: `python server.py FD MODULE...`.

It runs as a script, under any interpreter, and never touches a device or a side's code.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import os
import runpy
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection


def serve(control: socket.socket) -> None:
    """A request is `fork`, with a connection and a log, or the pid of a child to end. A reply is a number."""
    children = set()
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, 32, 2)
            if not request:
                return
            if request == b"fork":
                reply = _fork(control, *descriptors)
                children.add(reply)
            else:
                children.remove(int(request))
                reply = _end(int(request))
            control.sendall(b"%d" % reply)
    finally:
        for pid in children:
            _end(pid)


def _fork(control: socket.socket, connection: int, log: int) -> int:
    if pid := os.fork():
        with contextlib.suppress(OSError):
            os.setpgid(pid, pid)
        os.close(connection)
        os.close(log)
        return pid
    try:
        control.close()
        os.set_inheritable(connection, False)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable()
        _work(Connection(connection))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _work(connection: Connection) -> None:
    side = connection.recv()
    os.chdir(side["folder"])
    imports = runpy.run_path(os.path.join(os.path.dirname(__file__), "imports.py"))
    imports["enter"](side["package"], side["moved"]).serve(connection, side)


def _end(pid: int) -> int:
    """Kills a child and what it started. Returns its exit status, negative for a signal."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _cuda_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)  # it fails before cuInit


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Python 3.11 or newer is needed")
    if os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
        del sys.path[0]
    importlib.import_module("numpy")
    for name in sys.argv[2:]:
        with contextlib.suppress(Exception):  # the side that needs it will say so
            importlib.import_module(name)
        if _cuda_started():  # it would not survive a fork, so each child must import this one itself
            os.execv(sys.executable, [sys.executable, *(word for word in sys.argv if word != name)])
    with contextlib.suppress(Exception):  # Numba leaves half a second of its imports to the first call
        sys.modules["numba.core.registry"].cpu_target.target_context.refresh()
    gc.freeze()  # or each child's first collection copies every page
    serve(socket.socket(fileno=int(sys.argv[1])))
