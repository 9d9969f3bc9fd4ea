"""`cupy.unique`: with a stand-in for CuPy that runs on the CPU, and on a GPU."""

import contextvars
import itertools

import numpy as np
import pytest

from uniqbench import accel

STAND_IN = """
import types, numpy
from numpy import array_equal, asarray as asnumpy

__version__ = "14.0.0"
_stream = types.SimpleNamespace(is_capturing=lambda: False, synchronize=lambda: None)
cuda = types.SimpleNamespace(get_current_stream=lambda: _stream)

class ndarray(numpy.ndarray):
    device = types.SimpleNamespace(id=0)

def unique(ar, return_index=False, return_inverse=False, return_counts=False, axis=None, *, equal_nan=True):
    flags = (return_index, return_inverse, return_counts)
    return numpy.unique(asnumpy(ar).view(numpy.recarray), *flags, axis, equal_nan=equal_nan)
"""
PROGRAM = """
import cupy, numpy as np
from uniqbench.impls import tuned
from uniqbench.impls.tuned.native_calls import StillCompilingError, may_wait

errors = [StillCompilingError(), None, None, None, RuntimeError("no NVRTC")]
run_on_cpu = tuned.run

def run(op, x, options):
    assert not may_wait.get()
    if error := errors.pop(0):
        raise error
    return run_on_cpu(op, np.asarray(x), options)

tuned.run = run
x = np.array([[2, np.nan], [1, np.nan], [2, 0]]).view(cupy.ndarray)
cupy.unique(x)
cupy.unique(x, True, True, True)
cupy.unique(x, return_counts=True, equal_nan=False)
cupy.unique(x, return_inverse=True, axis=-2)
cupy.unique(x, return_index=True)
cupy.unique(x)
cupy.unique(x * 1j)
"""


def test_routes_and_falls_back_with_a_stand_in(write, launch):
    write("site-packages/cupy.py", STAND_IN)
    write("job.py", PROGRAM)
    report = launch("--profile", "--verify", "job.py").stderr
    assert "verified 3 calls: no difference" in report
    assert report.count("calls on cuda:0 stay with cupy: no NVRTC") == 1
    reasons = ("still compiling", "cannot run on this device", "dtype complex128")
    assert [report.count(reason) for reason in reasons] == [1, 2, 1]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32"])
def test_answers_as_cupy(dtype, installed, monkeypatch):
    import cupy

    from uniqbench.accel import _cupy

    monkeypatch.setattr(_cupy, "may_wait", contextvars.ContextVar("unread"))  # calls then wait for kernels
    served, run = [], _cupy.tuned.run
    monkeypatch.setattr(_cupy.tuned, "run", lambda *given: served.append(run(*given)) or served[-1])
    x = cupy.asarray(np.random.default_rng(0).integers(0, 3, (12, 2)), dtype)
    calls = list(itertools.product((False, True), (False, True), (True,), (None, 0, 1)))
    answers = [cupy.unique(x, *arguments) for arguments in calls]
    accel.uninstall()
    for answer, arguments in zip(answers, calls, strict=True):
        for ours, theirs in zip(answer, cupy.unique(x, *arguments), strict=True):
            np.testing.assert_array_equal(ours.get(), theirs.get(), strict=True)
    assert len(served) == len(calls)
