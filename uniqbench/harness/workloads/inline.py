"""Workloads that are described in place of being named: `shape=50000x3,dtype=int32,uniques=10%,dim=0`."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import astuple, replace
from decimal import Decimal
from typing import Any

import numpy as np

from uniqbench.harness import machine
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.contract import Operator, check_dim

from . import OUTPUTS, UnknownWorkloadError, Workload
from .generators import Data
from .synthetic import Recipe

_COPIES, _BYTES_PER_ENTRY = 4, 32  # what making, storing and calling on an input take at least


def _number(text: str, minimum: float = -math.inf, maximum: float = math.inf) -> Any:
    """An int where it is whole, so that 1e6 is a length and 64-bit bounds stay exact."""
    number = Decimal(text)
    if not math.isfinite(number) or not minimum <= number <= maximum:
        raise ValueError
    return int(number) if number == int(number) else float(number)


def _whole(text: str, minimum: float = -math.inf) -> int:
    if not isinstance(number := _number(text, minimum), int):
        raise ValueError
    return number


def _bounds(text: str) -> tuple[float, float]:
    low, high = map(_number, text.split(":") if ":" in text else ("0", text))
    if low >= high:
        raise ValueError
    return low, high


def _uniques(text: str) -> Callable[[int], int]:
    """From the number of entries to the number of uniques."""
    if not text.endswith("%"):
        count = _whole(text, 1)
        return lambda entries: count
    percent = _number(text[:-1], math.ulp(0), 100)
    return lambda entries: max(1, round(entries * percent / 100))


_KEYS: dict[str, tuple[Callable[[str], Any], str]] = {
    "shape": (
        lambda text: tuple(_whole(n, 1) for n in text.replace("×", "x").split("x")),
        "positive lengths, such as 1e6 or 50000x3",
    ),
    "dtype": (str, "a dtype"),
    "uniques": (_uniques, "a positive number, or a percentage up to 100%"),
    "dim": (_whole, "a whole number"),
    "range": (_bounds, "N, or LOW:HIGH with LOW below HIGH"),
    "skew": (lambda text: _number(text, 0), "a number from 0 up, such as 1.1"),
    "run": (lambda text: _whole(text, 1), "a positive whole number"),
    "seed": (_whole, "a whole number"),
    "outputs": (lambda text: {name: name for name in OUTPUTS}[text], f"one of {', '.join(OUTPUTS)}"),
}
"""Each key's parser, and what it takes."""


def workload(
    text: str,
    operator: Operator,
    timed_inputs: Callable[[np.random.Generator, Data, int | None], tuple[Data, ...]],
) -> Workload:
    """Its name is the text as typed. Its data depends on neither the order of the keys nor `outputs`.

    `timed_inputs` is the method of the operator's Definition that adds any further inputs to the first.
    """
    try:
        fields = _fields(text)
        recipe = _recipe(fields, operator)
        timed_inputs(np.random.default_rng(0), np.zeros(1), None)  # raises if one is not enough
    except (ValueError, IndexError) as error:
        raise UnknownWorkloadError(f"workload {text!r}: {error}") from None
    run = fields.get("run", 1)
    return Workload(
        text,
        _summary(recipe) + (f", in runs of {run}" if run > 1 else ""),
        lambda rng, _: timed_inputs(rng, recipe.make_runs(rng, run), recipe.dim),
        recipe.dim,
        sizes=(recipe.entries,),
        fixed=True,
        group="inline",
        data_of=repr((*astuple(recipe), fields.get("seed", 0))) + (f" run={run}" if run > 1 else ""),
        outputs=fields.get("outputs", ""),
    )


def _fields(text: str) -> dict[str, Any]:
    fields = {}
    for part in text.split(","):
        key, _, value = map(str.strip, part.partition("="))
        if key not in _KEYS:
            raise ValueError(f"no key named {key!r}; choose from {', '.join(_KEYS)}")
        if key in fields:
            raise ValueError(f"{key} is given twice")
        parse, wanted = _KEYS[key]
        try:
            fields[key] = parse(value)
        except (ValueError, KeyError, ArithmeticError):
            raise ValueError(f"{key} takes {wanted}, not {value!r}") from None
    if "shape" not in fields:
        raise ValueError("it needs a shape, such as shape=1e6 or shape=50000x3")
    return fields


def _recipe(fields: dict[str, Any], operator: Operator) -> Recipe:
    name, shape, dim = operator.name, fields["shape"], fields.get("dim")
    dtype = fields.get("dtype", "int64" if "int64" in operator.dtypes else "float32")
    if dtype not in operator.dtypes:
        raise ValueError(f"{name} takes {', '.join(operator.dtypes)}, not {dtype!r}")
    if dim is not None and "dim" not in operator.options:
        raise ValueError(f"{name} takes no dim")
    if not operator.optional_outputs.keys() >= set(OUTPUTS[fields.get("outputs", "values")]):
        raise ValueError(f"{name} has no outputs={fields['outputs']}")
    dim = None if dim is None else check_dim(shape, dim)
    recipe = Recipe(shape, dtype, dim, fields.get("range"), skew=fields.get("skew", 0))
    needed = math.prod(shape) * numpy_dtype(dtype).itemsize * _COPIES + recipe.entries * _BYTES_PER_ENTRY
    if needed > (free := machine.free_memory()):
        raise ValueError(
            f"too large: it needs {needed >> 20:,} MiB of memory, and {free >> 20:,} MiB are free"
        )
    if not recipe.max_uniques:
        raise ValueError(f"its range holds no {dtype}")
    uniques = fields["uniques"](recipe.entries) if "uniques" in fields else None
    runs = math.ceil(recipe.entries / fields.get("run", 1))
    if uniques and uniques > min(runs, recipe.max_uniques):
        cause = "its shape allows" if uniques > runs else "its dtype and range allow"
        maximum = runs if uniques > runs else recipe.max_uniques
        raise ValueError(f"it asks for {uniques:,} uniques, and {cause} only {maximum:,}")
    return replace(recipe, uniques=uniques)


def _summary(recipe: Recipe) -> str:
    words = f"{'×'.join(map(str, recipe.shape))} {recipe.dtype}"
    words += " in [{},{})".format(*recipe.bounds) if recipe.bounds else ""
    words += f", {recipe.uniques:,} distinct" if recipe.uniques else ""
    words += f", Zipf {recipe.skew:g}" if recipe.skew else ""
    return words + ("" if recipe.dim is None else f", dim {recipe.dim}")
