import pytest

from uniqbench.impls import registry
from uniqbench.impls.capabilities import Backend, Implementation, Skip, Support, skip_reason
from uniqbench.impls.contract import DEVICES, OPERATORS, Options, Result


def toy(requires=(), **limits):
    support = Support(lambda x, o: Result((x, o.dim)), ["int32"], frozenset({"dim", "sorted"}), **limits)
    return Implementation("toy", "", "user", {"cpu": Backend("numpy", {"unique": support}, requires)})


def test_what_is_left_out_is_not_held_against_it():
    assert skip_reason(toy(max_elements=0, requires_options={"sorted": False}), "unique", "cpu") is None


def test_call_reaches_the_function():
    assert toy().call("unique", "cpu", "x", Options(dim=1)) == Result(("x", 1))


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("unique", "cuda"), "does not run on cuda"),
        (("frac", "cpu"), "has no frac"),
        (("unique", "cpu", "bool"), "does not take bool"),
        (("unique", "cpu", "int32", (3,), Options(size=0, equal_nan=True)), "has no option equal_nan, size"),
    ],
)
def test_unsupported(arguments, reason):
    assert skip_reason(toy(), *arguments) == Skip("unsupported", reason)


def test_required_option():
    impl = toy(requires_options={"sorted": False})
    assert skip_reason(impl, "unique", "cpu", options=Options()) == Skip("unsupported", "needs sorted=False")
    assert skip_reason(impl, "unique", "cpu", options=Options(sorted=False)) is None


def test_a_missing_package_is_unavailable_with_how_to_get_it():
    skip = skip_reason(toy(requires=("absent_package",)), "unique", "cpu")
    assert skip.kind == "unavailable"
    assert "pip install absent_package" in skip.reason


@pytest.mark.parametrize(
    ("shape", "dim", "cause"),
    [
        ((10, 10), 0, None),
        ((101,), None, "100 elements"),
        ((11, 2), None, None),
        ((11, 2), 0, "10 slices"),
        ((2, 11), -1, "10 slices"),
        ((11, 2), 1, None),
        ((11, 2), 5, None),  # the implementation must get to raise its own error
    ],
)
def test_caps(shape, dim, cause):
    skip = skip_reason(
        toy(max_elements=100, max_slices=10), "unique", "cpu", "int32", shape, Options(dim=dim)
    )
    if cause is None:
        assert skip is None
    else:
        assert skip.kind == "capped"
        assert cause in skip.reason


@pytest.mark.parametrize("name", registry.built_in())
def test_registered_declarations_stay_within_the_contract(name):
    impl = registry.get(name)
    assert impl.name == name
    assert impl.backends and set(impl.backends) <= set(DEVICES)
    for backend in impl.backends.values():
        for op, support in backend.operators.items():
            assert set(support.dtypes) <= set(OPERATORS[op].dtypes)
            assert support.options <= OPERATORS[op].options


@pytest.mark.parametrize("name", ["trhust", "thrust-hash", "thrust-"])
def test_an_unknown_name_lists_the_choices(name):
    with pytest.raises(registry.UnknownImplementationError, match=r"choose from .*thrust"):
        registry.get(name)
