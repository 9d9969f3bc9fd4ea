"""Finds the line that made a call, and if that is in a library, the program's own line that led to it."""

from __future__ import annotations

import functools
import glob
import os
import sys
from multiprocessing.process import ORIGINAL_DIR  # type: ignore[attr-defined]
from types import FrameType
from typing import NamedTuple

from ._intercept import ALL_LIBRARIES

# These only pass a call on. Some libraries carry their own copies of the last two.
_FORWARDING_PACKAGES = (*ALL_LIBRARIES, "uniqbench")
_SHIMS = ("array_api_compat", "array_api_extra")
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_MAX_PATH = 120


class Site(NamedTuple):
    function: str
    """What the line called, such as `numpy.setdiff1d`."""
    library_line: str
    """Such as `sklearn/utils/_encode.py:68`. Empty if the program made the call itself."""
    program_line: str
    """Empty if none is on the stack, as in a worker that runs only a library's code."""

    @property
    def shareable(self) -> str:
        """Names none of the user's folders. It has a slash only if the line is in a library."""
        return self.library_line or os.path.basename(self.program_line)[-56:]


def find(library: str, op: str) -> Site:
    """The site of the call that this thread is in."""
    frame: FrameType | None = sys._getframe()
    function, library_line = op, ""
    while frame and _forwards(module := str(frame.f_globals.get("__name__"))):
        if module.startswith(library) and frame.f_code.co_name in vars(sys.modules[library]):
            function = frame.f_code.co_name
        frame = frame.f_back
    while frame:
        path, is_installed = _locate(_file_of(frame))
        if not is_installed:
            return Site(f"{library}.{function}", library_line, f"{path}:{frame.f_lineno}")
        library_line = library_line or f"{path}:{frame.f_lineno}"
        frame = frame.f_back
    return Site(f"{library}.{function}", library_line, "")


def _file_of(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    if file == "<dynamic-code>":  # cloudpickle has sent the function here
        return str(frame.f_globals.get("__file__", file))
    return file


@functools.cache
def _forwards(module: str) -> bool:
    parts = module.split(".")
    return parts[0] in _FORWARDING_PACKAGES or any(shim in parts for shim in _SHIMS)


@functools.cache
def _locate(file: str) -> tuple[str, bool]:
    """The file's path for display, and whether it belongs to an installed package or to Python."""
    if file.startswith(("<frozen ", os.path.dirname(__file__))):
        return file, True
    is_script = file == getattr(sys.modules.get("__main__"), "__file__", None)
    folders = [folder for folder in sys.path if isinstance(folder, str) and _holds_packages(folder)]
    for folder in sorted(folders, key=len, reverse=True):
        if file.startswith(os.path.join(folder, "")) and not is_script:
            path = os.path.relpath(file, folder)
            if not os.path.dirname(path):
                path = os.path.join(os.path.basename(folder), path)
            return path[-_MAX_PATH:], True
    if ORIGINAL_DIR:  # the folder that the program started in, unless it had been deleted
        file = file.removeprefix(os.path.join(ORIGINAL_DIR, ""))
    return file[-_MAX_PATH:], False


@functools.cache
def _holds_packages(folder: str) -> bool:
    if folder == _STANDARD_LIBRARY or folder.endswith(("site-packages", "dist-packages")):
        return True
    return os.path.isabs(folder) and bool(glob.glob("*.dist-info", root_dir=folder))  # pip install --target
