"""asv's view of this machine and this Python. It overrides private methods, so asv's version is pinned."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from asv import environment, util
from asv.console import log

from uniqbench.harness import candidates, git
from uniqbench.harness.builds import BuildError
from uniqbench.harness.machine import INSTALLED_ROOT, describe, slug

from .benchmark import BUILD_VARIABLE

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_NAMED_LIBRARIES = ("numpy", "torch", "numba", "cupy", "jax")


def machine_facts() -> dict[str, str]:
    hardware = describe()["hardware"]
    return {
        "machine": slug(hardware),
        "os": hardware["system"],
        "cpu": hardware["cpu"],
        "num_cpu": str(hardware["threads"]),
        "ram": str(hardware["memory_bytes"]),
    } | {key: hardware[key] for key in ("isa", "gpu", "driver") if hardware[key]}


def library_versions() -> dict[str, str]:
    """Those that an environment is named after."""
    versions = describe()["versions"]
    return {name: versions[name] for name in _NAMED_LIBRARIES if name in versions}


class CurrentPython(environment.Environment):
    """The Python that runs asv, with its packages. Each commit is exported and built once in a run."""

    tool_name = "borrowed"

    def __init__(self, conf: Any, python: str, requirements: dict[str, str], tagged_env_vars: Any) -> None:
        if python != PYTHON or requirements:
            raise environment.EnvironmentUnavailable(
                f"this environment has only the Python ({PYTHON}) and the packages that asv itself runs with"
            )
        self._requirements = library_versions()
        super().__init__(conf, python, self._requirements, tagged_env_vars)
        commands = conf.build_command or ()
        self._build = commands if isinstance(commands, str) else " && ".join(commands)
        self._global_env_vars[BUILD_VARIABLE] = self._build

    def check_presence(self) -> bool:
        return os.path.isdir(self._path)

    def _setup(self) -> None:
        os.makedirs(self._path)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        self._set_installed_commit_hash(None)
        root = Path(repo._path).resolve()
        try:
            candidates.export(
                root, commit_hash, self._build, ours=not self._build and candidates.is_checkout(root)
            )
        except (BuildError, git.GitError) as error:
            log.error(f"Cannot build {commit_hash[:8]}: {error}")
            # On this error asv marks the commit as failed and goes on, but it prints nothing.
            raise util.ProcessError([self._build or "build"], 1, "", str(error)) from None
        self._set_installed_commit_hash(commit_hash)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        self._set_commit_hash(self.installed_commit_hash)
        path = [entry for entry in sys.path if entry] + [str(INSTALLED_ROOT)]
        variables = {**kwargs.get("env", os.environ), **self._global_env_vars}
        kwargs["env"] = variables | {"ASV_PYTHONPATH": os.pathsep.join(path)}
        kwargs["timeout"] = kwargs.get("timeout") or self._install_timeout
        return util.check_output([sys.executable, *args], **kwargs)
