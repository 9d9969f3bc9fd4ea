"""The renderers of the table model, and the short labels of SPECs."""

import re

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from uniqbench.reports import labels, markdown, terminal
from uniqbench.reports.html import page
from uniqbench.reports.load import collection
from uniqbench.reports.summaries import ranking, timings
from uniqbench.reports.summaries import verdicts as verdicts_summary
from uniqbench.reports.table import Cell, Paragraph, Row, Table

SPECS = ["/home/me/old/kernel.py:unique", "/home/me/new/kernel.py:unique"]


def table_of(text):
    return Table("test", [text, text], [Row.of(text, Cell(text, text, "best"))])


@pytest.mark.parametrize(
    "text",
    [
        "<b>",
        "a|b",
        "`a`",
        "*a*",
        "_a_",
        "[a](b)",
        "@name",
        "#12",
        "GH-12",
        "www.a.org",
        ":smile:",
        "&amp;",
        "a\\",
        "$a$",
    ],
)
def test_markdown_puts_all_that_could_be_markup_in_a_code_span(text, bench):
    tokens = MarkdownIt().enable("table").parse(markdown.render([table_of(text), Paragraph(text)], bench))
    spans = [span for token in tokens for span in token.children or ()]
    assert [span.content for span in spans if span.type == "code_inline"][:-1] == [text] * 6


def test_a_terminal_obeys_no_markup_and_cuts_no_cell(capsys):
    text = "[red]:smile:\x1b[2J\nnext"
    terminal.show([table_of(text), Paragraph(text)], Console(width=20))
    assert capsys.readouterr().out.count("[red]:smile:\ufffd[2J next") == 6


@pytest.mark.parametrize(
    "expected",
    [
        {"tuned": "tuned", "pkg.numpy:unique": "pkg.numpy:unique", "/a/b/k.py:f": "k.py:f"},
        {"a/k.py:f": "k.py:f", "a/k.py:g": "k.py:g", "a/j.py:f": "j.py:f"},
        {"x/a/src/k.py:f": "a/src/k.py:f", "x/b/src/k.py:f": "b/src/k.py:f"},
        {"k.py:f": "k.py:f", "./k.py:f": "./k.py:f", "/k.py:f": "/k.py:f", "x/a/k.py:f": "a/k.py:f"},
        {"a/k.py:f@origin/main": "k.py:f@origin/main", "tuned@origin/main": "tuned@origin/main"},
        {"C:\\a\\k.py:f": "k.py:f", "a/k.py:f+int32": "k.py:f+int32"},
    ],
)
def test_a_label_keeps_only_the_folders_that_tell_it_apart(expected):
    assert labels.shorten(expected) == expected


@pytest.fixture
def two_kernels(recorded):
    for spec in SPECS:
        recorded["implementations"][spec] = {"origin": "user", "summary": "a kernel"}
        for case in recorded["cases"]:
            case["cells"][spec] = case["cells"]["torch"]
    return recorded


def test_columns_have_short_labels_and_each_path_is_given_once(two_kernels, capsys):
    timings.show(two_kernels, Console())
    for text in (capsys.readouterr().out, timings.markdown(two_kernels)):
        header = next(line for line in text.splitlines() if "outputs" in line)
        assert re.findall(r"[\w/]+\.py:unique", header) == ["old/kernel.py:unique", "new/kernel.py:unique"]
        assert [text.count(spec) for spec in SPECS] == [1, 1]
    assert "| /home" not in ranking.markdown(two_kernels, seed=0).replace("`", "")


def test_the_page_has_short_labels_and_gives_the_paths_in_its_legend(two_kernels):
    html = page.render(collection.of([two_kernels])).replace("<wbr>", "")
    assert all(f"&nbsp;{label}</th>" in html for label in ("old/kernel.py:unique", "new/kernel.py:unique"))
    assert all(f"yours ({spec}): a kernel</span>" in html for spec in SPECS)


def test_validates_matrix_has_a_column_for_each_mode(verdicts, capsys):
    verdicts["matrix"] = [verdicts["matrix"][0] | {"mode": "dim", "outcome": "pass"}]
    verdicts_summary.show(verdicts, Console())
    lines = capsys.readouterr().out.splitlines()
    position = next(n for n, line in enumerate(lines) if line.startswith("implementation"))
    assert lines[position + 2].index("pass") == lines[position].index("dim")
