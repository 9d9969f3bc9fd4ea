"""Which commits a history has."""

from pathlib import Path

import pytest

from uniqbench.benchmarks.track import axes
from uniqbench.benchmarks.track.settings import TrackSettings


@pytest.fixture(autouse=True)
def history(tmp_path, monkeypatch, commit):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    for subject, name in [("start", "old.py"), ("a", "doc"), ("edit", "old.py"), ("b", "doc")]:
        Path(name).write_text(f"# {tmp_path}\n# {subject}\n")
        commit(Path(), subject)
    Path("old.py").rename("src/k.py")
    commit(Path(), "move")
    commit(Path(), "empty")


def subjects(span, paths):
    return [point.subject for point in axes.commits(TrackSettings("k:unique", []), span, paths).points]


def test_paths_keep_the_commits_that_touch_them(monkeypatch):
    assert subjects("HEAD~5..", ["doc"]) == ["start", "a", "b"]
    assert subjects(None, ["doc", "src"]) == ["start", "a", "edit", "b", "move"]
    monkeypatch.chdir("src")
    assert subjects("HEAD~5..", ["k.py"]) == ["start", "edit", "move"]
    with pytest.raises(ValueError, match="no commit in the history touches typo"):
        subjects(None, ["typo"])


def test_a_folder_is_followed_back_through_its_moves(commit):
    Path("src/helper.py").write_text("soon gone")
    commit(Path(), "add a helper")
    Path("src/helper.py").unlink()
    commit(Path(), "remove it")
    Path("lib").mkdir()
    Path("src").rename("lib/acme")
    commit(Path(), "move the folder")
    expected = ["start", "edit", "move", "add a helper", "remove it", "move the folder"]
    assert subjects(None, ["lib/acme"]) == expected
    assert subjects("HEAD~7..HEAD~3", ["lib"]) == ["a", "edit", "move"]  # a range that ends before the move


def test_a_tracked_file_can_be_an_adapter_and_editing_it_ends_reuse():
    def first_commit(text):
        Path("src/k.py").write_text(text)
        axis = axes.commits(TrackSettings("src/k.py:unique", []), None, adapter=True)
        assert Path(axis.build(axis.points[0]).export, "tree/src/k.py").read_text() == text
        return axis.contents(axis.points[0])

    assert first_commit("one") != first_commit("two")
