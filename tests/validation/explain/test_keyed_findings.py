"""What a finding says about a call with several inputs, and about its circumstances."""

import numpy as np
import pytest

from uniqbench.harness.candidates import resolve
from uniqbench.harness.process.child import Child
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.impls.contract import Options, ReduceOptions
from uniqbench.validation import operators, text
from uniqbench.validation.cases import palettes, patterns
from uniqbench.validation.cases.inputs import Drawn, Literal
from uniqbench.validation.cases.model import Case
from uniqbench.validation.execute import worker
from uniqbench.validation.execute.pool import PRELOAD
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.explain import display
from uniqbench.validation.explain.findings import explain
from uniqbench.validation.operators.reduce_by_key.values import drawn_values
from uniqbench.validation.operators.unique_segments.cases import drawn_offsets
from uniqbench.validation.settings import Filters, Settings, Target
from uniqbench.validation.verdict import Failure

KERNELS = """
    import numpy as np

    def right(keys, values, reduce="sum"):
        unique_keys, inverse, counts = np.unique(keys, False, True, True, equal_nan=False)
        rows = values[inverse.argsort(kind="stable")]
        ufunc = {"min": np.minimum, "max": np.maximum}.get(reduce, np.add)
        reduced = ufunc.reduceat(rows, counts.cumsum() - counts)
        return unique_keys, (reduced.T / counts).T.astype(values.dtype) if reduce == "mean" else reduced

    def adds_in_int32(keys, values, reduce="sum"):
        unique_keys, reduced = right(keys, values, reduce)
        return unique_keys, reduced.astype(np.int32).astype(np.int64)

    def rounds_long_inputs(keys, values, reduce="sum"):
        return right(keys, values.astype("f2").astype("f4") if len(keys) > 3000 else values, reduce)

    def drops_late_nans(keys, values, reduce="sum"):
        return right(keys, np.nan_to_num(values) if len(keys) > 3000 else values, reduce)

    def fails_on_one_key(keys, values, reduce="sum"):
        unique_keys, reduced = right(keys, values, reduce)
        return unique_keys, reduced + (len(keys) > 1 and (keys == 3).all())

    seen = {}

    def remembers_a_buffer(keys, values, reduce="sum"):
        return right(seen.setdefault(id(keys), (keys, keys.copy()))[1], values, reduce)

    def keeps_the_last_sum(keys, values, reduce="sum"):
        unique_keys, reduced = right(keys, values, reduce)
        stale, seen["sum"] = seen.get("sum", 0), reduced[0]
        return unique_keys, reduced + np.float32(stale)

    def keeps_the_last_reduction(keys, values, reduce="sum"):
        return right(keys, values, seen.setdefault("reduce", reduce))

    def right_segments(x, offsets):
        parts = [np.unique(part) for part in np.split(x, offsets[1:-1])]
        return np.concatenate(parts), np.cumsum([0, *map(len, parts)])

    def numbers_segments_in_8_bits(x, offsets):
        values, starts = right_segments(x, offsets)
        return values + (np.count_nonzero(np.diff(offsets)) > 256), starts

    def sorts_by_bits(ar):
        values = np.unique(ar)
        return values[values.view("u8").argsort()]

    def never_sorts(ar):
        return ar[np.sort(np.unique(ar, True)[1])]
"""


def drawn_keys(n, k=40):
    return Drawn("int64", (n,), None, palettes.ramp, patterns.uniform, k, None, 0)


def reduction(keys, values, reduce="sum", **fields):
    return Case(keys, ReduceOptions(reduce), "factors", others=(values,), **fields)


@pytest.fixture(scope="module")
def server():
    with ForkServer(PRELOAD) as started:
        yield started


