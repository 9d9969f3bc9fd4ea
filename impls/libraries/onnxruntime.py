"""Stock ONNX Runtime: a model of one `Unique` node, as an exported `torch.unique` becomes."""

from __future__ import annotations

import functools
from typing import Any

from ..capabilities import Backend, Implementation
from .recipes import support


@functools.cache
def session(dtype: Any, rank: int, axis: int | None, sorted: bool, outputs: tuple[str, ...]) -> Any:
    import onnxruntime
    from onnx import helper

    node = helper.make_node("Unique", ["x"], outputs, axis=axis, sorted=int(sorted))
    x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(dtype), [None] * rank)
    graph = helper.make_graph(
        [node], "unique", [x], [helper.make_empty_tensor_value_info(o) for o in outputs if o]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 11)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the operator uses no more, and each session would start a pool
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    sorted: bool = True,
) -> Any:
    wanted = {"values": True, "index": return_index, "inverse": return_inverse, "counts": return_counts}
    outputs = tuple(name if asked else "" for name, asked in wanted.items())  # ONNX omits a nameless output
    found = session(ar.dtype, ar.ndim, axis, sorted, outputs).run(None, {"x": ar})
    if return_inverse and axis is None:  # ONNX specifies a flat one
        found[1 + return_index] = found[1 + return_index].reshape(ar.shape)
    return tuple(found) if len(found) > 1 else found[0]


_DTYPES = ("int8", "int64", "float32", "float64")
_SUPPORT = support(unique, "numpy", _DTYPES, session, max_elements=2**21, max_slices=2**19)
IMPLEMENTATION = Implementation(
    "onnxruntime",
    "ONNX Runtime's Unique operator",
    "library",
    {"cpu": Backend("numpy", {"unique": _SUPPORT}, requires=("onnxruntime", "onnx"))},
    style="numpy",
)
