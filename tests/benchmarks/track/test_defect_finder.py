"""Which findings count as defects of their own. Whole runs are tested in tests/cli/test_defects.py."""

from uniqbench.benchmarks.track.axes import Point
from uniqbench.benchmarks.track.defect_finder import DefectFinder

STATES = {"F": "fails", ".": "passes", "m": "masked"}


def finding(history, detail="a value is missing", tags=()):
    """`history` has a letter for each commit."""
    facts = {"device": "cpu", "outcome": "wrong", "law": "values", "options": "", "when": None}
    facts |= {"detail": detail, "tags": tags, "reproduced": True, "case": {}, "failures": {}}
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


def test_an_input_that_another_defect_masks_for_a_while_is_no_second_defect():
    whole = finding("FFF.")
    assert distinct(finding("FmF."), whole, finding("mmF."), finding("FFm.")) == [whole]
    for other in (finding("..F."), finding("mmF.", "a value is listed twice")):
        assert distinct(whole, other) == [whole, other]