@pytest.fixture
def finding(write_kernel, server, run_scripts):
    """The finding for one failing case. Its reproducer must fail, and pass once the kernel is mended."""

    def find(name, case, previous=None, op="reduce_by_key", mended="module.right"):
        candidate = resolve(write_kernel(KERNELS, name, "keyed_mistakes.py"), None)
        settings = Settings("default", 0, Filters(), 20, False, False)
        with Child(server) as child:
            described = child.call(60, worker.describe, worker.LoadRequest(candidate, op, "numpy"))
            target = Target(candidate, operators.get(op), "cpu", described.implementation)
            sandbox = Sandbox(child, target, settings)
            if previous:
                sandbox.run(previous)
            (found,) = explain(target, settings, [Failure(case, sandbox.run(case), previous)], child)
        script = found["reproducer"]
        assert run_scripts([script, script.replace(f"module.{name}", mended)]) == ["asserts", "passes"], (
            script
        )
        assert script.count("\n") <= 16, script
        return found

    return find


@pytest.mark.slow
def test_an_overflow_names_the_values_dtype(finding):
    values = drawn_values("int32", (300,), 0, "huge", "negative")
    found = finding("adds_in_int32", reduction(drawn_keys(300), values))
    assert "values: int32, shape (" in text.details(found) and "values: int32" in text.gist(found)


@pytest.mark.slow
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_a_rounding_in_a_long_input_has_a_short_reproducer(finding, reduce):
    values = drawn_values("float32", (5000, 3), 0)
    found = finding("rounds_long_inputs", reduction(drawn_keys(5000), values, reduce))
    assert found["input"]["shape"] == [3001] and found["when"] is None


@pytest.mark.slow
def test_a_nan_in_a_long_input_is_shown(finding):
    values = np.arange(4000, dtype="f4")
    values[2000] = np.nan
    found = finding("drops_late_nans", reduction(drawn_keys(4000), Literal.of(values), "max"))
    assert "nan" in found["input"]["text"] and "nan" in text.call(found)


@pytest.mark.slow
def test_a_kernel_without_state_is_not_blamed_on_a_reused_buffer(finding):
    case = reduction(drawn_keys(9, 7), drawn_values("float32", (9,), 0), probe="reuse")
    found = finding("fails_on_one_key", case)
    assert found["when"] is None and "keys = [3, 3]" in found["input"]["text"]


@pytest.mark.thorough
def test_faults_of_state_have_short_reproducers(finding):
    case = reduction(drawn_keys(3, 1), drawn_values("float32", (3,), 0))
    reused = finding("remembers_a_buffer", reduction(case.input, *case.others, probe="reuse"))
    assert reused["when"] == "on a later call with the same buffer"
    assert (
        finding("keeps_the_last_sum", case, previous=case)["when"] == "only on some of many identical calls"
    )
    earlier = reduction(drawn_keys(2), drawn_values("float32", (2,), 1), "max")
    assert finding("keeps_the_last_reduction", case, previous=earlier)["when"] == "after an earlier call"


@pytest.mark.slow
def test_many_segments_are_built_by_an_expression(finding):
    case = Case(drawn_keys(3000), Options(), "factors", others=(drawn_offsets(3000, 500, "random", 0),))
    found = finding("numbers_segments_in_8_bits", case, op="unique_segments", mended="module.right_segments")
    assert "offsets = np.arange(" in found["reproducer"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "advised"), [("sorts_by_bits", False), ("never_sorts", True)])
def test_a_convention_is_advised_only_if_the_kernel_always_follows_it(finding, name, advised):
    case = Case(Literal.of([3, -1], "int64"), Options(), "special")
    found = finding(name, case, op="unique", mended="np.unique")
    assert ("declare the convention unsorted" in found["detail"]) == advised


def test_a_long_array_shows_its_special_values_and_where_an_answer_differs():
    x = np.zeros((50, 2))
    x[20, 1], x[30, 0] = np.nan, -np.inf
    assert display.abbreviate(x).endswith("of shape (50, 2), with [20, 1] = nan, [30, 0] = -inf")
    assert display.output_text(np.arange(99), np.arange(99) % 70).endswith("with [70] = 70")
