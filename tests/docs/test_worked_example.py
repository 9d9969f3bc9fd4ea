"""What docs/worked-example.md says of the commits, the wrong answer and the mend. Times are not checked."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import manual
import pytest

from uniqbench.harness import git

pytestmark = pytest.mark.thorough

PAGE = "docs/worked-example.md"
SUMMARY, FINDING = manual.blocks(PAGE, "text")
TRACK, VALIDATE, COMPARE = manual.commands(PAGE, "uniqbench")


@pytest.fixture(autouse=True)
def in_the_demo(tmp_path, monkeypatch):
    subprocess.run([sys.executable, manual.ROOT / "examples/make_history.py", tmp_path / "demo"], check=True)
    monkeypatch.chdir(tmp_path / "demo")


def test_the_page_names_the_real_commits():
    subjects = {commit.hash[:8]: commit.subject for commit in git.log(Path(), "HEAD")}
    named = dict(re.findall(r"at (\w{8}) “(.*?)”", SUMMARY))
    assert len(named) == 4 and named.items() <= subjects.items()


def test_tracking_finds_the_wrong_commit(uniqbench):
    status, printed = uniqbench([*TRACK, "HEAD~5..HEAD~4", "--json", "history.json"])
    (wrong,) = json.loads(Path("history.json").read_text())["wrong"]
    assert status == 1 and f"is wrong at {wrong[:8]}" in SUMMARY, printed


def test_validation_shrinks_to_two_keys_out_of_order(uniqbench):
    status, printed = uniqbench(VALIDATE)
    assert status == 1 and FINDING.splitlines()[0] in printed
    for text in (FINDING, printed):
        first, second = ast.literal_eval(re.search(r"actual +values = (.*)", text)[1])
        assert first >= 0 > second


def test_the_mend_applies_and_is_compared(uniqbench):
    old, new = (line[1:] for line in manual.blocks(PAGE, "diff")[0].splitlines())
    source = Path("kernel.cpp").read_text()
    assert old in source
    Path("kernel.cpp").write_text(source.replace(old, new))
    _, printed = uniqbench(COMPARE)
    assert re.search(r"^\| workload .*$", printed, re.MULTILINE)[0] in (manual.ROOT / PAGE).read_text("utf-8")
    assert "with uncommitted edits" in printed and re.search(r"range=150` \| cpu .* to ", printed)
