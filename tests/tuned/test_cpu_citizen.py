"""Threads, forks, odd memory and the disk cache."""

import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import uniqbench
from uniqbench.benchmarks.workloads import WORKLOADS, generate
from uniqbench.impls.tuned.cpu import runs, threads

SETTING = "UNIQBENCH_NUM_THREADS"
LARGE = 4 * threads.GRAIN


def labels(seed):
    return np.random.default_rng(seed).integers(0, 1000, LARGE) * 3 ** (seed % 2 * 30)


def agrees_with_numpy(x):
    ours = uniqbench.unique(x, return_inverse=True, return_counts=True)
    return all(map(np.array_equal, ours, np.unique(x, return_inverse=True, return_counts=True)))


def test_it_follows_torch_unless_told_otherwise(monkeypatch):
    monkeypatch.delenv(SETTING, raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert len(threads.split(10**8)) == 3
    monkeypatch.setenv(SETTING, "7")
    assert len(threads.split(10**8)) == 7
    assert len(threads.split(1000)) == 1


def test_one_thread_means_the_callers_own(monkeypatch):
    monkeypatch.setenv(SETTING, "1")
    monkeypatch.setattr(threads, "_pool", None)
    assert agrees_with_numpy(labels(0))


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_bad_setting_is_named(value, monkeypatch):
    monkeypatch.setenv(SETTING, value)
    with pytest.raises(ValueError, match=f"{SETTING} must be a positive integer"):
        uniqbench.unique(labels(0))


def test_kernels_release_the_gil(monkeypatch):
    """With forced switches off, the watcher can only run during a kernel if the kernel lets it."""
    emit, inside, seen = runs._emit, [False], threading.Event()

    def traced(*args):
        inside[0] = True
        emit(*args)
        inside[0] = False

    def watch():
        while not seen.wait(1e-4):
            if inside[0]:
                seen.set()

    x, interval = np.arange(LARGE), sys.getswitchinterval()
    monkeypatch.setenv(SETTING, "1")
    uniqbench.unique_consecutive(x, True)
    monkeypatch.setattr(runs, "_emit", traced)
    sys.setswitchinterval(1000)
    threading.Thread(target=watch).start()
    try:
        assert any(uniqbench.unique_consecutive(x, True) and seen.is_set() for _ in range(2000))
    finally:
        seen.set()
        sys.setswitchinterval(interval)


def test_several_threads_at_once(monkeypatch):
    monkeypatch.setenv(SETTING, "3")
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(agrees_with_numpy, map(labels, range(12))))


class Checks(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, seed):
        return agrees_with_numpy(labels(seed)), any(
            t.name.startswith("uniqbench") for t in threading.enumerate()
        )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
def test_forked_loader_workers_after_the_parent_has_used_threads(monkeypatch):
    monkeypatch.setenv(SETTING, "2")
    assert agrees_with_numpy(labels(0)) and agrees_with_numpy(labels(1))
    loader = torch.utils.data.DataLoader(
        Checks(), batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert list(loader) == [[True, True]] * 4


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


def run_python(code, folder, **environment):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | environment
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


FRAC = """
import os, numpy, uniqbench
from uniqbench.impls.tuned.cpu.frac import _subtract
assert uniqbench.__file__.startswith(os.getcwd())
print(uniqbench.frac(numpy.array([1.5])), len(_subtract(8).stats.cache_hits))
"""


def test_an_install_that_cannot_be_written_to(tmp_path):
    """Files stand where the cache folders would go, which stops root too."""
    source = Path(uniqbench.__file__).parent
    shutil.copytree(source, tmp_path / "uniqbench", ignore=shutil.ignore_patterns("__pycache__"))
    blocker = tmp_path / "uniqbench/impls/tuned/cpu/__pycache__"
    blocker.touch()
    assert run_python(FRAC, tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == "[0.5] 0"
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [run_python(FRAC, tmp_path, **home) for _ in range(2)] == ["[0.5] 0", "[0.5] 1"]


def test_a_later_process_compiles_nothing(tmp_path):
    code = """
import numpy, uniqbench
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    uniqbench.unique(numpy.arange(500) % 7, return_inverse=True)
print(len(passes.buffer))
"""
    root, cache = Path(uniqbench.__file__).parents[1], {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert int(run_python(code, root, **cache)) > 0
    assert int(run_python(code, root, **cache)) == 0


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
    """Kernels allocate nothing, so tracing NumPy's allocations sees everything."""
    monkeypatch.setenv(SETTING, "8")
    x, dim = generate(name, LARGE), WORKLOADS[name].dim
    uniqbench.unique(x, dim=dim, **options)
    tracemalloc.start()
    try:
        outputs = uniqbench.unique(x, dim=dim, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    returned = sum(output.nbytes for output in (outputs if isinstance(outputs, tuple) else [outputs]))
    assert 0 < peak - returned <= 24 * len(x) + x.nbytes
