import json
import re
from pathlib import Path

from markdown_it import MarkdownIt

from uniqbench.harness.formats import COMPARISON
from uniqbench.reports import causes
from uniqbench.reports.html import causes as pictures
from uniqbench.reports.summaries import comparison, timings
from uniqbench.reports.summaries import history as history_summary

HOSTILE = "<img src=x> | @name"
CAUSES = [
    {"name": "sort", "base": 0.0016, "new": 0.0},
    {"name": HOSTILE, "base": 0.0004, "new": 0.0018, "counts": {"base": 1, "new": 3}},
    {"name": "negligible", "base": 1e-6, "new": 2e-6},
]


def explained(history):
    document = history()
    (change,) = document["regressions"]
    change["evidence"] = change["evidence"] | {"causes": CAUSES}
    change |= {"causes": CAUSES, "changed_files": ["k.py", "k.c"]}
    return document


def test_the_sentence_names_what_moved_most_in_the_direction_of_the_verdict():
    slower = causes.sentence({"verdict": "slower", "causes": CAUSES})
    assert slower == f"The largest increase is in {HOSTILE}, from 400 µs (1×) to 1.8 ms (3×) a call."
    assert "decrease is in sort, from 1.6 ms to 0" in causes.sentence({"verdict": "faster", "causes": CAUSES})


def test_markdown_has_the_sentence_and_the_table_with_names_as_text(history):
    html = MarkdownIt().enable("table").render(history_summary.markdown(explained(history)))
    assert html.count("<code>&lt;img src=x&gt; | @name</code>") == 2
    assert "+1.4 ms" in html and "negligible" not in html
    assert not re.search("img|@name", re.sub("<code>.*?</code>", "", html))


def test_the_picture_has_bars_to_scale_and_the_changed_files(history):
    (chart,) = pictures.of_history(explained(history))
    assert [(group.before.share, group.after.share) for group in chart.groups] == [
        (0.0016 / 0.0018, 0),
        (0.0004 / 0.0018, 1),
    ]
    assert chart.footnote == "Changed files: k.py, k.c"


def test_the_time_between_cuda_events_of_an_earlier_release_is_not_shown_as_device_time():
    document = COMPARISON.open(json.loads((Path(__file__).parent / "format1/comparison.json").read_text()))
    cell = document["cells"][0]
    cell["gpu"] = cell["wall"] | {"base": 777e-6}
    assert not re.search("777|device base", comparison.markdown(document))
    cell |= {"device_time": {"base": 12e-6, "new": 24e-6}, "throttled": {"base": 0, "new": 5}}
    text = comparison.markdown(document)
    assert "| 12 µs | 24 µs | 2.000 |" in text
    assert re.findall(r"(\w+): doubtful on .*throttled", text) == ["new"]


def test_bench_flags_samples_from_a_throttled_gpu(bench):
    bench["cases"][0]["cells"]["torch"]["throttled"] = [0, 1]
    assert "torch: the GPU was throttled for power or heat during 2 samples" in timings.markdown(bench)
