"""Threads, forks, signals, odd memory and the lack of it."""

import os
import subprocess
import sys
import textwrap
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import uniqbench
from uniqbench.benchmarks.timing.cases import select

SETTING = "UNIQBENCH_NUM_THREADS"
LARGE = 1 << 19
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, sys, threading, numpy as np, uniqbench
x = np.random.default_rng(0).integers(0, 200_000, 400_000) * 3**20
expected = np.unique(x, return_inverse=True, return_counts=True)
def right(): return all(map(np.array_equal, uniqbench.unique(x, True, True, True), expected))
def name(task): return open(f"/proc/self/task/{task}/comm").read().strip()
def workers(): return [*map(name, os.listdir("/proc/self/task"))].count("uniqbench")
def limit_memory(spare):
    import resource
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + spare if spare else -1, -1))
"""


def run_python(code, threads=3):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | {SETTING: str(threads)}, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout.decode().strip()


def labels(seed):
    return np.random.default_rng(seed).integers(0, 1000, LARGE) * 3 ** (seed % 2 * 30)


def agrees_with_numpy(x):
    ours = uniqbench.unique(x, return_inverse=True, return_counts=True)
    return all(map(np.array_equal, ours, np.unique(x, return_inverse=True, return_counts=True)))


@linux
@pytest.mark.parametrize("threads", [1, 4])
def test_it_starts_that_many_threads_and_none_for_small_inputs(threads):
    code = "uniqbench.unique(x[:3000]); print(workers(), right(), workers())"
    assert run_python(code, threads) == f"0 True {threads - 1}"


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_bad_setting_is_named(value, monkeypatch):
    monkeypatch.setenv(SETTING, value)
    with pytest.raises(ValueError, match=f"{SETTING} must be a positive integer"):
        uniqbench.unique(labels(0))


def test_it_releases_the_gil():
    """With forced switches off, the watcher can only run during a call if the call lets it."""
    inside, seen = [False], threading.Event()

    def watch():
        while not seen.wait(1e-4):
            if inside[0]:
                seen.set()

    def call():
        inside[0] = True
        uniqbench.unique(x)
        inside[0] = False
        return seen.is_set()

    x, interval = labels(1), sys.getswitchinterval()
    uniqbench.unique(x)
    sys.setswitchinterval(1000)
    threading.Thread(target=watch).start()
    try:
        assert any(call() for _ in range(20000))
    finally:
        seen.set()
        sys.setswitchinterval(interval)


def test_several_threads_at_once(monkeypatch):
    monkeypatch.setenv(SETTING, "3")
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(agrees_with_numpy, map(labels, range(12))))


@linux
def test_fork_while_another_thread_is_inside_a_call():
    code = """
    import warnings; warnings.simplefilter("ignore")
    def busy():
        while True: uniqbench.unique(x, True, True)
    right()
    threading.Thread(target=busy, daemon=True).start()
    for _ in range(8):
        if not (child := os.fork()):
            os._exit(not (right() and workers() == 2))
        print(os.waitpid(child, 0)[1], end="")
    """
    assert run_python(code) == "0" * 8  # and the process exits cleanly, with the daemon still inside


@pytest.mark.parametrize("function", ["uniqbench.unique", "uniqbench.numpy.unique"])
def test_fork_while_another_thread_makes_the_first_call(function):
    """The thread is held in the middle of its import until the fork has been asked for."""
    code = f"""
    import warnings; warnings.simplefilter("ignore")
    importing, forking = threading.Event(), threading.Event()
    def hold(event, arguments):
        if event == "exec" and getattr(arguments[0], "co_filename", "").endswith(("front.py", "numpy.py")):
            importing.set()
            forking.wait()
    sys.addaudithook(hold)
    os.register_at_fork(before=forking.set)
    threading.Thread(target=lambda: {function}(x)).start()
    importing.wait()
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(not np.array_equal({function}(x), expected[0]))
    print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


def test_a_first_call_while_the_interpreter_exits():
    assert run_python("import atexit; atexit.register(lambda: print(right()))") == "True"
    late = "threading.Thread(target=lambda: (threading.main_thread().join(), print(right()))).start()"
    assert run_python(late) == "True"


