"""The page as headless Chromium sees it."""

import base64
import csv
import gzip
import html
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from uniqbench.reports.html import page
from uniqbench.reports.load import collection

FROZEN = Path(__file__).parents[1] / "format1"
MARKUP = '=1+1 <img src=x onerror="document.title=1"></script> $^$ & "quoted"'
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def report(tmp_path_factory, history):
    """A failure, a regression and a comparison on other hardware, with markup wherever a user's text goes."""
    folder = tmp_path_factory.mktemp("page") / "results"
    shutil.copytree(FROZEN, folder)
    bench = json.loads((folder / "bench.json").read_text())
    bench["provenance"]["hardware"] |= {"cpu": "Apple M2", "isa": "NEON"}
    case = bench["cases"][0]
    cells = case["cells"] | {f"{MARKUP}:f": {"status": "crashed", "reason": f"{MARKUP} error"}}
    bench["cases"].append(case | {"workload": f"{MARKUP}.npy", "group": "input", "cells": cells})
    bench["cases"] += [case | {"workload": f"shape={n}", "group": "inline"} for n in range(1, 14)]
    (folder / "bench.json").write_text(json.dumps(bench))
    tracked = history(f"{MARKUP} subject")
    tracked["commits"][0]["label"] = "$^$ <b>"
    (folder / "history.json").write_text(json.dumps(tracked))
    (folder / "<b>.json").write_text("{")
    return page.write(collection.load([folder]), folder.parent, collection.load([FROZEN]))


@pytest.fixture(scope="module")
def seen(report):
    if BROWSER is None:
        pytest.skip("needs Chromium")
    probe, script = report.with_name("probe.html"), Path(__file__).with_name("probe.js").read_text()
    probe.write_text(report.read_text().replace("</body>", f"<script>{script}</script></body>"))
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=500,500"]
    options += [f"--user-data-dir={report.parent / 'profile'}", "--virtual-time-budget=60000", "--dump-dom"]
    done = subprocess.run(
        [BROWSER, *options, probe.as_uri()], capture_output=True, text=True, check=True, timeout=120
    )
    return json.loads(html.unescape(re.search(r"<body[^>]*>(.*)</body>", done.stdout, re.DOTALL)[1]))


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_it_loads_nothing_from_outside(report):
    assert set(
        re.findall(r'<(?:img|script|link|iframe)[^>]* (?:src|href)="([^:"]*)', report.read_text())
    ) == {"data"}


def test_it_opens_on_conclusions_then_plots_then_the_seed_table(report):
    assert re.findall("<h2>(.*?)</h2>", report.read_text())[:6] == [
        *("What is wrong", "What is fastest", "What changed in speed"),
        *("History", "Speed at a glance", "The 15320×2 table"),
    ]


def test_every_link_has_one_target_and_stays_in_its_part(report):
    text = report.read_text()
    ids = re.findall(' id="(.*?)"', text)
    assert len(set(ids)) == len(ids)
    for part in text.split('<details id="reference"'):
        assert set(re.findall('href="#(.*?)"', part)) <= {"reference", *re.findall(' id="(.*?)"', part)}


def test_reference_results_change_nothing_in_the_users_part(bench):
    own = collection.of([bench | {"cases": bench["cases"][:1]}])
    alone, beside = (
        re.search("<main.*</main>", page.render(own, reference), re.DOTALL)[0]
        for reference in (None, collection.load([FROZEN / "bench.json"]))
    )
    assert beside.replace('<a href="#reference">Reference results</a>', "") == alone


def test_implementations_workloads_and_marks_are_explained(seen):
    for text in (
        "a stock library: torch.unique",
        "15,320×2 int64, in slices along dim 0",
        "an unstable time",
    ):
        assert text in seen["text"]


def test_every_plot_is_drawn(seen):
    assert len(seen["images"]) >= 5
    assert all(seen["images"])


def test_names_subjects_and_errors_stay_text(seen):
    assert seen["title"] == "uniqbench report"
    for text in (
        f"{MARKUP}.npy",
        f"{MARKUP} error",
        f"{MARKUP} subject 7",
        f"{MARKUP} subject.cpp",
        "<b>.json",
    ):
        assert text in seen["text"]


def test_it_fits_a_phone(seen):
    assert seen["overflow"] == 0


def test_everything_follows_the_filters(seen):
    before, workload, op = seen["before"], seen["workload"], seen["op"]
    assert set(workload["rows"]) == {row["workload"] for row in records(workload["csv"][0])} == {"seed_rows"}
    fastest = [point.partition(",")[0] for point in workload["points"] if "Fastest" in point]
    assert fastest == ["Fastest correct for seed_rows"]
    assert (before["counts"], workload["counts"]) == (["(1)", "(1)", "(13)"], ["(1)"])
    assert ("history" in before["sources"], "history" in workload["sources"]) == (True, False)
    assert {"history", "seed", "comparisons"} <= set(before["sections"]) - set(op["sections"])
    assert all("frac" in point for point in op["points"]) and op["points"]
    assert [state["deadLinks"] for state in (before, workload, op)] == [0, 0, 0]
    assert (before["nothing"], seen["neither"]["nothing"], seen["neither"]["sections"]) == (0, 1, [])
    assert seen["after"] == before


def test_a_filter_keeps_the_readers_place_and_the_verdicts_and_names_what_it_hides(seen):
    assert seen["moved"] <= 1
    assert "correctness" in seen["workload"]["sections"]
    assert any("kernel.py:unique fails" in point for point in seen["workload"]["points"])
    assert (seen["before"]["notes"], seen["op"]["cards"]) == ([], 3)
    assert {"history", "seed", "comparisons"} <= set(seen["op"]["notes"])


def test_generated_problems_share_one_entry_of_the_menu(seen):
    entries = seen["menu"]
    assert entries[-1] == "generated problems" and not any("shape=" in value for value in entries)
    assert len({row["workload"] for row in records(seen["generated"]["csv"][0])}) == 13


def test_back_and_forward_restore_the_menus_and_the_page_together(seen):
    assert (seen["back"], seen["forward"]) == (seen["before"], seen["workload"])


def test_a_failure_opens_each_time_and_its_reproducer_can_be_copied(seen, verdicts):
    assert seen["opened"] and seen["reopened"]
    assert seen["copied"] == verdicts["findings"][0]["reproducer"]


def test_csv_describes_itself_and_holds_no_formula(report):
    links = re.findall(r'download="(.*?).gz" href="data:application/gzip;base64,(.*?)"', report.read_text())
    tables = {name: records(gzip.decompress(base64.b64decode(text)).decode()) for name, text in links}
    assert len(tables) == len(links)
    rows = tables["speedups-cpu-apple-m2-neon-2-threads.csv"]
    assert f"'{MARKUP}.npy" in {row["workload"] for row in rows}
    assert (rows[0]["machine"], rows[0]["date"][:7]) == ("Apple M2 (NEON), 2 threads", "2026-12")
    assert float(rows[0]["median_seconds"]) == 0.05408
    assert tables["reference-speedups-cpu-amd-epyc-2-threads.csv"][0]["source"] == "reference"
    assert not [v for rows in tables.values() for row in rows for v in row.values() if v.startswith("=")]
