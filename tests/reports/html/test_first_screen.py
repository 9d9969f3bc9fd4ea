"""What a reader meets first: the three cards, the headline, and the links to uniqbench's own results."""

import copy
import json
import re
from pathlib import Path

import pytest

import uniqbench
from uniqbench.reports import conclusions
from uniqbench.reports.html import page, plots
from uniqbench.reports.load import collection, reference

RESULTS = Path(__file__).parents[3] / "results"


def timed(case, **seconds):
    cell = case["cells"]["torch"]
    return case | {"cells": {name: cell | {"samples": [time]} for name, time in seconds.items()}}


def said(documents, topic):
    points = conclusions.draw(collection.of(documents))[conclusions.TITLES[topic]]
    return [point.text for point in points if point.unfiltered]


def test_a_card_without_results_says_how_to_get_them(bench, comparison):
    bench["cases"] = bench["cases"][:1]
    timings_alone, compared = (page.render(collection.of([document])) for document in (bench, comparison))
    for text in (timings_alone, compared):
        assert re.findall("<h2>(.*?)</h2>", text)[:3] == list(conclusions.TITLES.values())
        assert "No validation was run" in text
    assert "Regressions were not measured" in timings_alone and "uniqbench track kernel.py" in timings_alone
    assert "Regressions were not measured" not in compared


def test_the_headline_gives_the_lead_over_stock_and_over_the_fastest_rival(bench):
    case = bench["cases"][0]
    bench["cases"] = [
        timed(case, torch=16, thrust=2, xla=5, tuned=1, **{"tuned-hash": 1.1}),
        timed(case | {"workload": "other"}, torch=16, thrust=9, xla=8, tuned=1),
    ]
    headline, seed = said([bench], "fastest")
    assert "16× as fast as the best stock library" in headline
    assert "4.0× as fast as the fastest rival of all, which was thrust or xla" in headline
    assert seed.endswith("16× as fast as torch, and 2.0× as fast as thrust, the fastest rival.")


def test_generated_problems_have_a_mean_of_their_own(bench):
    case = bench["cases"][0]
    generated = [case | {"workload": f"shape={n}", "group": "inline"} for n in range(1, 21)]
    bench["cases"] = [timed(case, torch=8, tuned=1), *(timed(each, torch=2, tuned=1) for each in generated)]
    named, _, others = said([bench], "fastest")
    assert "1 of 1 workload, and 8.0×" in named
    assert others.startswith("unique (generated problems)") and "20 of 20 workloads, and 2.0×" in others


@pytest.mark.parametrize(("profile", "light"), [("quick", True), ("commit", True), ("default", False)])
def test_a_light_validation_does_not_look_like_a_full_one(verdicts, profile, light):
    row = verdicts["matrix"][0] | {"outcome": "pass", "reason": "", "findings": [], "cases": {"pass": 9}}
    verdicts |= {"profile": profile, "matrix": [row], "filters": {}}
    text = page.render(collection.of([verdicts]))
    assert ("only a light check" in text, ">light pass<" in text, ">pass<" in text) == (
        light,
        light,
        not light,
    )


def test_each_history_of_ours_and_the_gpu_are_one_click_away(bench, history, monkeypatch):
    monkeypatch.setattr(plots, "history_url", lambda *_: "")
    bench["cases"] = bench["cases"][:1]
    on_cpu = json.loads(json.dumps(history()).replace('"labels"', '"seed_rows"')) | {"device": "cpu"}
    on_gpu, gpu_bench = copy.deepcopy(on_cpu) | {"device": "cuda"}, copy.deepcopy(bench)
    gpu_bench |= {"cases": [bench["cases"][0] | {"device": "cuda"}], "bandwidth": {"cuda": 1e12}}
    for document in (on_gpu, gpu_bench):
        document["provenance"]["hardware"]["gpu"] = "NVIDIA H100"
    bench["note"] = "A <quick> run"
    text = page.render(collection.of([bench]), collection.of([on_gpu, on_cpu, gpu_bench]))
    top = text.partition("<body>")[2].partition("<form")[0]
    assert "not measured by you" in top and "A &lt;quick&gt; run" in top
    headings = [
        re.search(f'id="{target}".*?<h3>.*?own result</span> (.*?)</h3>', text, re.DOTALL)[1]
        for target in re.findall('href="#(.*?)"', top)
    ]
    assert headings == [
        "k.py:unique across 12 commits of uniqbench itself, on the CPU",
        "k.py:unique across 12 commits of uniqbench itself, on the GPU",
        "GPU: H100",
    ]
    assert top.count("history of 15320×2") == 2


def test_the_seed_table_has_each_row_once_and_no_gaps(bench):
    case = bench["cases"][0]
    older = bench | {
        "cases": [timed(case | {"outputs": name}, torch=2, naive=3) for name in ("values", "both")]
    }
    newer = copy.deepcopy(bench) | {"cases": [timed(case | {"outputs": "both"}, torch=2, tuned=1)]}
    newer["provenance"]["time"] = "2099-01-01T00:00:00+00:00"
    section = page.render(collection.of([older, newer])).partition('id="seed"')[2].partition("</section>")[0]
    in_view, _, folded = section.partition('<details class="block">')
    assert (in_view.count('<tr class="item"'), folded.count('<tr class="item"')) == (2, 1)
    assert "not run" not in section


def test_an_installed_copy_has_its_own_reference_results(tmp_path, monkeypatch):
    folder = tmp_path / "site-packages/uniqbench/results"
    folder.mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uniqbench, "__file__", str(folder.with_name("__init__.py")))
    assert reference.sources() == [folder] and reference.is_reference(folder / "history.json")


@pytest.mark.thorough
def test_the_committed_results_leave_room_for_a_full_run_in_3_mb(bench):
    bench["cases"] = bench["cases"][:1]
    assert len(page.render(collection.of([bench]), collection.load([RESULTS])).encode()) < 2_000_000
