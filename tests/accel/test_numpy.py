"""Which of NumPy's calls are routed, and that nothing else about `np.unique` changes."""

import inspect
import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy import unique as imported_early
from scipy import stats

from uniqbench import accel
from uniqbench.accel._numpy import NumPy
from uniqbench.impls.tuned.cpu import like_numpy

X = np.random.default_rng(0).integers(0, 10**12, 300).repeat(10)


@pytest.fixture
def served(monkeypatch):
    """The inputs that `tuned` answers."""
    inputs, try_unique = [], like_numpy.try_unique

    def spy(x, *arguments, **keywords):
        answer = try_unique(x, *arguments, **keywords)
        if not isinstance(answer, str):
            inputs.append(x)
        return answer

    monkeypatch.setattr(like_numpy, "try_unique", spy)
    yield inputs
    accel.uninstall()


def outcome(call):
    try:
        answer = call()
    except Exception as error:
        return type(error), str(error)
    outputs = answer if isinstance(answer, tuple) else [answer]
    return type(answer), [(type(each), each.dtype, each.shape, each.tolist()) for each in outputs]


ROUTED = {
    "imported early": lambda: imported_early(X),
    "positional": lambda: np.unique(X.reshape(-1, 2), True, False, True, 0),
    "keywords": lambda: np.unique(ar=X.reshape(-1, 2), return_inverse=True),
    "list": lambda: np.unique(X.tolist()),
    "series": lambda: np.unique(pd.Series(X), return_counts=True),
    "strings": lambda: np.unique(X.astype(str), return_inverse=True),
    "union1d": lambda: np.union1d(X, X + 1),
    "intersect1d": lambda: np.intersect1d(X, X[::3], return_indices=True),
    "setdiff1d": lambda: np.setdiff1d(X, X[:99]),
    "setxor1d": lambda: np.setxor1d(X, X[:99]),
    "isin": lambda: np.isin(X, X[:999]),
    "unique_all": lambda: np.unique_all(X),
    "unique_counts": lambda: np.unique_counts(X),
    "unique_inverse": lambda: np.unique_inverse(X),
    "ma.unique": lambda: np.ma.unique(X),
    "scipy's mode": lambda: tuple(stats.mode(np.append(X % 5, [np.nan] * 999))[1:]),
}
KEPT = {
    "masked": lambda: np.unique(np.ma.masked_less(X, 10**11)),
    "subclass": lambda: np.unique(X.view(type("Sub", (np.ndarray,), {}))).view(np.ndarray),
    "scalar": lambda: np.unique(3),
    "empty": lambda: np.unique([]),
    "bad axis": lambda: np.unique(X, axis=1),
    "bad flag": lambda: np.unique(X, return_index=X),
    "ragged": lambda: np.unique([[1], [1, 2]]),
    "unordered": lambda: np.unique(np.array(["a", None] * 999)),
    "no argument": lambda: np.unique(),
    "bad keyword": lambda: np.unique(X, dim=0),
}


@pytest.mark.parametrize("name", ROUTED | KEPT)
def test_the_answer_or_error_is_numpys(name, served):
    call = (ROUTED | KEPT)[name]
    expected = outcome(call)
    accel.install()
    assert outcome(call) == expected
    assert bool(served) == (name in ROUTED)


def test_unsorted_values_keep_numpys_order(served):
    expected = np.unique_values(X)
    accel.install()
    assert np.unique_values(X).tolist() == expected.tolist()


def test_the_function_looks_the_same(served):
    def looks():
        names = (np.unique.__name__, np.unique.__module__, np.unique.__doc__)
        return np.unique, inspect.signature(np.unique), names, pickle.dumps(np.unique)

    before = looks()
    accel.install()
    assert looks() == before


def test_overrides_find_the_function_in_their_tables(installed):
    class Duck:
        def __array_function__(self, function, types, arguments, keywords):
            return {imported_early: keywords}[function]

    assert np.unique(Duck(), axis=7) == {"axis": 7}
    lazy = np.unique(dask.array.from_array(X, chunks=1000))
    assert lazy.compute(scheduler="sync").tolist() == sorted(set(X.tolist()))


def test_one_uninstall_undoes_any_number_of_installs(served):
    code = inspect.unwrap(np.unique).__code__
    accel.uninstall()
    accel.install()
    accel.load_ipython_extension(None)
    np.unique(X)
    accel.unload_ipython_extension(None)
    np.unique(X)
    assert (len(served), inspect.unwrap(np.unique).__code__) == (1, code)


def test_numpy_answers_when_tuned_fails(installed, monkeypatch):
    def failing(*_, **__):
        raise MemoryError

    monkeypatch.setattr(like_numpy, "try_unique", failing)
    assert np.unique([2, 1, 2]).tolist() == [1, 2]


def test_a_unique_with_unknown_parameters_is_left_alone():
    def future(ar, *, stable=False):
        return "its own"

    with pytest.raises(RuntimeError, match="unknown parameters"), NumPy(future).patched():
        pass
    assert future(X) == "its own"
