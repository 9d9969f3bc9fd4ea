"""Runs in a child: finds the files that a candidate has loaded, and their digests."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from uniqbench.impls.loading import search_path

_PACKAGE = Path(__file__).parents[1]
_IMPLEMENTATIONS = tuple(
    f"{(_PACKAGE / 'impls' / name).resolve()}/" for name in ("tuned", "libraries", "baselines")
)
HARNESS = tuple(
    f"{(_PACKAGE / name).resolve()}/" for name in ("", "impls", "validation", "benchmarks", "reports")
)
"""The folders of uniqbench's own code."""
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(os.__file__)) + "/"
_SITE_FOLDERS = ("site-packages", "dist-packages")
_FRAMEWORKS = ("numpy", "torch", "cupy", "cupy_backends", "cupyx", "nvidia", "triton", "ml_dtypes", "psutil")
"""The harness loads these too, and they are large, so a result names their versions, not their files."""
_COMPILER_CACHE = re.compile(r"/[A-Z2-7]{52}/[^/]+$|/[0-9a-f]{40}\.cubin$|/torchinductor_[^/]*/")
"""The files in the caches of Triton, CuPy and `torch.compile`. Each is made from source that is listed, and
whether a run reads it depends on the runs before."""

_read: set[str] = set()
_digests: dict[str, str] = {}


@functools.cache
def watch_reads() -> None:
    """From now on, also note the files that Python code reads or runs. Not for a process that takes times."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            _read.add(os.path.abspath(getattr(arguments[0], "co_filename", "")))
        elif event == "subprocess.Popen" or (event == "open" and arguments[2] & os.O_ACCMODE == os.O_RDONLY):
            with contextlib.suppress(TypeError):  # a descriptor
                _read.add(os.path.abspath(os.fsdecode(arguments[0])))

    sys.addaudithook(note)


@functools.cache
def real_path(file: str) -> str:
    """`os.path.realpath`, made quick for the thousands of modules that a framework has."""
    folder, name = os.path.split(file)
    if name in ("", ".", "..") or os.path.islink(file):
        return os.path.realpath(file)
    return os.path.join(real_path(folder), name)


def modules() -> dict[str, str]:
    """The file of each module, by its name."""
    files = {name: search_path.file_of(module) for name, module in list(sys.modules.items())}
    return {name: real_path(file) for name, file in files.items() if file}


def shared_libraries() -> set[str]:
    """Known on Linux only."""
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = (line.rstrip("\n").split(maxsplit=5) for line in maps)
        return {row[5] for row in rows if "x" in row[1] and row[-1][0] == "/"}
    return set()


def read_files() -> set[str]:
    """Those that `watch_reads` has seen, without bytecode, packages' metadata and the system's own."""
    return {
        real_path(file)
        for file in _read.copy()
        if not file.startswith(("/proc/", "/sys/", "/dev/", "/etc/"))
        and not any(part in file for part in ("/__pycache__/", ".dist-info/", ".egg-info/"))
        and not file.endswith(".pyc")  # PYTHONPYCACHEPREFIX moves them out of __pycache__
        and os.path.isfile(file)
    }


def all_files() -> set[str]:
    files = {*modules().values(), *shared_libraries(), *read_files()}
    return {file for file in files if not _COMPILER_CACHE.search(file)}


def installed_name(file: str) -> str | None:
    """The path below site-packages, if it lies there."""
    return next((file.rpartition(f"/{site}/")[2] for site in _SITE_FOLDERS if f"/{site}/" in file), None)


def is_implementation(file: str) -> bool:
    return file.startswith(_IMPLEMENTATIONS)


def is_background(file: str) -> bool:
    """Whether it belongs to the harness, the standard library or one of the frameworks."""
    if file.startswith(HARNESS):
        return True
    if name := installed_name(file):
        return name.partition("/")[0].removesuffix(".libs") in _FRAMEWORKS
    return file.startswith(_STANDARD_LIBRARY)


def digests(files: Iterable[str], top: Path) -> dict[str, str]:
    """Each file's SHA-256 when this process first asked. See `formats.documents.Files` for the names."""
    found = {}
    for file in files:
        with contextlib.suppress(OSError):
            if file not in _digests:
                _digests[file] = digest(Path(file))
            found[_stored_name(file, top)] = _digests[file]
    return dict(sorted(found.items()))


def digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _stored_name(file: str, top: Path) -> str:
    if name := installed_name(file):
        return f"site-packages/{name}"
    if is_implementation(file):
        return f"uniqbench/impls/{file.rpartition('/impls/')[2]}"
    if Path(file).is_relative_to(top):
        return str(Path(file).relative_to(top))
    if Path(file).is_relative_to(top.with_name("env")):  # compiled on import, beside an exported revision
        return os.path.relpath(file, top)
    return f"~/{Path(file).relative_to(Path.home())}" if Path(file).is_relative_to(Path.home()) else file
