"""`compare --explain` and `bench --detail`, on planted slowdowns that dwarf any noise."""

import json
import subprocess
from pathlib import Path

import pytest

from uniqbench.benchmarks.profiling import causes
from uniqbench.benchmarks.timing import limits

pytestmark = pytest.mark.slow

C_SOURCE = """
__attribute__((noinline)) static long count_up(long n) {
    volatile long sum = 0;
    for (long i = 0; i < n; i++) sum += i;
    return sum;
}
long entry(long n) { return count_up(n) + 1; }
"""
CPU_KERNEL = """
import ctypes, mmap
import numpy as np

library = ctypes.CDLL("{folder}/library.so")

def helper():
    for _ in range({python_steps}):
        pass

def unique(ar):
    helper()
    library.entry(ctypes.c_long({c_steps}))
    with mmap.mmap(-1, {pages} * mmap.PAGESIZE) as memory:
        memory[:: mmap.PAGESIZE] = bytes({pages})
    return np.unique(ar)
"""
GPU_KERNEL = """
import torch, triton, triton.language as tl
from triton.language.extra import libdevice

@triton.jit(do_not_specialize=["n"])
def subtract_whole_part(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + i, i < n)
    tl.store(out + i, v - libdevice.trunc(v), i < n)

def frac(input):
    out, n = torch.empty_like(input), input.numel()
    subtract_whole_part[(triton.cdiv(n, {block}),)](input, out, n, {block})
    for _ in range({reads}):
        out[0].item()
    return out
"""
ON_CPU = (
    "old.py:unique new.py:unique --style numpy --outputs values --workload labels --size 500 --device cpu"
)
ON_GPU = "--workload frac_f32 --device cuda"


@pytest.fixture
def run(uniqbench, monkeypatch):
    """Runs a command, and returns what it printed and what it stored."""
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3, "cuda": 3})
    monkeypatch.setattr(limits, "PAIR_CHECK_SECONDS", 0)

    def run(line):
        _, out, err = uniqbench(f"{line} --budget 0.01 --json out.json")
        return out + err, json.loads(Path("out.json").read_text())

    return run


def write_cpu_kernels(**planted):
    subprocess.run(
        ["cc", "-O1", "-shared", "-fPIC", "-xc", "-", "-olibrary.so"], input=C_SOURCE, text=True, check=True
    )
    usual = {"folder": Path.cwd(), "python_steps": 1, "c_steps": 1, "pages": 1}
    Path("old.py").write_text(CPU_KERNEL.format(**usual))
    Path("new.py").write_text(CPU_KERNEL.format(**usual | planted))


@pytest.mark.parametrize(
    ("planted", "name"),
    [
        ({"python_steps": 10**6}, "helper (new.py)"),
        ({"c_steps": 3 * 10**7}, "count_up (library.so) in unique (new.py)"),
    ],
)
def test_a_slower_function_is_named_first(run, planted, name):
    write_cpu_kernels(pages=100, **planted)
    output, document = run(f"compare {ON_CPU} --explain --markdown out.md")
    (cell,) = document["cells"]
    if "Permission" in cell.get("not_profiled", ""):
        pytest.skip("this system forbids ptrace")
    first = cell["causes"][0]
    assert first["name"] == name
    assert first["base"] < cell["wall"]["new"] / 2 < first["new"]
    assert cell["page_faults"]["base"] < 100 <= cell["page_faults"]["new"]
    assert f"The largest increase is in {name}, from" in output
    assert "page faults went from" in output
    assert f"| `{name}` |" in Path("out.md").read_text()


def test_a_refused_profiler_is_reported_and_changes_no_verdict(run, monkeypatch):
    write_cpu_kernels(python_steps=10**6)
    refusing = Path("refusing").resolve()
    refusing.write_text("#!/bin/sh\necho 'Permission Denied' >&2\nexit 1\n")
    refusing.chmod(0o755)
    monkeypatch.setattr(causes, "_py_spy", lambda: str(refusing))
    output, document = run(f"compare {ON_CPU} --explain")
    (cell,) = document["cells"]
    assert (cell["verdict"], cell["causes"]) == ("slower", [])
    assert "It could not be profiled: py-spy cannot sample the process: Permission Denied." in output


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("size", "block", "reads", "name", "counts"),
    [
        ("1e7", 4, 0, "subtract_whole_part", {"base": 1, "new": 1}),
        ("1e4", 1024, 20, "wait in aten::item", {"base": 0, "new": 20}),
    ],
)
def test_a_slower_kernel_or_an_added_wait_is_named_first(run, size, block, reads, name, counts):
    Path("old.py").write_text(GPU_KERNEL.format(block=1024, reads=0))
    Path("new.py").write_text(GPU_KERNEL.format(block=block, reads=reads))
    output, document = run(f"compare old.py:frac new.py:frac {ON_GPU} --size {size} --explain")
    (cell,) = document["cells"]
    assert (cell["causes"][0]["name"], cell["causes"][0].get("counts")) == (name, counts), output
    assert 0 < cell["device_time"]["base"] < cell["device_time"]["new"]
    assert "device new/base" in output


@pytest.mark.gpu
def test_device_time_leaves_out_the_time_that_the_gpu_is_idle(run):
    kernel = "import time\ndef frac(input): x = input.clone(); time.sleep(0.02); return x.frac()"
    Path("k.py").write_text(kernel)
    output, document = run(f"bench k.py:frac {ON_GPU} --size 1e4 --detail")
    cell = document["cases"][0]["cells"]["k.py:frac"]
    assert 0 < cell["device_time"] < 0.02 <= min(cell["samples"])
    assert "device time" in output
