"""The call sites of a recorded program, ranked by the time that they would save."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import pandas as pd

from .. import units
from ..table import Cell, Row, Table

COLUMNS = ["site", "device", "op", "calls", "current", "cost", "best", "best_cost", "saving", "case"]


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each site. A cost sums each saved input's time, times the calls that it stands for.

    `current` is what the program called, and `best` the cheapest implementation that was right on all of the
    site's inputs. `case` is the site's costliest input.
    """
    sites = []
    by_site = table[table.site != ""].groupby(["site", "device", "op", "called_library"], sort=False)
    for (site, device, op, current), rows in by_site:
        costs = rows.assign(cost=rows.calls * rows.valid_time).pivot(
            index="case", columns="impl", values="cost"
        )
        if (totals := costs.sum(skipna=False).dropna()).empty:
            continue
        best = totals.idxmin()
        cost = totals.get(current, float("nan"))
        calls = rows.drop_duplicates("case").calls.sum()
        case = costs[current if current in totals else best].idxmax()
        sites.append((site, device, op, calls, current, cost, best, totals[best], cost - totals[best], case))
    return pd.DataFrame(sites, columns=COLUMNS).sort_values(["saving", "cost", "best_cost"], ascending=False)


def tables(rows: pd.DataFrame, names: Mapping[str, str]) -> Iterator[Table]:
    """The ranking, if `rows` come from a recording. `names` has the implementations' short labels."""
    ranking = ranked(rows)
    if ranking.empty:
        return
    total = ranking.cost.sum() or float("nan")
    libraries = ranking.current.unique()
    current = f"with {libraries[0]}" if len(libraries) == 1 else "as called"
    header = ["call site", "fastest", "calls", current, "share", "with the fastest", "would save"]
    body = []
    for site in ranking.itertuples():
        cells = [
            Cell(site.site, site.op if ranking.op.nunique() > 1 else ""),
            Cell(names[site.best]),
            Cell(f"{site.calls:,}"),
            Cell(units.seconds(site.cost)),
            Cell(units.percent(site.cost / total)),
            Cell(units.seconds(site.best_cost)),
            Cell(units.seconds(site.saving) if site.saving else "nothing"),
        ]
        body.append(Row(cells, {"op": site.op, "workload": [""]}))
    yield Table("call-sites", header, body, ranking.drop(columns="case"), text_columns=2)
