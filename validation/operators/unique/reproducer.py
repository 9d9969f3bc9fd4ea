"""The lines of a reproducer that test one law of `unique`. `entries()` gives tuples, with "nan" for a NaN."""

from __future__ import annotations

from uniqbench.impls.contract import Options


def assertion(law: str, options: Options) -> str:
    key = "entry" if options.equal_nan else '(entry, "nan" in entry and place)'
    cut = "" if options.size is None else "[: len(groups)]"
    setup = f"""\
inputs, groups = entries(x), {{}}
for place, entry in enumerate(inputs):
    groups.setdefault({key}, []).append(place)
got = entries(values){cut}
"""
    return setup + _test(law, options)


def _test(law: str, options: Options) -> str:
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
    if law == "any-index":
        agrees = " and inverse.reshape(-1).tolist()[place] == n" if options.return_inverse else ""
        return (
            "for n, place in enumerate(places := index.tolist()[: len(got)]):\n"
            f"    assert 0 <= place < len(inputs) and inputs[place] == got[n]{agrees}, index\n"
            "assert len(set(places)) == len(places), index"
        )
    if law == "inverse":
        return (
            "ranks = inverse.reshape(-1).tolist()\n"
            "assert set(ranks) == set(range(len(groups))), inverse\n"
            "assert all(len({ranks[p] for p in places}) == 1 for places in groups.values()), inverse\n"
            "assert all(got[r] == entry for r, entry in zip(ranks, inputs) if r < len(got)), inverse"
        )
    if law == "permutation":
        if options.return_inverse:
            stable = 'np.argsort(inverse.reshape(-1).tolist(), kind="stable")'
            return f"assert order.tolist() == {stable}.tolist(), order"
        return (
            "starts = {places[0]: places for places in groups.values()}\n"
            "listed = [starts[place] for place in order.tolist() if place in starts]\n"
            "assert order.tolist() == [place for places in listed for place in places], order\n"
            "assert [inputs[places[0]] for places in listed][: len(got)] == got, order"
        )
    if law == "total":
        return "assert int(true_count) == len(groups), true_count"
    if law == "padding":
        fill = repr(options.fill_value).replace("inf", "np.inf")
        lines = [
            f"fill = entries(np.array([{fill}]).astype(x.dtype), None)[0][0]",
            "assert all(v == fill for entry in entries(values)[len(groups) :] for v in entry), values",
        ]
        if options.return_counts:
            lines.append("assert not any(counts.tolist()[len(groups) :]), counts")
        if options.return_index:
            lines.append("assert not any(index.tolist()[len(groups) :]), index")
        return "\n".join(lines)
    return f"assert Counter(got) {'==' if options.size is None else '<='} Counter({listed}), values"
