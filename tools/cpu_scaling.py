"""Times `unique` on more and more threads, and prints milliseconds and the gain from the first to the last.

    python tools/cpu_scaling.py --size 1e7 --workload standard

`floor` is the time that the last number of threads takes only to read the input once and to fill new arrays
of the outputs' sizes.
"""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from stopwatch import seconds

import uniqbench
from uniqbench.benchmarks.timing.cases import select


def milliseconds(call: Callable[[], Any], budget: float) -> float:
    return 1e3 * seconds(lambda _: call(), [None], budget, least=3)


def floor(x: Any, output_bytes: int, threads: int, budget: float) -> float:
    parts = np.array_split(x.reshape(-1).view(np.uint8), threads)

    def move(part: Any, out: Any) -> None:
        part.max()
        out.fill(1)

    with ThreadPoolExecutor(threads) as pool:
        return milliseconds(
            lambda: list(pool.map(move, parts, np.array_split(np.empty(output_bytes, np.uint8), threads))),
            budget,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workload", action="append", required=True)
    parser.add_argument("--size", default=10**7, type=lambda text: int(float(text)))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--budget", type=float, default=0.1, help="seconds for each figure")
    args = parser.parse_args()
    print(f"{'workload':15}{'outputs':7}", *(f"{title:>8}" for title in (*args.threads, "gain", "floor")))
    for workload in select(args.workload):
        (x,) = workload.generate(args.size)
        for both in (False, True):
            call, times = functools.partial(uniqbench.unique, x, True, both, both, workload.dim), []
            for threads in args.threads:
                os.environ["UNIQBENCH_NUM_THREADS"] = str(threads)
                times.append(milliseconds(call, args.budget))
            written = sum(output.nbytes for output in (call() if both else [call()]))
            figures = (*times, times[0] / times[-1], floor(x, written, args.threads[-1], args.budget))
            print(
                f"{workload.name:15}{'both' if both else 'values':7}",
                *(f"{figure:8.2f}" for figure in figures),
                flush=True,
            )


if __name__ == "__main__":
    main()
