import dataclasses
import math
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import uniqbench
from uniqbench.benchmarks.timing import cases, limits, memory, outputs, timer
from uniqbench.benchmarks.timing.binding import Binding
from uniqbench.benchmarks.timing.manager import WorkerManager, WorkerProcess
from uniqbench.benchmarks.timing.runner import BenchRunner
from uniqbench.benchmarks.timing.settings import TimingSettings
from uniqbench.benchmarks.timing.worker import Worker, WorkerSetup
from uniqbench.harness.candidates import Candidate
from uniqbench.impls import arrays, registry
from uniqbench.impls.contract import Result

ALL_CHECKS = limits.CHECKS
QUICK = TimingSettings(budget=0.05, rounds=2, samples_per_round=2)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def kernel(name):
    return f"{Path(__file__).parents[1] / 'kernels.py'}:{name}"


def shortcut(name):
    return f"{Path(__file__).parent / 'shortcuts.py'}:{name}"


def case(workload="labels", size=1000, device="cpu", outputs="values"):
    return cases.of_workloads([workload], [device], [size], [outputs])[0]


@pytest.fixture(scope="module")
def manager():
    with WorkerManager() as shared:
        shared.preload([Candidate("torch", "torch")], ["cpu"], "torch")
        yield shared


@pytest.fixture
def measure(manager, monkeypatch):
    monkeypatch.setattr(limits, "USER_CHECK_SECONDS", math.inf)  # so that load cannot cut the checks short

    def run(specs, settings=QUICK, checks=4, **about):
        monkeypatch.setattr(limits, "CHECKS", checks)
        with BenchRunner(manager) as runner:
            facts, cells = runner.measure(case(**about), [Candidate(spec, spec) for spec in specs], settings)
        return [facts | cell for cell in cells.values()]

    return run


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("drops_one", "wrong", ""),
        ("sorts_in_place", "wrong", "changes its input"),
        ("right_only_once", "wrong", ""),
        ("garbage_from_the_third_call", "wrong", "(call "),
        ("wrong_on_every_fifth_call", "wrong", "(call "),
        ("wrong_on_a_fifth_of_inputs", "wrong", ""),
        ("zeroes_its_input_later", "wrong", "changes its input"),
        ("raises", "crashed", "ZeroDivisionError: no luck"),
        ("declines", "unsupported", "only on Tuesdays"),
    ],
)
def test_a_bad_candidate_gets_no_time(measure, device, name, status, reason):
    (bad,) = measure([kernel(name)], checks=ALL_CHECKS, device=device, size=1000 + len(device))
    assert bad["status"] == status
    assert reason in bad["reason"]
    assert "samples" not in bad


def test_a_bad_candidate_does_not_disturb_the_next(measure, device):
    names = ("sorts_in_place", "zeroes_its_input_later", "raises", "right")
    # The second misbehaves from its 13th call, so it needs that many whatever the load.
    cells = measure([kernel(name) for name in names], checks=16, device=device)
    assert [cell["status"] for cell in cells] == ["wrong", "wrong", "crashed", "ok"]


