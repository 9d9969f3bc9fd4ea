"""Times the operators that torch lacks beside torch's best recipe, and beside that recipe on our `unique`.

python tools/recipes.py --size 1e6 --workload segments --workload reduce --workload count
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools

import numpy as np
import torch
from stopwatch import seconds

import uniqbench
from uniqbench.benchmarks.timing.cases import select
from uniqbench.benchmarks.timing.timer import synchronizer
from uniqbench.impls import registry
from uniqbench.impls.contract import OPERATORS, Array, Options


def order_on_our_unique(x: Array, options: Options) -> tuple[Array, ...]:
    values, inverse, counts = uniqbench.unique(x, True, True, True, options.dim)
    return values, counts, inverse.flatten().argsort(stable=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workload", action="append", required=True)
    parser.add_argument("--size", action="append", required=True, type=lambda text: int(float(text)))
    parser.add_argument("--budget", type=float, default=0.15, help="seconds for each process")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    wait = synchronizer(args.device)
    print("workload size tuned_µs torch_µs on_our_unique_µs lead_torch lead_on_our_unique")
    for size, workload in itertools.product(args.size, select(args.workload)):
        operator = OPERATORS[workload.op]
        draws = range(max(1, min(64, 300_000 // size)))
        inputs = [[torch.from_numpy(x).to(args.device) for x in workload.generate(size, d)] for d in draws]
        asked = {
            "dim": workload.dim,
            "return_inverse": not workload.outputs,
            "return_counts": workload.outputs != "values",
        }
        keywords = {name: value for name, value in asked.items() if name in operator.options} | dict(
            workload.options
        )
        options = operator.options_type(**keywords)
        ours = functools.partial(getattr(uniqbench, workload.op), **keywords)
        recipe = registry.get("torch").backends[args.device].operators[workload.op].function
        calls = {
            "tuned": lambda arrays, ours=ours: ours(*arrays),
            "torch": lambda arrays, f=recipe, o=options: f(arrays[0], o, *arrays[1:]),
        }
        calls["on_our_unique"] = calls["torch"]
        if workload.op == "unique":
            calls["on_our_unique"] = lambda arrays, o=options: order_on_our_unique(arrays[0], o)
        calls = {name: lambda arrays, f=call: (f(arrays), wait()) for name, call in calls.items()}
        best = dict.fromkeys(calls, np.inf)
        for turn, (name, call) in itertools.product(range(3), calls.items()):
            if turn == 0 or best[name] < args.budget:
                with uniqbench.torch.use_tuned() if name == "on_our_unique" else contextlib.nullcontext():
                    if args.device == "cuda":
                        call(inputs[0])  # compiles
                    best[name] = min(best[name], seconds(call, inputs, args.budget / 3))
        tuned, *others = best.values()
        print(
            f"{workload.name:20}{size:9}",
            *(f"{time * 1e6:11.1f}" for time in best.values()),
            *(f"{time / tuned:7.2f}" for time in others),
            flush=True,
        )


if __name__ == "__main__":
    main()
