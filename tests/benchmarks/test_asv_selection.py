import itertools
import math
from pathlib import Path

import pytest
from asv import benchmarks, config

from uniqbench.benchmarks.asv_suite import suite
from uniqbench.benchmarks.asv_support import selection

SUITE = [
    {"name": f"suite.{name}.track_time", "params": [[repr(value) for value in axis] for axis in each.params]}
    for name, each in vars(suite).items()
    if hasattr(each, "track_time")
]


@pytest.fixture
def discover(monkeypatch):
    monkeypatch.setattr(benchmarks.Benchmarks, "_disc_benchmarks", lambda *_: SUITE)
    conf = config.Config.load(str(Path(__file__).parents[2] / "asv.conf.json"))
    return lambda regex=None: selection.discover(conf, None, None, None, regex=regex)


def workloads_in(found):
    return {
        case[2].strip("'")
        for name, benchmark in found.items()
        for index, case in enumerate(itertools.product(*benchmark["params"]))
        if index in found.benchmark_selection[name]
    }


def test_a_bare_run_selects_a_few_cases_and_still_describes_the_whole_suite(discover):
    found = discover()
    assert workloads_in(found) == {"seed_rows", "seed_flat", "labels", "ids_hashed"}
    assert list(found._all_benchmarks.values()) == SUITE  # what `asv publish` will look for


def test_bench_selects_from_the_whole_suite(discover):
    assert workloads_in(discover(["voxels"])) >= {"voxels"}
    assert "labels" not in workloads_in(discover(["voxels"]))
    assert list(discover(["."]).values()) == SUITE


def test_tables_leave_out_skipped_cases_but_show_failed_ones():
    params = [["'cpu'", "'cuda'"], ["'fast'", "'absent'", "'broken'"]]
    values = [0.002, math.nan, None, math.nan, math.nan, math.nan]
    benchmark = {"params": params, "param_names": ["device", "impl"], "unit": "seconds"}
    table = selection.format_table([(value, None) for value in values], benchmark, max_width=100)
    assert table[-2].split() == ["cpu", "2.00ms", "failed"]
    assert not any(word in "".join(table) for word in ("n/a", "cuda", "absent"))
    assert list(selection.unroll_result("time", params, values)) == [
        ("time('cpu', 'fast')", 0.002),
        ("time('cpu', 'broken')", None),
    ]
