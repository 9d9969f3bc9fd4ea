"""Short names for native functions and GPU kernels."""

from __future__ import annotations

import re

_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
_CLONE_SUFFIX = re.compile(r"\.(isra|part|constprop|cold|lto_priv|llvm)\b.*")


def shorten(symbol: str) -> str:
    """A demangled name without its return type, template arguments, parameters or compiler's suffix."""
    name = _CLONE_SUFFIX.sub("", symbol).replace("(anonymous namespace)::", "")
    while _INNERMOST_BRACKETS.search(name):
        name = _INNERMOST_BRACKETS.sub("", name)
    return name.removeprefix("void ").strip() or symbol
