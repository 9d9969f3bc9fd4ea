"""From stacks and traces, written out here, to named causes."""

import pytest

from uniqbench.benchmarks.profiling import cpu, gpu, symbols
from uniqbench.benchmarks.profiling.causes import rank
from uniqbench.benchmarks.profiling.result import Profile, ProfilerError

SORT = "sort (/lib/numpy/fromnumeric.py);array_sort (/lib/numpy/core.cpython-311-x86_64-linux-gnu.so)"


@pytest.mark.parametrize(
    ("stack", "name"),
    [
        ("unique (/a (copy)/k.py);helper (/a (copy)/k.py)", "helper (k.py)"),
        (f"helper (/a/k.py);{SORT};partition<long> (/lib/x.so)", "sort (fromnumeric.py) in helper (k.py)"),
        ("f (/a/k.py);add (/lib/core.abi3.so);loop (/lib/core.abi3.so)", "add (core.so) in f (k.py)"),
        ("f (/a/k.py);g (/a/k.so);h.isra.0 (/a/k.so);qsort (/lib/libc.so.6)", "h (k.so) in f (k.py)"),
        ("f (/a/k.py);0x7f01 (/a/k.so)", "unnamed native code (k.so) in f (k.py)"),
        (SORT, "array_sort (core.so) in sort (fromnumeric.py)"),
    ],
)
def test_a_sample_is_named_after_the_users_function_and_its_callee(stack, name):
    lines = [f"main (/h.py);_sampled_call (/h.py);{stack} 7\n", "main (/h.py);warm_up (/h.py) 9\n"]
    ((frames, samples),) = cpu.parse(lines)
    assert (cpu.name_of(frames, lambda frame: frame.file.startswith("/lib/")), samples) == (name, 7)


def test_a_kernel_loses_its_templates_and_parameters():
    symbol = (
        "void at::native::(anonymous namespace)::scan<4, at::Add<float>, f(int)::{lambda()#1}>(int, float*)"
    )
    assert symbols.shorten(symbol) == "at::native::scan"


def test_code_that_only_moved_is_no_cause():
    base = Profile({"helper (old.py)": 1, "sort (np.py) in first (old.py)": 9})
    new = Profile({"helper (new.py)": 3, "sort (np.py) in second (new.py)": 9})
    assert rank(base, new, {"base": 10, "new": 12}) == [
        {"name": "helper (new.py)", "base": 1, "new": 3},
        {"name": "sort (np.py) in second (new.py)", "base": 9, "new": 9},
    ]


def event(category, name, start, end, correlation=None):
    """Times are in microseconds."""
    arguments = {"correlation": correlation}
    return {"ph": "X", "cat": category, "name": name, "ts": start, "dur": end - start, "args": arguments}


def launch(name, at, start, end, drift=0):
    return [
        event("cuda_runtime", "cudaLaunchKernel", at, at + 1, at),
        event("kernel", name, start + drift, end + drift, at),
    ]


def call(end):
    return event("user_annotation", "uniqbench call", 0, end)


def test_device_time_counts_overlaps_once_and_only_the_calls_own_work():
    trace = [call(100), *launch("a", 10, 10, 30), *launch("a", 12, 20, 40), *launch("b", 90, 90, 150)]
    found = gpu.analyse([*trace, *launch("makes the next input", 200, 200, 900)])
    assert found.device_time == pytest.approx(90e-6)
    assert found.counts == {"a": 2, "b": 1}


@pytest.mark.parametrize("drift", [0, -5000, 5000])
def test_a_wait_is_charged_the_idle_time_that_it_causes_and_not_the_kernel(drift):
    wait = [event("cpu_op", "aten::item", 20, 115), event("cuda_runtime", "cudaStreamSynchronize", 25, 112)]
    trace = [call(150), *launch("a", 10, 10, 110, drift), *wait, *launch("b", 140, 140, 160, drift)]
    assert gpu.analyse(trace).seconds(160e-6) == pytest.approx(
        {"a": 100e-6, "b": 20e-6, "wait in aten::item": 30e-6, gpu.HOST_CODE: 10e-6}
    )


def test_a_trace_without_kernels_gives_no_device_time():
    with pytest.raises(ProfilerError, match="no kernel"):
        gpu.analyse([call(100)])
