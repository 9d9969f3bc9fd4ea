"""A revision runs its own build, or is refused: never the working tree's binary."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from uniqbench.harness import candidates, importer
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.impls.contract import Options

MAKE = "cc -shared -fPIC -o libk.so k.c"
FRONT = "import ctypes, pathlib\nlibrary = ctypes.CDLL({})\ndef unique(ar): return ar * library.version()\n"
BESIDE = "str(pathlib.Path(__file__).with_name('libk.so'))"
ASK = "str(load(candidate, None, 'numpy').call('unique', 'cpu', one, options)[0][0])"


@pytest.fixture
def version_in(tmp_path, monkeypatch):
    """Loads a SPEC in a child, and returns the version that its code reports, or the error."""
    monkeypatch.chdir(tmp_path)
    Path(".gitignore").write_text("*.so\n")

    def ask(text, build=None):
        names = {
            "load": importer.load,
            "candidate": candidates.resolve(text, build),
            "options": Options(),
            "one": np.ones(1, int),
        }
        with ForkServer() as server, Child(server) as child:
            try:
                return child.call(60, eval, ASK, names)
            except Crashed as error:
                return error.output

    return ask


def two_versions(commit, library):
    Path("k.py").write_text(FRONT.format(library))
    for version in (1, 2):
        Path("k.c").write_text(f"int version(void) {{ return {version}; }}\n")
        commit(Path(), f"Version {version}")
    subprocess.run(MAKE.split(), check=True)


def test_each_revision_and_the_working_tree_get_their_own_build(version_in, commit):
    two_versions(commit, BESIDE)
    Path("k.c").write_text("int version(void) { return 3; }\n")
    assert [version_in(f"k.py:unique{at}", MAKE) for at in ("@HEAD~1", "")] == ["1", "3"]
    assert version_in("k.py:unique") == "2"
    assert "pass --build" in version_in("k.py:unique@HEAD~1")


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="reads /proc")
def test_a_library_loaded_by_its_absolute_path_is_refused(version_in, commit):
    two_versions(commit, repr(os.path.abspath("libk.so")))
    assert "from the working tree" in version_in("k.py:unique@HEAD~1", MAKE)


def test_an_ignored_module_on_the_path_is_not_borrowed(version_in, commit, monkeypatch):
    Path("k.py").write_text("from built import unique\n")
    Path(".gitignore").write_text("out/\n")
    commit(Path(), "Start")
    Path("out").mkdir()
    Path("out/built.py").write_text("def unique(ar): return ar * 2\n")
    monkeypatch.syspath_prepend(os.path.abspath("out"))
    assert "has no module 'built'" in version_in("k.py:unique@HEAD")
    assert version_in("k.py:unique@HEAD", "mkdir out; echo 'def unique(ar): return ar' > out/built.py") == "1"


@pytest.mark.parametrize("how", [".", "--editable ."])
@pytest.mark.thorough
def test_pip_installs_into_the_export_only(version_in, commit, how):
    Path("src/acme").mkdir(parents=True)
    Path("pyproject.toml").write_text('[project]\nname = "acme"\nversion = "1"\ndependencies = ["numpy"]\n')
    for version in (1, 2):
        Path("src/acme/__init__.py").write_text(f"def unique(ar): return ar * {version}\n")
        commit(Path(), f"Version {version}")
    assert version_in("acme:unique@HEAD~1", f"pip install --no-index --no-build-isolation {how}") == "1"
    assert "No module named 'acme'" in version_in("acme:unique")
