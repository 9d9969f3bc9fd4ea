"""Kernels of each kind of build. The second commit is wrong, and the first must not run its binary."""

import json
from pathlib import Path

import pytest

from uniqbench.harness import git

pytestmark = pytest.mark.slow

FRONT = """
import torch
{imports}

def frac(x):
    if x.dtype != torch.float32 or x.device.type != {device!r}:
        raise NotImplementedError
    x = x.contiguous()
    out = torch.empty_like(x)
    if x.numel():
        {call}
    return out
"""
EXTENSION = {
    "kernel.cpp": """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
#include <cmath>
void frac(const at::Tensor& x, at::Tensor out) {
    auto *from = static_cast<const float*>(x.data_ptr());
    auto *to = static_cast<float*>(out.data_ptr());
    for (int64_t i = 0; i < x.numel(); ++i) to[i] = from[i] - std::ROUND(from[i]);
}
TORCH_LIBRARY(acme, m) { m.def("frac", frac); }
""",
    "setup.py": """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
extension = CppExtension("native", ["kernel.cpp"], extra_compile_args=["-O0", "-g0"])
setup(name="acme", py_modules=[], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
""",
    "kernel.py": FRONT.format(
        imports="import glob, os\ntorch.ops.load_library(*glob.glob(os.path.dirname(__file__) + '/*.so'))",
        device="cpu",
        call="torch.ops.acme.frac(x, out)",
    ),
}
CUDA = {
    "kernel.cu": """
__global__ void each(const float* x, float* out, long n) {
    long i = blockIdx.x * 256L + threadIdx.x;
    if (i < n) out[i] = x[i] - ROUNDf(x[i]);
}
extern "C" void frac(float* x, float* out, long n, cudaStream_t stream) {
    each<<<(n + 255) / 256, 256, 0, stream>>>(x, out, n);
}
""",
    "kernel.py": FRONT.format(
        imports="import ctypes, os\nlibrary = ctypes.CDLL(os.path.dirname(__file__) + '/k.so')",
        device="cuda",
        call="library.frac(*map(ctypes.c_long, (x.data_ptr(), out.data_ptr(), x.numel(),"
        " torch.cuda.current_stream().cuda_stream)))",
    ),
}
TRITON = {
    "kernel.py": FRONT.format(
        imports="""
import triton, triton.language as tl
from triton.language.extra import libdevice

@triton.jit(do_not_specialize=["n"])
def each(x, out, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    v = tl.load(x + i, i < n)
    tl.store(out + i, v - libdevice.ROUND(v), i < n)
""",
        device="cuda",
        call="each[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel())",
    )
}
NVCC = "nvcc -arch=native -shared -Xcompiler -fPIC -o k.so kernel.cu"


@pytest.mark.parametrize(
    ("files", "build", "where"),
    [
        pytest.param(EXTENSION, "python setup.py build_ext --inplace", "cpu", id="torch extension"),
        pytest.param(CUDA, NVCC, "cuda", id="CUDA", marks=pytest.mark.gpu),
        pytest.param(TRITON, None, "cuda", id="Triton", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.thorough
def test_each_commit_runs_its_own_build(uniqbench, commit, files, build, where):
    for rounding in ("trunc", "floor"):
        for name, text in files.items():
            Path(name).write_text(text.replace("ROUND", rounding))
        commit(Path(), f"Round by {rounding}")
    line = f"track kernel.py:frac --device {where} --workload frac_f32 --size 1e5 --dtype float32 --json -"
    status, out, err = uniqbench(line, "--profile", "commit", *(["--build", build] if build else []))
    right, wrong = json.loads(out)["commits"]
    assert (status, right["status"], wrong["status"]) == (1, "measured", "wrong"), err
    assert set(right["times"]["frac_f32"]) == {"kernel.py:frac", "torch"}
    assert git.output(".", "status", "--porcelain") == ""
