import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import uniqbench as package
from uniqbench.benchmarks.timing import session
from uniqbench.benchmarks.timing.cases import select
from uniqbench.harness.candidates import Candidate
from uniqbench.impls import registry

KERNELS = Path(__file__).parents[1] / "benchmarks" / "kernels.py"
BENCH = "bench --budget 0.05 --device cpu"


@pytest.fixture
def without_torch(monkeypatch):
    """Saves the seconds that the fork server takes to import torch, which only measures the bandwidth."""
    monkeypatch.setattr(session, "_TORCH", Candidate("numpy", "numpy"))
    monkeypatch.setattr(session, "_probe_machine", lambda *_: (1, {"cpu": 1e10}))


@pytest.mark.usefixtures("without_torch")
def test_it_ends_with_a_line_of_python_that_works(uniqbench):
    status, out, _ = uniqbench(
        f"{BENCH} --input pairs.npy --dim 0 --impl numpy --impl thrust --json out/b.json"
    )
    *_, sentence, code = out.splitlines()
    assert status == 0
    assert sentence.startswith("Fastest correct for pairs.npy")
    x = np.load("pairs.npy")
    values, inverse, counts = eval(code.strip(), {"uniqbench": package, "x": x})
    assert (np.array_equal(values[inverse], x), counts.sum()) == (True, len(x))
    stored = Path("out/b.json").read_text()
    assert json.loads(stored)["complete"]
    assert str(Path.cwd()) not in stored


def test_a_wrong_answer_exits_1_and_json_has_stdout_to_itself(uniqbench):
    wrong = f"{KERNELS}:drops_one"
    status, out, err = uniqbench(
        f"{BENCH} --workload labels --size 1e3 --outputs all --json - --impl numpy --impl", wrong
    )
    cases = json.loads(out)["cases"]
    assert status == 1
    assert [case["outputs"] for case in cases] == ["values", "inverse", "counts", "both"]
    assert [case["cells"][wrong]["status"] for case in cases] == ["wrong", *["unsupported"] * 3]
    assert "wrong on labels" in err


@pytest.mark.thorough
def test_first_calls_are_timed_in_new_processes(uniqbench):
    status, out, _ = uniqbench(f"{BENCH} --workload seed_flat --impl numpy --first-call --json -")
    cell = json.loads(out)["cases"][0]["cells"]["numpy"]
    assert (status, cell["first_call_cold"] > 0, cell["first_call_cached"] > 0) == (0, True, True)


@pytest.mark.usefixtures("without_torch")
def test_nothing_timed_exits_2_with_the_reason(uniqbench):
    status, out, err = uniqbench(f"{BENCH} --workload frac_f32 --size 10 --impl thrust")
    assert (status, "has no frac" in out, "nothing was timed" in err) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("bench --input absent.npy", "absent.npy: No such file"),
        ("run --input absent.npy", "absent.npy: No such file"),
        ("bench --input pairs.npy --dim 2", "dim 2 is out of range"),
        ("bench --input pairs.npy --op frac", "frac does not take int64"),
        ("bench --input pairs.npy --size 5", "cannot be combined"),
        ("bench --input pairs.npy --json pairs.npy", "is the input"),
        ("bench --json pairs.npy/b.json", "pairs.npy"),
        ("bench --input absent.npy --input pairs.npy --markdown pairs.npy", "is the input"),
        ("bench --json out --markdown ./out", "cannot both be"),
        ("bench --workload shape=3,uniques=4", "allows only 3"),
        ("bench --random 3 --workload labels", "draws its own"),
        ("bench --seed 3", "needs --random"),
        ("bench --threads 100000 --device cpu", "may use only"),
        ("bench --dim 0", "--dim needs --input"),
        ("bench --workload lables", "no workload matches 'lables'"),
        ("bench --workload labels --op frac", "none of these workloads"),
        ("bench --style numpy --impl nope", "no implementation named 'nope'"),
        ("bench --style numpy --impl absent.py:f", "absent.py: no such file"),
        ("report absent", "absent: no such file"),
        ("report .", "no results found"),
    ],
)
@pytest.mark.usefixtures("without_torch")
def test_bad_usage_exits_2_with_one_line(uniqbench, arguments, cause):
    status, out, err = uniqbench(arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("arguments", ["--size 0", "--size 1.5", "--size nan", "--size x", "--budget -1"])
def test_a_bad_number_exits_2(uniqbench, arguments):
    assert uniqbench(f"bench {arguments}")[0] == 2


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
@pytest.mark.thorough
def test_an_interrupted_run_keeps_what_it_finished_and_leaves_no_worker(tmp_path, how, status):
    (tmp_path / "k.py").write_text(
        "import time\ndef f(x):\n    time.sleep(1000 * (len(x) > 10))\n    return x.unique()"
    )
    arguments = f"{BENCH} --workload labels --size 10 --size 20 --outputs values --impl".split()
    command = [
        sys.executable,
        "-m",
        "uniqbench",
        *arguments,
        f"{tmp_path}/k.py:f",
        "--json",
        tmp_path / "b.json",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits "ignore"
    ) as process:
        next(line for line in process.stderr if line.startswith("[2/2]"))
        (worker,) = psutil.Process(process.pid).children()
        process.send_signal(how)
        out, _ = process.communicate()
    document = json.loads((tmp_path / "b.json").read_text())
    assert (process.returncode, document["complete"], len(document["cases"])) == (status, False, 1)
    assert "labels 10" in out
    assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs([worker], timeout=5)[1])


def test_list_names_every_implementation_and_workload(uniqbench):
    status, out, _ = uniqbench("list")
    assert status == 0
    assert all(f"\n{name}: " in out for name in registry.names())
    assert all(f"  {workload.name} " in out for workload in select(["all"]))
