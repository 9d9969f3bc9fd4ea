import json

from uniqbench.benchmarks.track.checkpoint import Checkpoint

RECORD = {"commit": "a" * 40, "label": "aaaaaaaa", "subject": "Start", "date": None, "status": "measured"}
RECORD |= {"reason": "", "log": "", "findings": [], "code": "0123456789ab", "times": {"labels": {"k": 0.5}}}


def test_release_0_2s_progress_opens_but_cannot_vouch_for_its_results(tmp_path):
    progress = {"format": "uniqbench-progress", "format_version": 1, "comparisons": {}}
    (tmp_path / "progress").write_text(json.dumps(progress | {"points": {"a" * 40: RECORD}}))
    checkpoint = Checkpoint(tmp_path / "progress")
    assert checkpoint.stored == {"a" * 40: RECORD}
    assert "earlier release" in checkpoint.outside_change()


def test_a_stored_comparison_is_used_once_and_a_failed_one_never(tmp_path):
    first = Checkpoint(tmp_path / "progress")
    for id in ("old", "new"):
        first.add(RECORD | {"commit": id}, {})
    for result in ({"problems": {}}, {"ratio": 2}):
        first.next_comparison("old", "new", "testing", result.copy)

    second = Checkpoint(tmp_path / "progress")
    second.reuse_stored()
    results = [second.next_comparison("old", "new", "testing", lambda: {"ratio": 3}) for _ in range(2)]
    assert results == [{"ratio": 2}, {"ratio": 3}]
    assert second.reuse_summary(["old", "new"], "commit").startswith("reused 2 commits and 1 comparison ")
