import json
from pathlib import Path

import pytest

FROZEN = Path(__file__).with_name("format1")


@pytest.fixture
def bench():
    """The frozen bench document, to be edited."""
    return json.loads((FROZEN / "bench.json").read_text())


@pytest.fixture
def save(tmp_path):
    def write(name, document):
        path = tmp_path / "results" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))
        return path

    return write


@pytest.fixture
def save_history(save):
    """Stores a time for each implementation at each commit, as asv would, and returns the folder."""
    template = json.loads(next(FROZEN.glob("asv/*/*-*.json")).read_text())

    def write(times, subject="subject {}", spread=0.01, torch="2.13"):
        axes = [["'unique'"], ["'cpu'"], ["'labels'"], ["'default'"], ["'both'"], list(map(repr, times))]
        for number, values in enumerate(zip(*times.values(), strict=True)):
            quartiles = [[value and value * (1 + sign * spread) for value in values] for sign in (-1, 1)]
            document = template | {
                "commit_hash": f"{number:08d}" * 5,
                "date": 1000 * number,
                "subject": subject.format(number),
                "requirements": {"torch": torch},
                "result_columns": ["result", "params", "version", "stats_q_25", "stats_q_75"],
                "results": {"suite.Workloads.track_time": [values, axes, "1", *quartiles]},
            }
            path = save(f"asv/machine/{number}-{torch}.json", document)
        return path.parents[2]

    return write
