"""From stacks and traces, written out here, to named causes."""

import pytest

from uniqbench.benchmarks.profiling import cpu, gpu, symbols
from uniqbench.benchmarks.profiling.causes import rank
from uniqbench.benchmarks.profiling.result import CallProfile, ProfilerError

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
    base = CallProfile({"helper (old.py)": 1, "sort (np.py) in first (old.py)": 9})
    new = CallProfile({"helper (new.py)": 3, "sort (np.py) in second (new.py)": 9})
    assert rank(base, new, {"base": 10, "new": 12}) == [
        {"name": "helper (new.py)", "base": 1, "new": 3},
        {"name": "sort (np.py) in second (new.py)", "base": 9, "new": 9},
    ]


def test_unnamed_code_of_another_library_has_not_moved():
    old, new = "unnamed native code (jit.so) in count (k.py)", "unnamed native code (k.so) in unique (k.py)"
    assert rank(CallProfile({old: 1}), CallProfile({new: 1}), {"base": 9, "new": 2}) == [
        {"name": old, "base": 9, "new": 0},
        {"name": new, "base": 0, "new": 2},
    ]


def test_sampling_ends_though_the_sampler_starves_the_calls(monkeypatch):
    monkeypatch.setattr(cpu, "perf_counter", iter(range(100)).__next__)  # each call seems to take a second
    assert len(list(cpu._first_calls(iter(range(10**6)), 10**6, 4.5))) == 5
    assert len(list(cpu._first_calls(iter(range(10**6)), 3, 50))) == 3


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


def item(at, outer, memory):
    """The events of `x[0].item()` or `bool(x[0])`. It takes 40 microseconds, of which 25 are in the read."""
    return [
        event("cpu_op", "aten::select", at + 2, at + 10),
        event("cpu_op", "aten::_local_scalar_dense", at + 15, at + 39),
        event("cpu_op", "aten::item", at + 15, at + 39.5),
        *([event("cpu_op", outer, at + 15, at + 40)] if outer != "aten::item" else []),
        event("cuda_runtime", "cudaMemcpyAsync", at + 20, at + 32, at),
        event("gpu_memcpy", f"Memcpy DtoH (Device -> {memory})", at + 29, at + 31, at),
        {"ph": "f", "cat": "ac2g", "name": "ac2g", "id": at, "ts": at + 29, "bp": "e"},
        event("cuda_runtime", "cudaStreamSynchronize", at + 33, at + 37, at + 1),
    ]


def traced(host, reads=0, outer="aten::item", memory="Pinned"):
    """A call that spends `host` microseconds in Python, launches a kernel, and reads some elements."""
    end = host + 10 + 40 * reads
    trace = [call(end), event("gpu_user_annotation", "uniqbench call", host, end)]
    trace += launch("kernel", host, host, host + 2)
    for number in range(reads):
        trace += item(host + 10 + 40 * number, outer, memory)
    return gpu.analyse(trace)


@pytest.mark.parametrize("wall", [300e-6, 900e-6, 40e-3], ids=["quicker", "as traced", "on a shared GPU"])
@pytest.mark.parametrize(
    ("outer", "memory"),
    [("aten::item", "Pinned"), ("aten::item", "Pageable"), ("aten::is_nonzero", "Pinned")],
)
def test_an_added_read_is_named_first_however_long_the_timed_calls_took(wall, outer, memory):
    causes = rank(traced(60), traced(60, 20, outer, memory), {"base": 30e-6, "new": wall})
    assert (causes[0]["name"], causes[0]["counts"]) == (f"wait in {outer}", {"base": 0, "new": 20})
    assert sum(cause["new"] for cause in causes) == pytest.approx(wall)


@pytest.mark.parametrize("reads", [0, 1])
def test_slower_host_code_is_not_blamed_on_a_wait(reads):
    causes = rank(traced(60, reads), traced(1060, reads), {"base": 60e-6, "new": 1060e-6})
    assert (causes[0]["name"], causes[0]["new"] - causes[0]["base"]) == (gpu.HOST_CODE, pytest.approx(1e-3))


def test_a_trace_without_kernels_gives_no_device_time():
    with pytest.raises(ProfilerError, match="no kernel"):
        gpu.analyse([call(100)])
