"""Why a compared case changed in speed, as a sentence and as a table."""

from __future__ import annotations

from collections.abc import Callable

from uniqbench.harness.formats.documents import Cause, ComparedCase

from . import units
from .table import Row, Table

_MAX_SHOWN = 5
_MIN_SHARE = 0.02  # of the largest difference; smaller ones are not shown
_MIN_FAULTS = 10  # a smaller change in a call's page faults is not mentioned


def shown(cell: ComparedCase) -> list[Cause]:
    causes = cell.get("causes", [])[:_MAX_SHOWN]
    return [cause for cause in causes if abs(_growth(cause)) >= _MIN_SHARE * abs(_growth(causes[0]))]


def sentence(cell: ComparedCase, quote: Callable[[str], str] = str) -> str:
    """What changed most in the direction of the verdict. Empty if no causes were asked for."""
    if "causes" not in cell:
        return ""
    if "not_profiled" in cell:
        return f"It could not be profiled: {quote(cell['not_profiled'].rstrip('.'))}."
    if cell["verdict"] not in ("slower", "faster"):
        return "No change was confirmed, so the differences between its profiles may be noise."
    slower = cell["verdict"] == "slower"
    cause = (max if slower else min)(cell["causes"], key=_growth)
    text = f"The largest {'increase' if slower else 'decrease'} is in {quote(cause['name'])}, "
    text += f"from {amount(cause, 'base')} to {amount(cause, 'new')} a call"
    if faults := cell.get("page_faults"):
        fewer, more = sorted(faults.values())
        if more > 1.5 * fewer + _MIN_FAULTS:
            text += f"; page faults went from {faults['base']:,.0f} to {faults['new']:,.0f}"
    return f"{text}."


def table(cell: ComparedCase, subject: str) -> Table:
    """`subject` heads the column of names."""
    rows = [
        Row.of(cause["name"], amount(cause, "base"), amount(cause, "new"), difference(cause))
        for cause in shown(cell)
    ]
    return Table("causes", [subject, "before", "after", "difference"], rows)


def amount(cause: Cause, role: str) -> str:
    """Such as `12 µs`, or with its count on a GPU, `12 µs (3×)`."""
    seconds = cause["base"] if role == "base" else cause["new"]
    count = cause.get("counts", {}).get(role)
    return (units.seconds(seconds) if seconds else "0") + (f" ({count:g}×)" if count else "")


def difference(cause: Cause) -> str:
    return ("+" if _growth(cause) >= 0 else "−") + units.seconds(abs(_growth(cause)))


def _growth(cause: Cause) -> float:
    return cause["new"] - cause["base"]
