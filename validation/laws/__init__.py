"""Vectorised laws that accept every legal answer, and no other, at any size."""

from __future__ import annotations

LAWS = {
    "structure": "It returns the outputs asked for: the values alone, or a tuple in the signature's order.",
    "type": "Outputs are arrays of the input's library, on the input's device.",
    "dtype": "Values keep the input's dtype. Inverse, counts, index and the true count are int64.",
    "shape": "Each output has the shape that the input and the options imply.",
    "values": "The values hold each unique of the input once, and nothing else.",
    "runs": "The values hold one entry for each run of equal neighbours, in order.",
    "order": "The values ascend, or follow first appearance with maintain_order.",
    "nan-order": "uniqbench's own implementations rank NaN last, and keep ties in order of appearance.",
    "zero-sign": "A zero in the values has a sign that the input held.",
    "inverse": "The inverse sends each element, or slice, to its own entry of the values.",
    "counts": "Each count is how often its entry occurs.",
    "index": "Each index is where its entry first occurs.",
    "total": "With size, the last output is the true number of uniques.",
    "padding": "With size, values are padded with fill_value, and counts and index with 0.",
    "fraction": "Each value is x - trunc(x), bit for bit.",
    "oracle": "The answer agrees with the plain-Python oracle.",
    "input-changed": "The input, and the memory around it, is never changed.",
    "aliasing": "Outputs share no memory with the input or with each other.",
    "earlier-result": "A later call neither changes an earlier result nor shares memory with it.",
    "gradient": "No gradient flows through the values.",
    "must-raise": "Bad arguments raise an error.",
    "refuses-large": "What is accepted when small is accepted when large.",
    "exception": "A valid call raises nothing but NotImplementedError.",
    "crash": "The process, and its CUDA context, survive the call.",
    "hang": "The call returns.",
}


class Violation(Exception):
    """An answer broke `law`, one of LAWS. `detail` says where."""

    def __init__(self, law: str, detail: str) -> None:
        super().__init__(law, detail)
        self.law, self.detail = law, detail

    def __str__(self) -> str:
        return f"{self.law}: {self.detail}"
