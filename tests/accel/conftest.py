import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from uniqbench import accel


@pytest.fixture
def installed():
    accel.install()
    yield
    accel.uninstall()


@pytest.fixture
def write(tmp_path):
    """Writes a file of Python in the test's folder."""

    def run(name, source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(source).lstrip("\n"))

    return run


@pytest.fixture
def python(tmp_path, tmp_path_factory):
    """Runs Python in the test's folder, where `site-packages` holds installed libraries."""
    folders = [Path(__file__).parents[2], tmp_path / "site-packages"]
    temporary = tmp_path_factory.mktemp("temporary")
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "TMPDIR": str(temporary)}

    def run(*words, stdin=""):
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=tmp_path, env=env, input=stdin, capture_output=True, text=True)
        assert list(temporary.glob("uniqbench-*")) == []
        return done

    return run


@pytest.fixture
def launch(python):
    def run(*words, status=0):
        done = python("-m", "uniqbench.accel", *words)
        assert done.returncode == status, done.stderr
        return done

    return run
