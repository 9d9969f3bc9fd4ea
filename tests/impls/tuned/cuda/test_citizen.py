"""`tuned` among other users of the GPU: graphs, streams, threads and memory."""

import _thread
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import uniqbench

pytestmark = pytest.mark.gpu
BOTH = {"return_inverse": True, "return_counts": True}


def ids(shape, span):
    return torch.randint(span, shape, device="cuda")


def assert_as_torch(outputs, x, dim=None):
    for ours, theirs in zip(outputs, torch.unique(x, dim=dim, **BOTH), strict=True):
        assert torch.equal(ours, theirs)


@pytest.mark.parametrize(("shape", "dim"), [((5000,), None), ((3_000_000,), None), ((300_000, 3), 0)])
def test_size_is_captured_in_a_graph_and_replayed_on_new_data(shape, dim):
    x, size = ids(shape, 10), 4096
    uniqbench.unique(x, dim=dim, size=size, **BOTH)  # compiles
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values, inverse, counts, total = uniqbench.unique(x, dim=dim, size=size, **BOTH)
    for span, scale in ((3, 1), (15, 2**55), (9, -7)):
        x.copy_(ids(shape, span) * scale)
        graph.replay()
        assert_as_torch((values[:total], inverse, counts[:total]), x, dim)
        assert not counts[total:].any()


def test_a_cupy_graph_owns_its_memory():
    import cupy

    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(300_000) * 7919 % 90 << 40
        uniqbench.unique(x, size=100)  # compiles
        stream.begin_capture()
        values, _ = uniqbench.unique(x, size=100)
        graph = stream.end_capture()
        del _
        others = [cupy.full(1 << power, 5, "uint8") for power in range(6, 22)]
        graph.launch()
        assert all(bool((other == 5).all()) for other in others)
        assert values[:90].tolist() == [number << 40 for number in range(90)]


def test_a_short_lived_thread_does_not_wait_for_other_streams():
    x, busy, own = ids((1000,), 10), torch.cuda.Stream(), torch.cuda.Stream()

    def call():
        with torch.cuda.stream(own):
            return uniqbench.unique(x, **BOTH)

    call()
    with torch.cuda.stream(busy):
        torch.cuda._sleep(4_000_000_000)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(call).result()
    assert not busy.query()
    torch.cuda.synchronize()
    assert_as_torch(result, x)


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
def test_a_green_context_with_few_processors(op):
    from torch.cuda.green_contexts import GreenContext

    x = ids((3_000_000,), 2**40)
    expected, context = getattr(torch, op)(x, **BOTH), GreenContext.create(num_sms=32, device_id=0)
    torch.cuda.synchronize()
    context.set_context()
    try:
        result = getattr(uniqbench, op)(x, **BOTH)
        torch.cuda.synchronize()
    finally:
        context.pop_context()
    assert all(map(torch.equal, result, expected))


@pytest.mark.parametrize("shape", [(100,), (100_000,), (50_000, 2), (5000, 32)])
def test_any_byte_but_zero_is_true(shape):
    raw, dim = ids(shape, 3).to(torch.uint8), 0 if len(shape) > 1 else None
    values, *rest = uniqbench.unique(raw.view(torch.bool), dim=dim, **BOTH)
    assert_as_torch((values.view(torch.uint8), *rest), (raw != 0).to(torch.uint8), dim)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_blocks_agree_on_a_strategy_when_the_sample_is_borderline():
    """Around 1,900 uniques, the sample of these inputs has just enough repeats to choose the hash set."""
    generator = torch.Generator("cuda").manual_seed(0)
    for uniques in range(1300, 2600):
        pool = torch.randint(2**30, (uniques,), dtype=torch.int32, device="cuda", generator=generator)
        x = pool[torch.randint(uniques, (20_480,), device="cuda", generator=generator)]
        assert torch.equal(uniqbench.unique(x), torch.unique(x))


def test_capture_without_size_says_what_to_do():
    x = ids((100,), 10)
    with pytest.raises(RuntimeError, match="size="), torch.cuda.graph(torch.cuda.CUDAGraph()):
        uniqbench.unique(x)


