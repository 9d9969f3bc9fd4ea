"""Vectorised laws that accept every legal answer, and no other, at any size."""

from __future__ import annotations

LAWS = {
    "structure": "It returns the outputs asked for: a single array, or a tuple in the signature's order.",
    "type": "Outputs are arrays of the input's library, on the input's device.",
    "dtype": "Each output has the dtype that the contract gives it.",
    "shape": "Each output has the shape that the input and the options imply.",
    "zero-sign": "A zero in the values has a sign that the input held.",
    "oracle": "The answer agrees with the plain-Python oracle.",
    "input-changed": "The input, and the memory around it, is never changed.",
    "aliasing": "Outputs share no memory with the input or with each other.",
    "earlier-result": "A later call neither changes an earlier result nor shares memory with it.",
    "gradient": "No gradient flows through the values.",
    "must-raise": "Bad arguments raise an error.",
    "refuses-large": "What is accepted when small is accepted when large.",
    "exception": "A valid call raises nothing but NotImplementedError.",
    "crash": "The process, and its CUDA context, survive the call.",
    "memcheck": "No kernel reads or writes out of bounds, or at a misaligned address.",
    "racecheck": "No threads race on shared memory.",
    "hang": "The call returns.",
}
"""The laws that hold for every operator. Each Definition adds its own."""


class Violation(Exception):
    """An answer broke `law`: one of LAWS, or of its operator's own. `detail` says where."""

    def __init__(self, law: str, detail: str) -> None:
        super().__init__(law, detail)
        self.law = law
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.law}: {self.detail}"
