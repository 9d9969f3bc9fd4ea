import json
from pathlib import Path

import numpy as np
import pytest

from uniqbench.impls import tuned
from uniqbench.impls.arrays import convert
from uniqbench.impls.contract import Options


@pytest.mark.parametrize("dim", [None, 0, -1])
def test_it_reports_the_array_and_the_strategy(uniqbench, device, dim):
    status, out, err = uniqbench(
        f"inspect pairs.npy --device {device} --json -", *(["--dim", dim] * (dim is not None))
    )
    facts, x = json.loads(out), np.load("pairs.npy")
    count = np.unique(x, axis=dim).shape[dim or 0]
    assert (status, facts["shape"], facts["dtype"], facts["unique"]) == (0, [300, 2], "int64", count)
    options = Options(return_inverse=True, return_counts=True, dim=dim)
    assert facts["strategy"] == tuned.strategy(convert(x, "torch", device), options)
    assert f"unique    {count} of " in err


def test_the_options_for_text_reach_the_reader(uniqbench):
    Path("t.dat").write_text("3\n0::5::6\n1::5::6\n2::5::7\n")
    options = "--separator :: --skip-rows 1 --row-labels 1 --no-header"
    facts = json.loads(uniqbench(f"inspect t.dat {options} --dim 0 --device cpu --json -")[1])
    assert (facts["shape"], facts["unique"]) == ([3, 2], 2)


def test_bench_times_the_columns_that_were_picked(uniqbench):
    Path("t.csv").write_text("Export\nname;id\nx;5\ny;5\nz;6\n")
    status, out, _ = uniqbench(
        "bench --input t.csv --column id --impl numpy --device cpu --budget 0.01 --json b"
    )
    (case,) = json.loads(Path("b").read_text())["cases"]
    assert (status, case["shape"], case["cells"]["numpy"]["length_out"]) == (0, [3], 2)
    assert out.splitlines()[-2].startswith("Fastest correct for t.csv[id], ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect absent.csv", "absent.csv: No such file"),
        ("inspect pairs.npy --dim 2", "pairs.npy: dim 2 is out of range"),
        ("inspect pairs.npy --column 2", "pairs.npy: has no column '2'"),
        ("inspect pairs.npy --json pairs.npy", "is the input"),
        ("inspect pairs.npy --encoding nope", "unknown encoding"),
        ("inspect pairs.npy --skip-rows 1", "--skip-rows does not apply"),
        ("inspect pairs.npy --row-labels -1", "cannot be negative"),
        ("inspect pairs.npy --separator tab", "--separator takes"),
        ("run --input pairs.npy --key a", "pairs.npy: --key does not apply"),
        ("bench --column a", "need --input"),
    ],
)
def test_bad_usage_exits_2_with_one_line(uniqbench, arguments, cause):
    status, out, err = uniqbench(arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_a_full_disk_is_named_with_the_file(uniqbench, monkeypatch):
    def short_write(*_):
        raise OSError("4096 requested and 0 written")

    monkeypatch.setattr("numpy.save", short_write)
    status, _, err = uniqbench("bench --impl numpy --input pairs.npy")
    assert (status, "pairs.npy: cannot write its working copy: the disk is full" in err) == (2, True)
