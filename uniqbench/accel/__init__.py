"""Runs an unchanged program's calls of `unique` on `tuned`: NumPy's, CuPy's and torch's.

_intercept   the handlers that are active, and `Library`, which gives them one library's calls
_numpy       the `Library` of NumPy. `_cupy` has CuPy's, and `uniqbench.torch._routing` has torch's
_profile     the handler behind `--profile` and `--verify`; `_report` prints what it gathered
_recording   the handler behind `--record`; it shares its `_counters` with workers
_sites       finds the line that made a call
_workers     carries the handlers into worker processes
_launcher    the command line; `_program` runs the program as Python itself would

Apart from NumPy, and the library whose calls it routes, this package imports only the standard library.
"""

from __future__ import annotations

from . import _intercept

__all__ = ["install", "uninstall"]

_ROUTING = _intercept.Registration(_intercept.route, _intercept.ALL_LIBRARIES)


def install() -> None:
    """From now on, `tuned` answers `unique` in NumPy, CuPy and torch, in all threads and in new workers.

    It imports none of them, and works before or after they are imported. A second call does nothing.
    """
    _intercept.add_once(_ROUTING)


def uninstall() -> None:
    """Undoes `install`, in this process and for workers that start later."""
    _intercept.remove(_ROUTING)


def load_ipython_extension(shell: object) -> None:
    install()


def unload_ipython_extension(shell: object) -> None:
    uninstall()
