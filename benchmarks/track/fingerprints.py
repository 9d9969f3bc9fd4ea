"""What a result depends on besides a point's own code: the environment variables, and files elsewhere."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from uniqbench.harness import loaded, revisions

Stamps = dict[str, list[int] | None]
"""By path: a file's size and the time of its last change, or None if it is gone."""

_SESSION_VARIABLES = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|DISPLAY|STY|GPG_TTY"
    r"|(DBUS|ITERM|KITTY|SSH|TERM|TMUX|VSCODE|XDG_SESSION).*"
)
"""These differ from one terminal to the next. Any other variable may steer a compiler or a library."""


def environment() -> str:
    """One digest of all the variables, since their values may be secret."""
    variables = sorted(item for item in os.environ.items() if not _SESSION_VARIABLES.fullmatch(item[0]))
    return hashlib.sha256(ascii(variables).encode()).hexdigest()


def stamps_of_process() -> Stamps:
    """In a child: its interpreter, all that it has loaded, and the folders that pip installs into."""
    package_folders = [folder for folder in sys.path if loaded.installed_name(f"{folder}/") == ""]
    return stamps([sys.executable, *loaded.all_files(), *package_folders])


def stamps(files: Iterable[str]) -> Stamps:
    """Exported and built files are left out, since each run makes them again."""
    exports = f"{revisions.exports_folder()}/"
    return {file: _stamp(file) for file in files if not file.startswith(exports)}


def changed_file(earlier: Stamps) -> str | None:
    return next((file for file, stamp in earlier.items() if _stamp(file) != stamp), None)


def _stamp(file: str) -> list[int] | None:
    try:
        status = Path(file).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]
