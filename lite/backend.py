"""The build backend of uniqbench-lite.

Each hook runs scikit-build-core on a temporary project: a copy of the sources without the harness's commands,
and the main pyproject.toml with a few changes. The sdist is that project, so it does not need this file.
"""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w
from packaging.requirements import Requirement
from scikit_build_core import build

ROOT = Path(__file__).resolve().parents[1]
FILES = ("CMakeLists.txt", "LICENSE", "README.md", "lite/loader.py", "lite/uniqbench_lite.pth")
# These are in uniqbench/. Of cli/, only `main` is kept, so that `python -m uniqbench` says what to install.
HARNESS_ONLY = ("asv_plugin.py", "benchmarks", "cli", "reports", "testing.py", "validation")

ConfigSettings = dict[str, Any] | None


def _pyproject() -> dict[str, Any]:
    main = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    project, settings = main["project"], main["tool"]["scikit-build"]
    extras = {name: project["optional-dependencies"][name] for name in ("cuda12", "cuda13", "dask")}

    project["name"] = "uniqbench-lite"
    project["description"] = "A faster unique for NumPy, torch, CuPy and Dask, without uniqbench's harness"
    project["dependencies"] = [text for text in project["dependencies"] if Requirement(text).name == "numpy"]
    project["optional-dependencies"] = extras
    del project["scripts"]  # pip would delete the harness's command when this distribution is uninstalled

    # The package gets a folder of its own: see loader.py.
    settings["wheel"]["install-dir"] = "uniqbench_lite"
    settings["wheel"]["packages"] = {
        "uniqbench_lite/uniqbench": "uniqbench",
        "uniqbench_lite/uniqbench/impls": "impls",
    }
    settings["wheel"]["force-include"] = {
        "lite/loader.py": "uniqbench.py",
        "lite/uniqbench_lite.pth": "uniqbench_lite.pth",
    }
    return main


def _copy_sources(target: Path) -> None:
    built = shutil.ignore_patterns("__pycache__", "*.so")

    def left_out(folder: str, names: list[str]) -> set[str]:
        if Path(folder) == ROOT / "uniqbench":
            return {*built(folder, names), *HARNESS_ONLY, "impls"}  # the last is a link to ../impls
        return built(folder, names)

    for folder in ("uniqbench", "impls"):
        shutil.copytree(ROOT / folder, target / folder, ignore=left_out)
    for name in (*FILES, "uniqbench/cli/__init__.py"):
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, target / name)


@contextlib.contextmanager
def _in_temporary_project() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="uniqbench-lite-") as folder, contextlib.chdir(folder):
        _copy_sources(Path(folder))
        Path("pyproject.toml").write_text(tomli_w.dumps(_pyproject()), "utf-8")
        yield


def get_requires_for_build_wheel(config_settings: ConfigSettings = None) -> list[str]:
    with _in_temporary_project():
        return _pyproject()["build-system"]["requires"] + build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str, config_settings: ConfigSettings = None, metadata_directory: str | None = None
) -> str:
    target = Path(wheel_directory).resolve()
    with _in_temporary_project():
        return build.build_wheel(str(target), config_settings)


def build_sdist(sdist_directory: str, config_settings: ConfigSettings = None) -> str:
    target = Path(sdist_directory).resolve()
    with _in_temporary_project():
        return build.build_sdist(str(target), config_settings)
