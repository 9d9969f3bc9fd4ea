import functools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.validation import runner
from uniqbench.validation.cases import plan
from uniqbench.validation.execute.pool import PRELOAD

KERNELS = Path(__file__).with_name("kernels")

# One import of torch serves every script, and a fork keeps each one's crash or hang to itself.
_SCRIPT_SERVER = """
import json, os, signal, sys, torch
for line in sys.stdin:
    script, seconds = json.loads(line)
    if (pid := os.fork()) == 0:
        signal.alarm(seconds)
        os.dup2(2, 1)
        try:
            exec(script, {"__name__": "__main__"})
        except BaseException as error:
            os._exit(1 if isinstance(error, AssertionError) else 2)
        os._exit(42)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""
_ENDINGS = {42: "passes", 1: "asserts", 2: "raises"}


@pytest.fixture(scope="session")
def kernels():
    return KERNELS


@pytest.fixture(scope="session")
def run_scripts():
    """How each script ends: `passes`, `asserts`, `raises` or `dies`."""
    command = [sys.executable, "-c", _SCRIPT_SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def run(script, seconds):
            print(json.dumps([script, seconds]), file=server.stdin, flush=True)
            return _ENDINGS.get(int(server.stdout.readline()), "dies")

        yield lambda scripts, seconds=60: [run(script, seconds) for script in scripts]


@pytest.fixture(scope="session")
def validate():
    """`runner.validate` on the CPU at seed 0. Its calls share one import of torch, and equal plans."""
    plans, cases_for = {}, plan.cases_for

    def cached_cases_for(target, settings, scope):
        if target.implementation.origin != "user":
            return cases_for(target, settings, scope)
        key = repr((target.definition.spec, target.library, target.support, settings, scope))
        if key not in plans:
            plans[key] = cases_for(target, settings, scope)
        return plans[key]

    def run(*arguments, **keywords):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(plan, "cases_for", cached_cases_for)
            return runner.validate(*arguments, **keywords)

    threads = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
    with ForkServer((*PRELOAD, "torch"), environment=threads) as server:
        yield functools.partial(run, devices=["cpu"], seed=0, jobs=1, server=server)