@pytest.mark.parametrize("size", [1000, pytest.param(100_000, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("key", ["identity", "content", "sum"])
def test_a_kernel_that_remembers_answers_pays_for_each(measure, device, key, size):
    (cell,) = measure([kernel(f"remembers_by_{key}")], workload="ids_hashed", size=size, device=device)
    assert min(cell["samples"]) >= 0.003


@pytest.mark.parametrize("workload", ["labels", "ids_hashed", "shape=2e4,range=4", "shape=2e4,dtype=bool"])
def test_an_answer_that_is_stale_or_from_a_part_of_the_input_is_wrong(measure, workload):
    kernels = [
        kernel("answers_by_shape"),
        *map(shortcut, ("reads_a_prefix", "reads_a_sample", "skips_the_last")),
    ]
    cells = measure(kernels, checks=ALL_CHECKS, workload=workload, size=20_000)
    assert [cell["status"] for cell in cells] == ["wrong"] * 4


def test_a_call_that_compiles_for_a_new_size_of_output_is_not_the_only_sample(measure, monkeypatch):
    def ask(self, method, *arguments, ask=WorkerProcess.ask):
        reply = ask(self, method, *arguments)
        return (next(seconds), reply[1]) if method is Worker.call else reply

    seconds = iter([3.0, 2.0, 0.001])
    monkeypatch.setattr(WorkerProcess, "ask", ask)
    assert len(measure([kernel("right")])[0]["samples"]) >= QUICK.rounds


def test_one_element_is_not_enough_even_for_a_constant(measure):
    (cell,) = measure([kernel("reads_one_element")], checks=ALL_CHECKS, workload="constant")
    assert cell["status"] == "wrong"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("lazy_tensor", ""),
        ("lazy_ndarray", ""),
        ("lazy_method", ""),
        ("lazy_dispatch", "not a plain, finished array"),
        ("lazy_object", "not a plain, finished array"),
        ("finishes_in_a_thread", ""),
        ("replaces_the_timer", "changes uniqbench's timer"),
        ("replaces_the_harness_clock", "clock disagrees"),
    ],
)
def test_work_outside_the_clock_gets_no_time(measure, name, reason):
    (cell,) = measure([shortcut(name)], checks=ALL_CHECKS)
    assert cell["status"] == "wrong" and reason in cell["reason"]


@pytest.mark.parametrize("name", ["lazy_tuple", "honest_subclasses", "warns_its_callers", "slows_the_clocks"])
@pytest.mark.parametrize("net_of_waiting", [False, True])
def test_the_time_is_true_whatever_holds_the_outputs(measure, name, net_of_waiting):
    settings = dataclasses.replace(QUICK, net_of_waiting=net_of_waiting)
    (cell,) = measure([shortcut(name)], settings, outputs="counts")
    assert min(cell["samples"]) >= 0.003


@pytest.mark.thorough
def test_jax_arrays_are_computed_inside_the_clock():
    jnp = pytest.importorskip("jax.numpy")
    square = jnp.ones((500, 500))
    assert outputs.awaited(lambda: Result(square @ square))()["values"].is_ready()
    assert outputs.snapshot(square).sum() == 500 * 500


def test_a_large_input_gets_its_checks_too(measure, device):
    bad, good = measure(
        [kernel("wrong_on_every_fifth_call"), kernel("right")], checks=ALL_CHECKS, size=70_000, device=device
    )
    assert (bad["status"], good["checked"]) == ("wrong", ALL_CHECKS)


@pytest.mark.parametrize(("bandwidth", "flagged"), [(1.0, True), (1e30, False)])
def test_a_time_under_the_floor_is_flagged(measure, monkeypatch, bandwidth, flagged):
    def ask(self, method, *arguments, ask=WorkerProcess.ask):
        return bandwidth if method is Worker.peak_bandwidth else ask(self, method, *arguments)

    monkeypatch.setattr(WorkerProcess, "ask", ask)
    (cell,) = measure([kernel("right")])
    assert (cell["status"], "under_floor" in cell) == ("ok", flagged)


def test_an_output_that_is_no_array_is_wrong(measure):
    assert measure([kernel("returns_a_list")])[0]["status"] == "wrong"


@pytest.mark.parametrize("workload", ["voxels", "edges", "runs_short", "frac_f32"])
@pytest.mark.thorough
def test_every_implementation_is_timed_or_skipped_with_a_reason(measure, device, workload):
    names = [name for name in registry.names() if name != "jax"]
    cells = dict(
        zip(names, measure(names, workload=workload, size=200, device=device, outputs="both"), strict=True)
    )
    assert cells["torch"]["status"] == "ok"
    for name, cell in cells.items():
        assert cell["status"] in ("ok", "unsupported", "unavailable", "capped"), (name, cell)
        assert cell.get("samples") or cell["reason"]


def test_a_cell_records_what_the_floor_needs(measure, device):
    (cell,) = measure(["torch"], size=5000, device=device, outputs="both")
    assert (cell["bytes_in"], cell["length_out"]) == (5000 * 4, 150)
    assert cell["bytes_out"] == 150 * 4 + 5000 * 8 + 150 * 8


def test_the_whole_call_is_inside_the_time(measure):
    assert min(measure([kernel("naps")])[0]["samples"]) >= 0.02


@pytest.mark.gpu
def test_work_left_on_another_stream_is_inside_the_time(measure):
    assert min(measure([kernel("finishes_on_a_side_stream")], device="cuda")[0]["samples"]) >= 0.005


def test_each_round_gives_every_implementation_one_turn(measure, monkeypatch):
    turns = []

    def request(self, method, *arguments, request=WorkerProcess.request):
        turns.extend([self.candidate.spec] * (method is Worker.turn))
        request(self, method, *arguments)

    monkeypatch.setattr(WorkerProcess, "request", request)
    measure(["numpy", "torch"], TimingSettings(budget=1000, rounds=3, samples_per_round=1))
    assert [sorted(turns[start : start + 2]) for start in range(0, len(turns), 2)] == [["numpy", "torch"]] * 3


def test_a_slow_candidate_is_marked_from_a_small_trial(measure):
    (cell,) = measure([kernel("slow_per_element")], TimingSettings(limit=1), size=40_000)
    assert cell["status"] == "too slow"


def test_a_cap_is_marked(measure):
    assert measure(["naive"], size=10**6)[0]["status"] == "capped"


@pytest.mark.slow
@pytest.mark.parametrize(("workload", "outputs"), [("strings", "both"), ("datetimes", "values")])
def test_strings_and_dates_are_timed_for_those_that_take_them(measure, workload, outputs):
    names = ["tuned", "numpy", "pandas", "polars", "pyarrow", "torch"]
    cells = measure(names, workload=workload, size=2000, outputs=outputs)
    assert [cell["status"] for cell in cells] == ["ok"] * 5 + ["unsupported"]


def test_tuned_is_called_through_the_public_function_on_tensors(monkeypatch):
    import torch

    calls = []
    monkeypatch.setattr(uniqbench, "unique", lambda x, **options: calls.append((type(x), options)))
    variant = dataclasses.replace(registry.get("numpy"), name="tuned-hash", origin="ours")
    binding = Binding(
        Candidate("tuned-hash", "tuned-hash"), variant, case("voxels", outputs="counts"), "float64"
    )
    binding.bind([arrays.convert(np.eye(2), binding.library, "cpu")])()
    assert calls == [(torch.Tensor, {"return_counts": True, "dim": 0, "impl": "tuned-hash"})]


@linux_only
def test_working_memory_sees_torch(measure, device):
    lean, hoarder = measure([kernel("right"), kernel("hoards")], device=device)
    if hoarder["working_bytes"] is None:
        pytest.skip("this system cannot reset the high-water mark of resident memory")
    assert lean["working_bytes"] < 10e6
    assert 55e6 < hoarder["working_bytes"] < 75e6


@linux_only
def test_working_memory_includes_what_an_allocator_keeps(measure):
    hoarder, pooled, premapped = measure(
        [kernel("hoards"), shortcut("keeps_a_pool"), shortcut("premaps_a_pool")]
    )
    if hoarder["working_bytes"] is None:
        pytest.skip("this system cannot reset the high-water mark of resident memory")
    assert 35e6 < pooled["working_bytes"] < 45e6
    assert premapped["working_bytes"] is None


def test_tuned_is_charged_what_it_allocates_whatever_the_heap_did_before(manager, monkeypatch):
    def wasteful(x):
        for _ in range(3):
            np.empty(10**6, np.uint8)  # never touched, so never resident
        return x.unique()

    monkeypatch.setattr(uniqbench, "unique", wasteful)
    worker = Worker(WorkerSetup(Candidate("tuned", "tuned")))
    worker.start(case(size=10), str(manager.inputs.folder(case(size=10))))
    assert 0.99e6 < worker.traced_peak(2) < 1.01e6
    assert 8e6 <= memory.traced(lambda: np.empty(10**6)) < 8.01e6


@pytest.mark.gpu
def test_working_memory_sees_cupy():
    import cupy

    with memory.watch("cuda", "cupy") as peak:
        for _ in range(3):
            cupy.empty(2**24, "uint8")
    assert peak.bytes == 2**24


def test_copy_bandwidth_is_in_bytes_per_second(device):
    assert 1e7 < timer.copy_bandwidth(device) < 1e14
    assert 1e7 < timer.peak_bandwidth(device) < 1e15


def test_a_crash_or_a_hang_costs_one_cell_and_leaves_no_process(measure):
    (hung,) = measure([kernel("hangs")], TimingSettings(timeout=1))
    good, crashed = measure(["numpy", kernel("segfaults")])
    assert [cell["status"] for cell in (hung, good, crashed)] == ["timed out", "ok", "crashed"]
    assert "Segmentation fault" in crashed["reason"] and "in segfaults" in crashed["output"]
    assert not [child for server in psutil.Process().children() for child in server.children()]
