"""A verdict document as JUnit XML: a suite for each implementation, a test for each row of the matrix."""

from __future__ import annotations

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from uniqbench.harness.formats.documents import VerdictRow, Verdicts

from . import text
from .verdict import UNFINISHED

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(document: Verdicts) -> str:
    root = Element("testsuites", name="uniqbench validate", time=str(document["seconds"]))
    for implementation in document["implementations"]:
        suite = SubElement(root, "testsuite", name=text.printable(implementation["name"]))
        properties = SubElement(suite, "properties")
        for name in ("format_version", "profile", "seed"):
            SubElement(properties, "property", name=name, value=str(document[name]))
        for row in document["matrix"]:
            if row["implementation"] == implementation["name"]:
                _add_test(suite, row, document)
    for element in (root, *root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def _add_test(suite: Element, row: VerdictRow, document: Verdicts) -> None:
    name = f"{row['op']}[{row['device']}-{row['mode']}]"
    test = SubElement(suite, "testcase", classname=suite.get("name", ""), name=name)
    findings = [finding for finding in document["findings"] if finding["id"] in row["findings"]]
    failing = [finding for finding in text.failing(document) if finding in findings]
    report = "\n\n".join(
        f"{text.headline(finding)}\n{text.details(finding)}" for finding in failing or findings
    )
    if failing:
        tag = "error" if row["outcome"] in ("crashed", "timed_out") else "failure"
        message = text.printable(f"{failing[0]['law']}: {failing[0]['detail']}")
        SubElement(test, tag, type=row["outcome"], message=message).text = report
    elif row["outcome"] == UNFINISHED:  # not a skip, which CI would show as green
        SubElement(test, "error", type=UNFINISHED, message=row["reason"] or "")
    elif row["reason"] is not None:
        SubElement(test, "skipped", message=text.printable(f"{text.label(row['outcome'])}: {row['reason']}"))
    elif findings:
        SubElement(test, "system-out").text = report
