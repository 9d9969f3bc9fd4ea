"""Reads the manual's pages."""

import re
import shlex
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page, language):
    return [token.content for token in tokens(page) if token.type == "fence" and token.info == language]


def commands(page, program):
    """The arguments of each call of `program`, or of `python -m program`, in the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    start = re.compile(rf"(?:\w+=\S+ +)*(?:\S*python3? -m |\S*/)?{re.escape(program)} (.*)")
    found = (start.fullmatch(part.strip()) for line in lines for part in line.split("&&"))
    return [shlex.split(match[1], comments=True) for match in found if match]


def links(page):
    html = MarkdownIt("commonmark").render((ROOT / page).read_text("utf-8"))
    return re.findall(r'<(?:a href|img src)="([^"]*)"', html)


def anchors(page):
    """The names that GitHub gives to the page's headings."""
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