@linux
def test_threads_that_cannot_start_leave_the_work_to_the_others():
    code = """
    uniqbench.unique(x[:9])
    os.environ["UNIQBENCH_NUM_THREADS"] = "1"
    right()  # leaves the buffers in the cache
    os.environ["UNIQBENCH_NUM_THREADS"] = "8"
    labels = x[:300_000] % 7
    limit_memory(1 << 20)
    counts = uniqbench.unique(labels, return_counts=True)[1]
    limit_memory(None)
    print(workers(), np.array_equal(counts, np.bincount(labels)), right(), workers())
    """
    assert run_python(code) == "0 True True 7"


@linux
def test_a_lack_of_memory_is_a_memory_error_at_any_point():
    code = """
    uniqbench.unique(x[:9])
    failures = 0
    for spare in range(1 << 19, 40 << 20, 1 << 19):
        limit_memory(spare)
        try:
            outputs = uniqbench.unique(x, True, True, True)
        except MemoryError:
            failures += 1
            continue
        finally:
            limit_memory(None)
        assert all(map(np.array_equal, outputs, expected))
    print(failures > 0, right())
    """
    assert run_python(code) == "True True"


def test_an_exception_from_a_signal_handler_ends_a_call():
    """Without it, comparing these 2^46 bytes would outlast the test's timeout."""
    code = """
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    uniqbench.unique(x)
    rows = np.broadcast_to(np.zeros(1 << 20, np.uint8), (1 << 26, 1 << 20))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        uniqbench.unique(rows, dim=0)
    except KeyboardInterrupt:
        print(right())
    """
    assert run_python(code) == "True"


def test_lazy_tensors_are_read_as_their_values():
    z = torch.tensor([1 + 2j, 1 - 3j, 1 + 2j])
    assert uniqbench.unique(z.conj()).tolist() == [1 - 2j, 1 + 3j]
    assert uniqbench.unique(z.conj().imag).tolist() == [-2, 3]
    assert uniqbench.frac((z / 4).conj().imag).tolist() == [-0.5, 0.75, -0.5]


def test_a_view_of_a_tensor_with_no_memory_is_not_read():
    uniqbench.unique(torch.ones(3))
    assert uniqbench.unique(torch._efficientzerotensor(5000)[3000:]).tolist() == [0]
    freed = torch.ones(5000)[3000:]
    freed.untyped_storage().resize_(0)  # as FSDP does
    with pytest.raises(TypeError, match="has memory of its own"):
        uniqbench.unique(freed)


def test_read_only_mapped_swapped_and_misaligned_arrays(tmp_path):
    x = labels(0)[:5000].astype("<i4")
    np.save(tmp_path / "x.npy", x)
    misaligned = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for array in (mapped, mapped[::-3], x.astype(">i4"), misaligned, np.broadcast_to(x[:9], (70, 9))):
        assert agrees_with_numpy(array)
        values = uniqbench.unique(array)
        assert (type(values), values.dtype, values.flags.writeable) == (np.ndarray, array.dtype, True)
    assert_array_equal(mapped, x)


@pytest.mark.parametrize(
    "name",
    ["labels", "ids_zipf", "distinct_i64", "normal_f32", "vertices", "outliers", "wild_start", "share_0.1"],
)
@pytest.mark.parametrize(
    "options",
    [{}, {"return_counts": True}, {"return_inverse": True, "return_counts": True}, {"maintain_order": True}],
    ids=lambda options: "-".join(options),
)
def test_working_memory_is_within_24_bytes_a_row_and_a_copy(name, options, monkeypatch):
    monkeypatch.setenv(SETTING, "8")
    (workload,) = select([name])
    x, dim = workload.generate(LARGE)[0], workload.dim
    uniqbench.unique(x, dim=dim, **options)
    tracemalloc.start()
    try:
        outputs = uniqbench.unique(x, dim=dim, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    returned = sum(output.nbytes for output in (outputs if isinstance(outputs, tuple) else [outputs]))
    assert 0 < peak - returned <= 24 * len(x) + x.nbytes
