"""The answer to "what is the fastest right answer for my data?", and the call that was timed to find it."""

from __future__ import annotations

import contextlib
import importlib
from dataclasses import dataclass
from typing import Any

import pandas as pd

import uniqbench
from uniqbench.harness.formats.recording import is_in_library
from uniqbench.impls import registry
from uniqbench.impls.contract import OPERATORS

from . import units
from .load import sites

_MAX_SITES = 3  # the table of call sites lists the rest
_ROUTE = "python -m uniqbench.accel --profile your_script.py"
_ARRAYS = {"torch": "a torch tensor", "numpy": "a NumPy array", "cupy": "a CuPy array", "jax": "a JAX array"}


@dataclass(frozen=True)
class Advice:
    sentence: str
    code: str
    """Empty for an operator or an implementation that is not installed here."""
    row: Any
    """The winner's row in the table of timings."""


def for_inputs(table: pd.DataFrame) -> list[Advice]:
    """The winner at a recording's top call sites, and on each of a user's own files."""
    if table.empty:
        return []
    found = []
    for site in sites.ranked(table).head(_MAX_SITES).itertuples():
        row = table[(table.case == site.case) & (table.impl == site.best)].iloc[0]
        found.append(_for_site(site, row))
    winners = table[(table.group == "input") & (table.site == "") & table.fastest].drop_duplicates("case")
    return found + [Advice(winner(row), _code(row), row) for _, row in winners.iterrows()]


def _for_site(site: Any, row: Any) -> Advice:
    """An edit to the user's own line. A library's line is routed, which only `tuned` can serve."""
    sentence = _site_sentence(site)
    if not is_in_library(site.site):
        is_drop_in = site.current == "numpy" and site.best == registry.DEFAULT
        return Advice(sentence, _code(row, numpy_drop_in=is_drop_in), row)
    if site.best != registry.DEFAULT:
        return Advice(sentence, "", row)
    return Advice(f"{sentence} That line is in a library, so route the program's calls.", _ROUTE, row)


def _site_sentence(site: Any) -> str:
    text = f"{site.site} made {units.plural(site.calls, 'call')}"
    text += f" on {units.device(site.device)}, which take"
    if pd.isna(site.cost):
        return f"{text} {units.seconds(site.best_cost)} with {site.best}."
    text += f" {units.seconds(site.cost)}"
    return text + (
        f"; {site.best} would save {units.seconds(site.saving)}." if site.saving else "; none is faster."
    )


def winner(row: Any) -> str:
    text = f"Fastest correct for {units.case_in_words(row)}: {row.impl}, {units.seconds(row['median'])}"
    if pd.notna(row.baseline) and row.baseline != row.impl:
        text += f", {units.ratio(row.speedup)} as fast as {row.baseline}"
    if pd.notna(row.rival) and row.rival != row.baseline and row.baseline != row.impl:
        text += f", and {units.ratio(row.lead)} as fast as {row.rival}, the fastest rival"
    return text + "."


def _code(row: Any, numpy_drop_in: bool = False) -> str:
    """The call as it was timed, with no conversion or wrapper: on a small input, either would dominate."""
    if row.op not in uniqbench.__all__:
        return ""
    keywords: dict[str, Any] = {} if row.sorted else {"sorted": False}
    keywords |= {f"return_{name}": True for name in ("inverse", "counts") if row.outputs in (name, "both")}
    if pd.notna(row.dim):
        keywords["dim"] = int(row.dim)
    module, _, function = row.impl.partition("@")[0].rpartition(":")
    if module:
        callee = (
            f"runpy.run_path({module!r})[{function!r}]" if module.endswith(".py") else f"{module}.{function}"
        )
        style = "numpy" if module.partition(".")[0] in ("numpy", "cupy") else row["style"]
        library = "cupy" if (style, row.device) == ("numpy", "cuda") else style
        return _call(callee, keywords, style, library, row)
    if numpy_drop_in:
        return _call("uniqbench.numpy.unique", keywords, "numpy", "numpy", row)
    if registry.is_default(row.impl):
        if row.impl != registry.DEFAULT:
            keywords["impl"] = row.impl
        return _call(f"uniqbench.{row.op}", keywords, "torch", "torch", row)
    try:
        implementation = registry.get(row.impl)
        library = implementation.backends[row.device].library
    except (registry.UnknownImplementationError, KeyError):
        return ""
    with contextlib.suppress(ImportError):
        if row.impl in registry.STOCK and hasattr(importlib.import_module(row.impl), row.op):
            if implementation.style == "numpy":
                keywords["equal_nan"] = False
            return _call(f"{row.impl}.{row.op}", keywords, implementation.style, library, row)
    options = ", ".join(f"{name}={value!r}" for name, value in keywords.items())
    options = f"uniqbench.impls.contract.{OPERATORS[row.op].options_type.__name__}({options})"
    arguments = f"{row.op!r}, {row.device!r}, x, {options}"
    if _takes_values(row):
        arguments += ", [values]"
    call = f"uniqbench.impls.registry.get({row.impl!r}).call({arguments}).public()"
    return call + _input_note(library, row.device)


def _call(callee: str, keywords: dict[str, Any], style: str, library: str, row: Any) -> str:
    names = {"dim": "axis"} if style == "numpy" else {}
    arguments = "".join(f", {names.get(name, name)}={value!r}" for name, value in keywords.items())
    inputs = "x, values" if _takes_values(row) else "x"
    return f"{callee}({inputs}{arguments}){_input_note(library, row.device)}"


def _takes_values(row: Any) -> bool:
    """A user's file gives only the keys of `reduce_by_key`."""
    return "values" in OPERATORS[row.op].inputs


def _input_note(library: str, device: str) -> str:
    return f"  # x is {_ARRAYS.get(library, library)}" + (" on the GPU" if device == "cuda" else "")
