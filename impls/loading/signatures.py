"""Calls a user's function, written in torch's or NumPy's signature, as the contract's operator."""

from __future__ import annotations

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, Literal

from .. import arrays
from ..contract import AnyOptions, AnyResult, Array, Operator
from ..conventions import INDEX_OUTPUTS, Conventions
from ..lazy_import import import_module
from . import schemas


@dataclass(frozen=True)
class Style:
    """The library whose conventions a function follows. Each operator declares its signature there."""

    name: Literal["torch", "numpy"]
    libraries: Mapping[str, str]
    """Whose arrays the function is given, by device."""
    lacks: tuple[str, ...] = ()
    """Prefixes of the dtypes that the library does not have."""


STYLES = {
    "torch": Style("torch", {"cpu": "torch", "cuda": "torch"}),
    "numpy": Style("numpy", {"cpu": "numpy", "cuda": "cupy"}, ("bfloat16", "float8")),
}


@dataclass(frozen=True)
class Malformed:
    """Takes the place of a result's first output when the function did not return the outputs asked for."""

    problem: str


class PlainFunction:
    """A contract function around `function`. Raises TypeError if its signature cannot be satisfied."""

    def __init__(
        self, function: Callable[..., Any], operator: Operator, style: Style, conventions: Conventions
    ) -> None:
        self.function = function
        self.operator = operator
        self.style = style
        self._aten = "aten" in conventions
        self._returns_lists = "list" in conventions
        self._refusals = conventions.refusals
        signature = operator.signature(style.name)
        parameters = _parameters(function)
        keyword = {name: signature.keywords.get(name, name) for name in (*operator.inputs, *operator.options)}
        self._defaults = {**operator.options_type._field_defaults, **signature.defaults}
        self._inputs: list[str | None] = []
        """The keyword for each input, or None to pass it by position."""
        rest = list(parameters)
        for name in operator.inputs:
            if not rest:
                raise TypeError(f"it takes no {name}")
            by_keyword: dict[Any, str] = {
                Parameter.KEYWORD_ONLY: rest[0].name,
                Parameter.VAR_KEYWORD: keyword[name],
            }
            self._inputs.append(by_keyword.get(rest[0].kind))
            if rest[0].kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                del rest[0]
        usual = operator.usual_options(style.name)
        known = {keyword[o]: o for o in (operator.options if signature.extensible else usual)}
        named = [p for p in rest if p.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        if required := [p.name for p in named if p.default is Parameter.empty and p.name not in known]:
            raise TypeError(f"it requires {', '.join(required)}, which {style.name}'s {operator.name} lacks")
        self._named = {p.name: known[p.name] for p in named if p.name in known}
        self._positional = [p for p in named if p.kind is Parameter.POSITIONAL_ONLY]
        takes_kwargs = any(p.kind is Parameter.VAR_KEYWORD for p in parameters)
        implied = usual if takes_kwargs else frozenset()
        self._implied = {keyword[o]: o for o in sorted(implied - set(self._named.values()))}
        self.options = frozenset(self._named.values()) | implied | ({"dim"} if conventions.rows else set())
        self.remarks = list(self._remarks(named))
        """Oddities of the signature that the user should hear of, even if every case passes."""

    def _remarks(self, named: list[Parameter]) -> Iterator[str]:
        if unknown := [p.name for p in named if p.name not in self._named]:
            looks_like_numpy = "axis" in unknown and self.style.name == "torch"
            hint = " (for NumPy's signature, use --style numpy)" if looks_like_numpy else ""
            yield f"never passed {', '.join(unknown)}{hint}"
        usual = {name: self._defaults[option] for name, option in self._named.items()}
        own = {p.name: p.default for p in named if p.name in usual and p.default is not Parameter.empty}
        if odd := [f"{name}={value!r}" for name, value in own.items() if repr(value) != repr(usual[name])]:
            yield f"its default {', '.join(odd)} is not {self.style.name}'s"

    def arguments(self, inputs: Sequence[Any], options: AnyOptions) -> tuple[list[Any], dict[str, Any]]:
        """What the function is passed. `**kwargs` gets only what differs from the library's defaults."""
        keywords = {keyword: getattr(options, option) for keyword, option in self._named.items()}
        for keyword, option in self._implied.items():
            if getattr(options, option) != self._defaults[option]:
                keywords[keyword] = getattr(options, option)
        passed = list(zip(self._inputs, inputs, strict=False))  # an optional input may be left out
        positional = [x for name, x in passed if name is None]
        positional += [keywords.pop(p.name, p.default) for p in self._positional]
        return positional, {name: x for name, x in passed if name is not None} | keywords

    def __call__(self, x: Array, options: AnyOptions, *others: Array) -> AnyResult:
        positional, keywords = self.arguments((x, *others), options)
        try:
            returned = self.function(*positional, **keywords)
        except self._refusals as error:
            raise NotImplementedError(str(error) or f"raises {type(error).__name__}") from error
        except TypeError as error:
            refused = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if refused and refused[1] in self._implied:
                raise NotImplementedError(f"has no option {refused[1]}") from error
            raise
        result_type = self.operator.result_type
        fields = self.returns(options)
        if self._returns_lists:
            returned = without_lists(returned, fields, x, getattr(options, "dim", None))
        outputs = self._read(returned, fields)
        if self._aten:  # what stands in for an output that was not asked for is up to the function
            outputs = {field: outputs.get(field) for field in self.operator.outputs(options)}
        return result_type._make(map(outputs.get, result_type._fields))

    def returns(self, options: AnyOptions) -> list[str]:
        """The outputs that the function returns, in order."""
        if self._aten:
            return self.operator.outputs(options._replace(return_inverse=True, return_counts=True))
        return self.operator.outputs(options, self.style.name)

    def _read(self, returned: Any, fields: list[str]) -> dict[str, Any]:
        sequence = isinstance(returned, tuple | list)
        if len(fields) == 1 and not sequence:
            # NumPy's own functions turn a 0-d array into a scalar.
            scalar = self.style.name == "numpy" and type(returned).__module__ == "numpy"
            return {fields[0]: returned[...] if scalar and getattr(returned, "ndim", 1) == 0 else returned}
        if len(fields) > 1 and isinstance(returned, tuple) and len(returned) == len(fields):
            return dict(zip(fields, returned, strict=True))
        got = f"a {type(returned).__name__}" + (f" of {len(returned)}" if sequence else "")
        wanted = f"the {fields[0]} alone" if len(fields) == 1 else f"a tuple ({', '.join(fields)})"
        like_aten = got == "a tuple of 3" and len(fields) < 3 and "return_inverse" in self.operator.options
        hint = "; if it always returns three outputs, declare the convention aten" if like_aten else ""
        if isinstance(returned, list) and not self._returns_lists:
            hint = "; if that is intended, declare the convention list"
        return {self.operator.result_type._fields[0]: Malformed(f"returned {got}, not {wanted}{hint}")}


def without_lists(returned: Any, fields: list[str], x: Array, dim: int | None) -> Any:
    """Turns a list of outputs into a tuple, and a list of numbers into an array like `x`."""

    def as_array(field: str, output: Any) -> Any:
        if not isinstance(output, list) or field not in (fields[0], *INDEX_OUTPUTS.values()):
            return output
        np = import_module("numpy")
        dtype = arrays.dtype_of(x) if field == fields[0] else "int64"
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            array = np.array(output, arrays.numpy_dtype(dtype))
            if np.array_equal(array, output, equal_nan=True):  # rounding could hide a wrong answer
                if not output and field == fields[0] and dim is not None:
                    array = array.reshape(0, *x.shape[1:])
                return arrays.convert(array, arrays.library_of(x), arrays.device_of(x))
        return output

    if len(fields) > 1:
        is_whole = isinstance(returned, tuple | list) and len(returned) == len(fields)
        return tuple(map(as_array, fields, returned)) if is_whole else returned
    holds_one = isinstance(returned, list) and len(returned) == 1
    if holds_one and getattr(returned[0], "ndim", 0) >= (1 if dim is None else x.ndim):
        return returned[0]
    return as_array(fields[0], returned)


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return schemas.parameters(function) or list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # a builtin that does not say
        return [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
