"""`use_tuned`: which of an unchanged program's calls reach `tuned`."""

import contextvars
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import unique as imported_early
from torch.autograd import forward_ad

from uniqbench.impls import tuned
from uniqbench.torch import _routing, use_tuned

X = torch.tensor([[3, 1, 1, 3], [0, 2, 2, 0]])


@pytest.fixture
def served(monkeypatch):
    """The inputs that reach `tuned`."""
    inputs, direct_function, convert_and_run = [], tuned.direct_function, tuned.convert_and_run

    def spy(function, position):
        def call(*arguments):
            answer = function(*arguments)
            if answer is not None:
                inputs.append(arguments[position])
            return answer

        return call

    monkeypatch.setattr(tuned, "direct_function", lambda *kind: spy(direct_function(*kind), 0))
    monkeypatch.setattr(tuned, "convert_and_run", spy(convert_and_run, 1))
    return inputs


def natives():
    return torch._unique2, torch._VF.unique_dim, torch._VF.unique_consecutive


@pytest.mark.parametrize(
    "call",
    [imported_early, torch.Tensor.unique, torch.unique_consecutive, torch.Tensor.unique_consecutive],
    ids=["function", "method", "consecutive", "consecutive_method"],
)
def test_answers_as_torch(call, served, device, monkeypatch):
    monkeypatch.setattr(_routing, "may_wait", contextvars.ContextVar("unread"))  # GPU calls then wait
    x = X.to(device)
    for inverse, counts, dim in itertools.product((False, True), (False, True), (None, 0, 1, -1)):
        options = {"return_inverse": inverse, "return_counts": counts, "dim": dim}
        expected = call(x, **options)
        with use_tuned():
            actual = call(x, **options)
        torch.testing.assert_close(actual, expected)
        if not (inverse or counts):
            assert actual.is_contiguous() or not expected.is_contiguous()
    assert len(served) == 16


def test_nests_decorates_and_restores(served):
    @use_tuned()
    def failing():
        with use_tuned():
            X.unique()
        X.unique()
        raise KeyError

    before = natives()
    for _ in range(2):
        with pytest.raises(KeyError):
            failing()
        X.unique()
    assert len(served) == 4
    assert natives() == before


def test_reaches_other_threads_and_blocks_may_end_in_any_order(served):
    first, second = use_tuned(), use_tuned()
    with ThreadPoolExecutor(1) as pool:
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        X.unique()
        pool.submit(X.unique).result()
        second.__exit__(None, None, None)
    X.unique()
    assert len(served) == 2


class Subclass(torch.Tensor):
    pass


def with_a_tangent(function):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(X.float(), X.float()))


def outcome(function):
    try:
        return repr(function())
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize(
    "call",
    [
        lambda: X.to_sparse().unique(),
        lambda: X.to("meta").unique(),
        lambda: X.as_subclass(Subclass).unique(),
        lambda: X.float().requires_grad_().unique().sum().backward(),
        lambda: torch.func.jvp(torch.unique, (X.float(),), (X.float(),)),
        lambda: with_a_tangent(torch.unique),
        lambda: torch._efficientzerotensor(3).unique(),
        lambda: X.unique(dim=2),
        lambda: X.unique(dim="a"),
        lambda: X[:, :0].unique(dim=0),
        lambda: torch.unique([1, 2]),
        lambda: torch.func.grad(lambda x: (x * x.long().unique()[0]).sum())(torch.ones(2)),
    ],
)
def test_torch_keeps_what_tuned_does_not_take(call, served):
    expected = outcome(call)
    with use_tuned():
        assert outcome(call) == expected
    assert served == []


@pytest.mark.parametrize(("error", "tries", "warnings"), [(RuntimeError, 1, 1), (MemoryError, 2, 0)])
def test_torch_answers_where_tuned_cannot_run(error, tries, warnings, device, monkeypatch, caplog):
    def broken(op, *kind):
        tried.append(op)
        raise error("no NVRTC")

    tried = []
    monkeypatch.setattr(tuned, "direct_function", broken)
    monkeypatch.setattr(_routing, "_failed", set())
    with use_tuned():
        assert [X.to(device).unique().tolist() for _ in range(2)] == [[0, 1, 2, 3]] * 2
    assert (len(tried), caplog.text.count("stay with torch: no NVRTC")) == (tries, warnings)


def test_other_operators_are_left_alone():
    with use_tuned():
        assert not torch.overrides.has_torch_function((X,))  # which would turn off fused attention


def doubled(x):
    return torch.unique(x + 1, dim=0) * 2


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_torchscript_keeps_torchs_kernel(served, torchscript):
    expected = doubled(X)
    with use_tuned():
        assert torch.equal(torch.jit.script(doubled)(X), expected)
    assert served == []


@pytest.mark.filterwarnings("ignore:`torch.jit", "error:Dynamo")
def test_graphs_keep_torchs_kernel_and_graph_breaks_do_not(served):
    expected = doubled(X)
    with use_tuned():
        assert torch.equal(torch.compile(doubled, fullgraph=True, backend="aot_eager")(X), expected)
        assert served == []
        torch.compiler.reset()
        assert torch.equal(torch.compile(doubled, backend="aot_eager")(X), expected)
    assert len(served) == 1
