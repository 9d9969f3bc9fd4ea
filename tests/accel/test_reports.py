"""`--profile`, `--verify` and `--record`, in a program and its workers."""

import re

import numpy as np
import pytest

from uniqbench.accel._recording import Recording
from uniqbench.benchmarks.timing import inputs
from uniqbench.cli import _input
from uniqbench.harness.formats import recording as stored

WRONG_KERNEL = """
import atexit, os, sys, numpy as np
from uniqbench.impls.tuned.cpu import like_numpy
like_numpy.try_unique = lambda x, *_, **__: (x[:2], np.ones(2, np.intp))
def work():
    print(np.unique([5, 6, 6], return_counts=True)[1])
"""


def without_times(report):
    return [" ".join(line.split()) for line in re.sub(r"[\d.,]+( [mµ]?s\b|%)", "T", report).splitlines()]


def test_a_profile_names_each_site_its_inputs_and_what_was_not_routed(write, launch, tmp_path):
    write("site-packages/lib/utils.py", "import numpy\ndef classes(y):\n    return numpy.union1d(y, y)")
    write(
        "job.py",
        """
        import atexit, io, sys, numpy as np, lib.utils
        for size in (100, 1, 5000):
            lib.utils.classes(np.arange(size))
        atexit.register(lambda: np.unique(np.ones((50, 3), "f4"), axis=0))
        sys.stderr = io.StringIO()
        """,
    )
    done = launch("--profile", "--record", "calls", "job.py")
    report = "\n".join(without_times(done.stderr))
    assert report.startswith("uniqbench: 4 calls of unique took T, T of the program's T; 3 routed\n")
    assert (
        "T T 3 2 lib/utils.py:3, from job.py:3 (numpy.union1d)\n"
        "(2,) to (10000,) int64\n"
        "not routed, 1 call in T: too small to gain\n"
    ) in report
    assert "T T 1 1 job.py:4 (numpy.unique)\n(50, 3) float32 along axis 0\n" in report
    assert report.endswith("uniqbench bench --input calls")
    sites = [stored.call_in(file).site for file in stored.files_in(tmp_path / "calls")]
    assert (sites, done.stdout) == (["lib/utils.py:3"] * 3 + ["job.py:4"], "")


def test_a_profile_does_not_time_the_imports_of_a_first_call(write, launch):
    write(
        "job.py",
        """
        import sys, time, numpy as np
        time.perf_counter = lambda: 1e12 + len(sys.modules)
        np.unique([1])
        """,
    )
    assert "1 call of unique took 0 µs" in launch("--profile", "job.py").stderr


def test_threads_that_verify_at_once_do_not_shorten_the_programs_time(write, launch):
    write(
        "job.py",
        """
        import itertools, threading, time, numpy as np
        clock, time.perf_counter = time.perf_counter, itertools.count(step=10**6).__next__
        thread = threading.Thread(target=np.unique, args=[np.arange(99)])
        thread.start()
        thread.join()
        time.perf_counter = clock
        """,
    )
    assert re.search(r"of the program's \d", launch("--profile", "--verify", "job.py").stderr)


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("work()", 1),
        ("atexit.register(work); sys.exit(0)", 1),
        ("os.wait() if os.fork() else work()", 1),
        ("work(); sys.exit(3)", 3),
    ],
)
def test_a_difference_fails_the_run_and_the_program_gets_numpys_answer(ending, status, write, launch):
    write("job.py", WRONG_KERNEL + ending)
    done = launch("--verify", "job.py", status=status)
    assert done.stdout == "[1 2]\n"
    assert "1 call on (3,) int64: counts: other contents than numpy gives" in done.stderr
    assert done.stderr.count("verified 1 call: 1 differed") == 1


WORKERS = """
import concurrent.futures, multiprocessing, joblib, numpy as np

class Answer(int):
    pass

def work(size):
    return Answer(len(np.unique(np.arange(size))))

def start_another(size):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, size).result()

if __name__ == "__main__":
    for method in ("fork", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:  # which kills its worker
            print(pool.apply(work, [100]))
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(start_another, 200).result())
    print(*joblib.Parallel(2)([joblib.delayed(work)(300)]))
"""


