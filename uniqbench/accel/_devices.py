"""Leaves a call to its library where `tuned` is not ready, or cannot run."""

from __future__ import annotations

from ..impls.tuned.native_calls import StillCompilingError
from ._intercept import log

GIVEN_UP = "tuned cannot run on this device"


def decline(
    error: Exception, library: str, device: object, failed: set[object], is_transient: bool = False
) -> str:
    """The reason to give for `error`. Adds the device to `failed`, unless only this call is affected."""
    if isinstance(error, StillCompilingError):
        return "the kernels were still compiling"
    if is_transient or isinstance(error, (MemoryError, TypeError)):
        return f"tuned raised {type(error).__name__}"
    failed.add(device)
    cause = " ".join(str(error).split())[:300]
    log.warning("uniqbench: calls on %s stay with %s: %s", device, library, cause)
    return GIVEN_UP
