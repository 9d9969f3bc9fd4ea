"""The custom operators, and the public functions on tensors that hold no data."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import uniqbench

OPS = torch.ops.uniqbench


def ids(*shape, device="cpu"):
    return torch.randint(2, shape, generator=torch.Generator().manual_seed(0)).to(device)


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (OPS.unique, ()),
        (OPS.unique, (True, True, True, -1, True)),
        (OPS.unique_padded, (4, -1, True, True, True, 1, True, True, True)),
        (OPS.unique_consecutive, (True, True, -2)),
        (OPS.frac, ()),
    ],
    ids=["flat", "dim", "padded", "consecutive", "frac"],
)
@pytest.mark.filterwarnings("ignore:autograd tracks")
def test_opcheck(op, arguments, device):
    x = (ids(9, 2, 3, device=device) * 1.5).permute(1, 2, 0).requires_grad_()
    assert set(torch.library.opcheck(op.default, (x, *arguments)).values()) == {"SUCCESS"}


def layout(tensor):
    """A stride along a dim of length 1 is never used, or checked."""
    steps = [step for step, length in zip(tensor.stride(), tensor.shape, strict=True) if length != 1]
    return tensor.shape, steps, tensor.storage_offset(), tensor.dtype


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        *(((5, 2, 7), dim) for dim in (None, 0, 1, 2, -1, -3)),
        *(((), None), ((1, 3), 0), ((3, 1), 0), ((0,), None), ((2, 0, 3), None), ((0, 3), 0), ((2, 0, 3), 1)),
        *(((2, 300_000), 1), ((40, 50), 1)),
    ],
)
def test_real_outputs_are_laid_out_as_the_fake_ones(shape, dim, device):
    for x in (
        ids(*shape, device=device),
        ids(*shape[::-1], 2, device=device)[..., 0].permute([*range(len(shape))][::-1]),
    ):
        flags = (True, True, True, dim, True)
        unpadded = OPS.unique(x, *flags)
        for size in (0, 1, 9, len(unpadded[2])):
            fake = [*map(layout, OPS.unique_padded(x.to("meta"), size, 0, *flags))]
            assert [*map(layout, OPS.unique_padded(x, size, 0, *flags))] == fake
        assert [*map(layout, unpadded)] == fake[:4]
        runs = OPS.unique_consecutive(x, True, True, dim)
        fake = OPS.unique_padded(x.to("meta"), len(runs[2]), 0, True, True, True, dim)
        assert [*map(layout, runs)] == [*map(layout, fake[:3])]
        assert layout(OPS.frac(x.float())) == layout(OPS.frac(x.float().to("meta")))


def test_only_a_data_dependent_length_is_unsafe_for_cuda_graphs():
    names = ("unique", "unique_padded", "unique_consecutive", "frac")
    unsafe = [name for name in names if torch.Tag.cudagraph_unsafe in getattr(OPS, name).default.tags]
    assert unsafe == ["unique", "unique_consecutive"]


def test_fake_tensors():
    with FakeTensorMode(shape_env=ShapeEnv()):
        x = torch.empty(2, 7, dtype=torch.bfloat16, device="cuda")
        values, inverse, counts = uniqbench.unique_consecutive(x, True, True, -1)
        with pytest.raises(NotImplementedError, match="needs real data"):
            uniqbench.unique(x, impl="tuned-hash")
    assert isinstance(values.shape[1], torch.SymInt)
    assert (values.ndim, values.dtype, values.device, inverse.shape) == (2, x.dtype, x.device, (7,))
    assert str(counts.shape[0]) == str(values.shape[1])


def test_meta_tensors():
    x = torch.empty(2, 7, device="meta")
    outputs = uniqbench.unique(x, True, True, True, 1, size=4)
    assert [(output.shape, output.is_meta) for output in outputs] == [
        (shape, True) for shape in ((2, 4), (7,), (4,), ())
    ]
    assert uniqbench.frac(x).shape == x.shape
    with pytest.raises(TypeError, match="pass size="):
        uniqbench.unique(x)


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("tracer", ["make_fx", "jit"])
def test_tracing_with_real_data_does_not_freeze_the_answer(tracer, request):
    if tracer == "jit":
        request.getfixturevalue("torchscript")
    trace = torch.jit.trace if tracer == "jit" else lambda f, x: make_fx(f)(x)
    traced = trace(lambda x: uniqbench.unique(x, return_counts=True), torch.tensor([1, 1, 2]))
    assert [output.tolist() for output in traced(torch.tensor([7, 5, 5]))] == [[5, 7], [2, 1]]
