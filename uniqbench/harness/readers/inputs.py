"""Reads a user's own array from a file. Nothing in a file is ever run as code."""

from __future__ import annotations

import errno
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from uniqbench.impls.contract import Array

from . import parquet, tensors, text
from .options import LoadedArray, ReadOptions, Unreadable

__all__ = ["InputError", "ReadOptions", "read_array"]


class InputError(ValueError):
    """A file that cannot serve as input. The message is one line that names the file and the cause."""


class _Format(NamedTuple):
    name: str
    magic: bytes  # a pattern for the file's first bytes
    suffixes: tuple[str, ...]
    read: Callable[[Path, ReadOptions], LoadedArray]
    options: tuple[str, ...] = ()  # the fields of a options that it takes, besides `columns`


_TEXT = _Format("text", b"", (), text.read, ("header", "decimal", "encoding"))
_BINARY = (
    _Format(".npy", rb"\x93NUMPY", (".npy",), tensors.read_npy),
    _Format(".npz or .pt", rb"PK\x03\x04|PK\x05\x06", (".npz", ".pt", ".pth"), tensors.read_zip, ("key",)),
    _Format(".pt", rb"\x80.(\x95.{8})?\x8a\x0a", (), tensors.read_torch, ("key",)),  # before torch 1.6
    _Format("Parquet", rb"PAR1", (".parquet", ".pq"), parquet.read),
    _Format(".safetensors", rb".{4}\0{4}\{", (".safetensors",), tensors.read_safetensors, ("key",)),
)


def read_array(
    path: str | Path, options: ReadOptions | None = None, say: Callable[[str], object] = str
) -> Array:
    """The numeric array in a file, or the part that `options` names. It may be mapped, and read-only.

    If anything in the file was skipped, `say` gets one line that lists it.
    """
    try:
        array, note = _read(Path(path), options or ReadOptions())
    except (Unreadable, OSError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(" ".join(f"{path}: {cause}".splitlines())) from error
    if note:
        say(f"{path}: {note}")
    return array


def _read(path: Path, options: ReadOptions) -> LoadedArray:
    kind = _format_of(path)
    for option in ("key", *_TEXT.options):
        if getattr(options, option) and option not in kind.options:
            raise Unreadable(f"--{option} does not apply to a {kind.name} file")
    try:
        return kind.read(path, options)
    except MemoryError as error:
        raise Unreadable("too large: memory ran out") from error
    except Exception as error:  # on damaged bytes, these libraries raise errors of almost any type
        if isinstance(error, Unreadable) or getattr(error, "errno", 0) in (errno.EIO, errno.ENOMEM):
            raise
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise Unreadable(f"truncated or damaged {kind.name} file ({detail})") from error


def _format_of(path: Path) -> _Format:
    """The content decides. The extension only keeps a damaged binary file from being read as text."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise Unreadable("is a directory" if stat.S_ISDIR(mode) else "is a pipe or device; save it to a file")
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise Unreadable("empty file")
    if start.startswith(b"version https://git-lfs"):
        raise Unreadable("a Git LFS pointer, not the data; run git lfs pull")
    for kind in _BINARY:
        if re.match(kind.magic, start, re.DOTALL):
            return kind
    if any(path.suffix.lower() in kind.suffixes for kind in _BINARY):
        raise Unreadable(f"not a {path.suffix} file, or a truncated one")
    if re.match(rb"\x80[\x02-\x05]", start):
        raise Unreadable("a pickle, which is never loaded; write the array with numpy.save")
    return _TEXT
