"""`unique_segments`, `reduce_by_key`, `count_unique` and `return_order` under compile, autograd and vmap."""

import pytest
import torch
import torch._inductor.config
from torch import func
from torch.export import Dim

import uniqbench
from uniqbench.impls import tuned
from uniqbench.impls.contract import REDUCTIONS

OPS = torch.ops.uniqbench
BOTH = {"return_inverse": True, "return_counts": True}
KEYS = torch.tensor([7, 2, 7, 5, 2, 7])
pytestmark = pytest.mark.filterwarnings("error:autograd tracks", "ignore:`torch.jit")


def ids(*shape, span=3, device="cpu"):
    return torch.randint(span, shape, generator=torch.Generator().manual_seed(sum(shape))).to(device)


def floats(*shape, device="cpu"):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).to(device)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


class Keyed(torch.nn.Module):
    """Each operator, and lengths from the data that feed further calls."""

    def forward(self, x, offsets):
        flat, starts = uniqbench.unique_segments(x)
        columns, sums = uniqbench.reduce_by_key(x, x.t(), dim=-1)
        return (
            uniqbench.unique_segments(x[0], offsets, return_index=True, **BOTH),
            uniqbench.unique_segments(flat, starts, return_counts=True),
            uniqbench.reduce_by_key(columns[0], sums, "mean", **BOTH),
            uniqbench.count_unique(x, dim=1),
            uniqbench.count_unique(flat),
            uniqbench.unique(x, dim=1, return_index=True, return_order=True),
            uniqbench.unique(x, size=2, return_order=True),
        )


def problem(n, offsets, device, span=3):
    return ids(3, n, span=span, device=device), torch.tensor([0, *offsets, n], device=device)


@pytest.mark.slow
@torch._inductor.config.patch({"cpp.vec_isa_ok": True})
def test_inductor_compiles_one_graph_for_every_size(device):
    compiled, first = torch.compile(Keyed(), fullgraph=True, dynamic=True), problem(20, [4, 4, 9], device)
    assert_same(compiled(*first), Keyed()(*first))
    with torch.compiler.set_stance("fail_on_recompile"):
        for later in (problem(33, [0, 5, 6, 33], device, span=9), problem(7, [], device, span=1)):
            assert_same(compiled(*later), Keyed()(*later))


