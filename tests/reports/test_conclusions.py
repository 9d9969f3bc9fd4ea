import copy
import json
import re
from pathlib import Path

import pytest

from uniqbench.harness.formats import COMPARISON
from uniqbench.reports import conclusions
from uniqbench.reports.html import page
from uniqbench.reports.load import collection, reference, timings
from uniqbench.reports.summaries import comparison as comparison_summary
from uniqbench.reports.summaries import timings as timings_summary

FROZEN = Path(__file__).with_name("format1")
WRONG, FASTEST, CHANGED = "What is wrong", "What is fastest", "What changed in speed"


def drawn(folder, title):
    return [point for point in conclusions.draw(collection.load([folder])).get(title, []) if point.unfiltered]


def test_the_winner_is_judged_on_the_cases_that_it_entered(bench, save):
    case = bench["cases"][0]
    slow, fast = (case["cells"]["torch"] | {"samples": [time]} for time in (2, 1))
    ours = [fast, fast, {"status": "capped"}, {"status": "unsupported"}, None]
    bench["cases"] = [
        case | {"workload": f"w{n}", "cells": {stock: slow} | ({"tuned": cell} if cell else {})}
        for n, (cell, stock) in enumerate(
            zip(ours, ["torch", "torch", "torch", "numpy", "cupy"], strict=True)
        )
    ]
    folder = save("bench.json", bench).parent
    assert "tuned is fastest on 2 of 3 workloads (it did not enter 2 more)" in drawn(folder, FASTEST)[0].text
    assert ">not run</td>" in page.render(collection.load([folder]))


def test_a_comparison_that_regressed_is_a_conclusion(comparison, save):
    cell = comparison["cells"][0]
    comparison["new"] |= {"commit": "a" * 40, "dirty": True}
    comparison["cells"] = [
        cell | {"verdict": "slower", "wall": cell["wall"] | {"ratio": 1.5}},
        {key: value for key, value in cell.items() if key != "wall"}
        | {
            "outputs": "values",
            "verdict": "failed",
            "problems": {"new": {"status": "wrong", "reason": "<b>"}},
        },
    ]
    folder = save("comparison.json", comparison).parent
    slower, failed = drawn(folder, CHANGED) + drawn(folder, WRONG)
    assert slower.alarm and failed.alarm
    assert slower.text.startswith("numpy at aaaaaaaa+ against numpy: 1.50× slower on seed_flat, with inverse")
    assert failed.text.endswith("failed on seed_flat, values only, on the CPU (new wrong: <b>).")
    html = page.render(collection.load([folder]))
    assert '<section id="comparisons">' in html
    assert "wrong: <b>" not in html


@pytest.mark.parametrize(("verdict", "alarm"), [("no change", False), ("unfinished", True)])
def test_only_a_finished_repeat_clears_a_regression(comparison, save, verdict, alarm):
    comparison["cells"][0]["verdict"] = "slower"
    save("old.json", comparison)
    comparison["cells"][0]["verdict"] = verdict
    comparison["provenance"]["time"] = "2099-01-01T00:00:00+00:00"
    assert drawn(save("new.json", comparison).parent, CHANGED)[0].alarm == alarm


def test_a_comparison_is_kept(comparison, tmp_path):
    (path,) = reference.keep(collection.load([FROZEN / "comparison.json"]), tmp_path)
    assert json.loads(path.read_text()) == COMPARISON.open(comparison)


def test_a_newer_run_without_a_stock_library_does_not_take_the_headline(bench, save):
    case = bench["cases"][0]
    slow, fast = (case["cells"]["torch"] | {"samples": [time]} for time in (3, 1))
    save("old.json", bench | {"cases": [case | {"cells": {"torch": slow, "tuned": fast}}]})
    bench["provenance"]["time"] = "2099-01-01T00:00:00+00:00"
    folder = save("new.json", bench | {"cases": [case | {"cells": {"tuned": fast}}]}).parent
    assert drawn(folder, FASTEST)[0].text.endswith("3.0× as fast as the best stock library.")


