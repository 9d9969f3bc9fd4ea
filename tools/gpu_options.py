"""Times `unique` on a GPU with inverse and counts, and prints what each further option multiplies that by.

    python tools/gpu_options.py --workload seed_rows --workload standard

It uses the timer of `uniqbench bench`, so every call gets fresh input and the answers are checked.
"""

from __future__ import annotations

import argparse
import statistics
from dataclasses import replace

from uniqbench.benchmarks.timing import cases
from uniqbench.benchmarks.timing.manager import WorkerManager
from uniqbench.benchmarks.timing.runner import BenchRunner, Measurement
from uniqbench.benchmarks.timing.settings import TimingSettings
from uniqbench.harness.candidates import Candidate

OPTIONS = ("sorted", "return_index", "maintain_order", "size")
TUNED = Candidate("tuned", "tuned")


def measure(runner: BenchRunner, case: cases.BenchCase, **options: object) -> Measurement:
    case = replace(case, further_options=tuple(options.items()))
    result = runner.measure_one(case, TUNED, TimingSettings(budget=0.1))
    if result["status"] != "ok":
        raise SystemExit(f"{case} {options}: {result['status']}: {result['reason']}")
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workload", action="append", required=True)
    parser.add_argument("--size", default=10**7, type=lambda text: int(float(text)))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    args = parser.parse_args()
    print(f"{'workload':15}{'plain_µs':>9}", *(f"{name:>14}" for name in OPTIONS))
    with WorkerManager() as manager, BenchRunner(manager) as runner:
        for case in cases.of_workloads(args.workload, [args.device], [args.size]):
            plain = measure(runner, case)
            settings = zip(OPTIONS, (False, True, True, plain["length_out"]), strict=True)
            results = [measure(runner, case, **{name: value}) for name, value in settings]
            seconds = statistics.median(plain["samples"])
            ratios = (statistics.median(result["samples"]) / seconds for result in results)
            print(f"{case.workload:15}{1e6 * seconds:9.0f}", *(f"{r:14.2f}" for r in ratios), flush=True)


if __name__ == "__main__":
    main()
