import itertools

import numpy as np
import pytest

from uniqbench.benchmarks.timing import cases, inputs
from uniqbench.benchmarks.timing.variants import Variants
from uniqbench.impls import arrays


@pytest.fixture
def variants(tmp_path):
    def of(workload, size=None, device="cpu"):
        (case,) = cases.of_workloads([workload], [device], [size] if size else [])
        return Variants(case, inputs.Inputs(tmp_path).folder(case))

    return of


@pytest.mark.parametrize("size", [1000, 100_000])
@pytest.mark.parametrize("workload", ["labels", "edges", "sorted", "runs_rows", "half"])
def test_no_two_are_alike_even_in_another_order(variants, workload, size):
    made = [variants(workload, size).on_host(number)[0] for number in (0, *range(16, 16 * 12, 16))]
    assert len({x.tobytes() for x in made}) == len(made)
    assert len({np.sort(x, axis=None).tobytes() for x in made}) > len(made) // 2
    assert {(x.shape, x.dtype) for x in made} == {(made[0].shape, made[0].dtype)}


def test_every_process_gets_the_same(variants):
    one, other = variants("voxels", 500), variants("voxels", 500)
    other.on_host(3)
    assert np.array_equal(one.on_host(7)[0], other.on_host(7)[0])


@pytest.mark.parametrize("number", range(4))
def test_a_workload_keeps_its_nature(variants, number):
    assert (np.diff(variants("sorted", 5000).on_host(number)[0]) >= 0).all()
    assert np.count_nonzero(np.diff(variants("runs_long", 50_000).on_host(number)[0])) < 100
    assert len(np.unique(variants("shape=3x900,uniques=20,dim=1").on_host(number)[0], axis=1).T) == 20
    assert np.ptp(variants("outliers", 5000).on_host(number)[0].astype(float)) > 1e19
    labels, counts = np.unique(variants("labels", 100_000).on_host(number)[0], return_counts=True)
    assert (labels[0], labels[-1]) == (0, 149) and len(labels) >= 149 and counts.max() < 800


def value_set(x, dim=None):
    rows = x.reshape(-1, 1) if dim is None else np.moveaxis(x, dim, 0)
    return {row.tobytes() for row in rows}


@pytest.mark.parametrize(
    ("workload", "dim"),
    [
        ("labels", None),
        ("seed_flat", None),
        ("wild_start", None),
        ("runs_short", None),
        ("segments_huge", None),
        ("shape=2x20000,range=8,dim=1", 1),
        ("shape=7e4,range=40", None),
        ("shape=2e4,dtype=bfloat16,range=1:2", None),
        ("shape=2e4,dtype=complex128,uniques=50", None),
    ],
)
def test_successive_inputs_differ_in_their_values_also_far_from_the_start(variants, workload, dim):
    made = variants(workload, 20_000)
    successive = [made.on_host(number)[0] for number in range(5)]
    sets = [value_set(x, dim) for x in successive]
    assert all(one != following for one, following in itertools.pairwise(sets))
    starts = [value_set(x.take(range(5000), axis=dim), dim) for x in successive]
    assert starts != sets and not made.needs_probes


@pytest.mark.parametrize("workload", ["constant", "shape=2e4,dtype=bool", "shape=2e4,range=5"])
def test_few_uniques_keep_their_distribution_and_get_probes(variants, workload):
    made = variants(workload, 20_000)
    assert np.unique(made.on_host(1)[0], return_counts=True)[1].min() > 3000
    probes = [made.on_host(-number)[0] for number in range(1, 7)]
    assert made.needs_probes and len({frozenset(value_set(x)) for x in probes}) > 1
    assert any(value_set(x[:4096]) != value_set(x) for x in probes)


def of_file(folder, x, op="unique", dim=None):
    inputs.save([x], folder / "file")
    case = cases.BenchCase("file", "input", op, dim, None, "cpu", path=str(folder / "file"))
    return Variants(case, inputs.Inputs(folder).folder(case))


@pytest.mark.parametrize("dim", [None, 0, 1])
@pytest.mark.parametrize("shape", [(300, 40), (35_000, 2), (0, 2), (1, 1)])
@pytest.mark.parametrize("layout", "CF")
def test_a_file_keeps_its_layout_and_nearly_all_of_its_values(tmp_path, shape, dim, layout):
    x = np.asarray(np.random.default_rng(0).random(shape), order=layout)
    made = of_file(tmp_path, x, dim=dim)
    assert np.array_equal(made.on_host(0)[0], x)
    own = value_set(x, dim)
    for y in (made.on_host(1)[0], made.on_host(2)[0]):
        assert y.flags.f_contiguous == x.flags.f_contiguous
        assert (kept := value_set(y, dim)) <= own and len(kept) >= len(own) - 2
    assert made.on_host(-1)[0].shape == shape


def test_a_file_varies_in_its_values_and_is_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv(inputs.CACHE_VARIABLE, str(tmp_path / "cache"))
    made = of_file(tmp_path, np.arange(70_000) % 150)
    sets = [value_set(made.on_host(number)[0]) for number in range(7)]
    assert all(one != following for one, following in itertools.pairwise(sets))
    assert not (tmp_path / "cache").exists()


def test_a_file_for_unique_consecutive_keeps_its_runs(tmp_path):
    made = of_file(tmp_path, np.arange(1000) // 100, "unique_consecutive").on_host(1)[0]
    assert np.count_nonzero(np.diff(made)) <= 10


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize(
    "workload", ["half", "edges", "sorted", "long_rows", "shape=1e5,dtype=bfloat16", "shape=1e5,dtype=bool"]
)
def test_a_gpu_makes_what_the_host_does(variants, workload, library):
    made = variants(workload, 100_000, "cuda")
    assert arrays.to_numpy(made.on_device(5, library)[0]).tobytes() == made.on_host(5)[0].tobytes()