@pytest.mark.slow
def test_workers_are_routed_profiled_verified_and_recorded(write, launch, tmp_path):
    write("job.py", WORKERS)
    done = launch("--profile", "--verify", "--record", "calls", "job.py")
    assert done.stdout.split() == ["100", "100", "200", "300"]
    assert "T T 4 4 job.py:7 (numpy.unique)" in without_times(done.stderr)
    assert "Workers made 4 calls" in done.stderr
    assert "verified 4 calls: no difference" in done.stderr
    assert len(stored.files_in(tmp_path / "calls")) == 4


def test_a_worker_that_cannot_import_uniqbench_still_runs(write, launch):
    write(
        "job.py",
        """
        import multiprocessing, sys
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(abs, [-1]))
        else:
            sys.modules["uniqbench"] = None
        """,
    )
    assert launch("job.py").stdout == "1\n"


@pytest.mark.slow
def test_torchs_calls_are_verified_and_declined_with_a_reason(write, launch):
    write(
        "job.py",
        """
        import torch
        def collate(batch):
            return torch.tensor(batch).unique(return_counts=True)
        print(len(list(torch.utils.data.DataLoader([1, 1, 2, 3], 2, collate_fn=collate, num_workers=1))))
        torch.ones(3, requires_grad=True).unique_consecutive()
        """,
    )
    report = without_times(launch("--profile", "--verify", "job.py").stderr)
    assert {"T T 2 2 job.py:3 (torch.unique)", "not routed, 1 call in T: tracked by autograd"} <= set(report)
    assert report[-1].startswith("uniqbench: verified 2 calls: no difference")


@pytest.mark.parametrize(
    ("x", "axis"),
    [
        (np.arange(6, dtype=">i4").reshape(2, 3).T, -1),
        (np.array([1j, 2]), 0),
        (np.array(True), None),
        (np.array([["b", "añ😀"]]), None),
        (np.array(["2020-01-02", "1999-12-31"], "M8[D]"), None),
    ],
    ids=["strided", "complex", "scalar", "strings", "dates"],
)
def test_bench_gets_the_recorded_input(x, axis, tmp_path):
    with Recording(tmp_path, ("numpy",)):
        np.unique(x, return_counts=True, axis=axis)
    given = ([tmp_path], _input.ReadOptions(), None, "unique", ["cpu"], ["both"], True, ["outputs"])
    with _input.cases_of(*given) as (case,):
        (replayed,) = inputs.load(tmp_path / case.path)
        assert (replayed.dtype.name, replayed.ravel().tolist()) == (x.dtype.name, x.ravel().tolist())
    assert (case.library, case.dim, case.outputs) == ("numpy", axis, "counts")


def test_dtypes_that_bench_cannot_time_are_counted(tmp_path):
    with Recording(tmp_path, ("numpy",)) as recording:
        for x in (
            np.array([b"a"]),
            np.array(["a"], object),
            np.array(["NaT"], "M8[s]"),
            np.zeros(2, "i4,f4"),
        ):
            np.unique(x)
    assert recording.files == []
    assert stored.gaps(tmp_path) == ["calls left out: 4 of a dtype that bench cannot time"]


def test_a_call_that_interrupts_the_recorder_is_recorded(tmp_path):
    """As one from a signal handler may."""
    with Recording(tmp_path, ("numpy",)) as recording, recording._tally.locked():
        np.unique([1])
    assert len(recording.files) == 1


def test_a_program_that_closes_every_file_is_still_recorded(write, launch):
    write("job.py", "import os, numpy\nos.closerange(3, 256)\nnumpy.unique([1])")
    assert "recorded 1 of the calls" in launch("--record", "calls", "job.py").stderr


def test_small_calls_do_not_crowd_out_a_sites_large_ones(tmp_path):
    with Recording(tmp_path, ("numpy",), max_per_site=1, by_magnitude=True) as recording:
        for size in (2, 3, 4, 5000):
            np.unique(np.arange(size))
    assert [stored.about(file)["calls"] for file in recording.files] == [3, 1]
