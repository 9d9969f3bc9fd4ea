import sys

import pytest
import scaled_down

from uniqbench import cli
from uniqbench.benchmarks.timing import limits


@pytest.fixture
def uniqbench(capsys, monkeypatch):
    """Runs a command scaled down, and returns its exit status and what it printed."""
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(limits, "PAIR_ROUNDS", {"cpu": 3})

    def run(line):
        monkeypatch.setattr(sys, "argv", ["uniqbench", *scaled_down.arguments(line)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, "".join(capsys.readouterr())

    return run
