from rich.console import Console

from uniqbench.reports.summaries import history as history_summary
from uniqbench.reports.summaries import timings


def test_a_history_closes_on_its_conclusions_without_obeying_a_subject(history, capsys):
    history_summary.show(history("[red]\x1b[2J"))
    out = capsys.readouterr().out
    assert "labels became 1.50× slower" in out
    assert ("[red]" in out, "\x1b[2J" in out) == (True, False)


def test_a_recording_is_ranked_by_call_site(recorded, capsys):
    timings.show(recorded, Console())
    rows = [
        " ".join(line.split())
        for line in capsys.readouterr().out.splitlines()
        if ".py:" in line and "made" not in line
    ]
    assert rows == ["b.py:2 tuned 110 500 ms 33% 100 ms 400 ms", "a.py:1 tuned 1 1 s 67% 900 ms 100 ms"]
