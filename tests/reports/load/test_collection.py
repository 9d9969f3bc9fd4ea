import copy
import json
import math
from pathlib import Path

import pytest

from uniqbench.reports.html import page
from uniqbench.reports.load import collection, reference, timings

FROZEN = Path(__file__).parents[1] / "format1"
RESULTS = Path(__file__).parents[3] / "results"


def test_every_committed_result_opens_and_says_where_it_came_from():
    found = collection.load(filter(Path.is_dir, [RESULTS]))
    assert found.skipped == {}
    assert all(run.commit for run in found.runs())
    assert sum(path.stat().st_size for path in RESULTS.rglob("*")) < 8_000_000


def test_format_1_still_opens():
    """The files in format1/ stand for what users have stored. Never edit them."""
    found = collection.load([FROZEN])
    assert (found.skipped, len(found.benches), len(found.validations), len(found.snapshots)) == ({}, 1, 1, 2)
    html = page.render(found)
    assert len(found.comparisons) == 1
    assert "cut short" not in html
    for section in ("correctness", "speedups", "seed", "outputs", "scaling", "memory", "asv", "machines"):
        assert f'<section id="{section}">' in html


def test_an_operator_that_is_not_installed_here_renders(save):
    for name in ("bench", "verdicts", "comparison"):
        text = (
            (FROZEN / f"{name}.json").read_text().replace('"unique"', '"isin"').replace('"both"', '"invert"')
        )
        folder = save(f"{name}.json", json.loads(text)).parent
    found = collection.load([folder])
    assert found.skipped == {}
    assert "isin on the CPU" in page.render(found)


def test_a_stock_librarys_function_is_the_baseline_of_a_new_operator(bench):
    case, cell = bench["cases"][0], bench["cases"][0]["cells"]["torch"]
    case["cells"] = {"torch:isin": cell | {"samples": [4]}, "k.py:isin": cell | {"samples": [1]}}
    assert timings.frame(bench | {"cases": [case]}).speedup.tolist() == [1, 4]


def test_derived_figures(bench):
    case = bench["cases"][0] | {"bytes_in": 600}
    cell = case["cells"]["torch"] | {"bytes_out": 400}
    case["cells"] = {
        "torch": cell | {"samples": [4, 6, 50]},
        "numpy": cell | {"samples": [8]},
        "pandas": cell | {"samples": [2]},
        "tuned": {"status": "wrong", "reason": "no", "samples": [1]},
    }
    table = timings.frame(bench | {"cases": [case], "bandwidth": {"cpu": 500}}).set_index("impl")
    assert table.speedup[:3].tolist() == [1, 0.75, 3]
    assert table.floor["torch"] == 2
    assert table.fastest.tolist() == [False, False, True, False]
    assert math.isnan(table.speedup["tuned"])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda document: json.dumps(document)[:200], "not valid JSON"),
        (lambda document: "", "not valid JSON"),
        (lambda document: "[]", "not a result file"),
        (lambda document: json.dumps(document | {"format_version": 99}), "version 99"),
        (lambda document: json.dumps(document | {"cases": [{}]}), "damaged"),
        (lambda document: json.dumps(document | {"cases": []}), "no results"),
        (lambda document: json.dumps(document | {"provenance": None}), "damaged"),
        (lambda document: json.dumps(document | {"settings": {}}), "damaged"),
        (lambda document: json.dumps({"result_columns": [], "version": 2}), "damaged"),
    ],
)
def test_a_damaged_file_is_named_and_skipped(bench, save, damage, cause):
    bad = save("good.json", bench).with_name("bad.json")
    bad.write_text(damage(bench))
    found = collection.load([bad.parent])
    assert (list(found.skipped), len(found.benches)) == ([bad], 1)
    assert cause in found.skipped[bad]


@pytest.mark.parametrize(
    ("part", "change"), [("hardware", {"gpu": "NVIDIA H100"}), ("versions", {"torch": "9"})]
)
def test_machines_and_versions_are_never_pooled(bench, save, part, change):
    save("a.json", bench)
    bench["provenance"][part] |= change
    first, second = collection.load([save("b.json", bench).parent]).timings().values()
    assert first["median"].equals(second["median"])


