from uniqbench.reports import blame


def said(document, topic):
    return [(item.alarm, item.text) for item in blame.statements(document) if item.topic == topic]


def test_a_regression_beside_a_skipped_commit_is_a_range_and_a_suspicion_is_left_out(history):
    ((alarm, text),) = said(history(), "changed")
    assert alarm
    assert text.startswith("labels became 1.50× slower (1.40× to 1.60×) within the 2 commits after 55555555")


def test_the_lead_over_the_fastest_rival_stands_beside_that_over_the_stock_library(history):
    document = history()
    times = {"k.py:unique": 1, "torch": 8, "naive": 20}
    document["commits"][-1]["times"] = {"labels": times}
    assert said(document, "fastest") == [(False, "At bbbbbbbb, k.py:unique is 8.0× as fast as torch.")]
    times["thrust"] = 3
    ((_, text),) = said(document, "fastest")
    assert text.endswith("as torch. Against the fastest rival of all, it is 3.0× as fast as thrust.")


def test_a_busy_machine_is_mentioned(history):
    assert said(history() | {"load_per_cpu": 0.3}, "changed") == said(history(), "changed")
    alarm, text = said(history() | {"load_per_cpu": 6.5}, "changed")[-1]
    assert not alarm and text.startswith("The machine was busy, with a load of 6.5 for each CPU.")


def test_a_recovered_regression_and_an_improvement_raise_no_alarm(history):
    document = history("x")
    (change,) = document["regressions"]
    change |= {"standing": False, "skipped": []}
    document["improvements"] = [change | {"commit": "8" * 40, "ratio": 0.5, "interval": [0.4, 0.625]}]
    assert said(document, "changed") == [
        (False, "labels became 1.50× slower (1.40× to 1.60×) at 77777777 “x 7”. It has since recovered."),
        (False, "labels became 2.0× faster (1.60× to 2.5×) at 88888888 “x 8”."),
    ]


def test_a_wrong_commit_is_an_alarm_until_a_later_one_is_right(history):
    document = history()
    alarm, text = said(document, "wrong")[0]
    assert (alarm, text.endswith("It is mended at 44444444 “Sort with a comparator 4”.")) == (False, True)
    document["commits"][1]["status"] = "not measured"
    alarm, text = said(document | {"commits": document["commits"][:4]}, "wrong")[0]
    assert (alarm, "may have begun in the 1 unchecked commit before" in text) == (True, True)


def test_a_defect_that_comes_back_keeps_its_number_and_an_excused_one_raises_no_alarm(history):
    document = history("x")
    a, b, c, d = (commit["commit"] for commit in document["commits"][:4])
    facts = {"outcome": "wrong", "detail": "no", "input": "[]", "finding": None, "excused": False}
    document["defects"] = [
        facts | {"law": "dtype", "introduced": None, "mended": None, "commits": [a, d], "excused": True},
        facts | {"law": "order", "introduced": b, "mended": c, "commits": [b]},
        facts | {"law": "order", "introduced": d, "mended": None, "commits": [d]},
    ]
    assert [
        (alarm, text.split(":")[0], text.split(". ")[-1]) for alarm, text in said(document, "wrong")[:3]
    ] == [
        (True, "Defect 2 (order)", "It still stands."),
        (False, "Defect 1 (dtype)", "It still stands, and the baseline excuses it."),
        (False, "Defect 2 (order)", "It is mended at 22222222 “x 2”."),
    ]


def test_a_crash_is_an_alarm_at_the_last_commit_only(history):
    document = history()
    assert not any(alarm for alarm, _ in said(document, "wrong"))
    document["commits"][-1]["status"] = "crashed"
    assert said(document, "wrong")[-1][0]


def test_no_slowdown_is_claimed_only_of_a_finished_run_with_two_commits(history):
    calm = history() | {"regressions": []}
    assert said(calm, "changed") == [
        (False, "No confirmed slowdown of k.py:unique across 8 measured commits.")
    ]
    assert "cut short" in said(calm | {"complete": False}, "changed")[0][1]
    assert "not compared" in said(calm | {"commits": calm["commits"][:1]}, "changed")[0][1]
