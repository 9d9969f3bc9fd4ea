"""This machine: its hardware, versions, free memory and cache folder."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import uniqbench
from uniqbench.impls.availability import has_gpu

from . import git

LIBRARIES = (
    "numpy",
    "torch",
    "cupy",
    "jax",
    "numba",
    "pandas",
    "fastremap",
    "dask",
    "ml_dtypes",
    "polars",
    "pyarrow",
    "onnxruntime",
    "flag_gems",
    "triton",
)
"""Recorded where installed, whether or not a run uses them."""
CACHE_VARIABLE = "UNIQBENCH_CACHE"
INSTALLED_ROOT = Path(uniqbench.__file__).resolve().parents[1]
"""The folder that holds the running copy of uniqbench: a checkout, or site-packages."""

_FILLER = re.compile(r"\((R|TM)\)|\b(CPU|Processor|NVIDIA|\d+-Core)\b|@.*", re.IGNORECASE)
_VECTORS = {"avx512f": "AVX-512", "avx2": "AVX2", "sse4_2": "SSE4.2", "sve": "SVE", "asimd": "NEON"}
_DISTRIBUTIONS = {"cupy": ("cupy-cuda13x", "cupy-cuda12x", "cupy")}


def describe() -> dict[str, Any]:
    """Where a result came from, ready for JSON and with no hostname or path. Leaves CUDA uninitialised.

    `gpu`, `driver`, `commit` and `dirty` are None where there is no GPU, or no git checkout.
    """
    import psutil  # not at the top: a child's interpreter may have only NumPy

    gpu, driver = _gpu()
    commit, dirty = git.head(own_repository())
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": {
            "cpu": _cpu_model(),
            "isa": _instruction_set(),
            "cores": min(psutil.cpu_count(logical=False) or usable_threads(), usable_threads()),
            "threads": usable_threads(),
            "memory_bytes": psutil.virtual_memory().total,
            "gpu": gpu,
            "driver": driver,
            "system": f"{platform.system()} {platform.machine()}",
        },
        "versions": {
            "python": platform.python_version(),
            "uniqbench": uniqbench.__version__,
            **{name: found for name in LIBRARIES if (found := version_of(name))},
        },
        "commit": commit and commit.hash,
        "dirty": dirty,
    }


def own_repository() -> Path | None:
    """The git checkout that uniqbench runs from. None if it was installed from a wheel."""
    return INSTALLED_ROOT if (INSTALLED_ROOT / ".git").exists() else None


def model_name(name: str | None) -> str:
    """A processor's name without its trademarks and clock rate."""
    return " ".join(_FILLER.sub("", name or "").split())


def slug(hardware: Mapping[str, Any]) -> str:
    """The models and the number of threads, as a folder name."""
    title = f"{model_name(hardware.get('gpu'))} {model_name(hardware['cpu'])} {hardware['threads']} threads"
    return re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")


def usable_threads() -> int:
    """How many hardware threads this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def free_memory() -> int:
    """Bytes available on the host, within a container's limit if there is one."""
    import psutil

    available: int = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        limit, used = (
            int(Path("/sys/fs/cgroup", name).read_text()) for name in ("memory.max", "memory.current")
        )
        available = min(available, max(limit - used, limit // 4))
    return available


def cache_folder() -> Path:
    """The folder for exported revisions and their builds."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "uniqbench")
    return Path(os.environ.get(CACHE_VARIABLE) or default).resolve()


def distribution_of(package: str) -> str:
    """The name under which pip knows an importable package."""
    return importlib.metadata.packages_distributions().get(package, [package])[0]


def version_of(library: str) -> str | None:
    """The installed version, found without importing the library."""
    for distribution in _DISTRIBUTIONS.get(library, (library,)):
        try:
            return importlib.metadata.version(distribution)
        except importlib.metadata.PackageNotFoundError:
            continue
    return getattr(sys.modules.get(library), "__version__", None)


def _cpu_model() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    facts = _cpu_facts()
    name = facts.get("model name", "").removeprefix("unknown") or platform.processor() or platform.machine()
    # A virtual machine may hide the product's number, and so give several generations one name.
    if "cpu family" in facts and not re.search(r"\d{3}", name):
        return f"{name} family {facts['cpu family']} model {facts['model']}"
    return name


def _cpu_facts() -> dict[str, str]:
    info = Path("/proc/cpuinfo")
    lines = (line.partition(":") for line in (info.read_text().splitlines() if info.exists() else ()))
    return {label.strip(): " ".join(value.split()) for label, _, value in lines}


def _instruction_set() -> str | None:
    """The widest vector instructions."""
    facts = _cpu_facts()
    flags = f"{facts.get('flags', '')} {facts.get('Features', '')}".split()
    return next((name for flag, name in _VECTORS.items() if flag in flags), None)


def _gpu() -> tuple[str | None, str | None]:
    """The first visible GPU's model and the driver's version, from NVML."""
    if not has_gpu():
        return None, None
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    model = ctypes.create_string_buffer(96)
    driver = ctypes.create_string_buffer(96)
    handle = ctypes.c_void_p()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    nvml.nvmlInit_v2()
    if visible.isdigit() or nvml.nvmlDeviceGetHandleByUUID(visible.encode(), ctypes.byref(handle)) != 0:
        nvml.nvmlDeviceGetHandleByIndex_v2(int(visible) if visible.isdigit() else 0, ctypes.byref(handle))
    if handle.value is not None:
        nvml.nvmlDeviceGetName(handle, model, len(model))
    nvml.nvmlSystemGetDriverVersion(driver, len(driver))
    nvml.nvmlShutdown()
    return model.value.decode() or None, driver.value.decode() or None
