"""Runs a script or a module as `__main__`, as Python's own command line would."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import os
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Sequence
from types import ModuleType, TracebackType
from typing import Any

# What `python -m` itself calls. Unlike `runpy.run_module`, it leaves `__main__` and `sys.argv` in place
# afterwards, for the program's threads and exit handlers.
_run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]


def run_module(name: str, arguments: Sequence[str]) -> None:
    with _as_main("-m", arguments):
        _run_as_main(name)


def run_script(script: str, arguments: Sequence[str]) -> None:
    """`script` is a file of source or bytecode, or a folder or zip archive with a `__main__.py`."""
    path = os.path.join(os.getcwd(), script)
    with _as_main(script, arguments) as main:
        if not sys.flags.safe_path:
            del sys.path[0]  # the current folder, which Python put there for the launcher
        if pkgutil.get_importer(path):
            sys.path.insert(0, path)
            _run_as_main("__main__", alter_argv=False)
            return
        if not sys.flags.safe_path:
            sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        if path.endswith(".pyc"):
            loader: Any = importlib.machinery.SourcelessFileLoader("__main__", path)
            code = loader.get_code("__main__")
        else:
            loader = importlib.machinery.SourceFileLoader("__main__", path)
            code = compile(loader.get_data(path), path, "exec", dont_inherit=True)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        exec(code, vars(main))


@contextlib.contextmanager
def _as_main(name: str, arguments: Sequence[str]) -> Iterator[ModuleType]:
    main = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        vars(main).update(__annotations__={})
    # multiprocessing finds the classes that spawned workers send back under the second name.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main
    sys.argv[:] = [name, *arguments]
    try:
        yield main
    except SystemExit:
        raise
    except BaseException:
        _hide_launcher_from_traceback()
        raise


def _hide_launcher_from_traceback() -> None:
    """Python still reports the exception itself, so the exit status is right, after Ctrl-C too."""
    program_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        traceback = _without_our_frames(traceback)
        sys.excepthook = program_hook
        program_hook(kind, error.with_traceback(traceback), traceback)

    sys.excepthook = hook


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Drops the frames that started the program, and those that passed one of its calls on to a library."""
    while traceback and traceback.tb_frame.f_globals is not globals():
        traceback = traceback.tb_next
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        if os.path.dirname(entry.tb_frame.f_code.co_filename) != os.path.dirname(__file__):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback
