"""The fork server's own process: `python -P server.py SOCKET SET-UP`, where SET-UP is JSON.

It runs as a script under any interpreter that has NumPy, and never touches a device or a candidate's code.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import importlib.util
import json
import os
import resource
import signal
import socket
import sys
import traceback
from multiprocessing.connection import Connection
from typing import Any

_PR_SET_PDEATHSIG = 1


def serve(control: socket.socket) -> None:
    """A request is `fork`, with a connection and a log, or the pid of a child to end. A reply is a number."""
    children = set()
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(control, 32, 2)
            if not request:  # the parent closed the socket, or was killed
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
        with contextlib.suppress(OSError):  # the child does the same, in case it runs first
            os.setpgid(pid, pid)
        os.close(connection)
        os.close(log)
        return pid
    try:
        control.close()
        os.setpgid(0, 0)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.set_inheritable(connection, False)
        os.dup2(log, 1)
        os.dup2(log, 2)
        faulthandler.enable(log, all_threads=False)
        faulthandler.register(signal.SIGUSR1, log, all_threads=False)
        _answer(Connection(connection))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _answer(connection: Connection) -> None:
    while True:
        function, arguments = connection.recv()
        try:
            reply = True, function(*arguments)
        except Exception:
            reply = False, traceback.format_exc(-3)
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        connection.send(reply)


def _end(pid: int) -> int:
    """Kills a child and its process group. Returns its exit status, negative for a signal."""
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _import_harness() -> None:
    """By its location: its parent folder on `sys.path` could hide this interpreter's own packages."""
    package = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    spec = importlib.util.spec_from_file_location("uniqbench", os.path.join(package, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["uniqbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["uniqbench"])


def _cuda_started() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)  # it fails before cuInit


def _prepare(setup: dict[str, Any]) -> None:
    sys.path[:] = dict.fromkeys([*setup["path"], *sys.path])
    importlib.import_module("numpy")
    _import_harness()
    for name in setup["preload"]:
        with contextlib.suppress(Exception):  # the child that needs it will report the error
            importlib.import_module(name)
        # CUDA does not survive a fork, so start again and leave this import to each child.
        if _cuda_started():
            setup["preload"].remove(name)
            os.execv(sys.executable, [sys.executable, "-P", *sys.argv[:2], json.dumps(setup)])
    gc.freeze()  # or each child's first collection copies every page


if __name__ == "__main__":
    _prepare(json.loads(sys.argv[2]))
    serve(socket.socket(fileno=int(sys.argv[1])))
