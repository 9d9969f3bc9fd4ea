"""Every CUDA strategy and fallback, on a GPU and on the emulator. Low thresholds keep inputs small.

These are also the tests to run under compute-sanitizer: see docs/performance-gpu.md.
"""

import platform
import shutil

import emulated_gpu
import numpy as np
import pytest

from uniqbench.impls import arrays
from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.cuda import engine, front, matrix, radix, single, tuning
from uniqbench.impls.tuned.cuda.gpu import Gpu
from uniqbench.validation.check import problem

ROWS = 14_000  # three radix tiles, and more tiles of runs than the emulator has blocks
EVERYTHING = Options(return_inverse=True, return_counts=True, return_index=True)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    if platform.machine() != "x86_64" or not shutil.which("g++"):
        pytest.skip("the emulator needs x86-64 and g++")
    folder = tmp_path_factory.getbasetemp().parent / "emulated-kernels"  # shared by pytest's workers
    folder.mkdir(exist_ok=True)
    return emulated_gpu.EmulatedGpu(folder)


@pytest.fixture(params=["emulator", pytest.param("gpu", marks=pytest.mark.gpu)])
def check(request, monkeypatch):
    """Runs one call and checks its answer. Returns the names of the kernels that it launched."""
    monkeypatch.setattr(engine, "_LIMITS", engine._LIMITS._replace(small_rows=2000, small_flat_bytes=16000))
    monkeypatch.setattr(tuning, "GROUPED_SCATTER_ROWS", ROWS)
    if request.param == "emulator":
        gpu = request.getfixturevalue("emulator")
        call, upload, launched = emulated_gpu.install(monkeypatch, gpu), np.asarray, gpu.launched
    else:
        launched, launch = [], Gpu.launch

        def record(self, kernel, *args):
            launched.append(self.names[kernel])
            launch(self, kernel, *args)

        monkeypatch.setattr(Gpu, "launch", record)
        monkeypatch.setattr(
            front,
            "_prepared",
            lambda: type("General", (), {"group": lambda *_: None, "frac": lambda *_: None}),
        )
        call, upload = lambda function, *args: function(*args), lambda x: arrays.convert(x, "torch", "cuda")

    def run(x, options=EVERYTHING, force=None, op="unique"):
        launched.clear()
        args = (
            (front.frac, upload(x))
            if op == "frac"
            else (front.group, upload(x), options, op != "unique", force)
        )
        result = call(*args)
        assert problem(op, x, options, front.Result(result) if op == "frac" else result) is None
        return list(launched)

    return run


