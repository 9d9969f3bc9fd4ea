"""`tuned` among other users of the GPU: graphs, streams, threads and memory."""

import _thread
import functools
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import uniqbench
from uniqbench.impls import tuned
from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.cuda import front
from uniqbench.impls.tuned.cuda.gpu import CARDS, Device, device_at, host, variant
from uniqbench.impls.tuned.keys import CODECS
from uniqbench.torch import use_tuned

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


def test_a_kernel_that_loads_in_the_background_spares_a_capture():
    x, device, graph = ids((100,), 10), Device(0), torch.cuda.CUDAGraph()
    defines = variant(CODECS["int64"], host().pool(device.native), True, False, False, False)
    with torch.cuda.graph(graph):
        doubled = 2 * x
        device.build("single", defines).result()
    graph.replay()
    assert torch.equal(doubled, x + x)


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
@pytest.mark.parametrize(("rows", "span"), [(2_000_000, 1000), (2_000_000, 2**62), (30_000_000, 2**62)])
def test_a_call_ends_while_another_stream_waits_for_it(op, rows, span):
    """The other kernel stands for a pending NCCL receive: it runs until the host releases it."""
    import cupy

    source = 'extern "C" __global__ void wait(volatile int* flag) { while (!*flag) continue; }'
    x, flag = ids((rows,), span), torch.zeros(1, dtype=torch.int32).pin_memory()
    expected = getattr(torch, op)(x, **BOTH)
    # Streams share a few hardware queues, and two in one queue wait for each other. These do not.
    busy, own = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()

    def call(library):
        with torch.cuda.stream(own):
            result = getattr(library, op)(x, **BOTH)
            own.synchronize()
            return result

    # Loading kernels, reserving memory and freeing old graphs may wait for every stream, so they come first.
    for library in (torch, uniqbench, uniqbench):
        call(library)
    for build in list(device_at(0)._builds.values()):
        build.result()
    gc.collect()
    with cupy.cuda.ExternalStream(busy.cuda_stream), ThreadPoolExecutor(1) as pool:
        cupy.RawKernel(source, "wait")((20,), (1024,), (flag.data_ptr(),))
        try:
            pool.submit(call, torch).result(timeout=20)  # shows that the streams can overlap
            result = pool.submit(call, uniqbench).result(timeout=20)
        finally:
            flag[0] = 1
    assert all(map(torch.equal, result, expected))


def heavy_tail(rows):
    return (1 / (torch.rand(rows, device="cuda", dtype=torch.float64) + 1e-9) ** 2).long()


LARGE_INPUTS = {
    "heavy-tail": heavy_tail,
    "distinct": lambda rows: ids((rows,), 2**62),
    "nearly-ordered": lambda rows: torch.arange(rows, device="cuda").roll(1) * 3**20,
    "half-zeros": lambda rows: torch.randn(rows, device="cuda").relu(),
}


@pytest.mark.parametrize("card", [None, *CARDS])
@pytest.mark.parametrize("name", LARGE_INPUTS)
def test_large_inputs_with_each_cards_limits(gpu_card, name):
    for rows in (10**7, 10**8):
        x = LARGE_INPUTS[name](rows)
        assert torch.equal(front.run("unique", x, Options()).values, torch.unique(x))
        assert_as_torch(front.run("unique", x, Options(**BOTH))[:3], x)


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


@pytest.mark.parametrize("impl", ["tuned", "tuned-sort"])
def test_distinct_keys_past_2_to_the_31(impl):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 60e9:
        pytest.skip("needs 60 GB of free GPU memory")
    rows = 2**31 + 5
    x = torch.arange(-5, rows - 5, dtype=torch.int32, device="cuda")
    x *= 1_000_003  # odd, so the keys stay distinct as they wrap around
    values = uniqbench.unique(x, impl=impl)
    assert len(values) == rows
    assert bool((values[1:] > values[:-1]).all())
    assert sum(part.sum().item() for part in values.split(2**28)) == sum(
        part.sum().item() for part in x.split(2**28)
    )


def test_torch_answers_a_routed_call_until_the_kernels_are_ready(monkeypatch):
    release, compiled, compile_kernel = threading.Event(), [], Device.compile

    def compile_when_released(device, kernel, source):
        release.wait()
        compiled.append(kernel)
        return compile_kernel(device, kernel, source)

    monkeypatch.setattr(Device, "compile", compile_when_released)
    device = Device(0)  # with nothing compiled
    monkeypatch.setattr(
        front, "_kind", functools.cache(lambda library, dtype, _: device.kind(library, dtype))
    )
    monkeypatch.setattr(front, "_inputs", functools.cache(front._inputs.__wrapped__))
    monkeypatch.setattr(tuned, "direct_function", functools.cache(tuned.direct_function.__wrapped__))
    x = ids((50_000,), 100)
    expected = torch.unique(x)
    try:
        with use_tuned():
            assert torch.equal(torch.unique(x), expected)
        assert not compiled
    finally:
        release.set()
    builds = list(device._builds.values())
    assert builds and all(build.result() for build in builds)
