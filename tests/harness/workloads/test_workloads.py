import numpy as np
import pytest

from uniqbench.benchmarks.timing import answers, cases, inputs
from uniqbench.harness import workloads
from uniqbench.harness.workloads import Workload
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.contract import Result

WORKLOADS = {workload.name: workload for workload in cases.select(["all"])}
N = 6400


def generate(name, size):
    return WORKLOADS[name].generate(size)[0]


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_is_reproducible_and_exists_at_any_size(name):
    first = generate(name, N)
    assert first.flags.c_contiguous
    assert first.tobytes() == generate(name, N).tobytes()
    assert generate(name, 1).size >= 1


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("seed_rows", (15320, 2), "int64"),
        ("seed_rows_f32", (15320, 2), "float32"),
        ("labels", (N,), "int32"),
        ("ids_hashed", (N,), "int64"),
        ("half", (N,), "float16"),
        ("voxels", (N, 3), "int32"),
        ("edges", (2, N), "int64"),
        ("vertices", (N, 3), "float32"),
        ("wide_rows", (N // 16, 64), "int32"),
        ("long_rows", (16, N // 16), "int32"),
        ("photo", (600 * 512, 3), "uint8"),
    ],
)
def test_shape_and_dtype(name, shape, dtype):
    x = generate(name, N)
    assert (x.shape, x.dtype) == (shape, dtype)


def test_the_seed_table_reads_one_array_in_two_ways():
    assert np.array_equal(generate("seed_rows", N), generate("seed_flat", N))


@pytest.mark.parametrize("share", ["1e-3", "0.1", "1"])
def test_the_share_of_uniques_is_exact(share):
    assert len(np.unique(generate(f"share_{share}", 10_000))) == 10_000 * float(share)


def test_adversarial_workloads_are_what_they_claim():
    assert (np.diff(generate("sorted", N)) >= 0).all()
    assert (np.diff(generate("reversed", N)) <= 0).all()
    assert (np.diff(generate("nearly_sorted", N)) < 0).sum() == 1
    assert not (generate("collide_low", N) % 2**36).any()
    assert not (generate("collide_golden", N).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 32).any()
    assert (
        len(set(generate("calm_start", N)[: N // 10])) <= 16 < len(set(generate("wild_start", N)[: N // 10]))
    )


def test_the_alternating_workload_changes_its_number_of_uniques_with_each_draw():
    (workload,) = cases.select(["alternating"])
    assert [len(set(workload.generate(1000, draw)[0])) for draw in range(4)] == [50, 250, 50, 250]


def test_selection_by_name_group_and_pattern():
    chosen = cases.select(["half", "seed", "frac_f[13]*", "half"])
    assert [w.name for w in chosen] == [
        "half",
        "seed_rows",
        "seed_flat",
        "seed_rows_f32",
        "frac_f16",
        "frac_f32",
    ]
    with pytest.raises(workloads.UnknownWorkloadError, match="lables"):
        cases.select(["lables"])


def test_cases_leave_out_what_an_operator_or_a_fixed_input_cannot_vary():
    found = cases.of_workloads(
        ["seed_flat", "frac_f32", "runs_long"], ["cpu"], [20, 10], ["counts"], sorted=False
    )
    assert [(case.workload, case.size, case.options()) for case in found] == [
        ("seed_flat", None, {"return_counts": True, "sorted": False}),
        ("frac_f32", 10, {}),
        ("frac_f32", 20, {}),
        ("runs_long", 10, {"return_counts": True}),
        ("runs_long", 20, {"return_counts": True}),
    ]


def test_an_input_is_generated_once_for_each_version_of_the_code(tmp_path, monkeypatch):
    monkeypatch.setenv(inputs.CACHE_VARIABLE, str(tmp_path / "cache"))
    (case,) = cases.of_workloads(["labels"], ["cpu"], [100])
    made = inputs.Inputs(tmp_path / "first").folder(case)
    assert np.array_equal(inputs.load(made)[0], generate("labels", 100))
    with monkeypatch.context() as patch:
        patch.setattr(Workload, "generate", None)
        assert inputs.Inputs(tmp_path / "second").folder(case) == made
    monkeypatch.setattr(inputs, "_code_digest", lambda op: "edited")
    assert inputs.Inputs(tmp_path / "third").folder(case) != made


def test_only_the_very_bytes_that_passed_go_unchecked(tmp_path, monkeypatch):
    values, counted = cases.of_workloads(["labels"], ["cpu"], [3], ["values", "counts"])
    x, right = np.array([3, 1, 3]), Result(np.array([1, 3]))
    assert answers.problem(values, [x], right, tmp_path, 0) is None
    monkeypatch.setattr(answers.check, "problem", lambda *_: "checked")
    assert answers.problem(values, [x], right, tmp_path, 0) is None
    assert answers.problem(values, [x], right, tmp_path, 1) == "checked"
    for case, answer in [(counted, right), (values, Result(np.array([1, 4])))] * 2:
        assert answers.problem(case, [x], answer, tmp_path, 0) == "checked"


@pytest.mark.parametrize("name", ["strings", "datetimes"])
def test_answers_for_strings_and_dates_are_checked(name, tmp_path):
    (case,), x = cases.of_workloads([name], ["cpu"], [50], ["counts"]), generate(name, 50)
    values, counts = np.unique(x, return_counts=True)
    assert answers.problem(case, [x], Result(values, counts=counts), tmp_path, 0) is None
    coarser = values.astype("U2" if name == "strings" else "M8[h]")
    for wrong in (values[::-1], values[:, None], coarser, coarser.astype(x.dtype)):
        assert answers.problem(case, [x], Result(wrong, counts=counts), tmp_path, 0)
    assert answers.problem(case, [x], Result(values, counts=counts + 1), tmp_path, 0)


@pytest.mark.parametrize("dtype", ["bfloat16", ">i4", "bool", "U3", "M8[s]"])
def test_a_saved_input_keeps_its_values_and_layout(tmp_path, dtype):
    x = np.asfortranarray(np.arange(6).reshape(3, 2)).astype(numpy_dtype(dtype))
    inputs.save([x], tmp_path)
    (loaded,) = inputs.load(tmp_path)
    assert (loaded.tolist(), loaded.dtype.name, loaded.flags.f_contiguous) == (x.tolist(), x.dtype.name, True)
