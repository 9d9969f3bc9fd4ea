"""Reads a user's own array from a file. Nothing in a file is ever run as code."""

from __future__ import annotations

import bz2
import errno
import gzip
import lzma
import re
import stat
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from uniqbench.impls.contract import Array

from . import columnar, tensors, text
from .options import LoadedArray, ReadOptions, Unreadable, check_fits

__all__ = ["InputError", "ReadOptions", "read_array"]


class InputError(ValueError):
    """A file that cannot serve as input. The message is one line that names the file and the cause."""


class _Format(NamedTuple):
    name: str
    magic: bytes  # a pattern for the file's first bytes
    suffixes: tuple[str, ...]
    read: Callable[[Path, ReadOptions], LoadedArray]
    options: tuple[str, ...] = ()  # the fields of ReadOptions that apply, besides `columns`


def _read_compressed(open_file: Callable[[Path], Any], path: Path, options: ReadOptions) -> LoadedArray:
    with tempfile.TemporaryDirectory(prefix="uniqbench-") as folder:
        unpacked = Path(folder, path.stem)
        with open_file(path) as source, unpacked.open("wb") as target:
            while block := source.read(2**24):
                check_fits(target.tell() + len(block))
                target.write(block)
        array, note = _read(unpacked, options)
        return LoadedArray(array.copy(), note)  # it may be mapped from the temporary file


_open_zstd = partial(pa.input_stream, compression="zstd")
_TEXT_OPTIONS = ("header", "decimal", "encoding", "separator", "skip_rows", "row_labels")
_ALL_OPTIONS = ("key", *_TEXT_OPTIONS)
_FORMATS = (
    _Format(".npy", rb"\x93NUMPY", (".npy",), tensors.read_npy),
    _Format(".npz or .pt", rb"PK\x03\x04|PK\x05\x06", (".npz", ".pt", ".pth"), tensors.read_zip, ("key",)),
    _Format(".pt", rb"\x80.(\x95.{8})?\x8a\x0a", (), tensors.read_torch, ("key",)),  # before torch 1.6
    _Format(".safetensors", rb".{4}\0{4}\{", (".safetensors",), tensors.read_safetensors, ("key",)),
    _Format("MATLAB", rb"MATLAB 5\.0|.{124}(\0\x01IM|\x01\0MI)", (), tensors.read_matlab, ("key",)),
    _Format("Parquet", rb"PAR1", (".parquet", ".pq"), columnar.read_parquet),
    _Format("Feather", rb"ARROW1\0", (".feather", ".arrow"), columnar.read_feather),
    _Format("Arrow stream", rb"\xff{4}..\0\0", (), columnar.read_arrow_stream),
    _Format("Matrix Market", rb"(?i)\W{0,8}%MatrixMarket", (".mtx",), columnar.read_matrix_market),
    _Format("gzip", rb"\x1f\x8b", (), partial(_read_compressed, gzip.open), _ALL_OPTIONS),
    _Format("bzip2", rb"BZh[1-9]", (), partial(_read_compressed, bz2.open), _ALL_OPTIONS),
    _Format("xz", rb"\xfd7zXZ", (), partial(_read_compressed, lzma.open), _ALL_OPTIONS),
    _Format("Zstandard", rb"\x28\xb5\x2f\xfd", (), partial(_read_compressed, _open_zstd), _ALL_OPTIONS),
)
# Formats that are refused by name. The text reader would take parts of some of them for a table.
_UNSUPPORTED = {
    "a pickle": rb"\x80[\x02-\x05]",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02\x05]",
    "a MATLAB 7.3 (HDF5) or Octave text file": rb"MATLAB 7\.3 MAT|# Created by Octave",
    "an R data file": rb"(RDX.\n)?X\n\0",
    "an Excel 97 workbook": rb"\xd0\xcf\x11\xe0",
    "an SQLite database": rb"SQLite format 3\0",
    "an ORC or Avro file": rb"ORC[\0-\x08\x11]|ORC\n[\0-\x1f]|Obj\x01",
    "a tar or 7z archive": rb".{257}ustar[\0 ]|7z\xbc\xaf",
    "a PNG, JPEG or TIFF image": rb"\x89PNG|\xff\xd8\xff|II\*\0|MM\0\*",
    "a PLY mesh": rb"(\xef\xbb\xbf)?ply\s+(format|comment)",
    "an OFF, OBJ or STL mesh": rb"[CN]?OFF\s+[#\d]|(.*\n)?v( +[-.\de]+){3}\s+v |solid.*facet normal",
    "a VTK, Gmsh, PCD or LAS file": rb"# vtk DataFile|\$MeshFormat|# \.PCD|LASF.{0,20}\0",
    "a Pajek or DIMACS graph": rb"(?i)(.*\n)?(\*vertices +\d|p (edge|sp|cnf) \d)",
    "JSON or XML": rb'\s*(\{\s*"|\[\s*([\[{"]|-?[\d.]+\s*,)|<\?xml)',
}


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
    for option in _ALL_OPTIONS:
        if getattr(options, option) and option not in kind.options:
            raise Unreadable(f"--{option.replace('_', '-')} does not apply to a {kind.name} file")
    try:
        return kind.read(path, options)
    except MemoryError as error:
        raise Unreadable("too large: memory ran out") from error
    except Exception as error:  # on damaged bytes, these libraries raise errors of almost any type
        system_error = getattr(error, "errno", 0) in (errno.EIO, errno.ENOMEM, errno.ENOSPC)
        if system_error or isinstance(error, Unreadable):
            raise
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise Unreadable(f"truncated or damaged {kind.name} file ({detail})") from error


def _format_of(path: Path) -> _Format:
    """The content decides. The extension only keeps a damaged file from being read as text."""
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):
        raise Unreadable("is a directory" if stat.S_ISDIR(mode) else "is a pipe or device; save it to a file")
    with path.open("rb") as file:
        start = file.read(1024)
    if not start:
        raise Unreadable("empty file")
    if start.startswith(b"version https://git-lfs"):
        raise Unreadable("a Git LFS pointer, not the data; run git lfs pull")
    for kind in _FORMATS:
        if re.match(kind.magic, start, re.DOTALL):
            return kind
    if any(path.suffix.lower() in kind.suffixes for kind in _FORMATS):
        raise Unreadable(f"not a {path.suffix} file, or a truncated one")
    for name, magic in _UNSUPPORTED.items():
        if re.match(magic, start, re.DOTALL):
            raise Unreadable(f"{name}, which is never loaded; save the array as .npy or CSV")
    return _Format("text", b"", (), text.read, _TEXT_OPTIONS)
