"""The command, on functions whose differences dwarf any noise."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import psutil
import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from uniqbench.benchmarks.compare import batch, calibrate, setups
from uniqbench.benchmarks.timing import limits
from uniqbench.cli.compare import command
from uniqbench.harness.candidates import parse, resolve

ROOT = Path(__file__).resolve().parents[3]
KERNELS = """
import os, signal, sys, time
import numpy as np

def right(ar): return np.unique(ar)
def slow(ar): time.sleep(0.03); return np.unique(ar)
def wrong(ar): return np.unique(ar)[1:]
def wrong_later(ar, _calls=[]): _calls.append(0); return np.unique(ar) + (len(_calls) > 1)
def wrong_at_times(ar, _calls=[]): _calls.append(0); return np.unique(ar) + (len(_calls) % 5 == 0)
def sorts_in_place(ar): ar.sort(); return np.unique(ar)
def listed(ar): return np.unique(ar).tolist()
def backwards(ar): return np.unique(ar)[::-1]
def hangs(ar): time.sleep(1000)
def raises(ar): raise ValueError("a|b `c` <img src=x>\\n# [d](e) @f \\x1b[2J \\\\| **g**")

def dies_on_floats(ar):
    if ar.dtype.kind == "f":
        os.kill(os.getpid(), signal.SIGSEGV)
    return np.unique(ar)

def notes_its_process(ar):
    with open(os.environ["NOTES"], "a") as notes:
        print(os.getpid(), os.getppid(), sys.prefix, file=notes)
    return np.unique(ar)
