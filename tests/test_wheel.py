"""The built wheel is complete, and works on its own."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import manual
import numpy as np
import pytest

from uniqbench.impls import registry
from uniqbench.reports.load import collection

MAPPED = ("impls", "validation", "benchmarks", "reports")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory, copy_sources):
    """Without the links, which git cannot make everywhere."""
    tree = copy_sources(tmp_path_factory.mktemp("tree"))
    for folder in MAPPED:
        (tree / "uniqbench" / folder).unlink(missing_ok=True)
    return tree


@pytest.fixture(scope="module")
def wheel(tree):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=tree)
    [wheel] = (tree / "dist").glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def files_under(folder):
    return [path.relative_to(folder.parent).as_posix() for path in folder.rglob("*") if path.is_file()]


def test_installs_one_top_level_name(contents):
    assert {name.split("/")[0] for name in contents} == {"uniqbench"}


def test_holds_every_source_and_data_file(tree, contents):
    expected = set(files_under(tree / "uniqbench"))
    expected |= {f"uniqbench/{name}" for folder in MAPPED for name in files_under(tree / folder)}
    assert any(name.endswith(".cu") for name in expected)
    assert {name.rpartition("/")[2] for name in expected - contents} <= {"CMakeLists.txt"}


def test_the_drop_in_needs_numpy_alone(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", tmp_path, wheel)
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (tmp_path / folder.name).symlink_to(folder)
    script = Path(__file__).parent / "impls/tuned/cpu/numpy_alone.py"
    assert run(sys.executable, "-S", script, env={"PYTHONPATH": tmp_path}) == "right\n"


def test_a_missing_compiler_gets_one_line(tree, tmp_path):
    scripts = Path(sysconfig.get_path("scripts"))
    configure = [scripts / "cmake", "-S", tree, "-B", tmp_path, "-G", "Ninja"]
    done = subprocess.run(configure, env={"PATH": scripts, "CXX": "absent"}, capture_output=True, text=True)
    assert done.returncode
    assert "uniqbench needs a C++17 compiler: install g++ or clang++, or name one in CXX." in done.stderr


@pytest.mark.thorough
def test_the_main_job_runs_in_a_clean_venv(wheel, clean_venv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    run("python", "-m", "pip", "install", wheel)
    origin = run("python", "-c", "import uniqbench.impls as impls; print(impls.__file__)")
    assert Path(origin.strip()).is_relative_to(clean_venv)
    listing = run("uniqbench", "list")
    assert [name for name in registry.built_in() if name not in listing] == []
    assert "needs jax" in listing

    np.save("pairs.npy", np.random.default_rng(0).integers(0, 9, (300, 2)))
    (line,) = (line for line in manual.commands("README.md", "uniqbench") if line[0] == "run")
    run("uniqbench", *line, "--impl", "thrust", "--impl", "xla", "--device", "cpu")
    page = Path("report/index.html").read_text("utf-8")
    assert "Right on every case tried: thrust." in page
    assert "Fastest correct for pairs.npy, with inverse and counts, on the CPU: thrust" in page


@pytest.mark.thorough
def test_asv_builds_and_times_a_clone_after_a_plain_install(
    wheel, clean_venv, copy_sources, commit, tmp_path
):
    run("python", "-m", "pip", "install", wheel)
    clone = copy_sources(tmp_path / "clone")
    shutil.copy(manual.ROOT / "asv.conf.json", clone)
    commit(clone, "Release")
    case = r"SeedTable.track_time\('unique', 'cpu', 'seed_flat', 'default', 'values', 'tuned'\)"
    log = run("python", "-m", "asv", "run", "--show-stderr", "--bench", case, cwd=clone)
    (timeline,) = collection.load([clone / ".asv" / "results"]).timelines()
    assert [key.impl for key in timeline.series] == ["tuned"], log
