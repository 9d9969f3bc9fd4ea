"""Every strategy against the validator's laws, with the work cut into far more parts than usual."""

import importlib
import pkgutil

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from uniqbench.impls import arrays, tuned
from uniqbench.impls.contract import ALL_DTYPES, COMPLEX, FLOAT8, FLOATS, Options
from uniqbench.impls.tuned import cpu
from uniqbench.impls.tuned.cpu import engine, hashing, threads
from uniqbench.impls.tuned.plan import STRATEGIES
from uniqbench.validation.check import problem

BOTH = Options(return_inverse=True, return_counts=True)
ODDS = (0.5, 0.5, 0.2, 0.3, 0.2, 0.2)


@pytest.fixture(params=[1, 5], ids="{}-threads".format)
def parts(request, monkeypatch):
    monkeypatch.setenv("UNIQBENCH_NUM_THREADS", str(request.param))
    monkeypatch.setattr(threads, "GRAIN", 16)
    return request.param


def draw_pool(rng, name, shape):
    dtype = arrays.numpy_dtype(name)
    if name != "bool" and rng.random() < 0.3:
        return rng.integers(0, 256, (shape[0], shape[1] * dtype.itemsize), np.uint8).view(dtype)
    with np.errstate(all="ignore"):
        pool = (rng.integers(-3, rng.choice([3, 100, 20000]), shape) * rng.choice([1, 64])).astype(dtype)
    if name in FLOATS + FLOAT8 + COMPLEX:
        pool[rng.random(shape) < rng.choice([0, 0.1])] = -0.0
        pool[rng.random(shape) < rng.choice([0, 0.05])] = np.nan
    elif dtype.itemsize == 8 and rng.random() < 0.3:
        pool[0] = 2**62 + 1
    return pool


def draw_input(rng, name):
    rows, columns = rng.choice([1, 2, 48, 49, 300, 3000]), rng.choice([1, 1, 1, 2, 3, 9, 40])
    pool = draw_pool(rng, name, (rng.choice([1, 3, 50, rows // 7 + 1, 2 * rows]), columns))
    picks = rng.integers(0, len(pool), rows)
    x = pool[np.sort(picks) if rng.random() < 0.3 else picks]
    if rng.random() < 0.15:
        x = tuned.unique(x, Options(dim=0)).values.repeat(3, axis=0)
    if columns == 1:
        return x[:, 0], None
    return (x, 0) if rng.random() < 0.6 else (np.ascontiguousarray(x.T), 1)


@pytest.mark.parametrize("name", ALL_DTYPES)
def test_random_inputs(name, parts):
    rng = np.random.default_rng([ALL_DTYPES.index(name), parts])
    for _ in range(20):
        x, dim = draw_input(rng, name)
        inverse, counts, index, equal_nan, in_order, sized = (rng.random(6) < ODDS).tolist()
        size = int(rng.integers(0, 100)) if sized else None
        options = Options(True, inverse, counts, dim, index, equal_nan, in_order, size, 1)
        for force in (None, *STRATEGIES["cpu"]):
            assert problem("unique", x, options, tuned.unique(x, options, force)) is None, (force, options)
        options = Options(True, inverse, counts, dim)
        assert problem("unique_consecutive", x, options, tuned.unique_consecutive(x, options)) is None


def test_ties_that_span_the_borders_between_threads(parts):
    rng = np.random.default_rng(1)
    for stretches in (1, 2, 7, 500):
        x = np.stack([rng.integers(0, stretches, 4000) << 54, rng.integers(0, 90, 4000) * 3**30], axis=1)
        x[0] = -1 - 2**62, 1
        options = BOTH._replace(dim=0, return_index=True)
        assert problem("unique", x, options, tuned.unique(x, options, "sort")) is None


@pytest.mark.parametrize(("distinct", "gives_up"), [(2000, False), (10**9, True)])
def test_a_low_estimate_grows_the_table_or_falls_back_to_sorting(distinct, gives_up, monkeypatch):
    answers, group = [], hashing.group
    monkeypatch.setattr(engine, "estimate_distinct", lambda *_: 1)
    monkeypatch.setattr(hashing, "group", lambda *args: answers.append(group(*args)) or answers[-1])
    x = np.random.default_rng(2).integers(0, distinct, 100_000) * 3**17
    assert problem("unique", x, BOTH, tuned.unique(x, BOTH)) is None
    assert [answer is None for answer in answers] == [gives_up]


def test_rows_that_peel_off_one_column_at_a_time():
    x = np.eye(300, dtype=np.int64)[np.random.default_rng(3).integers(0, 300, 900)]
    options = BOTH._replace(dim=0)
    assert problem("unique", x, options, tuned.unique(x, options, "sort")) is None


def test_no_kernel_is_compiled_for_a_second_set_of_types():
    """Processes that do so at once can corrupt Numba's cache, and each costs the user a compilation."""
    x = np.random.default_rng(4).integers(0, 9, (500, 2))
    frozen = x.copy()
    frozen.flags.writeable = False
    for array in (x, frozen, x.astype(np.float32), x[::2].T):
        for force in STRATEGIES["cpu"]:
            tuned.unique(array, Options(1, 1, 1, 0, 1, None, 1), force)
    modules = [
        importlib.import_module(f"{cpu.__name__}.{m.name}") for m in pkgutil.iter_modules(cpu.__path__)
    ]
    kernels = [
        value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)
    ]
    assert max(len(kernel.signatures) for kernel in kernels) == 1


@pytest.mark.parametrize("repeats", [1, 100])
def test_every_byte_but_zero_is_true(repeats):
    x = np.array([255, 0, 1, 128] * repeats, np.uint8).view(bool)
    values, _, counts, *_ = tuned.unique(x, BOTH)
    assert (values.tolist(), counts.tolist()) == ([False, True], [repeats, 3 * repeats])
