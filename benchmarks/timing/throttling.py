"""Tells whether a GPU has lowered its clocks for power or heat. It only reads the GPU's state."""

from __future__ import annotations

import ctypes
import functools
from typing import Any


def bus_id() -> str:
    """In a worker: the PCI address of its GPU. NVML does not number the GPUs as CUDA does."""
    driver, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    address = ctypes.create_string_buffer(32)
    driver.cuCtxGetDevice(ctypes.byref(device))
    driver.cuDeviceGetPCIBusId(address, len(address), device)
    return address.value.decode()


def is_throttled(address: str) -> bool:
    """False where NVML is missing, or does not tell."""
    import pynvml  # not at the top: a worker's interpreter may have only NumPy

    power_or_heat = (
        pynvml.nvmlClocksEventReasonSwPowerCap
        | pynvml.nvmlClocksEventReasonHwSlowdown
        | pynvml.nvmlClocksEventReasonSwThermalSlowdown
        | pynvml.nvmlClocksEventReasonHwThermalSlowdown
        | pynvml.nvmlClocksEventReasonHwPowerBrakeSlowdown
    )
    try:
        return bool(pynvml.nvmlDeviceGetCurrentClocksEventReasons(_handle(address)) & power_or_heat)
    except pynvml.NVMLError:
        return False


@functools.cache
def _handle(address: str) -> Any:
    import pynvml

    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByPciBusId(address)
