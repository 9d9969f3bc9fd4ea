"""The default workloads, for kernels that take only some inputs."""

import pytest

from uniqbench.benchmarks.compare.rules import Rules
from uniqbench.benchmarks.timing import cases
from uniqbench.benchmarks.timing.manager import WorkerManager
from uniqbench.benchmarks.timing.settings import TimingSettings
from uniqbench.benchmarks.track import workloads
from uniqbench.benchmarks.track.settings import TrackSettings
from uniqbench.harness import candidates
from uniqbench.validation.settings import Choice, Filters

KERNEL = """
import numpy as np

def unique(ar, {options}axis=None):
    if not ({takes}):
        raise NotImplementedError
    return np.unique(ar, axis=axis)
"""


def usual(op="unique", **choices):
    return cases.of_workloads(cases.default_patterns(op), ["cpu"], **choices)


@pytest.fixture(scope="module")
def manager():
    with WorkerManager() as manager:
        yield manager


@pytest.fixture
def accepted(manager, tmp_path):
    def labels(
        takes="True", options="return_inverse=False, return_counts=False, ", keep_outputs=False, **choices
    ):
        (tmp_path / "kernel.py").write_text(KERNEL.format(takes=takes, options=options))
        spec = f"{tmp_path}/kernel.py:unique"
        varied = workloads.varied(usual(sizes=[1000]), keep_size=True, keep_outputs=keep_outputs)
        choices |= {"rules": Rules(style="numpy"), "default_outputs": not keep_outputs}
        with manager.process(candidates.resolve(spec), TimingSettings(style="numpy")) as process:
            chooser = workloads.WorkloadChooser(
                TrackSettings(spec, varied, **choices), process, manager.inputs
            )
            return [(case.workload, case.outputs) for case in chooser.accepted()]

    return labels


def test_the_set_has_15320_by_2_and_the_values_alone_under_distinct_labels():
    settings = TrackSettings("numpy", workloads.varied(usual(), keep_size=False, keep_outputs=False))
    labels = [settings.label(case) for case in settings.cases]
    assert {"seed_rows", "seed_flat, values", "distinct_i64, values"} <= set(labels)
    assert len(set(labels)) == len(labels) == 8


def test_the_users_size_and_outputs_hold():
    chosen = workloads.varied(usual(sizes=[777], outputs=["counts"]), keep_size=True, keep_outputs=True)
    assert {(case.size, case.outputs) for case in chosen} == {(None, "counts"), (777, "counts")}
    assert len(chosen) == 7


def test_another_operator_keeps_its_own_workloads():
    assert workloads.varied(usual("frac"), keep_size=False, keep_outputs=False) == usual("frac")


def test_refused_inputs_are_left_out(accepted):
    assert accepted("axis == 0") == [("seed_rows", "both"), ("voxels", "both")]
    assert accepted("False") == []


def test_a_kernel_without_an_inverse_is_timed_with_the_outputs_that_it_has(accepted):
    assert accepted("axis == 0", "return_counts=False, ") == [("seed_rows", "counts"), ("voxels", "counts")]
    assert accepted("axis == 0", "") == [("seed_rows", "values"), ("voxels", "values")]
    assert accepted("axis == 0", "", keep_outputs=True) == []


def test_a_kernel_for_one_dtype_gets_inputs_of_that_dtype(accepted):
    assert accepted("ar.dtype == 'uint16' and axis is None", "") == [
        ("shape=15320x2,range=100,dtype=uint16", "values"),
        ("shape=100000,dtype=uint16", "values"),
    ]


def test_the_validators_filters_apply(accepted):
    filters = Filters(dtypes=Choice.of("int64", None), modes=Choice.of("flat", None))
    assert {name for name, _ in accepted(filters=filters)} == {"seed_flat", "ids_hashed", "distinct_i64"}


def test_a_crash_is_not_taken_for_a_refusal(accepted):
    assert ("seed_rows", "both") in accepted("axis is None or 1 / 0")