def integers(span, rows=ROWS):
    return np.random.default_rng(0).integers(-span // 2, span // 2, rows)


def drawn(pool, rows=ROWS):
    return pool[np.random.default_rng(1).integers(0, len(pool), rows)]


def float_rows(columns, *specials):
    pool = np.random.default_rng(2).integers(1, 4, (300, columns)).astype("float32")
    for row, value in enumerate(specials * 20):
        pool[row, row % columns] = value
    return pool


@pytest.mark.parametrize(
    ("x", "kernel"),
    [
        (integers(100, 1500), "single"),
        (integers(2**63, 1500), "single"),
        (np.sort(integers(5000)), "runs_given"),
        (integers(100), "dense"),
        (integers(20_000), "dense"),
        (drawn(integers(150_000, 7000)), "bitmap"),
        (drawn(np.append(integers(2**63, 500), [-(2**63), 2**63 - 1])), "hash"),
        (integers(2**30), "first_pass"),
        (integers(2**63), "mend_ties"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("options", [EVERYTHING, Options()], ids=["everything", "values"])
def test_planned_strategy(check, x, kernel, options):
    assert kernel in check(x, options)


@pytest.mark.parametrize("force", ["dense", "bitmap", "hash", "sort", "merge"])
@pytest.mark.parametrize(
    ("pool", "equal_nan"),
    [
        (float_rows(2), False),
        (float_rows(2, 0.0, -0.0), False),
        (float_rows(2, np.nan), False),
        (float_rows(3, np.nan, -0.0), True),
        (float_rows(11, np.nan, 0.0, -0.0), False),
    ],
    ids=["plain", "zeros", "nan", "equal-nan", "wide"],
)
def test_forced_on_rows_of_floats(check, force, pool, equal_nan):
    check(drawn(pool, 5000), Options(True, True, True, 0, False, equal_nan), force)


@pytest.fixture
def bulk(monkeypatch, check):
    monkeypatch.setattr(
        engine, "_LIMITS", engine._LIMITS._replace(small_rows=ROWS, small_flat_bytes=8 * ROWS)
    )
    monkeypatch.setattr(tuning, "BULK_ROWS", 0)
    monkeypatch.setattr(single, "plan_for", single.plan_for.__wrapped__)
    return check


@pytest.mark.parametrize("options", [EVERYTHING, Options()], ids=["everything", "values"])
@pytest.mark.parametrize(
    "x",
    [integers(2**63), drawn(integers(2**20, 5000)), integers(9), np.sort(integers(2**40))],
    ids=["random", "repeats", "dense", "ordered"],
)
def test_bulk_elements(bulk, x, options):
    assert bulk(x, options)[0] == "bulk"


@pytest.mark.parametrize(
    "x",
    [
        drawn(np.random.default_rng(3).standard_normal((6000, 3), "float32")),
        drawn(float_rows(2, np.nan, -0.0), 4000),
        drawn(float_rows(11, np.nan, 0.0, -0.0), 8000),
    ],
    ids=["untied", "nan", "wide"],
)
def test_bulk_rows(bulk, x):
    assert bulk(x, EVERYTHING._replace(dim=0)) == ["bulk", "deliver"]


def test_a_small_input_takes_one_launch(check):
    assert check(integers(2000, 2000)) == ["single"]


@pytest.mark.parametrize("force", ["bitmap", "hash", "sort"])
def test_recovers_from_a_low_estimate(check, monkeypatch, force):
    monkeypatch.setattr(tuning, "ESTIMATE_MARGIN", 0.02)
    launched = check(integers(2**17), force=force)
    assert launched.count("runs_sorted" if force == "sort" else force) > 1


def test_recovers_when_the_low_digits_did_matter(check):
    x = integers(2**63)
    x[:40] = x[0] - np.arange(40)
    assert check(x).count("plan_sort") == 2


def test_inverse_by_plain_scatter(check, monkeypatch):
    monkeypatch.setattr(radix, "_MOST_REREADS", 0)
    assert "scatter_ranks" in check(integers(2**30))


@pytest.mark.parametrize("size", [0, 7, 2 * ROWS])
@pytest.mark.parametrize("maintain_order", [False, True])
@pytest.mark.parametrize("x", [integers(50), drawn(float_rows(11), 1000)], ids=["flat", "wide"])
def test_fixed_size(check, x, size, maintain_order):
    dim = 0 if x.ndim == 2 else None
    check(x, EVERYTHING._replace(dim=dim, size=size, fill_value=3, maintain_order=maintain_order))


@pytest.mark.parametrize(
    "x", [np.repeat(integers(9, 40), 700), np.repeat(float_rows(2, np.nan), 20, 0)], ids=["flat", "rows"]
)
def test_consecutive_is_one_pass(check, x):
    options = Options(True, True, True, 0)
    assert check(x, options, op="unique_consecutive")[0] == "runs_given"


@pytest.mark.parametrize("force", ["dense", "hash", "sort"])
def test_64_bit_row_numbers(check, monkeypatch, force):
    monkeypatch.setattr(tuning, "WIDE_INDEX_ROWS", 0)
    monkeypatch.setattr(front, "matrix_of", matrix.matrix_of.__wrapped__)
    check(integers(9000), force=force)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_frac(check, dtype):
    kind = arrays.numpy_dtype(dtype)
    bits = np.arange(1 << 16, dtype="uint16") if kind.itemsize == 2 else (integers(2**40) / 977.0)
    check(bits.view(kind), Options(), op="frac")
