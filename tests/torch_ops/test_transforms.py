"""The public functions under autograd, torch.func, fx, TorchScript and ONNX export."""

import io
import warnings

import pytest
import torch
from torch import func
from torch.autograd import forward_ad
from torch.testing import assert_close

import uniqbench

X = torch.tensor([[2.5, -1.25, 2.5], [0.75, 0.75, 4.0]])
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit", "ignore:.*TorchScript")


def weighted(library):
    """Differentiable through `frac` and around `unique`."""

    def loss(x):
        _, inverse, counts = library.unique(x.detach() + 1, return_inverse=True, return_counts=True)
        runs = library.unique_consecutive(x.detach())
        return (library.frac(x) * x / counts[inverse]).sum() + runs.sum()

    return loss


def fraction(library):
    return lambda x: library.frac(x * 3).square().sum()


def dual(f, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, x + 1))))


def backward(f, x):
    return torch.autograd.grad(f(x := x.clone().requires_grad_()), x)


def compiled(f):
    return torch.compile(f, fullgraph=True, backend="aot_eager")


TRANSFORMS = {
    "backward": backward,
    "dual": dual,
    "functionalize": lambda f, x: func.functionalize(f)(x),
    "grad": lambda f, x: func.grad(f)(x),
    "jvp": lambda f, x: func.jvp(f, (x,), (x + 1,)),
    "hessian": lambda f, x: func.hessian(f)(x),
    "unbatched": lambda f, x: func.vmap(lambda y: f(x) + y)(x),
    "fx": lambda f, x: torch.fx.symbolic_trace(f)(x),
    "zeros": lambda f, x: f(torch._efficientzerotensor(3, device=x.device)),
    "compiled": lambda f, x: backward(compiled(f), x),
}
BATCHED = {
    "vmap": lambda f, x: func.vmap(f, in_dims=1)(x),
    "vmap of grad": lambda f, x: func.vmap(func.grad(f))(x),
    "grad of vmap": lambda f, x: func.grad(lambda y: func.vmap(f)(y).sum())(x),
    "compiled grad": lambda f, x: compiled(func.grad(f))(x),
    "traced without grad": lambda f, x: backward(torch.jit.trace(f, x), x),
}


@pytest.mark.filterwarnings("error:autograd tracks")
@pytest.mark.parametrize(
    ("name", "make"), [*((name, weighted) for name in TRANSFORMS), *((name, fraction) for name in BATCHED)]
)
def test_answers_as_torch(name, make, device, request):
    if name == "traced without grad":
        request.getfixturevalue("torchscript")
    transform, x = (TRANSFORMS | BATCHED)[name], X.to(device)
    reference = backward if name == "compiled" else transform  # torch 2.11 cannot compile its own inverse
    assert_close(transform(make(uniqbench), x), reference(make(torch), x))


def test_a_tensor_without_memory_is_never_read(device):
    x, zeros = torch.tensor([3, 1, 3, 2], device=device), torch._efficientzerotensor(3, device=device)
    assert func.functionalize(lambda t: uniqbench.unique(t + 1))(x).tolist() == [2, 3, 4]
    assert [uniqbench.unique(zeros, impl=impl).tolist() for impl in (None, "naive")] == [[0], [0]]
    with pytest.raises(NotImplementedError, match="needs real data"):
        func.functionalize(lambda t: uniqbench.unique(t + 1, impl="naive"))(x)


def test_vmap_needs_a_size():
    values, total = func.vmap(lambda row: uniqbench.unique(row, size=3, fill_value=9))(X)
    assert (values.tolist(), total.tolist()) == ([[-1.25, 2.5, 9], [0.75, 4, 9]], [2, 2])
    with pytest.raises(RuntimeError, match="pass size="):
        func.vmap(uniqbench.unique)(X)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: uniqbench.unique(x),
        lambda x: uniqbench.unique(x, impl="tuned-hash"),
        lambda x: uniqbench.unique_consecutive(x, dim=0),
    ],
)
def test_a_tracked_input_is_detached_with_one_warning_at_the_callers_line(call):
    x = torch.nn.Parameter(X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        with torch.no_grad():
            expected = call(x)
        assert caught == []
        outputs = [call(x), call(x)]
    assert_close(outputs, [expected] * 2)
    assert not outputs[0].requires_grad
    assert [(w.filename, "detached" in str(w.message)) for w in caught] == [(__file__, True)]


@pytest.mark.parametrize("name", ["grad", "jvp", "dual", "compiled"])
def test_every_mode_of_autograd_warns(name):
    with pytest.warns(UserWarning, match="detached"):
        actual = TRANSFORMS[name](lambda x: uniqbench.unique(x).sum() + x.sum(), X)
    assert_close(actual, TRANSFORMS[name](lambda x: x.detach().unique().sum() + x.sum(), X))


def test_fx_keeps_every_argument_even_a_traced_one():
    def padded(x, size):
        return uniqbench.unique(x, dim=1, return_index=True, size=size, fill_value=-1, impl="tuned-hash")

    assert_close(torch.fx.symbolic_trace(padded)(X, 4), padded(X, 4))


def scriptable(x):
    values, _, counts = torch.ops.uniqbench.unique(x, return_inverse=True, return_counts=True)
    return values * counts


def unscriptable(x):
    return uniqbench.unique(x)


def test_torchscript_is_told_to_call_the_operator(torchscript):
    with pytest.raises(RuntimeError, match=r"call torch\.ops\.uniqbench\.unique in its place"):
        torch.jit.script(unscriptable)
    assert torch.jit.script(scriptable)(X).tolist() == [-1.25, 1.5, 5, 4]


class Model(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = options

    def forward(self, x):
        return uniqbench.unique(x, return_inverse=True, return_counts=True, **self.options)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [True, False])
def test_an_onnx_model_runs_without_uniqbench(dynamo):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    program = torch.onnx.export(
        Model(dim=1).eval(), (X,), None if dynamo else (file := io.BytesIO()), dynamo=dynamo
    )
    session = runtime.InferenceSession(program.model_proto.SerializeToString() if dynamo else file.getvalue())
    other = torch.tensor([[7.0, 1, 7], [2, 3, 2]])
    outputs = session.run(None, {session.get_inputs()[0].name: other.numpy()})
    assert [output.tolist() for output in outputs] == [[[1, 7], [3, 2]], [1, 0, 1], [1, 2]]
    with pytest.raises(NotImplementedError, match="not size"):
        torch.onnx.export(Model(size=2), (X,), io.BytesIO(), dynamo=False)
