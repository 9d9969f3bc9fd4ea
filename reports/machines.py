"""How a machine is named, from the hardware that a result records."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_FILLER = re.compile(r"\((R|TM)\)|\b(CPU|Processor|NVIDIA|\d+-Core)\b|@.*", re.IGNORECASE)


def title(hardware: Mapping[str, Any]) -> str:
    """Such as `H100 80GB HBM3, Intel Xeon Platinum 8480+, 16 threads`."""
    parts = (hardware.get("gpu") or "", hardware["cpu"], f"{hardware['threads']} threads")
    return ", ".join(filter(None, (" ".join(_FILLER.sub("", part).split()) for part in parts)))


def slug(hardware: Mapping[str, Any]) -> str:
    """The title as a folder name."""
    return re.sub(r"[^a-z0-9]+", "-", title(hardware).lower()).strip("-")
