"""The text that `--profile` and `--verify` end with."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeAlias, TypeVar

from ._profile import Kind, Totals, combine

Rows: TypeAlias = Sequence[tuple[Kind, Totals]]
Key = TypeVar("Key", bound=Hashable)

_MAX_SITES, _MAX_DTYPES = 20, 4
_INDENT = " " * 38  # the width of the table's numbers


def profile(rows: Rows, elapsed: float) -> Iterator[str]:
    """The call sites, slowest first. `elapsed` is the program's wall time, without that of `--verify`."""
    if not rows:
        yield f"uniqbench: the program took {_seconds(elapsed)}, and made no call of unique"
        return
    here = os.getpid()
    total = _total(rows)
    yield (
        f"uniqbench: {_calls(total.calls)} of unique took {_seconds(total.seconds)}, "
        f"{total.seconds / elapsed:.1%} of the program's {_seconds(elapsed)}; {_routed(rows):,} routed"
    )
    if in_workers := sum(totals.calls for _, totals in rows if totals.process != here):
        yield f"Workers made {_calls(in_workers)}. Their times add up, so shares can exceed 100%."
    yield f"{'time':>9}{'share':>8}{'calls':>10}{'routed':>9}  call site"
    sites = _grouped(rows, lambda kind: kind.site)
    for site, own_rows in sites[:_MAX_SITES]:
        total = _total(own_rows)
        numbers = f"{_seconds(total.seconds):>9}{total.seconds / elapsed:>8.1%}{total.calls:>10,}"
        yield f"{numbers}{_routed(own_rows):>9,}  {site}"
        yield _INDENT + _inputs(own_rows)
        for reason, declined in _grouped(own_rows, lambda kind: kind.declined):
            if reason:
                total = _total(declined)
                yield f"{_INDENT}not routed, {_calls(total.calls)} in {_seconds(total.seconds)}: {reason}"
    if rest := [row for _, own_rows in sites[_MAX_SITES:] for row in own_rows]:
        yield f"The other {len(sites) - _MAX_SITES:,} call sites took {_seconds(_total(rest).seconds)}."


def verification(rows: Rows) -> Iterator[str]:
    """Every difference, then the time saved."""
    compared = [row for row in rows if not row[0].declined]
    if not compared:
        yield "uniqbench: no call was routed, so nothing was verified"
        return
    different = [row for row in compared if row[0].difference]
    for site, own_rows in _grouped(different, lambda kind: kind.site):
        yield f"uniqbench: different answers at {site}"
        for difference, alike in _grouped(own_rows, lambda kind: kind.difference):
            yield f"  {_calls(_total(alike).calls)} on {_inputs(alike)}: {difference}"
    total = _total(compared)
    verdict = f"{_total(different).calls:,} differed" if different else "no difference"
    saved = total.own_seconds - total.seconds
    gain = f"{_seconds(saved)} saved" if saved >= 0 else f"{_seconds(-saved)} lost"
    yield (
        f"uniqbench: verified {_calls(total.calls)}: {verdict}. They took {_seconds(total.seconds)} routed "
        f"and {_seconds(total.own_seconds)} unrouted: {gain}"
    )


def _grouped(rows: Rows, key: Callable[[Kind], Key]) -> list[tuple[Key, Rows]]:
    """Slowest first."""
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row[0])].append(row)
    return sorted(groups.items(), key=lambda group: -_total(group[1]).seconds)


def _total(rows: Rows) -> Totals:
    return functools.reduce(combine, (totals for _, totals in rows))


def _routed(rows: Rows) -> int:
    return sum(totals.calls for kind, totals in rows if not kind.declined)


def _inputs(rows: Rows) -> str:
    """Each dtype with its smallest and largest shape."""
    parts = []
    for dtype, alike in _grouped(rows, lambda kind: kind.dtype):
        total = _total(alike)
        shapes = dict.fromkeys([total.smallest, total.largest])
        parts.append(f"{' to '.join(map(str, shapes))} {dtype}")
    if len(parts) > _MAX_DTYPES:
        parts[_MAX_DTYPES:] = [f"{len(parts) - _MAX_DTYPES} more"]
    return "; ".join(parts)


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count:,} calls"


def _seconds(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
