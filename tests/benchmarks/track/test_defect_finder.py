"""Which findings count as defects of their own. Whole runs are tested in tests/cli/test_defects.py."""

from uniqbench.benchmarks.track.axes import Point
from uniqbench.benchmarks.track.defect_finder import DefectFinder

STATES = {"F": "fails", ".": "passes", "m": "masked"}


def finding(history, detail="a value is missing", tags=(), size=2, **changes):
    """`history` has a letter for each commit."""
    facts = {"device": "cpu", "outcome": "wrong", "law": "values", "options": "", "when": None}
    facts |= {"detail": detail, "tags": tags, "reproduced": True, "case": {}, "failures": {}}
    facts |= {"input": {"shape": [size]}, **changes}
    replays = {str(n): STATES[letter] for n, letter in enumerate(history)}
    return {"finding": facts, "commit": str(history.index("F")), "replays": replays}


def distinct(*findings):
    finder = DefectFinder(None, None, list(findings), print)
    ids = findings[0]["replays"]
    finder.update([(Point(id, id, ""), {"commit": id, "code": id, "failures": {}}) for id in ids])
    return finder.distinct()


def test_an_input_that_triggers_two_defects_is_no_third():
    early, late = finding("FF.."), finding("..FF")
    assert distinct(early, finding("FFFF"), late) == [early, late]


def test_a_defect_is_kept_though_unrelated_ones_cover_the_same_commits():
    findings = finding("FF..", tags=["nan"]), finding("FFFF", tags=["-0"]), finding("..FF", tags=["nan"])
    assert distinct(*findings) == list(findings)
    findings = finding("FF..", size=6), finding("FFFF", size=4), finding("..FF", size=6)
    assert distinct(*findings) == list(findings)


def test_a_failure_that_does_not_recur_is_put_down_to_a_crash_at_the_same_commit():
    def stray(cases):
        return finding(".F", reproduced=False, failures=dict.fromkeys(cases, "values"))

    crash, earlier_crash = (finding(history, outcome="crashed", law="crash") for history in ("FF", "F."))
    assert distinct(crash, stray("a")) == [crash]
    assert distinct(crash, stray("abc")) == [crash, stray("abc")]
    assert distinct(earlier_crash, stray("a")) == [earlier_crash, stray("a")]


def test_an_input_that_another_defect_masks_for_a_while_is_no_second_defect():
    whole = finding("FFF.")
    assert distinct(finding("FmF."), whole, finding("mmF."), finding("FFm.")) == [whole]
    for other in (finding("..F."), finding("mmF.", "a value is listed twice")):
        assert distinct(whole, other) == [whole, other]