@pytest.mark.parametrize(
    ("second", "third", "setups"),
    [
        ({"dask": "1"}, {"cupy": "1"}, 1),
        ({"dask": "1"}, {"dask": "2"}, 2),
        ({"threads": 1}, {"dask": "1"}, 2),
    ],
)
def test_only_a_differing_version_or_setting_splits_a_machine(bench, save, second, third, setups):
    usual = {name: found for name, found in bench["provenance"]["versions"].items() if name != "dask"}
    for number, more in enumerate([{}, second, third]):
        bench["provenance"]["versions"] = usual | more
        folder = save(f"{number}.json", bench).parent
    found = collection.load([folder]).timings()
    assert len(found) == setups
    assert any(("dask", "1") in setup.versions for setup in found)


def test_installing_a_library_does_not_break_the_history(save_history):
    folder = save_history({"tuned": [1, 1, 1]})
    path = next(folder.rglob("2-*.json"))
    path.write_text(path.read_text().replace('"requirements": {', '"requirements": {"jax": "1", '))
    (history,) = collection.load([folder]).timelines()
    assert (len(history.commits), dict(history.setup.versions)["jax"]) == (3, "1")


def test_a_newer_run_replaces_a_case_only_if_it_repeats_all_of_it(bench, save):
    bench["cases"] = bench["cases"][:2]
    newer = copy.deepcopy(bench)
    newer["provenance"] |= {"time": "2099-01-01T00:00:00+00:00", "commit": "f" * 40, "dirty": False}
    del newer["cases"][1]["cells"]["torch"]
    save("old.json", bench)
    (table,) = collection.load([save("new.json", newer).parent]).timings().values()
    assert [set(case.commit) == {"ffffffff"} for _, case in table.groupby("case")] == [True, True, False]


def test_kept_results_read_the_same_and_keeping_twice_adds_nothing(tmp_path):
    original = collection.load([FROZEN])
    written = sorted(reference.keep(original, tmp_path))
    assert sorted(reference.keep(original, tmp_path)) == written == sorted(tmp_path.rglob("*.json"))
    assert page.render(collection.load([tmp_path])) == page.render(original)
    assert len(collection.load([FROZEN, tmp_path]).benches) == 1


def test_thread_counts_and_instruction_sets_are_kept_apart(bench, save, tmp_path):
    bench["provenance"]["hardware"]["isa"] = "AVX2"
    save("a.json", bench | {"cases": [bench["cases"][0] | {"threads": n} for n in (1, 2)]})
    bench["provenance"]["hardware"]["isa"] = "AVX-512"
    found = collection.load([save("b.json", bench).parent])
    assert {setup.machine: table.case.nunique() for setup, table in found.timings().items()} == {
        "AMD EPYC (AVX2), 1 of 2 threads": 1,
        "AMD EPYC (AVX2), 2 threads": 1,
        "AMD EPYC (AVX-512), 2 threads": 4,
    }
    assert len(list(reference.keep(found, tmp_path / "kept"))) == 2


@pytest.mark.parametrize(("commits", "shown"), [(12, 1), (5, 2)])
def test_a_newer_history_replaces_one_that_it_repeats(history, commits, shown):
    newer = history()
    newer["provenance"]["time"] = "2099-01-01T00:00:00+00:00"
    newer["commits"] = newer["commits"][-commits:]
    assert len(collection.of([history(), newer]).newest_histories()) == shown


def test_a_damaged_history_is_named_and_skipped(history, save):
    path = save("history.json", history() | {"regressions": [{}]})
    assert "damaged" in collection.load([path]).skipped[path]


@pytest.mark.parametrize(("profile", "still_fails"), [("quick", True), ("default", False)])
def test_only_a_full_pass_replaces_a_full_failure(verdicts, profile, still_fails):
    older = verdicts | {"profile": "default", "filters": {}}
    passes = [row | {"outcome": "pass", "findings": []} for row in older["matrix"]]
    newer = copy.deepcopy(older) | {"profile": profile, "matrix": passes}
    newer["provenance"]["time"] = "2099-01-01T00:00:00+00:00"
    (table,) = collection.of([older, newer]).verdicts().values()
    assert (table.outcome == "wrong").any() == still_fails
