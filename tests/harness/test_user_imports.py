"""A SPEC gets the modules that plain Python would, and a revision gets its own or is refused."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

import pytest

from uniqbench.harness import candidates
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer

CALL = """
import os, sys
from uniqbench.harness import candidates, importer, loaded
from uniqbench.impls.loading import spec

os.chdir(folder)
sys.path.append(site)
exec(before)
loaded.watch_reads()
implementation = importer.load(candidate, None, "numpy")
answer = implementation.backends["cpu"].operators["unique"].function.function(None)
importer.check_libraries(candidate)
result = answer, importer.loaded_files(candidate)
"""


def write(files, folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def returning(value):
    return f"def unique(ar): return {value!r}\n"


@pytest.fixture(scope="module")
def server():
    with ForkServer(["uniqbench.harness.candidates", "packaging.version", "psutil", "bisect"]) as shared:
        yield shared


@pytest.fixture
def site(tmp_path):
    """Stands for the interpreter's site-packages."""
    (folder := tmp_path / "site-packages").mkdir()
    return folder


@pytest.fixture
def ask(server, site, tmp_path, monkeypatch):
    """Calls a SPEC in a new child. Returns its answer, or else the error, and keeps its files in `files`."""
    (tmp_path / "repository").mkdir()
    monkeypatch.chdir(tmp_path / "repository")

    def call(text, build=None, before="", **changes):
        candidate = replace(candidates.resolve(text, build), **changes)
        names = {"candidate": candidate, "before": before, "folder": os.getcwd(), "site": str(site)}
        with Child(server) as child:
            try:
                answer, call.files = child.call(60, eval, f"exec({CALL!r}, globals()) or result", names)
            except Crashed as error:
                return error.output
        return answer

    return call


def install(site, name, files):
    """As pip would from an index, which leaves no trace of the repository."""
    about = {"METADATA": f"Name: {name}\nVersion: 1\n", "RECORD": "".join(f"{file},,\n" for file in files)}
    write(files, site)
    write(about, site / f"{name}-1.dist-info")


@pytest.mark.parametrize("at", ["", "@HEAD"])
@pytest.mark.parametrize(
    ("spec", "files"),
    [
        ("k.py", {"k.py": "from acme import unique"}),
        ("k.py", {"k.py": "def unique(ar):\n    import acme\n    return acme.unique(ar)"}),
        ("tools/k.py", {"tools/k.py": "from acme import unique"}),
        ("acme/k.py", {"acme/k.py": "from . import unique"}),
        ("acme", {}),
    ],
    ids=["file", "lazy", "subfolder", "relative", "module"],
)
def test_the_repository_comes_before_an_installed_release(ask, site, commit, spec, files, at):
    install(site, "acme", {"acme/__init__.py": returning("installed")})
    write(files | {"acme/__init__.py": returning("own")})
    commit(Path(), "Start")
    assert ask(f"{spec}:unique{at}") == "own"
    assert ask.files["acme/__init__.py"] == hashlib.sha256(returning("own").encode()).hexdigest()
    assert set(ask.files) == {*files, "acme/__init__.py"}


@pytest.mark.parametrize("module", ["acme.py", "acme/__init__.py", "space/acme.py"])
@pytest.mark.parametrize("editable", [False, True])
def test_a_revision_with_a_src_layout_runs_its_own_sources(ask, site, commit, module, editable):
    name = "space.acme" if "space" in module else "acme"
    write({"k.py": f"from {name} import unique"})
    commit(Path(), "Before the package")
    write({f"src/{module}": returning("committed")})
    commit(Path(), "Add it")
    write({f"src/{module}": returning("edited")})
    before = f"sys.path.append({os.path.abspath('src')!r})" if editable else ""
    if not editable:
        install(site, "acme", {module: returning("installed")})
    assert ask("k.py:unique", before=before) == ("edited" if editable else "installed")
    assert set(ask.files) == {"k.py", f"src/{module}" if editable else f"site-packages/{module}"}
    remark = candidates.stale_install(candidates.resolve("k.py:unique"), ask.files)
    assert remark is None if editable else f"not src/{module}, which differs" in remark
    assert ask("k.py:unique@HEAD", before=before) == "committed"
    assert "this revision has no module" in ask("k.py:unique@HEAD~", before=before)


@pytest.mark.parametrize(
    "project",
    [
        {"pyproject.toml": '[project]\nname = "acme-kernels"'},
        {"setup.cfg": "[metadata]\nname = acme_kernels"},
        {"bindings/setup.py": "setup(name='Acme-Kernels')"},
    ],
)
def test_a_revision_never_borrows_the_installed_build_of_its_project(ask, site, commit, project):
    install(site, "acme_kernels", {"fast.py": returning("installed")})
    install(site, "other", {"other.py": ""})
    write(project | {"k.py": "import other\nfrom fast import unique"})
    commit(Path(), "Start")
    assert "this revision has no module 'fast'" in ask("k.py:unique@HEAD")
    assert ask("k.py:unique@HEAD", f'echo "{returning("built")}" > fast.py') == "built"


