"""A declared convention admits the answers that it describes, and no others."""

from math import nan

import numpy as np
import pytest
import torch

from uniqbench.harness import candidates
from uniqbench.impls.capabilities import skip_reason
from uniqbench.impls.contract import Options, Result
from uniqbench.impls.loading import spec
from uniqbench.impls.registry import UnknownImplementationError
from uniqbench.validation.check import problem

X = np.array([7, nan, 2, 7, nan])
INVERSE, INDEX = {"return_inverse": True}, {"return_index": True}
VALUES, RANKS = np.array([2, 7, nan, nan]), np.array([1, 2, 0, 1, 3])


@pytest.mark.parametrize(
    ("name", "options", "result", "law"),
    [
        ("int32", INVERSE, Result(VALUES, RANKS.astype("i4")), None),
        ("int32", INVERSE, Result(VALUES, RANKS), "dtype"),
        ("counts=int32", INVERSE, Result(VALUES, RANKS.astype("i4")), "dtype"),
        ("inverse=uint32", INVERSE, Result(VALUES, RANKS[::-1].astype("u4")), "inverse"),
        ("any-int", INVERSE, Result(VALUES, RANKS.astype("u1")), None),
        ("any-int", INVERSE, Result(VALUES, RANKS[::-1].astype("i2")), "inverse"),
        ("any-int", INVERSE, Result(VALUES, RANKS.astype("f8")), "dtype"),
        ("unsorted", {}, Result(VALUES[::-1]), None),
        ("unsorted", {}, Result(np.array([7, 7, nan, nan])), "values"),
        ("first-seen", {}, Result(np.array([7, nan, 2, nan])), None),
        ("first-seen", {}, Result(VALUES), "order"),
        ("merged-nans", {}, Result(VALUES[:3]), None),
        ("merged-nans", {}, Result(VALUES), "values"),
        ("any-index", INDEX, Result(VALUES, first=np.array([2, 3, 4, 1])), None),
        ("any-index", INDEX, Result(VALUES, first=np.array([2, 2, 4, 1])), "any-index"),
        ("any-index", INDEX, Result(VALUES, first=np.array([2, -2, 4, 1])), "any-index"),
        ("any-index", INDEX, Result(VALUES, first=np.array([2, 3, 4, 4])), "any-index"),
        ("any-index", INDEX | INVERSE, Result(VALUES, RANKS, first=np.array([2, 3, 4, 1])), "any-index"),
    ],
)
def test_what_each_admits(name, options, result, law):
    found = problem("unique", X, Options(**options), result, conventions=(name,))
    assert (found and found.partition(":")[0]) == law
    assert law or problem("unique", X, Options(**options), result)


@pytest.mark.parametrize(
    ("name", "op", "dim", "declared"),
    [
        ("torch:_unique2", "unique", None, ("aten",)),
        ("torch:ops.aten._unique2.default", "unique", None, ("aten",)),
        ("torch:ops.aten.unique_dim", "unique", 0, ("aten", "dim-only")),
        ("torch:ops.aten.unique_consecutive", "unique_consecutive", 0, ("aten",)),
    ],
)
def test_atens_operators_need_no_wrapper(name, op, dim, declared):
    implementation, x = spec.load(name), torch.tensor([[3, 1], [3, 1], [0, 2]])
    support = implementation.backends["cpu"].operators[op]
    assert (support.conventions, "dim" in support.options) == (declared, dim is not None)
    for options in (Options(dim=dim), Options(return_counts=True, dim=dim)):
        assert problem(op, x.numpy(), options, implementation.call(op, "cpu", x, options)) is None


def test_a_kernel_for_pairs_is_given_only_pairs(write_kernel):
    kernel = write_kernel("def unique(x): ...\nunique.conventions = ['int32']")
    implementation = spec.load(f"{kernel}+width=2")
    assert implementation.backends["cpu"].operators["unique"].conventions == ("width=2", "int32")
    calls = [((9, 2), 0), ((9, 3), 0), ((2, 9), 1), ((9, 2), None), ((9, 2, 1), 0), ((2**30, 2), 0)]
    skips = [skip_reason(implementation, "unique", "cpu", "int64", s, Options(dim=dim)) for s, dim in calls]
    assert [skip is None for skip in skips] == [True] + [False] * 5


@pytest.mark.parametrize(
    ("returned", "x", "options", "law"),
    [
        ("[ar[1:], np.array([1, 2])]", [5, 3, 5], {"return_counts": True}, None),
        ("[3, 5], [1, 2]", [5, 3, 5], {"return_counts": True}, None),
        ("[ar[1:].copy()]", [5, 3, 5], {}, None),
        ("[5]", [5, 5], {}, None),
        ("[ar[0]]", [[5, 3], [5, 3]], {"dim": 0}, None),
        ("[]", np.zeros((0, 2)), {"dim": 0}, None),
        ("[3]", [5, 3, 5], {}, "values"),
        ("[3.5, 5]", [5, 3, 5], {}, "structure"),
    ],
)
def test_a_list_stands_for_a_tuple_or_an_array(write_kernel, returned, x, options, law):
    kernel = write_kernel(
        f"import numpy as np\ndef unique(ar, return_counts=False, axis=None): return {returned}"
    )
    x, options = np.array(x, "int16"), Options(**options)

    def found(name):
        return problem("unique", x, options, spec.load(name, style="numpy").call("unique", "cpu", x, options))

    assert (found(f"{kernel}+list") and found(f"{kernel}+list").partition(":")[0]) == law
    assert found(kernel)


@pytest.mark.parametrize(
    ("declared", "error"), [("ValueError", NotImplementedError), ("TypeError", ValueError)]
)
def test_only_the_declared_error_is_a_refusal(write_kernel, declared, error):
    kernel = write_kernel("def unique(x): raise ValueError('integers only')")
    with pytest.raises(error, match="integers only"):
        spec.load(f"{kernel}+refuses={declared}").call("unique", "cpu", torch.ones(1), Options())


def test_conventions_stand_between_the_function_and_the_revision():
    text = candidates.declare("a+b/k.py:f@HEAD@{1}", ["aten", "width=2", "any-index"])
    assert candidates.parse(text) == ("a+b/k.py:f+aten+width=2+any-index", "HEAD@{1}")
    assert candidates.declare("torch@HEAD", ["aten"]) == "torch@HEAD"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("numpy:unique+sorted", "no convention named 'sorted'; choose from aten"),
        ("numpy:unique+width=0", "no convention named"),
        ("numpy:unique+width=2+width=3", "contradict"),
        ("torch:frac+unsorted", "does not apply to frac"),
    ],
)
def test_a_bad_declaration_says_why(name, cause):
    with pytest.raises(UnknownImplementationError, match=cause):
        spec.load(name)
