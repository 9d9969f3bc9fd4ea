"""NumPy's and torch's own tests of `unique`, taken from their installed packages and run on ours."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.lib.tests import test_arraysetops as numpy_tests

import uniqbench

SUITES_SCRIPT = Path(__file__).parents[1] / "tools" / "accel_suites.py"


@pytest.mark.filterwarnings("ignore:the matrix subclass")
class TestNumpysOwn(numpy_tests.TestUnique):
    @pytest.fixture(autouse=True)
    def swap_in_ours(self, monkeypatch):
        """Only the tests' view of NumPy changes, so that we can still hand strings to the real one."""

        class Patched:
            def __getattr__(self, name):
                return getattr(uniqbench.numpy if name in uniqbench.numpy.__all__ else np, name)

        monkeypatch.setattr(numpy_tests, "np", Patched())
        monkeypatch.setattr(numpy_tests, "unique", uniqbench.numpy.unique)

    def test_the_swap_holds(self):
        assert numpy_tests.unique is numpy_tests.np.unique is uniqbench.numpy.unique


def run_numpys_suite(script):
    done = subprocess.run([sys.executable, script, "numpy"], capture_output=True, text=True)
    summary = re.search(r"numpy: (\d+) passed, (\d+) new failures, (\d+) old; ([\d,]+) of", done.stdout)
    assert summary, done.stdout + done.stderr
    return done, *(int(number.replace(",", "")) for number in summary.groups())


@pytest.mark.slow
def test_numpys_set_operations_pass_under_accel():
    done, passed, new, _, routed = run_numpys_suite(SUITES_SCRIPT)
    assert (done.returncode, new) == (0, 0), done.stdout
    assert passed > 100
    assert routed > 300


@pytest.mark.slow
def test_only_a_failure_that_accel_causes_is_new(tmp_path):
    (tmp_path / "test_own.py").write_text(
        "import numpy as np\n"
        "def test_passes(): np.unique([1, 2])\n"
        "def test_always_fails(): assert False\n"
        "def test_fails_if_routed(): np.unique([2, 1])\n"
    )
    (tmp_path / "wrong.py").write_text(
        f"import sys; sys.path.append({str(SUITES_SCRIPT.parent)!r})\n"
        "import accel_suites\n"
        f"accel_suites.SUITES['numpy'] = [{str(tmp_path / 'test_own.py')!r}]\n"
        "accel_suites.like_numpy.try_unique = lambda x, *_, **__: x\n"
        "if __name__ == '__main__': accel_suites.main()\n"
    )
    done, *counts = run_numpys_suite(tmp_path / "wrong.py")
    assert (done.returncode, counts) == (1, [1, 1, 1, 2])
    assert re.search("NEW FAILURE .*test_fails_if_routed", done.stdout)


def check_torchs_samples():
    from torch.testing._internal.common_methods_invocations import op_db

    checked = 0
    for info in (info for info in op_db if info.name in ("unique", "unique_consecutive")):
        for dtype in info.supported_dtypes("cpu"):
            for sample in info.sample_inputs("cpu", dtype):
                ours = getattr(uniqbench, info.name)(sample.input, **sample.kwargs)
                # Any order is legal for sorted=False, and ours is ascending.
                ascending = {"sorted": True} if info.name == "unique" else {}
                theirs = info.op(sample.input, **sample.kwargs | ascending)
                torch.testing.assert_close(ours, theirs, rtol=0, atol=0, msg=f"{info.name}: {sample.kwargs}")
                checked += 1
    return checked


@pytest.mark.thorough
def test_torchs_samples():
    """In a process of its own, since importing torch's test library changes global settings."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 5000


if __name__ == "__main__":
    print(check_torchs_samples())
