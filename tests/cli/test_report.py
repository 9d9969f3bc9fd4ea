import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from uniqbench.reports.load import reference

FROZEN = Path(__file__).parents[1] / "reports" / "format1"
HISTORY = Path(__file__).parents[1] / "releases" / "cca762a" / "stored" / "history.json"


def test_the_checkouts_results_are_shown_apart_from_the_users(uniqbench, monkeypatch, tmp_path):
    monkeypatch.setattr(reference, "checkout", lambda: tmp_path)
    for folder, name in (("results", "verdicts.json"), ("uniqbench-report/runs", "comparison.json")):
        Path(folder).mkdir(parents=True)
        shutil.copy(FROZEN / name, folder)
    assert uniqbench("report")[0] == 0
    own, stored = Path("uniqbench-report/index.html").read_text().split('<details id="reference"')
    own = re.sub(r"<pre.*?</pre>", "", own)  # the suggested commands also name kernel.py:unique
    assert ("numpy against numpy" in own, "kernel.py:unique" in own) == (True, False)
    assert ("numpy against numpy" in stored, "kernel.py:unique" in stored) == (False, True)


def test_a_historys_plot_is_saved_with_its_title_and_legend(uniqbench):
    document = json.loads(HISTORY.read_text())
    assert uniqbench("report --plot plots/history.svg", str(HISTORY))[0] == 0
    texts = [text.text for text in ElementTree.parse("plots/history.svg").iterfind(".//{*}text")]
    workload, times = next(iter(document["commits"][-1]["times"].items()))
    assert set(times) < set(texts) and any(text.startswith(f"{workload}: ") for text in texts)

    assert uniqbench("report --plot history.PNG --workload", workload, str(HISTORY))[0] == 0
    assert Path("history.PNG").read_bytes().startswith(b"\x89PNG")
    assert not Path("uniqbench-report").exists()


@pytest.mark.parametrize(
    ("flags", "source", "message"),
    [
        ("--plot old.png --workload nonesuch", HISTORY, "no times for 'nonesuch', only for"),
        ("--plot old.png", FROZEN / "verdicts.json", "needs a history"),
        ("--plot old.json", HISTORY, "must end in .png or .svg"),
        ("--workload labels", HISTORY, "for --plot"),
    ],
)
def test_a_plot_that_cannot_be_drawn_replaces_nothing(uniqbench, flags, source, message):
    Path("old.png").write_text("kept")
    status, _, err = uniqbench(f"report {flags}", str(source))
    assert (status, message in err, Path("old.png").read_text()) == (2, True, "kept"), err
