"""A bench document as a table, with the figures that derive from its raw samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, Final, NamedTuple

import numpy as np
import pandas as pd

from uniqbench.harness.formats.documents import FAILURES, TimedCase, Timings
from uniqbench.harness.workloads import OUTPUTS
from uniqbench.impls.registry import STOCK, is_default

from .. import units
from . import workloads

NOISY = 0.25
"""A cell whose interquartile range exceeds this share of its median is marked."""
UNDER_FLOOR = (
    "faster than the hardware can read the input and write the outputs: the call probably skips work"
)
THROTTLED = "the GPU was throttled for power or heat"

_MAX_INLINE = 12  # more inline workloads than this, as `bench --random` makes, are shown apart
_CASE: Final = ("device", "op", "group", "workload", "outputs", "sorted")
_NUMBERS = (
    "length_out",
    "bytes_out",
    "working_bytes",
    "first_call",
    "first_call_cold",
    "first_call_cached",
    "device_time",
)


def frame(document: Timings) -> pd.DataFrame:
    """One row for each implementation on each case. Times are in seconds, and NaN where there is none."""
    table = pd.DataFrame(
        _case_columns(number, case, document) | _cell_columns(impl, cell)
        for number, case in enumerate(document["cases"])
        for impl, cell in case["cells"].items()
    )
    if table.empty:
        return table
    origins = {name: about["origin"] for name, about in document["implementations"].items()}
    table["origin"] = table.impl.map(origins)
    table["stock"] = list(map(is_stock, table.impl, table.origin))
    if document.get("method", 1) < 3:
        # Earlier methods did not count memory that an allocator other than malloc reused.
        doubtful = (table.device == "cpu") & (table.origin != "ours") & ~table.impl.isin(STOCK)
        table["working_bytes"] = table.working_bytes.mask(doubtful)
    table["valid_time"] = table["median"].mask(table.under_floor)  # only these can win or enter a ratio
    stock = table[table.stock & table.valid_time.notna()].sort_values("median").groupby("case").first()
    table["baseline"] = table.case.map(stock.impl)
    table["speedup"] = table.case.map(stock["median"]).astype(float) / table.valid_time
    table["fastest"] = table.valid_time == table.groupby("case").valid_time.transform("min")
    table["rival"], table["lead"] = _fastest_rivals(table)
    table["spread"] = ((table.q3 - table.q1) / table["median"]).where(table.samples >= 3)
    table["floor"] = (table.bytes_in + table.bytes_out) / table.bandwidth
    table["share"] = table.length_out / table.length
    return table


def _fastest_rivals(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each row, the fastest other implementation on its case, and the speed-up over that one.

    The default implementation and its variants are not rivals of each other.
    """
    timed = table[["case", "impl", "valid_time"]].dropna()
    timed = timed.assign(default=timed.impl.map(is_default).astype(bool))
    pairs = timed.reset_index().merge(timed, on="case", suffixes=("", "_rival"))
    pairs = pairs[(pairs.impl != pairs.impl_rival) & ~(pairs.default & pairs.default_rival)]
    best = pairs.sort_values("valid_time_rival").drop_duplicates("index").set_index("index")
    return best.impl_rival, best.valid_time_rival / best.valid_time


def is_stock(name: str, origin: str | None) -> bool:
    """Whether speed-ups are measured against it: a stock library, or a library's function."""
    module, _, function = name.partition(":")
    return module in STOCK or (bool(function) and origin == "library")


def _case_columns(number: int, case: TimedCase, document: Timings) -> dict[str, Any]:
    dim = case["dim"]
    length = math.nan
    if "shape" in case:
        length = math.prod(case["shape"]) if dim is None else case["shape"][dim]
    return {key: case[key] for key in _CASE} | {
        "case": number,
        "label": units.case(case),
        "summary": workloads.summary(case),
        "site": str(case.get("site") or ""),
        "called_library": str(case.get("library") or "torch"),
        "calls": int(case.get("calls") or 1),
        "threads": case.get("threads") or document["settings"].get("threads") or 0,
        "style": str(document["settings"]["style"]),
        "caches": str(document["settings"]["caches"]),
        "output_rank": list(OUTPUTS).index(case["outputs"]) if case["outputs"] in OUTPUTS else 0,
        "dim": math.nan if dim is None else int(dim),
        "size": float(case["size"] or math.nan),
        "length": float(length),
        "bytes_in": float(case.get("bytes_in", math.nan)),
        "bandwidth": float(document["bandwidth"][case["device"]]),
    }


def _cell_columns(impl: str, cell: Mapping[str, Any]) -> dict[str, Any]:
    samples = np.array(cell["samples"] if cell["status"] == "ok" else [], float)
    q1, median, q3 = np.percentile(samples, (25, 50, 75)) if samples.size else (math.nan,) * 3
    return {
        "impl": impl,
        "status": str(cell["status"]),
        "reason": str(cell.get("reason", "")),
        "median": median,
        "q1": q1,
        "q3": q3,
        "samples": samples.size,
        "under_floor": bool(cell.get("under_floor")),
        "throttled_samples": len(cell.get("throttled", ())),
        "not_profiled": str(cell.get("not_profiled", "")),
    } | {key: math.nan if cell.get(key) is None else float(cell[key]) for key in _NUMBERS}


