"""For each operator, the lines of a reproducer that test one law about the answer.

They see the NumPy input `x`, the outputs by name, and `entries()`, which lists elements or slices as
tuples with "nan" for a NaN. They accept every legal answer, so a reproducer passes once its fault is fixed.
"""

from __future__ import annotations

from uniqbench.impls.contract import Options

_ZERO_SIGNS = """\
parts = lambda v: (v.real, v.imag) if isinstance(v, complex) else (v,)
zeros = lambda a: {str(p) for v in a.reshape(-1).tolist() for p in parts(v) if p == 0}
assert zeros(values) <= zeros(x) | FILLED, values"""


def _zero_signs(options: Options) -> str:
    return _ZERO_SIGNS.replace(" | FILLED", "" if options.size is None else ' | {"0.0"}')


def unique(law: str, options: Options) -> str:
    if law == "zero-sign":
        return _zero_signs(options)
    key = "entry" if options.equal_nan else '(entry, "nan" in entry and place)'
    cut = "" if options.size is None else "[: len(groups)]"
    setup = f"""\
inputs, groups = entries(x), {{}}
for place, entry in enumerate(inputs):
    groups.setdefault({key}, []).append(place)
got = entries(values){cut}
"""
    return setup + _unique_law(law, options)


def _unique_law(law: str, options: Options) -> str:
    listed = "[inputs[places[0]] for places in groups.values()]"
    if law == "order" and options.maintain_order:
        return f"assert got == {listed}[: len(got)], values"
    if law == "order":
        return (
            'numbers = lambda found: [entry for entry in found if "nan" not in entry]\n'
            "assert numbers(got) == sorted(numbers(set(inputs)))[: len(numbers(got))], values"
        )
    if law == "nan-order":
        return 'assert got == sorted(got, key=lambda e: [(v == "nan", v) for v in e]), values'
    if law in ("counts", "index"):
        each = "len(places)" if law == "counts" else "places[0]"
        wanted = f"Counter((inputs[places[0]], {each}) for places in groups.values())"
        return f"assert Counter(zip(got, {law}.tolist())) <= {wanted}, {law}"
    if law == "inverse":
        return (
            "ranks = inverse.reshape(-1).tolist()\n"
            "assert set(ranks) == set(range(len(groups))), inverse\n"
            "assert all(len({ranks[p] for p in places}) == 1 for places in groups.values()), inverse\n"
            "assert all(got[r] == entry for r, entry in zip(ranks, inputs) if r < len(got)), inverse"
        )
    if law == "total":
        return "assert int(total) == len(groups), total"
    if law == "padding":
        others = [
            name for name, on in (("counts", options.return_counts), ("index", options.return_index)) if on
        ]
        fill = f"entries(np.full(1, {options.fill_value!r}).astype(x.dtype), None)[0][0]".replace(
            "inf)", "np.inf)"
        )
        lines = [
            f"assert all(v == {fill} for entry in entries(values)[len(groups) :] for v in entry), values"
        ]
        return "\n".join(
            lines + [f"assert not any({name}.tolist()[len(groups) :]), {name}" for name in others]
        )
    return f"assert Counter(got) {'==' if options.size is None else '<='} Counter({listed}), values"


def runs(law: str, options: Options) -> str:
    if law == "zero-sign":
        return _zero_signs(options)
    setup = """\
inputs = entries(x)
fresh = [i == 0 or "nan" in entry or entry != inputs[i - 1] for i, entry in enumerate(inputs)]
starts = np.flatnonzero(fresh).tolist()
"""
    tests = {
        "inverse": "assert inverse.reshape(-1).tolist() == (np.cumsum(fresh) - 1).tolist(), inverse",
        "counts": "assert counts.tolist() == np.diff([*starts, len(inputs)]).tolist(), counts",
    }
    return setup + tests.get(law, "assert entries(values) == [inputs[start] for start in starts], values")


def frac(law: str, options: Options) -> str:
    return """\
wide = x.astype(np.float64)
got, wanted = np.array(values.tolist()), wide - np.trunc(wide)
assert repr(got.ravel().tolist()) == repr(wanted.ravel().tolist()), (got, wanted)"""
