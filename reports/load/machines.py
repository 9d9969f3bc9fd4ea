"""How a machine is named, and which results may share a table."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from uniqbench.harness.machine import LIBRARIES, model_name, slug
from uniqbench.impls.registry import STOCK

METHOD = "timing method"
"""Counts among a setup's versions, so that times from different methods are never pooled."""


def title(hardware: Mapping[str, Any], threads: int | None = None) -> str:
    """Such as `H100 80GB HBM3, Intel Xeon Platinum 8480+ (AVX-512), 4 of 16 threads`."""
    gpu, cpu = (model_name(hardware.get(part) or "") for part in ("gpu", "cpu"))
    isa = f" ({hardware['isa']})" if hardware.get("isa") else ""
    used = "" if threads in (None, hardware["threads"]) else f"{threads} of "
    return ", ".join(filter(None, (gpu, cpu + isa, f"{used}{hardware['threads']} threads")))


def anchor(kind: str, *keys: Any) -> str:
    """An id for an element of the page, the same for the same keys."""
    return f"{kind}-{hashlib.sha256(ascii(list(map(str, keys))).encode()).hexdigest()[:10]}"


@dataclass(frozen=True)
class Setup:
    """A machine with one set of library versions. Results from different setups are never pooled."""

    machine: str
    versions: tuple[tuple[str, str], ...]
    hardware: Mapping[str, Any] = field(compare=False)

    @classmethod
    def of(cls, hardware: Mapping[str, Any], versions: Mapping[str, Any], name: str | None = None) -> Setup:
        """`name` is what the user called the machine, if anything."""
        machine = title(hardware) if name in (None, slug(hardware)) else f"{name}: {title(hardware)}"
        software = {**versions, "driver": hardware.get("driver")}
        facts = {**hardware, "system": str(hardware["system"]), "memory_bytes": int(hardware["memory_bytes"])}
        return cls(machine, tuple(sorted((str(k), str(v)) for k, v in software.items() if v)), facts)

    @property
    def caveat(self) -> str:
        if (METHOD, "1") in self.versions:
            return "timed on one repeated input, which flatters code that learns it"
        return ""

    def processor(self, device: str) -> tuple[str, str]:
        """The processor that `device` stands for and, for a GPU, its host."""
        gpu = model_name(self.hardware.get("gpu") or "")
        cpu = self.machine.replace(f"{gpu}, ", "", 1) if gpu else self.machine
        if device == "cpu":
            return f"CPU: {cpu}", ""
        return f"GPU: {gpu or device}", f"in a host with {cpu}"

    def anchor(self, kind: str, key: Any) -> str:
        return anchor(kind, self.machine, self.versions, key)

    def agrees(self, other: Setup) -> bool:
        """Whether they differ at most in a library or a timing method that only one of them has."""
        own = dict(self.versions)
        theirs = dict(other.versions)
        optional = (own.keys() ^ theirs.keys()) & {*LIBRARIES, METHOD}
        return self.machine == other.machine and all(
            own.get(name) == theirs.get(name) for name in (own | theirs).keys() - optional
        )

    def details(self, other: Setup) -> bool:
        """Whether `other` is this setup, recorded with fewer libraries or shorter versions, as asv does."""
        own = dict(self.versions)
        return self.machine == other.machine and all(
            f"{own.get(name)}.".startswith(f"{version}.") for name, version in other.versions
        )

    def software(self, among: Iterable[Setup] | None = None) -> str:
        """The versions as text. With `among`, only the stock libraries and what differs from those setups."""
        neighbours = [dict(other.versions) for other in among or () if other.machine == self.machine]
        return ", ".join(
            f"{name} {version}"
            for name, version in self.versions
            if among is None or name in STOCK or any(other.get(name) != version for other in neighbours)
        )


def pooled(setups: Iterable[Setup]) -> dict[Setup, Setup]:
    """Groups the setups that agree, and maps each to one setup that lists all of its group's versions."""
    pools: list[Setup] = []
    places = {}
    for setup in dict.fromkeys(setups):
        place = next((n for n, pool in enumerate(pools) if pool.agrees(setup)), len(pools))
        places[setup] = place
        if place == len(pools):
            pools.append(setup)
        pools[place] = replace(
            pools[place], versions=tuple(sorted({*pools[place].versions, *setup.versions}))
        )
    return {setup: pools[place] for setup, place in places.items()}
