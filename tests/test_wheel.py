"""The built wheel is complete: setuptools silently leaves out what pyproject.toml does not list."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from uniqbench.impls import registry

ROOT = Path(__file__).parents[1]
MAPPED = ("impls", "validation", "benchmarks", "reports")
LITTER = shutil.ignore_patterns("__pycache__", ".*", "*~")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy with no earlier build to draw on, and without the links, which git cannot make everywhere."""
    tree = tmp_path_factory.mktemp("tree")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tree)
    for folder in ("uniqbench", *MAPPED):
        shutil.copytree(ROOT / folder, tree / folder, symlinks=True, ignore=LITTER)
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
    assert "uniqbench/impls/frac.cu" in expected
    assert sorted(expected - contents) == [], "list these in pyproject.toml"


def test_command_runs_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    outside = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": path, "COLUMNS": "200"}}

    origin = run(sys.executable, "-c", "import uniqbench.impls as impls; print(impls.__file__)", **outside)
    assert Path(origin.strip()).is_relative_to(site)
    listing = run(site / "bin" / "uniqbench", "list", **outside)
    assert [name for name in registry.names() if name not in listing] == []
