"""The way from a public function straight into the native host code, which plain torch tensors take."""

import numpy as np
import pytest
from emulated_tensor import Tensor

import uniqbench
from uniqbench import _api
from uniqbench.impls import tuned
from uniqbench.impls.contract import Options, ReduceOptions
from uniqbench.impls.tuned.cuda import front

ROWS = np.random.default_rng(0).integers(0, 9, (300, 2)).astype("float32")
ROWS[::50] = np.nan
EVERYTHING = {"return_inverse": True, "return_counts": True, "return_index": True}


def tensor(x, **attributes):
    copy = Tensor(x.shape, x.dtype)
    copy[...] = x
    vars(copy).update(attributes)
    return copy


@pytest.fixture
def shortcut(host_memory, monkeypatch):
    host_memory.devices, host_memory.current_device = 2, lambda: 0
    monkeypatch.setattr(tuned, "direct_function", lambda op, *kind: front.direct_function(op, Tensor))
    monkeypatch.setattr(_api, "guards", ())
    monkeypatch.setattr(
        tuned, "convert_and_run", lambda *call: pytest.fail("the call did not take the shortcut")
    )
    return tuned.direct_function


@pytest.mark.parametrize("dim", [None, 0, 1])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_counts": True},
        {"equal_nan": True, **EVERYTHING},
        {"maintain_order": True, **EVERYTHING},
        {"size": 5},
        {"return_order": True},
        {"size": 5, "return_order": True, **EVERYTHING},
        {"size": 200, **EVERYTHING},
    ],
    ids=str,
)
def test_unique_answers_as_the_general_path_does(shortcut, dim, options):
    expected = front.run("unique", ROWS, Options(dim=dim, **options)).public()
    np.testing.assert_equal(uniqbench.unique(tensor(ROWS), dim=dim, **options), expected)


@pytest.mark.parametrize("dim", [None, 0])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_count_unique(shortcut, dim, equal_nan):
    stand_ins = -1 if equal_nan else -1 - np.arange(ROWS.size).reshape(ROWS.shape)
    expected = len(np.unique(np.where(np.isnan(ROWS), stand_ins, ROWS), axis=dim))
    total = uniqbench.count_unique(tensor(ROWS), dim, equal_nan=equal_nan)
    assert (total.shape, total.dtype, total) == ((), np.int64, expected)


@pytest.mark.parametrize("offsets", [None, np.array([0, 0, 70, 600], "int16")], ids=["rows", "ragged"])
@pytest.mark.parametrize("options", [{}, {"equal_nan": True, **EVERYTHING}], ids=str)
def test_segments_answer_as_the_general_path_does(shortcut, offsets, options):
    x = ROWS.reshape(4, 5, 30) if offsets is None else ROWS.ravel()
    expected = front.run("unique_segments", x, Options(**options), offsets).public()
    strided = offsets if offsets is None else tensor(offsets.repeat(2))[::2]
    np.testing.assert_equal(uniqbench.unique_segments(tensor(x), strided, **options), expected)


@pytest.mark.parametrize(
    ("shape", "offsets"),
    [
        ((), None),
        ((1,), [0, 1]),
        ((1,), np.array([0, 1])),
        ((1, 1), tensor(np.array([0, 1]))),
        ((1,), tensor(np.array([[0, 1]]))),
        ((1,), tensor(np.array([0.0, 1.0]))),
        ((1,), tensor(np.array([False, True]))),
        ((1,), tensor(np.array([0, 1]), index=1)),
        ((1,), tensor(np.array([0]))),
        ((1,), tensor(np.array([0, -1, 1], "int8"))),
    ],
    ids=["0-d", "list", "numpy", "2-d-input", "2-d", "floats", "bools", "other-device", "short", "negative"],
)
def test_other_segments_are_left_to_the_general_path(shortcut, shape, offsets):
    assert shortcut("unique_segments")(tensor(np.zeros(shape, "float32")), offsets, Options(), 0, ()) is None


@pytest.mark.parametrize("dim", [None, 0])
def test_reduce_by_key_answers_as_the_general_path_does(shortcut, dim):
    keys, values = ROWS[:, 0] if dim is None else ROWS, np.arange(len(ROWS), dtype="float32")
    expected = front.run("reduce_by_key", keys, ReduceOptions("mean", dim, False, True), values).public()
    found = uniqbench.reduce_by_key(tensor(keys), tensor(values), "mean", dim, return_counts=True)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("keys", "values", "reduction"),
    [
        (ROWS, tensor(ROWS), "sum"),
        (ROWS[:, 0], ROWS, "sum"),
        (ROWS[:, 0], None, "sum"),
        (ROWS[:, 0], tensor(ROWS[1:]), "sum"),
        (ROWS[:, 0], tensor(ROWS.astype("complex64")), "sum"),
        (ROWS[:, 0], tensor(ROWS, index=1), "sum"),
        (ROWS[:, 0], tensor(ROWS), "median"),
    ],
    ids=["2-d-keys", "numpy", "none", "short", "complex", "other-device", "unknown"],
)
def test_other_reductions_are_left_to_the_general_path(shortcut, keys, values, reduction):
    assert shortcut("reduce_by_key")(tensor(keys), values, ReduceOptions(reduction), 0, ()) is None


def test_consecutive_and_frac_of_a_view(shortcut):
    x = tensor(np.array([1.5, 0, 1.5, 0, -2.25, 0, 1.5], "float32"))[::2]
    values, counts = uniqbench.unique_consecutive(x, return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([1.5, -2.25, 1.5], [2, 1, 1])
    assert uniqbench.frac(x).tolist() == [0.5, 0.5, -0.25, 0.5]


def test_it_uses_the_tensors_stream(shortcut, emulator, monkeypatch):
    monkeypatch.setattr(Tensor, "stream", emulator.CAPTURED)
    assert uniqbench.count_unique(tensor(ROWS), equal_nan=True) == 10
    with pytest.raises(RuntimeError, match="size="):
        uniqbench.unique(tensor(ROWS))
    emulator.destroy_graphs()


@pytest.mark.parametrize(
    "options",
    [
        {"dim": False},
        {"size": -1},
        {"size": True},
        {"size": 2.0},
        {"size": 2**70},
        {"size": 2, "fill_value": 1},
        {"size": 2, "fill_value": -0.0},
    ],
    ids=str,
)
def test_other_options_are_left_to_the_general_path(shortcut, options):
    assert shortcut("unique")(tensor(ROWS), None, Options(**options), 0, ()) is None


@pytest.mark.parametrize(
    ("x", "attributes", "guards"),
    [
        (ROWS[:0], {}, ()),
        (ROWS, {"requires_grad": True}, ((lambda: 0, 0),)),
        (ROWS, {"negated": True}, ()),
        (ROWS.astype("complex64"), {"conjugated": True}, ()),
        (ROWS, {"index": 1}, ()),
        (ROWS, {}, ((lambda: 1, 0),)),
    ],
    ids=["empty", "requires-grad", "negated", "conjugated", "another-device", "watched"],
)
def test_other_tensors_are_left_to_the_general_path(shortcut, x, attributes, guards):
    assert shortcut("count_unique")(tensor(x, **attributes), None, Options()[:6], 0, guards) is None
