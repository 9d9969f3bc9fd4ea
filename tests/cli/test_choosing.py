"""What the commands time: several files, described and random workloads, threads and revisions."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from uniqbench.harness.machine import usable_threads

pytestmark = pytest.mark.slow

BENCH = "bench --budget 0.01 --device cpu"
KERNEL = """
import os, torch
def unique(x, return_inverse=False, return_counts=False, dim=None):
    return torch.unique(x, True, return_inverse, return_counts, dim)
def fails_on_rows(x, return_inverse=False, return_counts=False, dim=None):
    if dim is not None:
        raise RuntimeError("no rows")
    return unique(x, return_inverse, return_counts)
def notes_threads(x):
    with open("threads.txt", "a") as file:
        print(torch.get_num_threads(), len(os.sched_getaffinity(0)), file=file)
    return torch.unique(x)
"""


@pytest.mark.thorough
def test_files_of_one_name_mix_with_workloads(uniqbench):
    for folder, length in (("a", 5), ("b", 7)):
        Path("data", folder).mkdir(parents=True)
        np.save(f"data/{folder}/x.npy", np.arange(length))
    files = "--input data/a/x.npy --input data/b/x.npy --input pairs.npy --input ./pairs.npy"
    workloads = "--workload shape=9x2,dim=0 --workload labels --size 11"
    status, out, _ = uniqbench(f"{BENCH} numpy {files} {workloads} --json - --markdown t.md")
    timed = [(case["workload"], case["shape"]) for case in json.loads(out)["cases"]]
    assert status == 0
    assert timed == [
        ("a/x.npy", [5]),
        ("b/x.npy", [7]),
        ("pairs.npy", [300, 2]),
        ("shape=9x2,dim=0", [9, 2]),
        ("labels", [11]),
    ]
    assert all(f"| `{name}" in Path("t.md").read_text("utf-8") for name, _ in timed)


@pytest.mark.thorough
def test_random_problems_are_ranked_and_each_can_be_repeated(uniqbench):
    Path("k.py").write_text(KERNEL)
    status, out, _ = uniqbench(
        f"{BENCH} k.py:fails_on_rows --random 8 --seed 3 --size 500 --json r.json --markdown r.md"
    )
    document = json.loads(Path("r.json").read_text())
    rows = [line.split() for line in out.splitlines() if line.startswith("shape=")]
    crashed = ["crashed" in row for row in rows]
    ratios = [float(row[-1].removesuffix("×")) for row in rows if "crashed" not in row]
    assert (status, len(rows), list(document["implementations"])[1:]) == (1, 8, ["torch", "numpy", "cupy"])
    assert any(crashed) and crashed == sorted(crashed, reverse=True)
    assert ratios and ratios == sorted(ratios)
    assert f"geometric mean of {len(ratios)} problems" in out and "--seed 3" in Path("r.md").read_text(
        "utf-8"
    )

    (drawn,) = (case for case in document["cases"] if case["workload"] == rows[-1][0])
    (again,) = json.loads(uniqbench(f"{BENCH} numpy --json - --workload {rows[-1][0]}")[1])["cases"]
    assert [again[key] for key in ("shape", "dtype", "outputs")] == [
        drawn[key] for key in ("shape", "dtype", "outputs")
    ]
    assert again["cells"]["numpy"]["length_out"] == drawn["cells"]["numpy"]["length_out"]


@pytest.mark.skipif(
    usable_threads() < 2 or not hasattr(os, "sched_getaffinity"), reason="needs 2 CPUs and Linux"
)
@pytest.mark.thorough
def test_each_thread_count_binds_the_kernel(uniqbench):
    Path("k.py").write_text(KERNEL)
    before = usable_threads()
    _, out, err = uniqbench(
        f"{BENCH} k.py:notes_threads --workload shape=9,outputs=values --threads 1 --threads 2 --json -"
    )
    assert [case["threads"] for case in json.loads(out)["cases"]] == [1, 2]
    assert [line.split()[1] for line in dict.fromkeys(Path("threads.txt").read_text().splitlines())] == [
        "1",
        "2",
    ]
    assert Path("threads.txt").read_text().startswith("1 1\n")
    assert "1 thread" in err and usable_threads() == before


@pytest.mark.thorough
def test_revisions_are_built_and_the_users_commit_is_stored(uniqbench, commit, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("UNIQBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
    Path("source.txt").write_text(KERNEL)
    Path("k.py").write_text("from built import unique")
    commit(Path.cwd(), "First")
    commit(Path.cwd(), "Second")
    new, old = subprocess.check_output(["git", "rev-list", "HEAD"], text=True).split()
    line = f"{BENCH} k.py:unique k.py:unique@HEAD~ --workload shape=9 --json - --build"
    status, out, err = uniqbench(line, "cp source.txt built.py")
    assert status == 0, err
    document = json.loads(out)
    assert [about["commit"] for about in document["implementations"].values()] == [new, old]
    assert all(list(about["files"]) == ["built.py", "k.py"] for about in document["implementations"].values())
    assert (document["provenance"]["commit"], Path("built.py").exists()) == (new, False)


def test_only_the_recorded_outputs_count_for_a_call_site(uniqbench):
    recorded = next(path.parent for path in (Path(__file__).parents[1] / "releases").rglob("recording.json"))
    cases = json.loads(uniqbench(f"{BENCH} torch --outputs all --json - --input", recorded)[1])["cases"]
    with_site = [case["workload"] for case in cases if "site" in case]
    assert with_site and with_site == list(dict.fromkeys(case["workload"] for case in cases))


@pytest.mark.thorough
def test_the_main_job_on_a_described_workload(uniqbench):
    status, out, err = uniqbench("run numpy --workload shape=50x2,dim=0 --device cpu --out out")
    assert status == 0, err
    assert "shape=50x2,dim=0" in out and "shape=50x2,dim=0" in Path("out/index.html").read_text("utf-8")
