"""Verdicts as Markdown, to paste into a bug tracker. All text from a candidate stays inside code."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from uniqbench.harness.formats.documents import Finding, Verdicts

from . import text

_MAX_CHARACTERS = 60_000  # GitHub refuses an issue of over 65,536


def code(words: str) -> str:
    """A code span: unlike backslashes, it also keeps GitHub from linking @names, #numbers and addresses."""
    if not (words := text.printable(" ".join(words.split()))):
        return ""
    fence = _fence(words, 1)
    gap = " " if "`" in words or words.endswith("\\") else ""
    return f"{fence}{gap}{words}{gap}{fence}"


def _block(lines: str, language: str = "text") -> str:
    fence = _fence(lines, 3)
    return f"{fence}{language}\n{text.printable(lines).rstrip()}\n{fence}"


def _fence(words: str, min_length: int) -> str:
    return "`" * max(min_length, 1 + max(map(len, re.findall("`+", words)), default=0))


def bug_report(document: Verdicts) -> str:
    """The failing findings; if there are none, the known defects and warnings."""
    findings = text.failing(document) or document["findings"]
    names = ", ".join(code(each["name"]) for each in document["implementations"])
    title = _title(findings[0]) if len(findings) == 1 else f"{names}: {text.plural(len(findings), 'finding')}"
    ending = [
        "## Environment",
        _block("\n".join(_environment(document))),
        "## How it was found",
        f"With `uniqbench validate`: {code(text.summary(document))}",
        _block("\n".join(text.notes(document))[:5000] or "Nothing was left out."),
    ]
    blocks = [f"# {title}"]
    for shown, finding in enumerate(findings):
        section = [f"## {_title(finding)}"] if len(findings) > 1 else []
        section += [_block(finding["reproducer"], "python")] if finding["reproducer"] else []
        section.append(_block(textwrap.dedent(text.details(finding, reproducer=False))))
        if shown and sum(map(len, (*blocks, *section, *ending))) > _MAX_CHARACTERS:
            blocks.append(f"{text.plural(len(findings) - shown, 'more finding')}: see `--json`.")
            break
        blocks += section
    return "\n\n".join([*blocks, *ending]) + "\n"


def _title(finding: Finding) -> str:
    where = f"{code(finding['implementation'])}, {code(finding['op'])} on {finding['device']}"
    return f"{where}, {text.label(finding['outcome'])}: {code(textwrap.shorten(finding['detail'], 100))}"


def _environment(document: Verdicts) -> Iterator[str]:
    provenance = document["provenance"]
    for each in document["implementations"]:
        if each.get("commit"):
            changes = ", with changes" if each["dirty"] else ""
            yield f"{each['name']}: commit {each['commit']}{changes}"
    hardware = {key: provenance["hardware"].get(key) for key in ("system", "cpu", "isa", "gpu", "driver")}
    yield from (f"{name}: {value}" for name, value in (hardware | provenance["versions"]).items() if value)
