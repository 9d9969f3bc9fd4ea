"""The command line of `python -m uniqbench.accel`."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import os
import shlex
import sys
import threading
import time
from collections.abc import Iterable

from . import _intercept, _program, install
from ._intercept import ALL_LIBRARIES, Registration


def main() -> None:
    parser = _parser()
    options = _parse(parser, sys.argv[1:])
    _intercept.log.propagate = False  # the program's own log may go to stdout
    reports = _Reports()
    if options.record is not None:
        try:
            reports.start_recording(options.record)
        except OSError as error:
            parser.error(f"--record: {error}")
    if options.profile or options.verify:
        reports.start_profile(options.profile, options.verify)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile).update(tempdir=None)  # the reports have cached it, and the program may yet set TMPDIR
    atexit.register(reports.finish)  # before any handler of the program, so it runs after them
    install()
    run = _program.run_module if options.module else _program.run_script
    try:
        run(options.program, options.arguments)
    except SystemExit as stop:
        if stop.code not in (None, 0) or not options.verify:
            raise
    if options.verify:
        # An exit handler cannot change the exit status. So take Python's first steps of shutting down now.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        sys.exit(1 if reports.found_difference else 0)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m uniqbench.accel",
        usage="%(prog)s [--profile] [--verify] [--record DIR] (script.py | -m module) [args ...]",
        description="Runs a Python program with its calls of unique in NumPy, CuPy and torch routed to "
        "uniqbench's faster kernels. Arguments after the script or module are the program's.",
        allow_abbrev=False,
    )
    parser.add_argument("--profile", action="store_true", help="end with the call sites, by time")
    parser.add_argument(
        "--verify",
        action="store_true",
        help="also run the library's function, and exit 1 if an answer differs",
    )
    parser.add_argument("--record", metavar="DIR", help="save the inputs, for uniqbench bench --input DIR")
    parser.add_argument("-m", dest="module", metavar="module", help="run a module, as python -m does")
    parser.add_argument("program", nargs="?", metavar="script.py", help="the script to run")
    return parser


def _parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """Parses up to the program's name. argparse would interpret what follows, or drop a `--` from it."""
    end = 0
    while end < len(words) and words[end].startswith("--") and words[end] != "--":
        end += 2 if words[end] == "--record" else 1
    end += 2 if words[end : end + 1] in (["-m"], ["--"]) else 1
    options = parser.parse_args(words[:end])
    options.program, options.arguments = options.module or options.program, words[end:]
    if not options.program:
        parser.error("name a script, or a module after -m")
    if not options.module and not os.access(options.program, os.R_OK):
        cause = "permission denied" if os.path.exists(options.program) else "no such file"
        parser.error(f"cannot open {options.program!r}: {cause}")
    return options


class _Reports:
    """The handlers that the options ask for. Each is imported only then, so that a plain run starts soon."""

    def __init__(self) -> None:
        self.found_difference = False
        self._at_end = contextlib.ExitStack()
        self._process = os.getpid()

    def start_profile(self, show_sites: bool, verify: bool) -> None:
        import shutil
        import tempfile

        from . import _profile, _report

        folder = tempfile.mkdtemp(prefix="uniqbench-")
        profiler, start = _profile.Profiler(folder, verify), time.perf_counter()

        def report() -> None:
            rows = list(profiler.rows())
            self.found_difference = any(kind.difference for kind, _ in rows)
            if show_sites:
                _say(_report.profile(rows, time.perf_counter() - start - profiler.verifying_seconds))
            if verify:
                _say(_report.verification(rows))

        self._at_end.callback(shutil.rmtree, folder, ignore_errors=True)
        self._at_end.callback(report)
        self._at_end.enter_context(_intercept.handling(Registration(profiler, ALL_LIBRARIES)))

    def start_recording(self, folder: str) -> None:
        from ._recording import Recording

        recording = Recording(folder, ALL_LIBRARIES, by_magnitude=True)

        def report() -> None:
            text = f"uniqbench: recorded {len(recording.files)} of the calls"
            if recording.files:
                text += f". To time them: uniqbench bench --input {shlex.quote(folder)}"
            _say([text])

        self._at_end.callback(report)
        self._at_end.enter_context(recording)

    def finish(self) -> None:
        if os.getpid() == self._process:  # a forked child may run the exit handlers too
            self._at_end.close()


def _say(lines: Iterable[str]) -> None:
    """Writes to the process's stderr, wherever the program has pointed `sys.stderr`."""
    for stream in (sys.stdout, sys.stderr):  # so that the report comes last
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    with contextlib.suppress(OSError), open(2, "w", errors="backslashreplace", closefd=False) as stderr:
        stderr.writelines(f"{line}\n" for line in lines)
