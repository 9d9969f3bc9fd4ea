"""A slow kernel is told from a hung one. The clock is a stand-in, so nothing here waits."""

from types import SimpleNamespace

import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.process.child import TimedOut
from uniqbench.impls import registry
from uniqbench.impls.contract import Options
from uniqbench.validation import operators
from uniqbench.validation.cases.inputs import Patched
from uniqbench.validation.cases.model import Case
from uniqbench.validation.execute import probes, sandbox, worker
from uniqbench.validation.settings import Filters, Settings, Target
from uniqbench.validation.verdict import Verdict

NUMPY = Target(Candidate("numpy", "numpy"), operators.get("unique"), "cpu", registry.get("numpy"), "2.4")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(sandbox, "time", clock)
    monkeypatch.setattr(probes, "time", clock)
    return clock


def case(n, probe="once"):
    return Case(Patched("int64", (n,)), Options(), "state", probe=probe)


def sandboxed(child=None):
    return sandbox.Sandbox(child, NUMPY, Settings("quick", 0, Filters(), 20, False, False))


@pytest.mark.parametrize(
    ("seconds", "outcomes"),
    [
        (lambda n: n / 100, ["pass", "unfinished", "unfinished"]),
        (lambda n: 1e9 if n == 4096 else 0.001, ["pass", "timed_out", "pass"]),
    ],
)
def test_a_timeout_is_a_hang_unless_a_smaller_input_is_slow_too(clock, seconds, outcomes):
    def call(timeout, function, request, device, case, explain):
        clock.now += min(timeout, seconds(case.elements))
        if seconds(case.elements) > timeout:
            raise TimedOut("no answer", "")
        return Verdict("pass")

    box = sandboxed(SimpleNamespace(running=True, call=call))
    assert [box.verdict(case(n))[1].outcome for n in (100, 4096, 5000)] == outcomes


@pytest.mark.parametrize("probe", ["repeat", "reuse"])
@pytest.mark.parametrize("seconds", [0.5, 19])
def test_a_probe_of_many_calls_fits_its_time(clock, monkeypatch, probe, seconds):
    call = worker.Invocation.call

    def slow(*arguments):
        clock.now += seconds
        return call(*arguments)

    monkeypatch.setattr(worker.Invocation, "call", slow)
    request = worker.LoadRequest(NUMPY.candidate, "unique", "numpy")
    assert worker.run(request, "cpu", case(30, probe), False).outcome == "pass"
    assert 2 * seconds <= clock.now < sandboxed().time_for(case(30, probe))