@pytest.mark.parametrize("strict", [False, True])
def test_export_save_and_load(strict, device, tmp_path):
    shapes = ({1: Dim("n")}, {0: Dim("bounds")})
    program = torch.export.export(Keyed(), problem(20, [4, 9], device), dynamic_shapes=shapes, strict=strict)
    torch.export.save(program, tmp_path / "program.pt2")
    later = problem(33, [0, 5, 6, 33], device, span=9)
    assert_same(torch.export.load(tmp_path / "program.pt2").module()(*later), Keyed()(*later))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("unique_segments", (ids(4, 3).t(), None, True, True, True)),
        ("unique_segments", (ids(0), torch.tensor([0, 0], dtype=torch.int32), True, True, True)),
        ("unique_rows_padded", (ids(2, 3, 4), 2, -1, True, True, True)),
        ("reduce_by_key", (ids(2, 6).double(), floats(2, 6).t().requires_grad_(), "max", 1, True, True)),
        ("reduce_by_key", (KEYS, ids(6).bool(), "mean")),
        ("count_unique", (ids(2, 6), 1)),
        ("unique_padded_with_order", (ids(2, 6), 3, 0, True, True, True, 1, True)),
    ],
)
def test_opcheck(name, arguments, device):
    arguments = [
        given.detach().to(device).requires_grad_(given.requires_grad) if torch.is_tensor(given) else given
        for given in arguments
    ]
    assert set(torch.library.opcheck(getattr(OPS, name).default, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: uniqbench.unique_segments(x, [0, 4, 2, 6]), "offsets must not decrease"),
        (lambda x: uniqbench.unique_segments(x, x.float()), "offsets must be integers"),
        (lambda x: uniqbench.reduce_by_key(x, x[1:]), "a row for each of the 6 keys"),
        (lambda x: uniqbench.reduce_by_key(x, x, "prod"), "reduce must be one of"),
        (lambda x: uniqbench.count_unique(x, 1), "dim 1 is out of range"),
    ],
)
def test_compiled_errors_name_the_cause(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        torch.compile(call, fullgraph=True, backend="eager")(KEYS)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradcheck(reduce, device):
    keys = KEYS.to(device)
    for given, dim, shape in ((keys, None, (6,)), (torch.stack([keys, keys % 2]), 1, (6, 2, 2))):

        def reduced(values, given=given, dim=dim):
            return uniqbench.reduce_by_key(given, values, reduce, dim)[1]

        values = floats(*shape, device=device).requires_grad_()
        checks = {"check_batched_grad": True, "nondet_tol": 1e-12 * (device == "cuda")}
        assert torch.autograd.gradcheck(
            reduced, values, check_forward_ad=True, check_batched_forward_grad=True, **checks
        )
        assert torch.autograd.gradgradcheck(reduced, values, check_fwd_over_rev=True, **checks)


def ours(values, reduce):
    return uniqbench.reduce_by_key(KEYS, values, reduce)[1]


def by_masks(values, reduce):
    method = getattr(torch, {"min": "amin", "max": "amax"}.get(reduce, reduce))
    return torch.stack([method(values[rows], 0) for rows in ([1, 4], [3], [0, 2, 5])])


def backward(f, x):
    return torch.autograd.grad(f(x := x.clone().requires_grad_()), x)


def compiled(f):
    return torch.compile(f, fullgraph=True, backend="aot_eager")


TRANSFORMS = {
    "backward": backward,
    "compiled": lambda f, x: backward(compiled(f), x),
    "compiled grad": lambda f, x: compiled(func.grad(f))(x),
    "hessian": lambda f, x: func.hessian(f)(x),
    "vmap of grad": lambda f, x: func.vmap(func.grad(f), in_dims=1)(x),
    "grad of vmap": lambda f, x: func.grad(lambda y: func.vmap(f, in_dims=1)(y).sum())(x),
    "fx": lambda f, x: backward(torch.fx.symbolic_trace(f), x),
    "traced": lambda f, x: backward(torch.jit.trace(f, x), x),
}


@pytest.mark.parametrize("reduce", ["mean", "max"])
@pytest.mark.parametrize("name", TRANSFORMS)
def test_derivatives_are_those_of_a_loop_over_the_keys_ties_included(name, reduce, request):
    if name == "traced":
        request.getfixturevalue("torchscript")
    if name == "compiled grad" and torch.__version__ < "2.13":
        pytest.skip("torch 2.11 cannot compile func.grad around its own unique either")
    values = ids(6, 2).double() + 1
    actual = TRANSFORMS[name](lambda x: ours(x, reduce).square().sum(), values)
    plain = {"compiled": "backward", "compiled grad": "grad", "fx": "backward"}.get(name, name)
    transform = TRANSFORMS.get(plain, lambda f, x: func.grad(f)(x))
    torch.testing.assert_close(actual, transform(lambda x: by_masks(x, reduce).square().sum(), values))


def test_a_half_precision_gradient_survives_a_count_that_float16_cannot_hold():
    values = torch.ones(1 << 17, dtype=torch.float16, requires_grad=True)
    uniqbench.reduce_by_key(torch.zeros(1 << 17), values, "mean")[1].backward(torch.tensor([2.0**15]).half())
    assert values.grad.unique().tolist() == [0.25]


def test_tracked_keys_are_detached_with_a_warning():
    x = torch.tensor([1.0, 2, 1], requires_grad=True)
    with pytest.warns(UserWarning, match=r"Pass keys\.detach\(\)"):
        keys, sums = uniqbench.reduce_by_key(x, x)
    assert (keys.requires_grad, sums.requires_grad, uniqbench.count_unique(x).item()) == (False, True, 2)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (ids(4, 5, 2), {"size": 2, "return_index": True, **BOTH}),
        (ids(4, 5).to(torch.uint16), {"size": 9, "fill_value": 65535}),
        ((ids(4, 5) - 1).log().bfloat16(), {"size": 4, "equal_nan": True, "return_index": True}),
        (ids(4, 5) * 1j, {"size": 4, "fill_value": 2j}),
        (ids(4, 0), {"size": 1, "return_index": True, **BOTH}),
        (ids(4), {"size": 0, **BOTH}),
    ],
)
def test_vmap_pads_the_answer_of_one_call_of_unique_segments(x, options, device, monkeypatch):
    x, calls, run = x.to(device), [], tuned.run
    samples = [uniqbench.unique(sample, **options) for sample in x]
    monkeypatch.setattr(tuned, "run", lambda op, *given: calls.append(op) or run(op, *given))
    outputs = func.vmap(lambda sample: uniqbench.unique(sample, **options), in_dims=-1)(x.movedim(0, -1))
    assert_same(outputs, tuple(map(torch.stack, zip(*samples, strict=True))))
    assert calls == ["unique_segments"]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: uniqbench.unique(x, size=3, **BOTH),
        lambda x: uniqbench.unique(x, dim=0, size=3, return_order=True, maintain_order=True),
        lambda x: (uniqbench.count_unique(x), uniqbench.count_unique(x, 1)),
    ],
)
def test_nested_and_compiled_vmap(call):
    x = ids(2, 3, 4, 2)
    samples = [call(sample) for sample in x.flatten(0, 1)]
    expected = tuple(torch.stack(outputs).unflatten(0, (2, 3)) for outputs in zip(*samples, strict=True))
    assert_same(func.vmap(func.vmap(call))(x), expected)
    assert_same(compiled(func.vmap(func.vmap(call)))(x), expected)


@pytest.mark.parametrize("dim", [None, 0])
def test_vmap_of_an_empty_batch(dim):
    values, total = func.vmap(lambda x: uniqbench.unique(x, dim=dim, size=2))(ids(0, 3))
    number = func.vmap(lambda x: uniqbench.count_unique(x, dim))(ids(0, 3))
    assert (values.shape, total.shape, number.shape) == ((0, 2), (0,), (0,))


def test_vmap_refuses_lengths_that_differ_by_sample():
    with pytest.raises(RuntimeError, match="batch only the values"):
        func.vmap(uniqbench.reduce_by_key)(ids(2, 6), ids(2, 6))
    with pytest.raises(RuntimeError, match="unique_segments, whose length depends on the data"):
        func.vmap(uniqbench.unique_segments)(ids(2, 6))
