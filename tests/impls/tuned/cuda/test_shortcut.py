"""The way from a public function straight into the native host code, which plain torch tensors take."""

import mmap

import numpy as np
import pytest
from emulated_tensor import Tensor

import uniqbench
from uniqbench import _api
from uniqbench.impls import tuned
from uniqbench.impls.contract import OrderedOptions
from uniqbench.impls.tuned.cuda import front

ROWS = np.random.default_rng(0).integers(0, 9, (300, 2)).astype("float32")
ROWS[::50] = np.nan
EVERYTHING = {"return_inverse": True, "return_counts": True, "return_index": True}


def tensor(x, **attributes):
    """A copy in mapped memory, since the host code takes an address under 2^32 for a wrapper's offset."""
    copy = Tensor(x.shape, x.dtype, mmap.mmap(-1, x.nbytes + 1))
    copy[...] = x
    vars(copy).update(attributes)
    return copy


@pytest.fixture
def shortcut(host_memory, monkeypatch):
    host_memory.devices, host_memory.current_device = 2, lambda: 0
    monkeypatch.setitem(tuned.SHORTCUTS, Tensor, front.shortcut_for(Tensor))
    monkeypatch.setattr(_api, "guards", ())
    monkeypatch.setattr(tuned, "_front", lambda x: pytest.fail("the call did not take the shortcut"))
    return tuned.SHORTCUTS[Tensor]


@pytest.mark.parametrize("dim", [None, 0])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"return_counts": True},
        {"equal_nan": True, **EVERYTHING},
        {"maintain_order": True, **EVERYTHING},
        {"size": 5},
        {"size": 200, **EVERYTHING},
    ],
    ids=str,
)
def test_unique_answers_as_the_general_path_does(shortcut, dim, options):
    expected = front.group(ROWS, OrderedOptions(dim=dim, **options), False, None).public()
    np.testing.assert_equal(uniqbench.unique(tensor(ROWS), dim=dim, **options), expected)


@pytest.mark.parametrize("dim", [None, 0])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_count_unique(shortcut, dim, equal_nan):
    stand_ins = -1 if equal_nan else -1 - np.arange(ROWS.size).reshape(ROWS.shape)
    expected = len(np.unique(np.where(np.isnan(ROWS), stand_ins, ROWS), axis=dim))
    total = uniqbench.count_unique(tensor(ROWS), dim, equal_nan=equal_nan)
    assert (total.shape, total.dtype, total) == ((), np.int64, expected)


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
        {"dim": 1},
        {"dim": False},
        {"return_order": True},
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
    assert shortcut.group(tensor(ROWS), OrderedOptions(**options), False, ()) is None


@pytest.mark.parametrize(
    ("x", "attributes", "guards"),
    [
        (ROWS[:0], {}, ()),
        (ROWS, {"requires_grad": True}, ()),
        (ROWS, {"negated": True}, ()),
        (ROWS.astype("complex64"), {"conjugated": True}, ()),
        (ROWS, {"index": 1}, ()),
        (ROWS, {}, ((lambda: 1, 0),)),
    ],
    ids=["empty", "requires-grad", "negated", "conjugated", "another-device", "watched"],
)
def test_other_tensors_are_left_to_the_general_path(shortcut, x, attributes, guards):
    assert shortcut.count_unique(tensor(x, **attributes), None, False, guards) is None
