import re
from pathlib import Path

import numpy as np
import pytest

from uniqbench.impls import registry
from uniqbench.reports.html import page, palette, plots
from uniqbench.reports.load import collection

FROZEN = Path(__file__).parents[1] / "format1"


def test_an_implementation_keeps_its_colour_whatever_its_company():
    alone, crowd = palette.assign(["numpy"]), palette.assign(["tuned", "numpy", *map(str, range(12))])
    assert alone["numpy"] == crowd["numpy"]
    assert len(set(crowd.values())) == len(crowd)


def test_no_two_implementations_differ_by_colour_alone():
    looks = palette.assign([*registry.names(), *registry.variants("tuned")])
    assert len({(look.marker, look.hollow) for look in looks.values()}) == len(looks)
    assert len({look.glyph for look in looks.values()}) == len(looks)


def test_a_long_history_keeps_its_markers():
    series = dict.fromkeys(["numpy", "cupy"], np.ones((600, 3)))
    lines = plots.history(series, [], ["a" * 40] * 600, palette.assign(series)).lines
    assert [(line.get_marker(), line.get_markevery()) for line in lines] == [
        ("^", (0, 100)),
        ("v", (50, 100)),
    ]


def test_a_fitted_line_has_no_markers_and_only_timed_commits_are_labelled():
    times = np.array([1.2, np.nan, 0.9, np.nan, 1.0])
    series = {"numpy": np.column_stack([times * 0 + 1] * 3)}
    axes = plots.history(series, [], "abcde", palette.assign(series), dots={"numpy": times})
    line, markers = axes.lines
    assert (line.get_marker(), markers.get_marker()) == ("None", "^")
    np.testing.assert_array_equal(markers.get_ydata(), times)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "c", "e"]


def test_a_defect_that_raises_is_named_after_its_exception(history, save):
    document = history()
    facts = {"outcome": "crashed", "input": "[]", "finding": None, "excused": False, "law": "exception"}
    facts |= {"introduced": None, "mended": None, "commits": [document["commits"][0]["commit"]]}
    document["defects"] = [facts | {"detail": "OverflowError: too large"}, facts | {"detail": "it raised"}]
    text = page.render(collection.load([save("history.json", document)]))
    assert ">1 OverflowError<" in text and ">2 exception<" in text


def test_shares_that_give_the_same_number_of_uniques_are_one_point(bench, save, monkeypatch):
    drawn, case = [], bench["cases"][0] | {"group": "share", "size": 1000, "shape": [1000], "dim": None}
    monkeypatch.setattr(plots, "sweep", lambda rows, x, looks: drawn.append(rows[x].tolist()) or "")
    bench["cases"] = [
        case | {"workload": f"share_{n}", "cells": {"torch": case["cells"]["torch"] | {"length_out": found}}}
        for n, found in enumerate([1, 1, 1, 10])
    ]
    page.render(collection.load([save("bench.json", bench)]))
    assert drawn == [[0.001, 0.01]]


@pytest.mark.parametrize(("numpy", "panels"), [("2.4.6", 1), ("2.4.60", 2)])
def test_asv_and_bench_share_a_machine_unless_a_version_differs(bench, save, numpy, panels):
    bench["provenance"]["versions"]["numpy"] = numpy
    text = page.render(collection.load([save("bench.json", bench), FROZEN / "asv"]))
    assert text.partition('<section id="machines">')[2].count('class="panel"') == panels


def test_a_sweep_over_sizes_gives_one_plot_of_outputs_and_many_plots_fold(bench, save, monkeypatch):
    for name in ("sweep", "by_outputs"):
        monkeypatch.setattr(plots, name, lambda *_: "")
    bench["cases"] = [
        bench["cases"][0] | {"workload": f"w{n}", "group": "standard", "size": size, "outputs": outputs}
        for n in range(9)
        for size in (1000, 10**6)
        for outputs in ("values", "both")
    ]
    text = page.render(collection.load([save("bench.json", bench)]))
    section = text.partition('<section id="outputs">')[2].partition("</section>")[0]
    assert re.findall("<figcaption>(.*?)<", section) == [f"w{n} 10⁶" for n in range(9)]
    assert 'data-limit="8"' in section


def test_each_step_is_labelled_clear_of_the_data_and_of_other_labels():
    series, positions = {"tuned": np.ones((45, 3))}, (0, 1, 3, 21, 23, 43, 44)
    marks = [plots.Mark(position, "faster", text="1.25× faster") for position in positions]
    labels = [f"{n:08}" for n in range(45)]
    axes = plots.history(series, marks, labels, palette.assign(series))
    assert sorted(text.get_text() for text in axes.texts) == [f"{n:08} 1.25× faster" for n in positions]
    boxes = [text.get_window_extent() for text in axes.texts]
    for number, box in enumerate(boxes):
        assert box.count_overlaps([axes.bbox, *boxes[:number]]) == 0
        assert axes.figure.bbox.count_contains(box.corners()) == 4


def test_the_commits_of_a_mark_and_of_a_jump_are_labelled():
    series = {"numpy": np.repeat([[1.0] * 3, [2.0] * 3], [37, 163], axis=0)}
    axes = plots.history(
        series, [plots.Mark(111, "slower")], list(map(str, range(200))), palette.assign(series)
    )
    assert {"0", "37", "111", "199"} <= {label.get_text() for label in axes.get_xticklabels()}
