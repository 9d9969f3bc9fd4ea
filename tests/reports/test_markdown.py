import re

from markdown_it import MarkdownIt

from uniqbench.reports.load.history import frame
from uniqbench.reports.summaries import history as history_summary
from uniqbench.reports.summaries import timings

HOSTILE = "<img src=x> | `a` **b** @name\n# [c](d)"


def rendered(text):
    """The HTML, and the same without its code spans."""
    html = MarkdownIt().enable("table").render(text)
    return html, re.sub("<code>.*?</code>", "", html)


def test_a_history_names_its_regression_and_keeps_subjects_as_text(history):
    html, outside = rendered(history_summary.markdown(history(HOSTILE)))
    assert "<code>labels</code> became 1.50× slower" in html
    assert html.count("<code>&lt;img src=x&gt; | `a` **b** @name # [c](d) 7</code>") == 2
    assert re.findall("<strong>(.*?)<", html) == ["Regression:", "3 ms"]
    assert not re.search("img|@name", outside)


def test_a_wrong_commit_shows_the_times_of_the_workloads_that_it_answers_right(history):
    document = history()
    document["commits"][2]["times"] = {"labels": {"k.py:unique": 0.000123, "torch": 0.012}}
    assert "| wrong | 123 µs |  |" in history_summary.markdown(document)


def test_in_the_csv_a_wrong_commit_marks_the_kernel_and_not_the_stock_library(history):
    document = history()
    document["commits"][2] |= {
        "reason": "a value is lost",
        "times": {"labels": {"k.py:unique": 0.000123, "torch": 0.012}},
    }
    rows = frame(document).query("position == 2").fillna({"time": -1})
    assert rows[["workload", "impl", "status", "reason", "time"]].values.tolist() == [
        ["labels", "k.py:unique", "wrong", "a value is lost", 0.000123],
        ["labels", "torch", "measured", "", 0.012],
        ["voxels", "k.py:unique", "wrong", "a value is lost", -1],
    ]


def test_timings_keep_names_as_text_and_thread_counts_apart(recorded):
    for case, threads in zip(recorded["cases"], (1, 2, 2), strict=True):
        case |= {"workload": HOSTILE, "site": HOSTILE, "threads": threads}
        case["cells"][HOSTILE] = {"status": "crashed", "reason": HOSTILE}
    html, outside = rendered(timings.markdown(recorded))
    assert re.findall("<strong>On (.*?)<", html) == ["the CPU, 1 thread", "the CPU, 2 threads"]
    assert "<strong>~2 ms (5.0×)</strong>" in html
    assert not re.search("img|@name", outside)
