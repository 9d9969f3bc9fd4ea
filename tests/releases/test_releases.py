"""Each folder here holds what a release stored, and code that was written for it. Never edit them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from uniqbench.harness.formats import INSPECTION, PROGRESS, recording
from uniqbench.reports.html import page
from uniqbench.reports.load import collection

HERE = Path(__file__).parent
# The kinds of each release's stored runs, its asv times, and some words that a report of them shows.
STORED = {
    "353b23e": (
        ["comparison", "timings", "verdicts"],
        [("numpy", 0.001024)],
        ["numpy against torch", "1.02 ms"],
    ),
    "06a47b9": (
        ["comparison", "history", "timings", "verdicts"],
        [("kernel.py:unique", 0.0020205), ("torch", 0.002462)],
        ["numpy against torch", "Lose the ones", "mean_labels", "shape=100x2,dim=0"],
    ),
    "cca762a": (
        ["comparison", "history", "timings", "verdicts"],
        [
            ("kernel.py:unique", 8.819e-05),
            ("kernel.py:unique", 0.00015285),
            ("numpy", 6.607e-05),
            ("numpy", 7.296e-05),
            ("numpy", 0.0001293),
        ],
        ["torch against numpy", "Lose the ones", "mean_labels", "shape=100x2,dim=0"],
    ),
}
ENTRY_POINTS = """[uniqbench.implementations]
acme = plugin:unique
acme-frac = plugin:fast_frac
acme-full = plugin:IMPLEMENTATION
"""


@pytest.fixture(params=STORED)
def release(request):
    return HERE / request.param


# cca762a has the public functions and flags of 06a47b9, so its folder holds only what it stored.
with_programs = pytest.mark.parametrize("release", ["353b23e", "06a47b9"], indirect=True)


@pytest.fixture
def python(release, tmp_path):
    """Runs Python in a copy of the release's folder, with its plugin installed."""
    shutil.copytree(release, tmp_path, dirs_exist_ok=True)
    (info := tmp_path / "site/acme-1.dist-info").mkdir(parents=True)
    shutil.copy(release / "plugin.py", info.parent)
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    np.save(tmp_path / "pairs.npy", np.arange(40).reshape(20, 2) % 6)
    path = os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        env = os.environ | {"PYTHONPATH": path, "COLUMNS": "200", "TERM": "dumb"}
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{' '.join(arguments)}\n{done.stdout}{done.stderr}"
        return done.stdout

    return run


def test_its_results_open_whole(release):
    found = collection.load([release / "stored"])
    assert found.skipped == {}
    kinds, times, words = STORED[release.name]
    assert sorted(run.kind for run in found.runs()) == kinds
    values = [item for snapshot in found.snapshots.values() for item in snapshot.values.items()]
    medians = [(key.impl, round(value[0], 9)) for key, value in values if key.metric == "time"]
    assert sorted(item for item in medians if not np.isnan(item[1])) == times  # a wrong commit has NaN
    (bench,) = found.benches
    cells = [cell for case in json.loads(bench.path.read_text())["cases"] for cell in case["cells"].values()]
    assert bench.table["median"].dropna().tolist() == [
        np.median(c["samples"]) for c in cells if "samples" in c
    ]
    html = page.render(found)
    assert all(text in html for text in ("kernel.py:unique", "frac_f32", *words))


def test_its_inspection_and_recording_open(release):
    assert INSPECTION.read(release / "inspection.json")["unique"] == 3
    assert recording.summary_of(release / "recording") == {
        "complete": True,
        "left_out": {"over max_per_site": 2},
    }
    calls = map(recording.call_in, recording.files_in(release / "recording"))
    assert [(call.op, call.dim, call.site) for call in calls] == [
        ("unique", 0, "make.py:5"),
        ("unique_consecutive", None, "make.py:6"),
    ]


def test_the_calls_in_its_exported_programs_still_bind(release):
    for text in (release / "schemas.txt").read_text().splitlines():
        old = torch._C.parse_schema(text)
        schema = getattr(torch.ops.uniqbench, old.name.partition("::")[2]).default._schema
        assert schema.is_backward_compatible_with(old), text


@pytest.mark.slow
def test_a_program_exported_with_the_keyed_operators_runs():
    program = torch.export.load(HERE / "cca762a/keyed.pt2").module()
    outputs = program(torch.tensor([3, 1, 3, 3]), torch.tensor([1.0, 5, 2, 6]))
    assert [output.tolist() for output in outputs] == [[1, 3], [5, 3], [1, 3, 3], [0, 2, 3], [1, 0, 2, 3], 2]


def test_the_progress_of_a_history_opens():
    points = PROGRESS.read(HERE / "cca762a/progress")["points"].values()
    assert {point["subject"]: point["status"] for point in points} == {
        "Call NumPy": "measured",
        "Lose the ones": "wrong",
        "Keep the ones": "measured",
    }


@pytest.mark.thorough
@with_programs
def test_its_program_runs(python):
    python("program.py")


@pytest.mark.thorough
@with_programs
def test_its_command_lines_run(release, python, tmp_path):
    commands = (release / "commands.txt").read_text()
    for line in commands.splitlines():
        python("-m", "uniqbench", *line.split())
    html = (tmp_path / "report/index.html").read_text()
    implementations = re.findall(r"acme-full|(?<!--op )plugin\.py:\w+", commands)
    assert implementations and all(name in html for name in implementations)


@pytest.mark.thorough
@with_programs
def test_its_flags_remain(release, python):
    for command, flags in json.loads((release / "flags.json").read_text()).items():
        assert set(flags) <= set(re.findall(r"--[\w-]+", python("-m", "uniqbench", command, "--help"))), (
            command
        )
