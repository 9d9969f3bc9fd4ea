"""Which devices and optional packages this machine has, and how to get the others."""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os

_REQUIREMENTS = {"cupy": "cupy-cuda13x", "dask": "'dask[array,distributed]'", "flag_gems": "flag-gems"}
_EXTRAS = {"cupy": "cuda13", "jax": "xla", "dask": "dask"}
_EXTRAS |= dict.fromkeys(("fastremap", "polars", "onnxruntime", "onnx"), "peers")


@functools.cache
def has_gpu() -> bool:
    """Whether the NVIDIA driver shows a device. Asks NVML, which unlike CUDA survives a later fork."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return False
    if nvml.nvmlInit_v2() != 0:
        return False
    count = ctypes.c_uint(0)
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    nvml.nvmlShutdown()
    return count.value > 0


def devices() -> tuple[str, ...]:
    """Every device present."""
    return ("cpu", "cuda") if has_gpu() else ("cpu",)


@functools.cache
def missing(device: str, packages: tuple[str, ...]) -> str | None:
    """What stops `packages` from running on `device`, with how to get it; None if nothing does."""
    if device == "cuda" and not has_gpu():
        return "needs an NVIDIA GPU and its driver"
    if reason := next(filter(None, map(missing_package, packages)), None):
        return reason
    if device == "cuda" and "torch" in packages:
        import torch

        if torch.version.cuda is None:
            return "this torch is a CPU build: install a CUDA build from pytorch.org"
    if device == "cuda" and "jax" in packages and not any(map(_installed, _JAX_CUDA_PLUGINS)):
        return "this JAX has no CUDA plugin: pip install 'jax[cuda13]' (or cuda12)"
    return None


_JAX_CUDA_PLUGINS = ("jax_cuda13_plugin", "jax_cuda12_plugin")


def _installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def missing_package(package: str) -> str | None:
    """How to install `package`; None if it is there."""
    if _installed(package):
        return None
    extra = f", or uniqbench's extra `{_EXTRAS[package]}`" if package in _EXTRAS else ""
    other = " (cuda12 with a CUDA 12 driver)" if package == "cupy" else ""
    return f"needs {package}: pip install {_REQUIREMENTS.get(package, package)}{extra}{other}"
