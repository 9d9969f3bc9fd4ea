"""Draws problems at random, each as the description of a workload, to find where a kernel is slow."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from uniqbench.impls.contract import Operator

from . import OUTPUTS
from .synthetic import Recipe

_MIN_ELEMENTS, _MAX_WIDTH, _MAX_RANGE, _MAX_RUN = 100, 400, 2**40, 100
# Weights. About half of the calls in public code ask for the values alone.
_OUTPUTS = {"values": 10, "inverse": 4, "counts": 2, "both": 4}
_DTYPES = {
    "int64": 8,
    "int32": 6,
    "float32": 4,
    "float64": 2,
    "float16": 1,
    "int16": 1,
    "int8": 1,
    "uint8": 1,
}


def draw(
    count: int, seed: int, operator: Operator, maximum: int, outputs: bool = True, flat: bool = False
) -> list[str]:
    """`count` different problems of up to `maximum` elements. A larger count only adds to them.

    With `flat`, none has a `dim`, and some come in runs.
    """
    rng = random.Random(seed)
    texts: dict[str, None] = {}
    while len(texts) < count:
        text = _describe(rng, operator, maximum, flat)
        asked = _weighted(
            rng, {o: w for o, w in _OUTPUTS.items() if operator.optional_outputs.keys() >= set(OUTPUTS[o])}
        )
        if outputs:
            text += f",outputs={asked}"
        texts[f"{text},seed={len(texts)}" if text in texts else text] = None
    return list(texts)


def _describe(rng: random.Random, operator: Operator, maximum: int, flat: bool) -> str:
    elements = _log_uniform(rng, min(_MIN_ELEMENTS, maximum), maximum)
    dtype = _weighted(
        rng, {d: w for d, w in _DTYPES.items() if d in operator.dtypes} or dict.fromkeys(operator.dtypes, 1)
    )
    recipe = Recipe((elements,), dtype)
    run = None
    if flat and rng.random() < 0.2:
        run = _log_uniform(rng, 2, _MAX_RUN)
    if not flat and "dim" in operator.options and rng.random() < 0.4:
        # Mostly narrow, as coordinates and edges are.
        width = _log_uniform(rng, 1, min(rng.choice((8, _MAX_WIDTH)), max(1, elements // 4)))
        if rng.random() < 0.85:
            recipe = Recipe((elements // width, width), dtype, dim=0)
        else:
            recipe = Recipe((width, elements // width), dtype, dim=1)
    if "int" in dtype and rng.random() < 0.75:
        recipe = replace(recipe, bounds=(0, _log_uniform(rng, 2, min(np.iinfo(dtype).max, _MAX_RANGE))))
    possible = min(recipe.max_uniques, math.ceil(recipe.entries / (run or 1)))
    uniques = rng.choices((_log_uniform(rng, 1, possible), rng.randint(1, possible), possible), (6, 3, 1))[0]
    skewed = rng.random() < 0.35 and 1 < uniques < recipe.entries
    fields = {
        "shape": "x".join(map(str, recipe.shape)),
        "dtype": dtype,
        "range": recipe.bounds and recipe.bounds[1],
        "uniques": uniques,
        "skew": round(rng.uniform(0.5, 1.5), 1) if skewed else None,
        "run": run,
        "dim": recipe.dim,
    }
    return ",".join(f"{key}={value}" for key, value in fields.items() if value is not None)


def _log_uniform(rng: random.Random, minimum: int, maximum: int) -> int:
    return max(minimum, min(maximum, int(math.exp(rng.uniform(math.log(minimum), math.log(maximum + 1))))))


def _weighted(rng: random.Random, weights: Mapping[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]
