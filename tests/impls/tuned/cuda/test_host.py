"""What the host code asks of the driver, seen through the emulator."""

import contextvars
import threading
import weakref

import numpy as np
import pytest

from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.cuda import front
from uniqbench.impls.tuned.native_calls import StillCompilingError, may_wait
from uniqbench.validation.check import problem

BOTH = Options(return_inverse=True, return_counts=True)
KEYS = np.random.default_rng(0).integers(0, 2**62, 20_000)
SORT = ["choose", "partition", "buckets", "results"]


@pytest.mark.parametrize(
    ("x", "options", "kernels"),
    [
        (KEYS[:1000], BOTH, ["single"]),
        (KEYS % 100, BOTH, ["choose"]),
        (KEYS, BOTH, SORT),
        (KEYS, BOTH._replace(size=5000), SORT),
    ],
    ids=["small", "few-uniques", "many-uniques", "size"],
)
def test_a_repeated_call_launches_only_what_it_needs(emulator, host_memory, x, options, kernels):
    front.run("unique", x, options)
    emulator.launched.clear()
    front.run("unique", x, options)
    assert [name for name, _ in emulator.launched] == kernels


def test_a_call_unlike_the_last_one_launches_more(emulator, host_memory):
    front.run("unique", KEYS % 100, BOTH)
    emulator.launched.clear()
    assert np.array_equal(front.run("unique", KEYS, BOTH).values, np.unique(KEYS))
    assert [name for name, _ in emulator.launched] == [*SORT, "results"]
    assert np.array_equal(front.run("unique", KEYS % 100, BOTH).values, np.arange(100))


def test_a_green_context_sizes_the_grid(emulator, host_memory):
    host_memory.stream = emulator.GREEN
    assert np.array_equal(front.run("unique", KEYS, BOTH).values, np.unique(KEYS))
    assert {blocks for _, blocks in emulator.launched} == {2}


@pytest.mark.parametrize("free", [1, 2])
@pytest.mark.parametrize("x", [KEYS, KEYS % 100, KEYS % 100 << 50], ids=["sort", "table", "few-keys"])
def test_a_call_makes_do_with_the_free_processors(emulator, host_memory, monkeypatch, x, free):
    monkeypatch.setattr(emulator, "free_processors", free)
    for op in ("unique", "unique_consecutive"):
        assert problem(op, x, BOTH, front.run(op, x, BOTH)) is None


def test_a_call_that_may_not_wait_raises_until_its_kernels_are_compiled(emulator, host_memory, monkeypatch):
    release, compile_kernel = threading.Event(), emulator.compile
    monkeypatch.setattr(emulator, "_builds", {})
    monkeypatch.setattr(emulator, "compile", lambda *arguments: release.wait() and compile_kernel(*arguments))
    impatient = contextvars.copy_context()
    impatient.run(may_wait.set, False)
    try:
        for _ in range(100):  # more than there are mailboxes, should each call lose one
            with pytest.raises(StillCompilingError):
                impatient.run(front.run, "unique", KEYS, BOTH)
    finally:
        release.set()
    for build in emulator._builds.values():
        build.result()
    assert np.array_equal(impatient.run(front.run, "unique", KEYS, BOTH).values, np.unique(KEYS))


def test_a_graph_keeps_its_arrays_until_it_is_destroyed(emulator, host_memory):
    host_memory.stream = emulator.CAPTURED
    with pytest.raises(RuntimeError, match="size="):
        front.run("unique", KEYS, BOTH)
    values = weakref.ref(front.run("unique", KEYS, Options(size=10)).values)
    host_memory.stream = 0
    front.run("unique", KEYS[:5], BOTH)
    assert values() is not None
    emulator.destroy_graphs()
    front.run("unique", KEYS[:5], BOTH)
    assert values() is None


def test_a_small_result_leaves_a_large_buffer(host_memory):
    result = front.run("unique_consecutive", np.repeat(KEYS[:3], 9000), BOTH)
    assert result.counts.tolist() == [9000] * 3
    assert result.values.base.nbytes < 9000


def test_any_byte_but_zero_is_true(host_memory):
    result = front.run("unique", np.uint8([2, 0, 1, 255]).view(bool), BOTH)
    assert (result.values.view("uint8").tolist(), result.counts.tolist()) == ([0, 1], [1, 3])