def test_each_operator_has_its_own_mean(bench, save):
    for case in bench["cases"]:
        cell = case["cells"]["torch"]
        ours = cell | {"samples": [0.5 if case["op"] == "frac" else 0.1]}
        case["cells"] = {"torch": cell | {"samples": [1]}, "tuned": ours}
    texts = " ".join(point.text for point in drawn(save("bench.json", bench), FASTEST))
    assert "unique on the CPU: tuned is fastest on 1 of 1 workload, and 10× as fast" in texts
    assert "frac on the CPU: tuned is fastest on 1 of 1 workload, and 2.0× as fast" in texts


def test_a_run_closes_on_three_lines_and_a_failing_winner_is_flagged(bench, verdicts):
    for case in bench["cases"][:2]:
        case["cells"]["kernel.py:unique"] = case["cells"]["torch"] | {"samples": [0.001]}
    wrong, fastest, _ = conclusions.closing_lines([verdicts, bench])
    assert wrong.startswith("kernel.py:unique fails ")
    assert fastest.endswith("But kernel.py:unique fails validation.")
    assert conclusions.closing_lines([bench | {"cases": []}]) == []


def test_a_time_under_the_floor_is_marked_everywhere_and_never_recommended(recorded, comparison):
    for case in recorded["cases"]:
        case["cells"]["tuned"]["under_floor"] = True
    recorded["cases"][0]["site"] = ""
    comparison["cells"][0] |= {"verdict": "faster", "under_floor": ["new"]}
    found = collection.of([recorded, comparison])
    said = {
        title: " ".join(p.text for p in own if p.unfiltered) for title, own in conclusions.draw(found).items()
    }
    assert "tuned" not in said[FASTEST] and "CPU: torch, 1 s" in said[FASTEST]
    html, text = page.render(found), timings_summary.markdown(recorded)
    assert ">!900 ms<" in html and "| !900 ms |" in text
    for place in (said[WRONG], said[CHANGED], text, comparison_summary.markdown(comparison)):
        assert "probably skips work" in place


def test_timing_methods_are_never_pooled_and_the_first_is_labelled(bench, verdicts):
    newer = bench | {"format_version": 2, "method": 2}
    verdicts["provenance"] = bench["provenance"]
    found = collection.of([verdicts, bench, newer])
    assert [table.case.nunique() for table in found.timings().values()] == [len(bench["cases"])] * 2
    assert "one repeated input" in page.render(collection.of([bench]))
    assert "one repeated input" not in page.render(collection.of([newer]))


def test_memory_that_was_not_measured_reliably_is_not_shown_as_a_figure(bench):
    case = bench["cases"][0]
    cell = case["cells"]["torch"] | {"working_bytes": 0}
    bench["cases"] = [case | {"device": "cpu", "cells": dict.fromkeys(("tuned", "torch", "polars"), cell)}]
    origins = {"tuned": "ours", "torch": "library", "polars": "library"}
    bench["implementations"] = {name: {"origin": origin} for name, origin in origins.items()}
    for method, polars in [(2, "unknown"), (3, "under 1 MB")]:
        rows = timings.frame(bench | {"method": method}).itertuples()
        assert list(map(timings.memory, rows)) == ["0 B", "under 1 MB", polars]


def test_two_pythons_are_never_pooled_since_tokens_comes_from_pythons_own_text(bench):
    bench["cases"] = [bench["cases"][0] | {"workload": "tokens"}]
    other = copy.deepcopy(bench)
    other["provenance"]["versions"]["python"] = "3.13.1"
    assert len(collection.of([bench, other]).timings()) == 2


def test_asv_draws_each_version_of_a_benchmark_apart(save_history):
    folder = save_history({"torch": [1.0, 1.0, 2.0, 2.0]})
    for path in sorted(folder.glob("asv/*/*.json"))[2:]:
        path.write_text(path.read_text().replace(']], "1",', ']], "2",'))
    html = page.render(collection.load([folder]))
    assert re.findall(r"<figcaption>.*?benchmark version (\d)", html) == ["1", "2"]
