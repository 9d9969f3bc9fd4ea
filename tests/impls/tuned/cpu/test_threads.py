"""The kernels use no more threads than the program, its launcher or its container allows."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch

from uniqbench.impls.tuned.cpu.cgroups import cpu_quota
from uniqbench.impls.tuned.cpu.extension import native

CPUS = min(len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1, cpu_quota() or 256, 256)
several_cpus = pytest.mark.skipif(CPUS < 2, reason="this system has one CPU, or no affinity mask")

PRELUDE = """
import os, sys
def count():
    from uniqbench.impls.tuned.cpu.extension import native
    return native.thread_count()
def threads_after_a_call():
    import numpy as np, uniqbench
    uniqbench.unique(np.arange(1 << 20) % 1001, return_inverse=True)
    names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
    return 1 + names.count("uniqbench\\n")
"""


def run_python(code, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=environment | variables, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.fixture
def unset(monkeypatch):
    monkeypatch.delenv("UNIQBENCH_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@several_cpus
@pytest.mark.parametrize(
    ("setting", "expected"),
    [("1", 1), (" 1,4", 1), ("2", 2), ("999", CPUS), ("", CPUS), ("0", CPUS), ("x", CPUS)],
)
def test_omp_num_threads_holds_without_torch(setting, expected, monkeypatch, unset):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "torch")
        assert native.thread_count() == expected


@several_cpus
def test_it_follows_torch_unless_told_otherwise(monkeypatch, unset):
    for torchs, expected in [(1, 1), (2, 2), (999, CPUS)]:
        monkeypatch.setattr(torch, "get_num_threads", lambda count=torchs: count)
        assert native.thread_count() == expected
    monkeypatch.setenv("UNIQBENCH_NUM_THREADS", "7")
    assert native.thread_count() == 7


@several_cpus
def test_affinity_holds_with_torch_too(monkeypatch, unset):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        assert native.thread_count() == 1
    finally:
        os.sched_setaffinity(0, cpus)


@several_cpus
@pytest.mark.parametrize("imports", ["uniqbench, threadpoolctl", "threadpoolctl, uniqbench"])
def test_threadpoolctl_limits_even_the_first_call(imports):
    code = f"""
    import {imports}
    print("numpy" in sys.modules, "torch" in sys.modules)
    with threadpoolctl.threadpool_limits(1):
        print(threads_after_a_call())
    print(threads_after_a_call() > 1)
    pools = threadpoolctl.threadpool_info()
    print([pool["num_threads"] for pool in pools if pool["user_api"] == "uniqbench"])
    """
    assert run_python(code).splitlines() == ["False False", "1", "True", f"[{CPUS}]"]


def test_threadpoolctl_limits_nest_and_leave_no_cap_behind():
    code = """
    import uniqbench
    from threadpoolctl import threadpool_limits
    with threadpool_limits(4):
        with threadpool_limits(2, user_api="uniqbench"):
            print(count())
        print(count())
    os.environ["UNIQBENCH_NUM_THREADS"] = "9"
    print(count())
    """
    assert run_python(code, UNIQBENCH_NUM_THREADS="6").split() == ["2", "4", "9"]


@several_cpus
def test_joblibs_workers_get_their_share():
    code = """
    import joblib
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        print(joblib.Parallel(2)(joblib.delayed(threads_after_a_call)() for _ in range(2)))
    """
    assert run_python(code) == "[1, 1]"


@several_cpus
def test_the_quota_reaches_the_kernels_and_threadpoolctl_stays_unloaded():
    code = """
    from uniqbench.impls.tuned.cpu import cgroups
    cgroups.cpu_quota = lambda: 1
    print(threads_after_a_call(), "threadpoolctl" in sys.modules)
    """
    assert run_python(code) == "1 False"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "root", "files", "expected"),
    [
        pytest.param("0::/", "/", {"v2/cpu.max": "200000 100000"}, 2, id="v2 container"),
        pytest.param("0::/", "/", {"v2/cpu.max": "150000 100000"}, 2, id="rounded up"),
        pytest.param("0::/", "/", {"v2/cpu.max": "1000 100000"}, 1, id="under one CPU"),
        pytest.param("0::/", "/", {"v2/cpu.max": "max 100000"}, None, id="v2 unlimited"),
        pytest.param(
            "0::/pod/a:b/c",
            "/",
            {"v2/pod/cpu.max": "3 1", "v2/pod/a:b/cpu.max": "5 1", "v2/pod/a:b/c/cpu.max": "max 1"},
            3,
            id="an ancestor binds",
        ),
        pytest.param("0::/ours", "/", {"v2/other/cpu.max": "1 1"}, None, id="another cgroup"),
        pytest.param("4:cpu,cpuacct:/docker/a", "/docker/a", v1("v1", 400000), 4, id="v1 container"),
        pytest.param("4:cpu:/job\n3:cpuset:/other\n0::/", "/", v1("v1/job", 300000), 3, id="v1 beside v2"),
        pytest.param("4:cpu:/", "/docker/a", v1("v1", 200000), 2, id="outside the mounted part"),
        pytest.param("4:cpu:/", "/", v1("v1", -1), None, id="v1 unlimited"),
    ],
)
def test_the_quota_is_read_from_the_cgroups(membership, root, files, expected, tmp_path):
    mounts = [
        "22 1 8:1 / /mnt/caf\udce9 rw - ext4 /dev/sda1 rw",
        f"37 36 0:33 {root} {tmp_path}/v1 rw,relatime shared:9 - cgroup cgroup rw,cpu,cpuacct",
        f"46 36 0:42 {root} {tmp_path}/v2 rw,relatime - cgroup2 cgroup2 rw",
    ]
    for name, text in (files | {"cgroup": membership, "mountinfo": "\n".join(mounts)}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(f"{text}\n"))
    assert cpu_quota(tmp_path) == expected


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert cpu_quota(tmp_path) is None
