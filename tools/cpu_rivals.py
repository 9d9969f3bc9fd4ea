"""Times `uniqbench` beside every CPU rival, from one element up, and prints the lead over the fastest.

    python tools/cpu_rivals.py --size 1 --size 1e3 --workload standard --workload frac

Each rival gets its own kind of array, and no conversion is timed. Calls rotate through several arrays of one
distribution, or the branch predictor would learn a small one. Needs fastremap, pandas and polars.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import fastremap
import numpy as np
import pandas as pd
import polars as pl
import torch
from stopwatch import seconds

import uniqbench
from uniqbench.benchmarks.timing.cases import select
from uniqbench.impls import registry
from uniqbench.impls.contract import Options

WorkerProcess = tuple[Callable[[Any], Any], list[Any]]


def rivals(
    op: str, arrays: list[Any], tensors: list[Any], dim: int | None, both: bool
) -> Iterator[tuple[str, WorkerProcess]]:
    if op == "frac":
        yield "torch", (torch.frac, tensors)
        yield "numpy", (lambda x: x - np.trunc(x), arrays)
        return
    theirs = getattr(torch, op)
    yield "torch", (lambda x: theirs(x, return_inverse=both, return_counts=both, dim=dim), tensors)
    if dim is None and not (both and op == "unique"):
        function, options = (
            registry.get("sortmask").backends["cpu"].operators[op].function,
            Options(True, both, both),
        )
        yield "sortmask", (lambda x: function(x, options), arrays)
    if op != "unique":
        return
    yield "numpy", (lambda x: np.unique(x, False, both, both, dim), arrays)
    if arrays[0].dtype.kind in "iu":
        yield "fastremap", (lambda x: fastremap.unique(x, False, both, both, dim), arrays)
    if dim is None and arrays[0].dtype != np.float16:
        flat = [x.ravel() for x in arrays]
        yield "pandas", (_factorize if both else lambda x: np.sort(pd.unique(x)), flat)
        yield "polars", (_rank if both else lambda s: s.unique().sort(), [pl.Series("x", x) for x in flat])
    elif dim is not None and not both and arrays[0].shape[1 - dim] <= 64:
        frames = [pl.DataFrame(x, orient="col" if dim else "row") for x in arrays]
        yield "polars", (lambda frame: frame.unique().sort(frame.columns), frames)


def _factorize(x: Any) -> Any:
    inverse, values = pd.factorize(x, sort=True)
    return values, inverse, np.bincount(inverse)


def _rank(series: Any) -> Any:
    return series.value_counts().sort("x"), series.rank("dense")


def compare(op: str, arrays: list[Any], dim: int | None, both: bool, budget: float) -> dict[str, float]:
    """Seconds by process; ours are `array`, `tensor` and `use_tuned`. Each keeps its best of 3 turns."""
    tensors = [torch.from_numpy(x) for x in arrays]
    ours: Callable[[Any], Any] = {
        "unique": lambda x: uniqbench.unique(x, True, both, both, dim),
        "unique_consecutive": lambda x: uniqbench.unique_consecutive(x, both, both, dim),
        "frac": uniqbench.frac,
    }[op]
    field = {
        "array": (ours, arrays),
        "tensor": (ours, tensors),
        **dict(rivals(op, arrays, tensors, dim, both)),
    }
    if op != "frac":
        field["use_tuned"] = field["torch"]
    best: dict[str, float] = {}
    for _, (name, process) in itertools.product(range(3), field.items()):
        if best.get(name, 0) < max(budget, 3 * best.get("array", 0)):
            with uniqbench.torch.use_tuned() if name == "use_tuned" else contextlib.nullcontext():
                best[name] = min(best.get(name, np.inf), seconds(*process, budget / 3))
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workload", action="append", required=True)
    parser.add_argument("--size", action="append", required=True, type=lambda text: int(float(text)))
    parser.add_argument("--budget", type=float, default=0.015, help="seconds for each process")
    args = parser.parse_args()
    print(
        "workload size outputs array_µs tensor_µs rival rival_µs lead_array lead_tensor",
        "tensor_over_torch use_tuned_over_torch",
    )
    for size, workload in itertools.product(args.size, select(args.workload)):
        seeds = range(max(2, min(64, 300_000 // size)))
        arrays = [np.array(workload.make(np.random.default_rng(seed), size), order="C") for seed in seeds]
        for both in (False, True)[: 1 + (workload.op != "frac")] if arrays[0].size else ():
            times = compare(workload.op, arrays, workload.dim, both, args.budget)
            array, tensor, routed = times.pop("array"), times.pop("tensor"), times.pop("use_tuned", np.nan)
            rival = min(times, key=times.__getitem__)
            leads = (
                times[rival] / array,
                times[rival] / tensor,
                times["torch"] / tensor,
                times["torch"] / routed,
            )
            print(
                f"{workload.name:15}{size:9} {'both' if both else 'values':6}"
                f"{array * 1e6:10.2f}{tensor * 1e6:10.2f} "
                f"{rival:10}{times[rival] * 1e6:10.2f}",
                *(f"{lead:6.2f}" for lead in leads),
                flush=True,
            )


if __name__ == "__main__":
    main()
