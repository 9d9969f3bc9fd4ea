"""Runs a build command in a copy of a repository, with a Python environment of its own."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urlparse

from . import git
from .loaded import installed_name

GIT_TRACE = "git.log"
"""This file appears beside the copy if its build runs git."""

_DESCRIBE_INTERPRETER = """
import glob, importlib.util, json, os, sys, sysconfig
stdlib = sysconfig.get_path("stdlib")
paths = [path for path in sys.path if path != stdlib and os.path.basename(path) != "lib-dynload"]
bundled = os.path.join(stdlib, "ensurepip", "_bundled")
wheels = glob.glob(os.path.join(sysconfig.get_config_var("WHEEL_PKG_DIR") or bundled, "pip-*.whl"))
has_pip = importlib.util.find_spec("pip") is not None
print("\\n" + json.dumps([paths + ([] if has_pip else wheels), has_pip or bool(wheels)]))
"""
"""Prints the import path, and whether pip is on it. Without a pip of its own, it borrows ensurepip's.

The standard library is left out: pip's build isolation would remove it with the other borrowed folders.
"""
_WITH_WATCHDOG = 'exec 3<&0 </dev/null; (read -r line <&3; kill -KILL 0) & sh -c "$1" 3<&-'
"""Runs a command, and kills its process group once standard input closes, as when uniqbench is killed."""


class BuildError(ValueError):
    """A build command failed. `log` is the end of what it printed."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(f"{message}\n{log[-2000:]}".strip())
        self.reason, self.log = message, log


class Build(NamedTuple):
    command: str
    """For the shell."""
    python: str
    """What `python` and `pip` stand for in it. They install into the export, never into this interpreter."""
    folder: str = "."
    """Where it runs, from the top of the repository."""


def packages_of(folder: Path | str) -> Path | None:
    """Where an export's build installed its packages."""
    return next(Path(folder).glob("env/lib/python*/site-packages"), None)


def run(build: Build, folder: Path, root: Path | None, remarks: Sequence[str] = ()) -> None:
    """Builds `folder/tree`, a copy of `root`. If that fails, `remarks` end the BuildError's log."""
    env, tree = folder / "env", folder / "tree"
    borrowed = _make_environment(build.python, folder, root)
    tools = (env / "bin", Path(build.python).parent, Path(sys.executable).parent, os.environ.get("PATH", ""))
    where = tree / build.folder if (tree / build.folder).is_dir() else tree
    variables = {
        "PATH": os.pathsep.join(map(str, tools)),
        "PWD": str(where),
        "VIRTUAL_ENV": str(env),
        "UV_PROJECT_ENVIRONMENT": str(env),
        "TORCH_EXTENSIONS_DIR": str(env / "torch_extensions"),
        "GIT_CEILING_DIRECTORIES": str(folder),
        "GIT_TRACE": str(folder / GIT_TRACE),
    }
    with (folder / "build.log").open("w+", errors="replace") as log:
        if status := _run_shell(build.command, where, git.environment() | variables, log):
            log.seek(0)
            text = log.read().replace(f"{tree}/", "")[-(2**14) :] + "\n".join(remarks)
            raise BuildError(f"`{build.command}` exited with status {status}", text)
    borrowed.unlink(missing_ok=True)  # the process that loads the build has those packages already


def _run_shell(command: str, folder: Path, variables: Mapping[str, str], log: IO[str]) -> int:
    """Returns the exit status. No process that the command started outlives the call."""
    import psutil  # not at the top: a child's interpreter may have only NumPy

    with subprocess.Popen(
        ["/bin/sh", "-c", _WITH_WATCHDOG, "sh", command],
        cwd=folder,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,
    ) as shell:
        try:
            return shell.wait()
        except BaseException:  # ninja gives each job a process group, which the watchdog would miss
            with contextlib.suppress(psutil.Error):
                for process in psutil.Process(shell.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
            raise


def _make_environment(python: str, folder: Path, root: Path | None) -> Path:
    """Makes `folder/env`, and returns the .pth file through which it sees the interpreter's packages."""
    env = folder / "env"
    for arguments in (("-m", "venv", "--without-pip", str(env)), ("-c", _DESCRIBE_INTERPRETER)):
        done = subprocess.run([python, "-P", *arguments], capture_output=True, text=True, check=False)
        if done.returncode:
            raise BuildError(f"{python} cannot make a virtual environment", done.stdout + done.stderr)
    paths, has_pip = json.loads(done.stdout.splitlines()[-1])
    pip = "uv pip" if not has_pip and shutil.which("uv") else '"${0%/*}/python" -m pip'
    for name in ("pip", "pip3"):
        (env / "bin" / name).write_text(f'#!/bin/sh\nexec {pip} "$@"\n')
        (env / "bin" / name).chmod(0o755)

    def redirected(path: str) -> str:
        place = Path(path).resolve()
        if root and place.is_relative_to(root) and installed_name(f"{place}/") is None and place.is_dir():
            return str(folder / "tree" / place.relative_to(root))
        return path

    # .pth files are read in order of their names, and what the build installs must come first.
    borrowed = Path(packages_of(folder) or env, "~borrowed.pth")
    borrowed.write_text("\n".join([*map(redirected, paths), *_editable_hooks(paths, root)]))
    return borrowed


def _editable_hooks(paths: list[str], root: Path | None) -> Iterator[str]:
    """The import lines in the .pth files of editable packages, except those of the working tree's own."""
    for package in importlib.metadata.distributions(path=paths):
        origin = json.loads(package.read_text("direct_url.json") or "{}")
        source = Path(unquote(urlparse(origin.get("url", "")).path)).resolve()
        if origin.get("dir_info", {}).get("editable") and not (root and source.is_relative_to(root)):
            for file in package.files or ():
                if file.suffix == ".pth":
                    yield from (line for line in file.read_text().splitlines() if line.startswith("import "))