def test_threads_on_their_own_streams():
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            for turn in range(8):
                x = torch.zeros([3000, 600_000][turn % 2], dtype=torch.int64, device="cuda")
                torch.cuda._sleep(1_000_000)  # a kernel on another stream would still see zeros
                x += ids(x.shape, [50, 10**6, 2**62][(seed + turn) % 3])
                assert_as_torch(uniqbench.unique(x, **BOTH), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_ctrl_c_interrupts_a_call_that_waits_for_its_stream():
    x = ids((1000,), 10)
    uniqbench.unique(x, **BOTH)
    torch.cuda._sleep(4_000_000_000)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        uniqbench.unique(x, **BOTH)
    assert not torch.cuda.current_stream().query()
    assert_as_torch(uniqbench.unique(x, **BOTH), x)


def test_the_interpreter_can_exit_while_a_daemon_thread_waits():
    program = """
import threading, torch, uniqbench
x, started = torch.arange(1000, device="cuda"), threading.Event()
def work():
    while True:
        torch.cuda._sleep(20_000_000)
        uniqbench.unique(x)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


def test_a_thread_that_has_not_used_cuda():
    x = ids((1000,), 10)
    uniqbench.unique(x, **BOTH)
    with ThreadPoolExecutor(1) as pool:
        assert_as_torch(pool.submit(uniqbench.unique, x, **BOTH).result(), x)


def test_cupy_arrays_use_cupys_stream_and_pool():
    import cupy

    before = torch.cuda.memory_allocated()
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1_000_000)[::-1] % 1000
        values, inverse = uniqbench.unique(x, return_inverse=True)
        assert isinstance(values, cupy.ndarray)
        assert bool((values[inverse] == x).all())
    assert torch.cuda.memory_allocated() <= before


@pytest.mark.parametrize("rows", [20_000, 2_000_000])
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_a_small_result_does_not_pin_a_large_buffer(rows, dtype):
    x = ids((rows,), 5).to(dtype)
    for result in (
        uniqbench.unique(x, return_counts=True),
        uniqbench.unique_consecutive(x.sort()[0], False, True),
    ):
        assert all(output.untyped_storage().nbytes() <= 8192 for output in result)


def peak_bytes(function, x, **options):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    function(x, **options)
    return torch.cuda.max_memory_allocated() - before


@pytest.mark.parametrize("op", ["unique", "unique_consecutive"])
@pytest.mark.parametrize("options", [{}, BOTH], ids=["values", "both"])
@pytest.mark.parametrize("span", [5, 2**62])
@pytest.mark.parametrize("columns", [(), (3,), (12,)])
@pytest.mark.parametrize("rows", [20_000, 200_000, 3_000_000])
def test_peak_memory_is_near_torchs(op, options, span, columns, rows):
    x, dim = ids((rows, *columns), span), 0 if columns else None
    torch.cuda.empty_cache()  # a cached block that is a little too large would count whole
    ours = peak_bytes(getattr(uniqbench, op), x, dim=dim, **options)
    torch.cuda.empty_cache()
    assert ours <= (1.25 if dim == 0 else 1.1) * peak_bytes(getattr(torch, op), x, dim=dim, **options) + 2**20


def test_out_of_memory_is_torchs_error_and_the_next_call_works():
    x = ids((20_000_000,), 2**62)
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties(x.device).total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 250e6) / total)
    try:
        with pytest.raises(torch.OutOfMemoryError):
            uniqbench.unique(x, **BOTH)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_as_torch(uniqbench.unique(x, **BOTH), x)


@pytest.mark.parametrize("impl", ["tuned", "tuned-hash", "tuned-sort"])
def test_past_2_to_the_31(impl):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 60e9:
        pytest.skip("needs 60 GB of free GPU memory")
    x = torch.full((2**31 + 5,), 7, dtype=torch.int16, device="cuda")
    x[3], x[-2] = 300, -4
    if impl == "tuned-hash":  # whose buffers for more would not fit
        assert uniqbench.unique(x, sorted=False, impl=impl).sort().values.tolist() == [-4, 7, 300]
        return
    inverse = impl == "tuned"
    values, *rest, counts = uniqbench.unique(x, return_inverse=inverse, return_counts=True, impl=impl)
    assert (values.tolist(), counts.tolist()) == ([-4, 7, 300], [1, 2**31 + 3, 1])
    if inverse:
        assert (rest[0][2:5].tolist(), rest[0][-3:].tolist()) == ([1, 2, 1], [1, 0, 1])
