"""The ways in which a function may declare that it departs from the contract. Loads no framework."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .contract import AnyOptions, Operator

MEANINGS = {
    "aten": "always returns (values, inverse, counts), as ATen does",
    "int32": "every output but the values is int32",
    "inverse=DTYPE": "the inverse is int32, uint32 or uint64; likewise counts= and index=",
    "any-int": "every output but the values has any integer dtype that holds it",
    "list": "returns a list in place of a tuple or an array",
    "refuses=ERROR": "refuses an input by raising ValueError, TypeError or AssertionError",
    "unsorted": "the values come in any order",
    "first-seen": "the values come in order of first appearance",
    "merged-nans": "all NaNs are one value",
    "any-index": "the index is that of any occurrence",
    "dim-only": "takes only calls with a dim",
    "rows": "takes only a matrix, and compares its rows",
    "width=N": "the same, for a matrix of N columns",
}
INDEX_OUTPUTS = {"inverse": "inverse", "counts": "counts", "index": "first"}
"""The outputs whose dtype can be declared, with their fields."""
ANY_INTEGER = "an integer dtype"
_REFUSALS = {f"refuses={error.__name__}": error for error in (ValueError, TypeError, AssertionError)}
_IMPLIED_OPTIONS = {
    "unsorted": ("sorted", False),
    "first-seen": ("maintain_order", True),
    "merged-nans": ("equal_nan", True),
}
_NEEDED_OPTION = {
    **{name: option for name, (option, _) in _IMPLIED_OPTIONS.items()},
    **dict.fromkeys(("aten", "int32", "any-int", "inverse"), "return_inverse"),
    **dict.fromkeys(("any-index", "index"), "return_index"),
    **dict.fromkeys(("dim-only", "rows", "width"), "dim"),
    "counts": "return_counts",
}
_WITH_VALUE = re.compile(r"(inverse|counts|index)=(int32|uint32|uint64)|width=[1-9][0-9]*")


@dataclass(frozen=True)
class Conventions:
    names: tuple[str, ...]
    dtypes: Mapping[str, str]
    """By field, for the outputs that are not int64: a dtype's name, or `ANY_INTEGER`."""
    width: int | None

    def __contains__(self, name: str) -> bool:
        return name in self.names

    @property
    def rows(self) -> bool:
        return "rows" in self or self.width is not None

    @property
    def refusals(self) -> tuple[type[Exception], ...]:
        """The errors that stand for NotImplementedError."""
        return tuple(error for name, error in _REFUSALS.items() if name in self)

    @property
    def changes_answers(self) -> bool:
        """Beyond their dtypes."""
        return any(name in self for name in (*_IMPLIED_OPTIONS, "any-index"))

    def implied(self, options: AnyOptions) -> AnyOptions:
        """The options that an answer is held to, given those of the call."""
        return options._replace(**dict(_IMPLIED_OPTIONS[n] for n in self.names if n in _IMPLIED_OPTIONS))

    def refusal(self, shape: Sequence[int] | None, dim: Any) -> str | None:
        """Why the function does not take this call, if it does not."""
        if self.rows and (dim != 0 or (shape is not None and not self._is_its_matrix(shape))):
            return "takes only the rows of a matrix" + (f" of {self.width} columns" if self.width else "")
        if "dim-only" in self and dim is None:
            return "takes only calls with a dim"
        narrow = [dtype for dtype in self.dtypes.values() if dtype.endswith("32")]
        if narrow and shape is not None and math.prod(shape) >= 2**31:
            return f"its {narrow[0]} outputs stop at 2**31 elements"
        return None

    def _is_its_matrix(self, shape: Sequence[int]) -> bool:
        return len(shape) == 2 and self.width in (None, shape[1])


@functools.cache
def parse(names: tuple[str, ...], operator: Operator | None = None) -> Conventions:
    """Raises a ValueError for a name that is unknown, or that means nothing for `operator`."""
    values: dict[str, str] = {}
    for name in names:
        if name in _REFUSALS or name == "list":  # these suit every operator, and contradict nothing
            continue
        key, _, value = name.partition("=")
        if not (_WITH_VALUE.fullmatch(name) if value else name in MEANINGS):
            raise ValueError(f"no convention named {name!r}; choose from {', '.join(MEANINGS)}")
        if operator and _NEEDED_OPTION[key] not in operator.options:
            raise ValueError(f"the convention {name!r} does not apply to {operator.name}")
        if values.setdefault(key, value) != value:
            raise ValueError(f"the conventions {key}={values[key]} and {name} contradict each other")
    integer_fields = (*INDEX_OUTPUTS.values(), "total", "order")
    dtypes = dict.fromkeys(integer_fields, "int32") if "int32" in values else {}
    dtypes |= {field: values[label] for label, field in INDEX_OUTPUTS.items() if label in values}
    if "any-int" in values:
        dtypes = dict.fromkeys(integer_fields, ANY_INTEGER)
    return Conventions(names, dtypes, int(values["width"]) if "width" in values else None)