"""
THOROUGH = pytest.mark.thorough
SMALL = "--workload labels --size 500"


def invoke(function, *arguments):
    app = typer.Typer()
    app.command()(function)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Runs the command beside k.py, and returns its result and its document."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3, "cuda": 3})
    monkeypatch.setattr(limits, "PAIR_CHECK_SECONDS", 0)
    Path("k.py").write_text(KERNELS)
    before = set(psutil.Process().children(recursive=True))

    def run(line, *more):
        usual = "--style numpy --outputs values --device cpu --budget 0.01 --json out.json"
        result = invoke(command, *usual.split(), *line.split(), *more)
        return result, json.loads(Path("out.json").read_text()) if Path("out.json").exists() else None

    yield run
    assert set(psutil.Process().children(recursive=True)) <= before


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def commit(subject):
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", subject)
    return git("rev-parse", "HEAD")


def test_a_regression_exits_1_unless_the_threshold_allows_it(compare):
    result, document = compare(f"k.py:right k.py:slow {SMALL} --markdown out.md")
    (cell,) = document["cells"]
    assert (result.exit_code, cell["verdict"]) == (1, "slower")
    assert (document["format"], document["format_version"]) == ("uniqbench-comparison", 2)
    assert 1 < cell["wall"]["interval"][0] < cell["wall"]["ratio"] < cell["wall"]["interval"][1]
    assert len(cell["wall"]["samples"]["new"]) == cell["pairs"] >= 3
    assert "slower" in result.stdout and "| **slower** |" in Path("out.md").read_text()
    assert compare(f"k.py:right k.py:slow {SMALL} --threshold 999999%")[0].exit_code == 0


@pytest.mark.thorough
def test_own_input_with_warm_and_flushed_caches(compare):
    np.save("mine.npy", np.arange(300).reshape(-1, 2) % 7)
    result, _ = compare("k.py:slow k.py:right --input mine.npy --caches warm --caches flushed --json -")
    cells = json.loads(result.stdout)["cells"]
    assert result.exit_code == 0
    assert [(cell["caches"], cell["verdict"]) for cell in cells] == [
        ("warm", "faster"),
        ("flushed", "faster"),
    ]


@pytest.mark.parametrize(
    ("function", "status", "reason"),
    [
        ("wrong_later", "wrong", ""),
        ("wrong_at_times", "wrong", "(call "),
        pytest.param("wrong", "wrong", "", marks=THOROUGH),
        pytest.param("sorts_in_place", "wrong", "changes its input", marks=THOROUGH),
        pytest.param("listed", "wrong", "returned a list", marks=THOROUGH),
        pytest.param("hangs --timeout 2", "timed out", "no answer in 2 s", marks=THOROUGH),
    ],
)
def test_a_failure_is_never_a_ratio(compare, monkeypatch, function, status, reason):
    monkeypatch.setattr(limits, "PAIR_CHECK_SECONDS", 1000)  # so that load cannot cut the checks short
    result, document = compare(f"k.py:right k.py:{function} {SMALL}")
    (cell,) = document["cells"]
    assert (result.exit_code, cell["verdict"], list(cell["problems"])) == (1, "failed", ["new"])
    assert cell["problems"]["new"]["status"] == status and reason in cell["problems"]["new"]["reason"]
    assert "wall" not in cell


def test_a_crash_costs_one_cell(compare):
    result, document = compare(f"k.py:dies_on_floats k.py:right --workload normal_f32 {SMALL}")
    crashed, measured = document["cells"]
    assert result.exit_code == 1 and "SIGSEGV" in crashed["problems"]["base"]["reason"]
    assert measured["pairs"] >= 3


def test_nothing_to_compare_exits_2(compare):
    result, document = compare("numpy k.py:right --workload seed_rows")
    assert (result.exit_code, document["cells"][0]["verdict"]) == (2, "skipped")
    assert "has no option dim" in result.stdout


def test_a_base_that_lacks_the_function_passes_only_when_allowed_and_says_so(compare):
    commit("Start")
    Path("k.py").write_text(f"{KERNELS}\nadded = right\n")
    commit("Add a function")
    assert compare(f"k.py:added@HEAD^ k.py:added@HEAD {SMALL}")[0].exit_code == 2
    result, _ = compare(f"k.py:added@HEAD^ k.py:added@HEAD {SMALL} --allow-new --markdown pr.md")
    assert result.exit_code == 0
    assert Path("pr.md").read_text().startswith("**Nothing was compared:** `cannot load k.py:added@HEAD^")
    assert compare(f"k.py:typo@HEAD^ k.py:typo@HEAD {SMALL} --allow-new")[0].exit_code == 2


@pytest.mark.thorough
def test_an_interrupted_run_keeps_its_samples(compare, monkeypatch):
    def measure(self, cell, measure=batch.Batch.measure):
        if len(cell.pairs) >= 3:
            raise KeyboardInterrupt
        measure(self, cell)

    monkeypatch.setattr(batch.Batch, "measure", measure)
    result, document = compare(f"numpy numpy {SMALL} --noise 1e-9 --budget 1000")
    assert (result.exit_code, document["complete"]) == (130, False)
    assert document["cells"][0]["pairs"] >= 3


def test_finished_cells_are_saved_before_the_end(compare, monkeypatch):
    def measure(self, cell, measure=batch.Batch.measure):
        if Path("out.json").exists():
            raise SystemExit(9)  # as if killed: nothing more is written
        measure(self, cell)

    monkeypatch.setattr(batch.Batch, "measure", measure)
    result, document = compare(f"k.py:wrong k.py:right {SMALL} --workload half")
    assert (result.exit_code, document["complete"]) == (9, False)
    assert [cell["verdict"] for cell in document["cells"]] == ["failed", "unfinished"]


def test_names_and_messages_stay_text_in_markdown(compare):
    name, subject = "<b>a|`b`*c*.npy", "Fix <script> `x` | @someone #1"
    np.save(name, np.arange(9))
    commit(subject)
    result, _ = compare("k.py:right@HEAD k.py:raises --markdown - --input", name)
    tokens = MarkdownIt("commonmark").enable("table").parse(result.stdout)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not {"heading_open", "html_block"} & {token.type for token in tokens}
    code = "\n".join(child.content for child in inline if child.type == "code_inline")
    assert name in code and subject in code and "a|b `c` <img src=x> # [d](e) @f" in code
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("spec", ["tools/front.py:unique", "tools.front:unique"])
@pytest.mark.thorough
def test_a_revision_gets_its_own_imports_and_the_working_tree_its_edits(compare, monkeypatch, spec):
    for folder in ("tools", "src"):
        Path(folder).mkdir()
    Path("tools/front.py").write_text("from inner import unique\n")
    Path("src/inner.py").write_text(f"{KERNELS}\nunique = wrong\n")
    first = commit("Start")
    Path("src/inner.py").write_text(f"{KERNELS}\nunique = listed\n")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("src"), os.pathsep)  # as an editable install would
    _, document = compare(f"{spec}@HEAD {spec} {SMALL}")
    problems = document["cells"][0]["problems"]
    assert "list" in problems["new"]["reason"] and "list" not in problems["base"]["reason"]
    assert (problems["base"]["status"], document["base"]["commit"]) == ("wrong", first)
    assert git("status", "--porcelain", "--untracked-files=no") == "M src/inner.py"


def test_a_registered_name_at_a_revision(compare):
    shutil.copytree(ROOT / "impls", "impls", ignore=shutil.ignore_patterns("__pycache__", "*.so"))
    Path("uniqbench").mkdir()
    Path("uniqbench/_api.py").touch()
    commit("Start")
    with open("impls/libraries/numpy.py", "a") as file:
        file.write("\nimport numpy\nnumpy.unique = lambda *args, **kwargs: 1 / 0\n")
    _, document = compare(f"numpy@HEAD numpy {SMALL}")
    assert document["cells"][0]["problems"] == {
        "new": {"status": "crashed", "reason": "ZeroDivisionError: division by zero"}
    }


@pytest.mark.thorough
def test_another_interpreter_needs_only_numpy(compare, monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    venv.create("bare", symlinks=True)
    result, _ = compare(f"numpy numpy {SMALL} --base-python bare/bin/python")
    assert result.exit_code == 2 and "No module named 'numpy'" in result.stderr
    (packages,) = Path("bare").glob("lib/*/site-packages")
    for folder in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    _, document = compare(f"k.py:notes_its_process numpy {SMALL} --base-python bare/bin/python")
    pids, servers, prefixes = zip(
        *(line.split(" ", 2) for line in Path("notes").read_text().splitlines()), strict=True
    )
    assert set(prefixes) == {str(tmp_path / "bare")}
    assert len(set(pids)) == len(set(servers)) == document["cells"][0]["pairs"] >= 3
    assert document["base"]["versions"] == {"python": sys.version.split()[0], "numpy": np.__version__}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("numpy k.py:right@nowhere", "no revision 'nowhere'"),
        ("numpy later.py:right@HEAD", "that revision has no later.py"),
        ("numpy numpy:unique@HEAD", "that revision does not hold numpy"),
        ("numpy k.py:missing", "no function named 'missing'"),
        ("numpy k.py", "names no function"),
        ("numpy nonesuch", "no implementation named 'nonesuch'"),
        ("numpy numpy --new-python nonesuch/python", "no such interpreter"),
        ("numpy numpy --markdown out.json", "cannot both be"),
    ],
)
def test_bad_usage_exits_2(compare, line, message):
    commit("Start")
    result, document = compare(f"{line} {SMALL}")
    assert (result.exit_code, document) == (2, None)
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("spec", "revision"),
    [("tuned-hash", "HEAD~3"), ("a@2/k.py:f", None), ("a@2/k.py:f", "main@{1}"), ("p.m:f", "origin/x")],
)
def test_parse(spec, revision):
    assert parse(f"{spec}@{revision}" if revision else spec) == (spec, revision)


def test_calibration_varies_paths_and_environment_but_not_the_code():
    start, folders, sizes = Path.cwd(), set(), set()
    for _ in range(6):
        with setups.random_set_up(None, "torch") as set_up:
            folders.add(Path.cwd())
            sizes.add(len(str(set_up.environment)))
            sides = resolve(set_up.base), resolve(set_up.new)
            assert {parse(side.label)[1] for side in sides} == {None, "HEAD"}
            assert sides[0].commit == sides[1].commit and not any(side.dirty for side in sides)
    assert len({len(str(folder)) for folder in folders}) > 1 and len(sizes) > 1
    assert Path.cwd() == start and not any(folder.exists() for folder in folders)


@pytest.mark.thorough
def test_calibration_finds_a_planted_slowdown(tmp_path):
    line = "--style numpy --workload seed_flat --identical 0 --planted 1 --slowdown 900 --log"
    result = invoke(calibrate.main, *line.split(), tmp_path / "log")
    assert "planted: found in 1 of 1 runs" in result.stdout
    assert json.loads((tmp_path / "log").read_text())["slowdown"] == 9


@pytest.mark.thorough
def test_frameworks_on_each_device(device):
    line = f"torch thrust --workload seed_flat --device {device} --budget 0.01 --json -"
    flushed = ["--caches", "warm", "--caches", "flushed"] * (device == "cuda")
    result = invoke(command, *line.split(), *flushed)
    for cell in json.loads(result.stdout)["cells"]:
        assert cell["pairs"] >= 3
        assert cell["device_time"]["base"] > 0 if device == "cuda" else "device_time" not in cell
    assert ("device new/base" in result.stderr) == (device == "cuda")


@pytest.mark.thorough
def test_a_declared_convention_is_checked_under_it(compare):
    line = f"k.py:backwards k.py:backwards {SMALL}"
    assert compare(line)[1]["cells"][0]["verdict"] == "failed"
    assert "wall" in compare(f"{line} --convention unsorted")[1]["cells"][0]
