"""What timed processes have in common, and what is random. Page faults stand in for time."""

import platform

import pytest

from uniqbench.benchmarks.timing.manager import WorkerManager
from uniqbench.benchmarks.timing.settings import TimingSettings
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.process import layout
from uniqbench.harness.process.child import Child
from uniqbench.harness.process.forkserver import ForkServer

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

PROBES = """
import ctypes, mmap, resource
import numpy as np

def faults(size, count, rounds=3):
    for _ in range(rounds):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        blocks = [np.ones(size, np.uint8) for _ in range(count)]
        del blocks
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

def addresses(worker=None):
    return {
        "small array": np.empty(2000, np.uint8).ctypes.data,
        "large array": np.empty(2**21, np.uint8).ctypes.data,
        "object": id(bytes(300)),
        "mapping": np.frombuffer(mmap.mmap(-1, 2**22), np.uint8).ctypes.data,
    }
"""


@pytest.fixture
def probes(tmp_path, monkeypatch):
    (tmp_path / "layout_probes.py").write_text(PROBES)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("MALLOC_MMAP_THRESHOLD_", raising=False)
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    return __import__("layout_probes")


def test_freed_memory_is_reused_but_huge_blocks_still_cost_fresh_pages(probes):
    with ForkServer() as server, Child(server) as child:
        assert child.call(60, layout.call, probes.faults, 2**26, 1) >= 32  # even as huge pages
        assert child.call(60, layout.call, probes.faults, 160_000, 50) < 20  # of 2,000 pages


def test_a_prepared_heap_serves_even_the_first_call_without_fresh_pages(probes):
    with ForkServer() as server, Child(server) as child:
        child.call(60, layout.prepare_heap)
        assert child.call(60, probes.faults, 160_000, 50, 1) < 600  # of 2,000; the fork's copying takes some


def test_the_users_own_allocator_settings_hold(probes, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    with ForkServer() as server, Child(server) as child:
        assert child.call(60, probes.faults, 160_000, 50) > 1000


def test_timed_children_of_one_server_do_not_repeat_their_layout(probes):
    found = []
    with WorkerManager() as manager:
        for _ in range(12):
            with manager.process(Candidate("numpy", "numpy"), TimingSettings()) as process:
                found.append(process.ask(probes.addresses))
    for kind in found[0]:
        assert len({addresses[kind] for addresses in found}) > 4, kind
    assert len({addresses["large array"] % 64 for addresses in found}) > 1