def time_or_status(row: Any) -> str:
    """A cell's median, marked ! if it is under the floor and ~ if it is unstable; or why it has none."""
    if row.status != "ok":
        return "–" if row.status in ("unsupported", "unavailable") else row.status
    time = units.seconds(row["median"])
    if row.under_floor:
        return f"!{time}"
    return time if row.spread <= NOISY and not row.throttled_samples else f"~{time}"


def memory(row: Any) -> str:
    """A cell's working memory. A figure that was read from resident pages is unreliable below 1 MB."""
    if math.isnan(row.working_bytes):
        return "unknown"
    from_pages = row.device == "cpu" and not is_default(row.impl)
    return "under 1 MB" if from_pages and row.working_bytes < 1e6 else units.size(row.working_bytes)


def supported(table: pd.DataFrame) -> pd.DataFrame:
    """The rows in which the implementation could take the case, whatever came of it."""
    return table[~table.status.isin(("unsupported", "unavailable"))]


def implementations(table: pd.DataFrame) -> list[str]:
    """The implementations that could take at least one of these cases."""
    return list(supported(table).impl.unique())


def headline(rows: pd.DataFrame) -> pd.DataFrame:
    """One case for each workload: the most outputs, at the size nearest to the device's usual one.

    Where a device has cases with a stock library in them, the others are left out, except a user's own input.
    """
    cases = rows[rows.group != "share"].drop_duplicates("case")
    rated = cases.baseline.notna()
    cases = cases[rated | (cases.group == "input") | ~cases.device.isin(cases.device[rated])]
    usual = cases.device.map({"cuda": 1e7}).astype(float).fillna(1e6)
    distance = (cases["size"] / usual).map(lambda ratio: abs(math.log(ratio)) - ratio * 1e-9).fillna(0)
    ranked = cases.assign(distance=distance, output_rank=-cases.output_rank, any_order=~cases.sorted)
    best = ranked.sort_values(["any_order", "output_rank", "distance"]).drop_duplicates(
        ["device", "op", "workload"]
    )
    return rows[rows.case.isin(best.case)]


class CaseFamily(NamedTuple):
    """The cases that share a table and a geometric mean."""

    op: str
    generated: bool
    rows: pd.DataFrame

    @property
    def title(self) -> str:
        return f"{self.op} (generated problems)" if self.generated else self.op


def is_generated(table: pd.DataFrame) -> pd.Series:
    """For each row, whether its workload is one of many inline ones, such as random problems."""
    inline = table.group == "inline"
    return inline & (table.workload[inline].nunique() > _MAX_INLINE)


def families(table: pd.DataFrame) -> list[CaseFamily]:
    """One for each operator, that with the most cases first. Generated problems come last, by themselves."""
    groups = table.groupby(["op", is_generated(table)], sort=False)
    found = [CaseFamily(op, bool(generated), rows) for (op, generated), rows in groups]
    return sorted(found, key=lambda family: (family.generated, -family.rows.case.nunique()))


def by_case(table: pd.DataFrame) -> list[list[Any]]:
    """Each case's rows. This is many times faster than a `groupby` with a frame for each case."""
    rows = (row for _, row in table.sort_values("case", kind="stable").iterrows())
    return [list(own) for _, own in itertools.groupby(rows, lambda row: row.case)]


def by_device(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A title and the rows for each device and number of threads on which anything ran."""
    for (device, threads), rows in table.groupby(["device", "threads"], sort=False):
        if implementations(rows):
            used = f", {units.plural(threads, 'thread')}" if threads and table.threads.nunique() > 1 else ""
            yield units.device(device) + used, rows


def notes(table: pd.DataFrame) -> Iterator[str]:
    """What the marks in a table of times mean, and why a time is missing."""
    if (~(table.spread[table.status == "ok"] <= NOISY)).any():
        yield f"~ unstable (quartiles over {NOISY:.0%} of the median apart) or under three samples."
    if table.under_floor.any():
        yield f"! {UNDER_FLOOR}."
    for impl, rows in table[table.throttled_samples > 0].groupby("impl", sort=False):
        samples = units.plural(rows.throttled_samples.sum(), "sample")
        yield f"~ {impl}: {THROTTLED} during {samples}, on {', '.join(rows.label.unique())}."
    for reason in filter(None, table.not_profiled.unique()):
        yield f"No device time: {reason}"
    idle = set(table.impl) - set(implementations(table))
    explained = table[
        table.status.isin((*FAILURES, "capped", "too slow", "unavailable")) | table.impl.isin(idle)
    ]
    for (impl, device, status), rows in explained.groupby(["impl", "device", "status"], sort=False):
        other_device = status == "unsupported" and rows.reason.iloc[0].startswith("does not run on")
        if other_device and len(idle) < table.impl.nunique():
            continue
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        yield f"{impl}, {device}: {status} on {rows.label.iloc[0]}{more}: {rows.reason.iloc[0]}"
