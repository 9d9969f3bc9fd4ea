"""Border cases hold what their names say, and fool kernels that mishandle their cuts, however they cut."""

import functools
import itertools
import json

import ml_dtypes
import numpy as np
import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.contract import ALL_DTYPES, OPERATORS, REAL_DTYPES
from uniqbench.validation import operators
from uniqbench.validation.cases import borders, design, stored
from uniqbench.validation.cases.model import built
from uniqbench.validation.cases.scope import Scope
from uniqbench.validation.laws import keys
from uniqbench.validation.laws.facts import InputFacts
from uniqbench.validation.settings import PROFILES, Target

# Ways to divide n entries among t threads, as the first entry of each thread but the first.
SCHEMES = {
    "floor": lambda n, t: np.arange(1, t) * (n // t),
    "ceiling": lambda n, t: np.arange(1, t) * -(-n // t),
    "floor plus one": lambda n, t: np.arange(1, t) * (n // t + 1),
    "proportional": lambda n, t: np.arange(1, t) * n // t,
    "remainder first": lambda n, t: np.arange(1, t) * (n // t) + np.minimum(np.arange(1, t), n % t),
    "whole cache lines": lambda n, t: np.arange(1, t) * (-(-n // (16 * t)) * 16),
}
THREADS = (2, 3, 4, 6, 8, 12, 16, 32)
TILES = (32, 256, 1000, 1024, 4096, 10_000, 32_768)
LARGE = 2**15


def target_and_scope(op, dtypes):
    support = Support(None, ALL_DTYPES, OPERATORS[op].options)
    implementation = Implementation("any", "", "ours", {"cpu": Backend("numpy", {op: support})})
    target = Target(Candidate("any", "any"), operators.get(op), "cpu", implementation)
    return target, Scope.declared(target, [dtype for dtype in dtypes if dtype in OPERATORS[op].dtypes])


@functools.cache
def border_cases(op="unique", profile="default", dtypes=REAL_DTYPES):
    return list(borders.cases(*target_and_scope(op, dtypes), PROFILES[profile], seed=0))


def border(case):
    return dict(case.levels)["border"]


def breaks(case):
    """The entries that are smaller than the one before them."""
    return np.flatnonzero(np.diff(InputFacts(built(case.input), case.dim).classes) < 0) + 1


def every_way_to_cut():
    for (name, scheme), threads in itertools.product(SCHEMES.items(), THREADS):
        yield f"{name}, {threads} threads", functools.partial(scheme, t=threads)
    for tile in TILES:
        yield f"tiles of {tile}", lambda n, tile=tile: np.arange(tile, n, tile)


@pytest.mark.parametrize("op", operators.built_in())
def test_the_default_profile_reaches_every_border_that_it_counts(op):
    reached = set().union(*map(design.triples, border_cases(op)))
    assert reached == borders.feasible(*target_and_scope(op, REAL_DTYPES))
    assert ("flat", "2^20", "border", "break at n/2") in reached
    assert (("flat", "2^20", "border", "segments end on the cuts") in reached) == (op == "unique_segments")


@pytest.mark.parametrize("mode", ["flat", "dim"])
def test_every_dtype_has_one_break_at_the_middle_of_a_large_input(mode):
    large = [case for case in border_cases() if case.mode == mode and LARGE < case.length < 2 * LARGE]
    broken = [case for case in large if border(case) in ("break at n/2", "two sorted halves")]
    assert {case.input.dtype for case in broken} == set(REAL_DTYPES)
    assert all(breaks(case).tolist() == [case.length // 2] for case in broken)


@pytest.mark.parametrize("mode", ["flat", "dim"])
def test_a_lone_break_falls_on_a_cut_of_every_scheme_even_in_the_commit_profile(mode):
    cases = [case for case in border_cases(profile="commit") if case.mode == mode and "break" in border(case)]
    found = [(case.length, breaks(case)) for case in cases if LARGE < case.length < 2 * LARGE]
    lone = {(n, at[0]) for n, at in found if len(at) == 1}
    missed = [name for name, cuts in every_way_to_cut() if not any(at in cuts(n) for n, at in lone)]
    assert missed == []


@pytest.mark.parametrize("mode", ["flat", "dim"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["NaNs", "both zeros"])
def test_comparing_bytes_across_a_cut_goes_wrong_for_every_scheme(mode, dtype, kind):
    def misjudged(case):
        """The entries whose bytes say otherwise than their values about the entry before."""
        rows = keys.entries(built(case.input), case.dim)
        differ = keys.run_starts(keys.ordered(rows)) | keys.is_nan(rows).any(axis=1)
        return differ != keys.run_starts(keys.bits_of(rows))

    own = [c for c in border_cases("unique_consecutive") if (c.mode, c.input.dtype) == (mode, dtype)]
    for where in ("at the cuts", "everywhere"):
        (case,) = [c for c in own if border(c) == f"{kind} {where}" and LARGE < c.length < 2 * LARGE]
        wrong = misjudged(case)
        missed = {name for name, cuts in every_way_to_cut() if not wrong[cuts(case.length)].any()}
        # Rounding to cache lines moves the cuts of some lengths, which is what the second input is for.
        assert {name for name in missed if where == "everywhere" or "cache lines" not in name} == set()


@pytest.mark.parametrize("mode", ["flat", "dim"])
@pytest.mark.parametrize(
    ("kind", "tag"), [("NaNs", "nan"), ("both zeros", "negative-zero"), ("infinities", "inf")]
)
def test_special_entries_leave_a_sorted_input_sorted(mode, kind, tag):
    own = [c for c in border_cases() if c.mode == mode and border(c) == f"{kind} in sorted order"]
    assert any(case.length > LARGE for case in own)
    for case in own:
        if case.length < 2 * LARGE:
            assert tag in case.tags()
            assert breaks(case).tolist() == []


@pytest.mark.parametrize(("side", "shift"), [("before", -1), ("on", 0), ("after", 1)])
def test_runs_groups_and_segments_end_on_and_beside_the_cuts(side, shift):
    def ends(kind, case):
        x = built(case.input)
        if kind == "segments":
            return built(case.others[0])
        return np.flatnonzero(np.diff(x if kind == "runs" else np.sort(x))) + 1

    cases = [
        c for c in border_cases("unique_segments") if c.input.dtype == "int64" and c.length // 10_000 == 3
    ]
    for kind in ("runs", "groups", "segments"):
        case = next(case for case in cases if border(case) == f"{kind} end {side} the cuts")
        for scheme, threads in itertools.product(("floor", "ceiling", "proportional"), THREADS):
            assert np.isin(SCHEMES[scheme](case.length, threads) + shift, ends(kind, case)).all()


def test_a_border_case_is_stored_and_rebuilt_from_its_source():
    small = [case for case in border_cases("unique", "commit", ALL_DTYPES) if case.length < 5000]
    one_of_each = {(border(case), case.input.dtype[:5]): case for case in small}
    for case in one_of_each.values():
        again = stored.decode(json.loads(json.dumps(stored.encode(case))), OPERATORS["unique"])
        assert again == case
    for case in {border(case): case for case in small}.values():
        scope = {"np": np, "ml_dtypes": ml_dtypes}
        exec(f"from __future__ import annotations\n{case.input.source()}", scope)
        assert scope["x"].tobytes() == built(case.input).tobytes()
