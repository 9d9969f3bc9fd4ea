"""What docs/worked-example.md says, from the failed validation to the final table."""

import ast
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import manual
import pytest
import torch

PAGE = "docs/worked-example.md"
KERNEL = Path("examples/packed_rows.py")
EXCERPT, FINDING, MATRIX = manual.blocks(PAGE, "text")
FIRST_VALIDATION, SECOND_VALIDATION, COMPARISON = manual.commands(PAGE, "uniqbench")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(manual.ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def fix():
    (line,) = manual.commands(PAGE, "git")
    subprocess.run(["git", *line], check=True)


def shown(field):
    return ast.literal_eval(re.search(rf"  {field} +(?:values = )?(.*)", FINDING)[1])


def answer():
    return runpy.run_path(str(KERNEL))["unique"](torch.tensor(shown("input")), dim=0).tolist()


def verdicts(table):
    return re.findall(r"^\| `(\w+).* \| \**([a-z ]+)\** \|$", table, re.MULTILINE)


def test_the_page_quotes_the_kernel_its_wrong_answer_and_the_fix():
    assert EXCERPT in KERNEL.read_text("utf-8")
    assert answer() == shown("actual") != shown("expected")
    fix()
    assert manual.blocks(PAGE, "diff")[0] in KERNEL.with_suffix(".patch").read_text("utf-8")
    assert answer() == shown("expected")


def test_validation_fails_by_three_laws(uniqbench):
    status, printed = uniqbench(FIRST_VALIDATION)
    laws = re.findall(r"^\[\d\] .*: (\w+)$", printed, re.MULTILINE)
    assert (status, sorted(laws)) == (1, ["exception", "order", "values"])
    headline, law, *_ = FINDING.splitlines()
    assert f"{headline.removeprefix('[2]')}\n{law}" in printed


def test_the_fixed_kernel_passes(uniqbench):
    fix()
    status, printed = uniqbench(SECOND_VALIDATION)
    assert status == 0
    assert " ".join(MATRIX.split()) in " ".join(printed.split())


def test_the_table_has_the_same_columns_and_rows(uniqbench):
    """Times are not checked, but each side's answers are."""
    fix()
    _, printed = uniqbench(COMPARISON)
    page = (manual.ROOT / PAGE).read_text("utf-8")
    assert re.search(r"^\| workload .*$", printed, re.MULTILINE)[0] in page
    assert [name for name, _ in verdicts(printed)] == [name for name, _ in verdicts(page)] != []
    assert not {"failed", "skipped"} & {verdict for _, verdict in verdicts(printed)}
