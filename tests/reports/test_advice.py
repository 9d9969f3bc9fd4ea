import numpy as np
import pytest
import torch

import uniqbench
from uniqbench.reports import advice
from uniqbench.reports.load import timings


def code_for(bench, impl, style="torch", op="unique"):
    case = bench["cases"][0] | {"group": "input", "outputs": "counts", "dim": 0, "op": op}
    case["cells"] = {impl: case["cells"]["torch"]}
    bench["settings"]["style"] = style
    (item,) = advice.for_inputs(timings.frame(bench | {"cases": [case]}))
    return item.code


@pytest.mark.parametrize(
    ("impl", "call"),
    [
        ("tuned", "uniqbench.unique(x, return_counts=True, dim=0)"),
        ("torch", "torch.unique(x, return_counts=True, dim=0)"),
        ("numpy", "numpy.unique(x, return_counts=True, axis=0, equal_nan=False)"),
        ("thrust", "registry.get('thrust').call("),
    ],
)
def test_advice_is_the_call_that_was_timed_and_runs(bench, impl, call):
    code = code_for(bench, impl)
    assert call in code
    x = (torch.tensor if code.endswith("a torch tensor") else np.array)([[1, 2], [0, 5], [1, 2]])
    assert eval(code, {"x": x, "uniqbench": uniqbench, "torch": torch, "numpy": np})[0].tolist() == [
        [0, 5],
        [1, 2],
    ]


@pytest.mark.parametrize("impl", ["tuned", "torch"])
def test_advice_for_reduce_by_key_passes_values(bench, impl):
    names = {"x": torch.tensor([[1], [0], [1]]), "values": torch.ones(3), "uniqbench": uniqbench}
    assert eval(code_for(bench, impl, op="reduce_by_key"), names)[1].tolist() == [1, 2]


def test_advice_for_a_users_function_and_for_an_unknown_operator(bench):
    assert (
        code_for(bench, "pkg.mod:f", "numpy")
        == "pkg.mod.f(x, return_counts=True, axis=0)  # x is a NumPy array"
    )
    assert code_for(bench, "k.py:f").startswith("runpy.run_path('k.py')['f'](x, return_counts=True, dim=0)")
    assert code_for(bench, "torch", op="isin") == ""


def test_call_sites_are_ranked_by_what_they_would_save(recorded):
    assert [item.sentence for item in advice.for_inputs(timings.frame(recorded))] == [
        "b.py:2 made 110 calls on the CPU, which take 500 ms; tuned would save 400 ms.",
        "a.py:1 made 1 call on the CPU, which take 1 s; tuned would save 100 ms.",
    ]


def test_a_site_is_not_given_to_an_implementation_that_was_wrong_on_one_of_its_inputs(recorded):
    recorded["cases"][2]["cells"]["tuned"] = {"status": "wrong", "reason": "no"}
    assert advice.for_inputs(timings.frame(recorded))[1].sentence.endswith("500 ms; none is faster.")


def test_a_librarys_line_is_to_be_routed_and_the_users_own_edited(recorded):
    for case in recorded["cases"]:
        case |= {"library": "numpy", "site": case["site"].replace("b.py", "sklearn/utils.py")}
        case["cells"]["numpy"] = case["cells"].pop("torch")
    in_library, own = advice.for_inputs(timings.frame(recorded))
    assert in_library.sentence == (
        "sklearn/utils.py:2 made 110 calls on the CPU, which take 500 ms; tuned would save 400 ms. "
        "That line is in a library, so route the program's calls."
    )
    assert in_library.code.startswith("python -m uniqbench.accel ")
    assert own.code.startswith("uniqbench.numpy.unique(x")