@pytest.mark.parametrize("at", ["", "@HEAD"])
@pytest.mark.parametrize("name", ["packaging", "psutil", "bisect", "colorsys"])
def test_the_users_module_comes_before_one_that_the_harness_uses(ask, commit, name, at):
    lazy = f"def unique(ar):\n    import {name}\n    return {name}.unique(ar)"
    write({f"{name}.py": returning("own"), "k.py": lazy})
    commit(Path(), "Start")
    assert ask(f"k.py:unique{at}") == ask(f"{name}:unique{at}") == "own"


def test_the_users_files_do_not_displace_the_harness_or_its_libraries(ask):
    names = ("validation.py", "benchmarks/__init__.py", "secrets.py", "random.py", "numpy.py")
    write(dict.fromkeys(names, "raise SystemExit('displaced')"))
    imports = "import numpy.random, uniqbench.validation.check, uniqbench.benchmarks.timing.settings\n"
    write({"k.py": imports + returning("own")})
    assert ask("k.py:unique") == "own"


def test_bytecode_under_a_cache_prefix_is_not_listed(ask, tmp_path):
    write({"k.py": "from helper import unique", "helper.py": returning("own")})
    prefix = str(tmp_path / "bytecode")
    before = f"sys.pycache_prefix = {prefix!r}; import py_compile; py_compile.compile('helper.py')"
    assert ask("k.py:unique", before=before) == "own"
    assert set(ask.files) == {"k.py", "helper.py"}


def test_a_file_named_after_its_library_imports_the_library(ask, site):
    install(site, "acme", {"acme/__init__.py": returning("installed")})
    write({"acme.py": "from acme import unique"})
    assert ask("acme.py:unique") == "installed"


def test_a_file_hides_its_own_installed_copy(ask, site):
    install(site, "acme", {"acme.py": "ANSWER = 'installed'"})
    kernel = "ANSWER = 'own'\ndef unique(ar): return __import__('helper').ANSWER"
    write({"acme.py": kernel, "helper.py": "from acme import ANSWER"})
    assert ask("acme.py:unique") == "own"


def test_another_copy_of_the_harnesss_array_library_is_refused(ask):
    write({"numpy/__init__.py": returning("own"), "k.py": "from numpy import unique"})
    assert "plain Python would import" in ask("k.py:unique")


def test_two_files_get_their_own_siblings(ask):
    for side in "ab":
        write({f"{side}/k.py": "from helper import unique", f"{side}/helper.py": returning(side)})
    assert ask("b/k.py:unique", before="spec.load('a/k.py:unique')") == "b"


def test_a_revision_does_not_inherit_what_was_imported_before_it(ask, commit):
    write({"k.py": "from acme import unique", "acme.py": returning("committed")})
    commit(Path(), "Start")
    write({"acme.py": returning("edited")})
    assert ask("k.py:unique@HEAD", before="spec.load('acme:unique')") == "committed"


@pytest.mark.parametrize("use", ["__import__('runpy').run_path({!r})", "open({!r}).read()"])
def test_a_revision_that_reaches_into_the_working_tree_is_refused(ask, commit, use):
    write({"k.py": f"def unique(ar): {use.format(os.path.abspath('inner.py'))}", "inner.py": ""})
    commit(Path(), "Start")
    assert "inner.py from the working tree" in ask("k.py:unique@HEAD")


@pytest.mark.parametrize("name", ["acme.ops", "absent.ops"])
def test_a_revision_without_the_module_is_missing(ask, commit, name):
    write({"acme/__init__.py": ""})
    commit(Path(), "Start")
    assert "MissingError:" in ask(f"{name}:unique@HEAD")


def test_a_release_comes_before_the_repository(ask, tmp_path):
    write({"acme.py": returning("release")}, tmp_path / "release")
    write({"acme.py": returning("own"), "k.py": "from acme import unique"})
    assert ask("k.py:unique", packages=str(tmp_path / "release")) == "release"


