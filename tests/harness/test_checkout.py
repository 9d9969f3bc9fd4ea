"""A copy answers git's questions, and holds what a build needs and no more."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from uniqbench.harness import candidates, checkout, git, revisions
from uniqbench.harness.builds import Build, BuildError


def run_git(folder, line):
    settings = "-c user.name=test -c user.email=test@example.invalid -c protocol.file.allow=always"
    subprocess.run(["git", *settings.split(), *line.split()], cwd=folder, check=True, capture_output=True)


def printed(root, revision, command):
    folder = revisions.export(root, revision, Build(command, sys.executable))
    return (folder / "build.log").read_text().strip()


@pytest.fixture
def root(tmp_path, commit):
    (root := tmp_path / "repository").mkdir()
    (root / "source").write_text(str(tmp_path))
    commit(root, "Start")
    return root


def test_a_build_can_ask_git_and_cannot_change_the_repository(root, commit, monkeypatch):
    run_git(root, "tag -a v1 -m One")
    commit(root, "Change no file")
    run_git(root, "tag -a v2 -m Two")
    (root / "source").write_text("edited")
    before = {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))  # as in a hook
    ask = "git diff-index --quiet HEAD; echo $? $(git describe --dirty; git ls-files); git tag mine"
    answers = [printed(root, revision, ask) for revision in ("HEAD~", "HEAD", None)]
    assert answers == ["0 v1 source", "0 v2 source", "1 v2-dirty source"]
    assert before == {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.mark.parametrize("change", ["mv lib third", "rm lib", "submodule deinit lib"])
def test_a_submodule_is_found_after_it_was_moved_or_removed(root, commit, tmp_path, change):
    (library := tmp_path / "library").mkdir()
    (library / "header").write_text("text")
    commit(library, "Start")
    run_git(library, "tag v3")
    run_git(root, f"submodule add --name other {library} lib")
    commit(root, "Add the library")
    run_git(root, change)
    commit(root, "Change it")
    shutil.rmtree(library)
    ask = "git submodule --quiet update --init && git -C lib describe --tags && cat lib/header"
    assert printed(root, "HEAD~", ask) == "v3\ntext"

    run_git(tmp_path, "clone repository clone")
    with pytest.raises(BuildError, match="The submodule lib is empty"):
        printed(tmp_path / "clone", "HEAD~", "cat lib/header")


def test_untracked_secrets_and_data_are_not_copied(root, commit, monkeypatch):
    monkeypatch.setattr(checkout, "MAX_UNTRACKED_BYTES", 10)
    (root / ".tracked").touch()
    commit(root, "Add a hidden file")
    for name, text in {".env": "TOKEN=1", "data.bin": "more than ten bytes", "new.c": "int x;"}.items():
        (root / name).write_text(text)
    assert printed(root, None, "ls -A").split() == [".git", ".tracked", "new.c", "source"]
    with pytest.raises(BuildError, match=r"not copied \(.env, data.bin\)"):
        printed(root, None, "cat data.bin")


def test_a_shallow_clone_builds_and_names_its_remedy(root, commit, tmp_path):
    commit(root, "Second")
    run_git(tmp_path, f"clone --depth 1 {root.as_uri()} clone")
    assert printed(tmp_path / "clone", "HEAD", "git log --format=%s") == "Second"
    with pytest.raises(git.GitError, match="shallow: run `git fetch --unshallow"):
        git.commit(tmp_path / "clone", "HEAD~")


def test_dubious_ownership_is_named_only_where_git_is_needed(root, monkeypatch):
    monkeypatch.chdir(root)
    Path("k.py").touch()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert candidates.resolve("k.py:unique").commit is None
    with pytest.raises(git.GitError, match=r"dubious ownership.*--add safe\.directory"):
        candidates.resolve("k.py:unique@HEAD")
