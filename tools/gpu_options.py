"""Times `unique` on a GPU with inverse and counts, and prints what each further option multiplies that by.

python tools/gpu_options.py --workload seed_rows --workload standard

Calls alternate between two rotations of the workload, and each is timed until the device is idle.
"""

from __future__ import annotations

import argparse
import functools
import statistics
from typing import Any

import torch

import uniqbench
from uniqbench.benchmarks.timing import timer
from uniqbench.benchmarks.timing.cases import select

OPTIONS = ("sorted", "return_index", "maintain_order", "size")


def microseconds(inputs: list[torch.Tensor], calls: int, **options: Any) -> float:
    bound = [functools.partial(uniqbench.unique, x, **options) for x in inputs]
    return 1e6 * statistics.median(timer.once(bound[i % len(bound)], "cuda")[0] for i in range(calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workload", action="append", required=True)
    parser.add_argument("--size", default=10**7, type=lambda text: int(float(text)))
    parser.add_argument("--calls", type=int, default=41, help="for each figure")
    args = parser.parse_args()
    print(f"{'workload':15}{'plain_µs':>9}", *(f"{name:>14}" for name in OPTIONS))
    for workload in select(args.workload):
        x = torch.from_numpy(workload.generate(args.size)[0]).cuda()
        time = functools.partial(
            microseconds,
            [x, x.roll(x.shape[workload.dim or 0] // 3, workload.dim or 0)],
            args.calls,
            dim=workload.dim,
            return_inverse=True,
            return_counts=True,
        )
        plain, uniques = time(), int(uniqbench.count_unique(x, workload.dim))
        settings = zip(OPTIONS, (False, True, True, uniques), strict=True)
        ratios = (time(**{name: value}) / plain for name, value in settings)
        print(f"{workload.name:15}{plain:9.0f}", *(f"{ratio:14.2f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
