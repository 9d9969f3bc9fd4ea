"""What asv runs when it is given no `--bench`, and which cases its tables show.

The default is a selection from the whole suite. A smaller suite would not do: asv would drop the other
cases from `benchmarks.json`, and from the results that it has for the commit.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

from asv import benchmarks, results
from asv.commands import compare
from asv.console import log

_discover = benchmarks.Benchmarks.discover
_format_table = results._format_benchmark_result
_unroll_result = compare.unroll_result


def install() -> None:
    benchmarks.Benchmarks.discover = staticmethod(discover)
    results._format_benchmark_result = format_table
    compare.unroll_result = unroll_result


def discover(
    conf: Any, repo: Any, environments: Any, commit_hash: Any, regex: Any = None, check: bool = False
) -> benchmarks.Benchmarks:
    """Without `--bench`, selects by the expressions under `default_bench` in the configuration."""
    if not (regex or check) and (regex := getattr(conf, "default_bench", None)):
        log.info("Running the configuration's default_bench only; `--bench .` runs the whole suite")
    return _discover(conf, repo, environments, commit_hash, regex, check)


def format_table(
    cells: list[tuple[float | None, float | None]], benchmark: dict[str, Any], max_width: int | None = None
) -> list[str]:
    """asv's table of (value, error) cells, without the parameter values whose cases were all skipped."""
    by_case = dict(zip(itertools.product(*benchmark["params"]), cells, strict=False))
    tried = [case for case, (value, _) in by_case.items() if not _is_skipped(value)]
    if not tried:
        return ["n/a: every case was skipped"]
    axes = [
        [value for value in axis if any(case[position] == value for case in tried)]
        for position, axis in enumerate(benchmark["params"])
    ]
    shown = [by_case[case] for case in itertools.product(*axes)]
    lines: list[str] = _format_table(shown, benchmark | {"params": axes}, max_width)
    return lines


def unroll_result(*arguments: Any) -> Iterator[tuple[Any, ...]]:
    """A commit's cases for `asv compare`, which then lists none that both commits skipped."""
    for name, value, *statistics in _unroll_result(*arguments):
        if not _is_skipped(value):
            yield name, value, *statistics


def _is_skipped(value: float | None) -> bool:
    """asv stores NaN for a skipped case, and None for a failed one."""
    return value is not None and math.isnan(value)