@pytest.mark.parametrize(
    ("folder", "sources", "installed"),
    [
        (".", "src", True),
        ("ignored", ".", False),
        ("../elsewhere", "src", False),
        ("../elsewhere", ".", True),
    ],
)
def test_an_adapter_runs_against_each_commits_own_library(ask, site, commit, folder, sources, installed):
    if installed:
        install(site, "acme", {"acme/__init__.py": returning("installed")})
    write({".gitignore": "ignored/"})
    commit(Path(), "Before the library")
    for text in ("", "import absent", returning("old"), returning("new")):
        write({"acme/__init__.py": text}, sources)
        commit(Path(), "Change the library")
    write({"acme/__init__.py": returning("edited")}, sources)
    write({"adapter.py": "from acme import unique"}, folder)
    answers = [ask(f"{folder}/adapter.py:unique@HEAD~{n}") for n in range(5)]
    assert answers[:2] == ["new", "old"]
    assert ["MissingError:" in answer for answer in answers[2:]] == [False, True, True]


def test_an_adapter_finds_the_commits_build_and_its_own_helpers_beside_itself(ask, commit):
    write({"source": "committed"})
    commit(Path(), "Start")
    helper = "import pathlib\ndef unique(ar): return pathlib.Path(__file__).with_name('built').read_text()"
    write({"adapter.py": "from helper import unique", "helper.py": helper, "built": "stale"})
    assert ask("adapter.py:unique@HEAD", "cp source built") == "committed"


def test_a_file_that_the_build_generates_is_the_commits_own(ask, commit):
    write({"template": returning("committed")})
    commit(Path(), "Start")
    write({"k.py": returning("stale")})
    assert ask("k.py:unique@HEAD", "cp template k.py") == "committed"


def test_a_package_is_found_before_and_after_its_move_to_a_src_layout(ask, commit):
    write({"acme/__init__.py": returning("flat")})
    commit(Path(), "Add it")
    Path("acme/__init__.py").unlink()
    Path("acme").rmdir()
    write({"src/acme/__init__.py": returning("moved")})
    commit(Path(), "Move it")
    assert [ask("acme:unique@HEAD~"), ask("acme:unique@HEAD")] == ["flat", "moved"]


@pytest.mark.parametrize(
    ("line", "advised"), [("import ctypes; ctypes.CDLL('./libk.so')", True), ("import os; os.infty", False)]
)
def test_a_build_is_advised_only_if_it_could_mend_the_import(ask, commit, line, advised):
    write({"k.py": f"{line}\n{returning(0)}"})
    commit(Path(), "Add it")
    said = ask("k.py:unique@HEAD")
    assert ("cannot import" in said, "pass --build" in said) == (True, advised), said


def test_a_renamed_file_is_followed(ask, commit):
    shared = "import math, os, sys\n"
    for old, new, text in [
        (None, "first.py", shared + returning(0)),
        ("first.py", "k.py", shared + returning(1)),
        ("k.py", "moved/k.py", returning(2)),
    ]:
        if old:
            Path(old).unlink()
        write({new: text})
        commit(Path(), "Move it")
    assert [ask(f"moved/k.py:unique@HEAD~{n}") for n in range(3)] == [2, 1, 0]


def test_the_working_tree_gets_no_bytecode(ask):
    write({"k.py": "def unique(ar): return __import__('helper').unique(ar)", "helper.py": returning("own")})
    assert ask("k.py:unique", before="sys.dont_write_bytecode = False") == "own"
    assert not Path("__pycache__").exists()


@pytest.mark.parametrize(
    ("adapter", "before"),
    [
        ("import acme\ndef unique(ar): return acme.unique(ar)", "MissingError: module 'acme' has no"),
        (
            "def unique(ar):\n    from acme import unique\n    return unique(ar)",
            "MissingError: cannot import",
        ),
        ("import acme\ndef unique(ar): return acme.unique(ar) if hasattr(acme, 'unique') else 'old'", "old"),
    ],
)
def test_a_commit_is_missing_if_it_lacks_what_every_call_of_the_adapter_uses(ask, commit, adapter, before):
    for text in ("", returning("new")):
        write({"acme.py": text})
        commit(Path(), "Change the library")
    write({"../adapter.py": adapter})
    assert ask("../adapter.py:unique@HEAD") == "new"
    assert before in ask("../adapter.py:unique@HEAD~")


def test_another_repositorys_file_is_an_adapter_if_it_imports_this_ones_library(ask, commit):
    write({"acme.py": returning("committed")})
    commit(Path(), "Start")
    write({"adapter.py": "from acme import unique", "k.py": returning("its own commit")}, "../other")
    commit(Path("../other"), "Start")
    write({"acme.py": returning("edited"), "../other/k.py": returning("edited")})
    assert ask("../other/adapter.py:unique@HEAD") == "committed"
    assert ask("../other/k.py:unique@HEAD") == "its own commit"


def test_an_adapter_that_runs_none_of_the_revision_does_not_pass_for_it(ask, site, commit):
    install(site, "other", {"other.py": returning("installed")})
    commit(Path(), "Start")
    write({"adapter.py": "from other import unique"})
    assert "imports none of that revision's code" in ask("adapter.py:unique@HEAD")
