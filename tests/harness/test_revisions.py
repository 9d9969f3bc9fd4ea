import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from uniqbench.harness import git, revisions
from uniqbench.harness.builds import Build, BuildError


@pytest.fixture
def repository(tmp_path, commit):
    root = tmp_path / "repository"
    root.mkdir()
    (root / "source").write_text(str(tmp_path))  # unlike any other test's, since builds are shared by content
    (root / ".gitignore").write_text("built\n")
    (root / ".gitattributes").write_text("source export-ignore\n")
    commit(root, "Start")
    return root


def counted(tmp_path):
    return Build(f"cp source built && echo >> {tmp_path}/builds", sys.executable)


def test_equal_contents_are_built_once_and_the_repository_is_only_read(repository, commit, tmp_path):
    commit(repository, "Change nothing")
    (repository / "source").write_text("changed")
    commit(repository, "Change")
    before = {file: file.read_bytes() for file in repository.rglob("*") if file.is_file()}
    first, same, last = (revisions.export(repository, f"HEAD~{n}", counted(tmp_path)) for n in (2, 1, 0))
    assert first == same != last
    assert (last / "tree/built").read_text() == "changed"
    assert (tmp_path / "builds").read_text() == "\n\n"
    assert before == {file: file.read_bytes() for file in repository.rglob("*") if file.is_file()}


def test_the_working_tree_is_copied_with_its_edits_and_without_its_builds(repository):
    for name in ("source", "untracked", "built"):
        (repository / name).write_text("edited")
    tree = revisions.export(repository, None) / "tree"
    assert {file.name for file in tree.glob("[!.]*") if file.read_text() == "edited"} == {
        "source",
        "untracked",
    }


def test_make_does_not_keep_an_earlier_build_that_git_does_not_ignore(repository):
    (repository / "Makefile").write_text("output: source\n\techo new > output\n")
    (repository / "output").write_text("old")
    folder = revisions.export(repository, None, Build("make", sys.executable))
    assert (folder / "tree/output").read_text() == "new\n"


def test_a_failed_build_gives_its_log_and_is_tried_again_in_the_next_run(repository, tmp_path):
    build = Build(f"echo no header; test -e {tmp_path}/header", sys.executable)
    with pytest.raises(BuildError, match="status 1\nno header"):
        revisions.export(repository, "HEAD", build)
    (tmp_path / "header").touch()
    with pytest.raises(BuildError):
        revisions.export(repository, "HEAD", build)
    revisions.start_run()
    assert (revisions.export(repository, "HEAD", build) / "tree/source").exists()


@pytest.mark.parametrize(("free", "builds"), [(90, 2), (1, 3)])
def test_an_old_build_is_dropped_only_on_a_full_disk(repository, commit, tmp_path, monkeypatch, free, builds):
    monkeypatch.setattr(revisions, "_KEPT", 1)
    monkeypatch.setattr(revisions, "_KEPT_SECONDS", -1)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=free, total=100))
    (repository / "source").write_text("changed")
    commit(repository, "Change")
    for revision in ("HEAD~1", "HEAD", "HEAD~1"):
        revisions.export(repository, revision, counted(tmp_path))
    assert (tmp_path / "builds").read_text() == "\n" * builds


def test_the_next_run_builds_again(repository, tmp_path):
    build = Build(f"cp {tmp_path}/header built", sys.executable)
    for text in ("old", "new"):
        (tmp_path / "header").write_text(text)
        revisions.start_run()
        assert (revisions.export(repository, "HEAD", build) / "tree/built").read_text() == text


def test_another_process_builds_in_a_folder_of_its_own_and_leaves_nothing(repository):
    ours = revisions.export(repository, "HEAD")
    code = "import pathlib, uniqbench.harness.revisions as r; print(r.export(pathlib.Path(), 'HEAD'))"
    theirs = Path(subprocess.check_output([sys.executable, "-c", code], cwd=repository, text=True).strip())
    assert (ours / "tree/source").exists() and not theirs.exists()


def test_a_submodule_comes_at_the_commit_that_the_revision_names(repository, commit, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "header").write_text("old")
    commit(library, "Old")
    add = ["git", "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library), "third/lib"]
    subprocess.run(add, cwd=repository, check=True)
    commit(repository, "Add the library")
    (repository / "third/lib/header").write_text("new")
    commit(repository / "third/lib", "New")
    commit(repository, "Update the library")
    trees = (revisions.export(repository, revision) / "tree" for revision in ("HEAD~1", "HEAD", None))
    assert [(tree / "third/lib/header").read_text() for tree in trees] == ["old", "new", "new"]

    clone = tmp_path / "clone"
    git.output(tmp_path, "clone", "-q", str(repository), str(clone))
    assert not (revisions.export(clone, "HEAD") / "tree/third/lib/header").exists()
    (clone / "third/lib").rmdir()
    git.output(clone, "clone", "-q", str(repository / "third/lib"), "third/lib")
    assert (revisions.export(clone, "HEAD") / "tree/third/lib/header").read_text() == "new"


def test_an_unknown_revision_is_named(repository):
    with pytest.raises(git.GitError, match="has no revision '--all'"):
        git.commit(repository, "--all")
