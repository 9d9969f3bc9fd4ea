"""A build's environment sees the user's packages, and no build outlives its run."""

import json
import os
import signal
import subprocess
import sys
import venv

import pytest

from uniqbench.harness import revisions
from uniqbench.harness.builds import Build, BuildError, packages_of


@pytest.fixture
def root(tmp_path, commit):
    (root := tmp_path / "repository").mkdir()
    (root / "own.py").write_text(f"WHERE = 'committed'  # {tmp_path}")
    commit(root, "Start")
    return root


@pytest.fixture
def python(tmp_path):
    """An environment without pip, as uv makes them."""
    venv.create(tmp_path / "env", symlinks=True)
    return str(tmp_path / "env/bin/python")


def install_editable(site, name, source, line):
    (about := site / f"{name}-1.dist-info").mkdir()
    (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
    (about / "RECORD").write_text(f"{name}.pth,,\n")
    (about / "direct_url.json").write_text(
        json.dumps({"url": source.as_uri(), "dir_info": {"editable": True}})
    )
    (site / f"{name}.pth").write_text(line)


def test_a_build_sees_editable_dependencies_but_not_the_working_tree(root, python, tmp_path):
    site = packages_of(tmp_path)
    (dependency := tmp_path / "dependency").mkdir()
    (dependency / "by_path.py").touch()
    install_editable(site, "by_path", dependency, str(dependency))
    install_editable(site, "by_hook", dependency, "import sys; sys.modules['by_hook'] = sys")
    install_editable(site, "own", root, f"{root}\nimport own")
    (root / "own.py").write_text("WHERE = 'edited'")
    build = Build("python -P -c 'import by_path, by_hook, own; print(own.WHERE)'", python)
    assert (revisions.export(root, "HEAD", build) / "build.log").read_text() == "committed\n"


def test_a_build_has_pip_though_the_environment_does_not(root, python):
    pytest.importorskip("ensurepip")
    folder = revisions.export(root, "HEAD", Build("pip --version", python))
    assert (folder / "build.log").read_text().startswith("pip ")


def test_pips_isolated_builds_have_the_standard_library(root, python, commit):
    pytest.importorskip("ensurepip")
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (root / "pyproject.toml").write_text(backend)
    (root / "backend.py").write_text("import json, zlib\nraise SystemExit('the backend' + ' ran')")
    commit(root, "Add a backend")
    with pytest.raises(BuildError, match="the backend ran"):
        revisions.export(root, "HEAD", Build("pip install --no-index .", python))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_leaves_no_build(root, tmp_path, monkeypatch, how):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("UNIQBENCH_CACHE", str(scratch / "cache"))
    (tmp_path / "input.csv").write_text("1\n2\n")
    os.mkfifo(pipe := tmp_path / "pipe")
    line = "-m uniqbench compare own.py:unique@HEAD own.py:unique --device cpu --input ../input.csv --build"
    build = f"(echo started; sleep 60; echo survived) > {pipe} & wait"
    with subprocess.Popen([sys.executable, *line.split(), build], cwd=root) as run, pipe.open() as said:
        assert said.readline() == "started\n"
        run.send_signal(how)
        assert said.read() == ""
    assert run.returncode == -how
    if how == signal.SIGTERM:
        assert {file.name for file in scratch.rglob("*") if file.is_file()} == {"lock"}
