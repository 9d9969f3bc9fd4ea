"""Reads the CPU quota that a container or a systemd unit sets through Linux's cgroups, v1 or v2."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """The CPUs that the process may keep busy, rounded up, or None if nothing limits it."""
    quotas = [quota for folder in _cgroup_folders(process) if (quota := _quota_in(folder))]
    return min(quotas, default=None)


def _cgroup_folders(process: Path) -> Iterator[Path]:
    """The folders of the process's CPU cgroup and of its visible ancestors, whose quotas also bind it."""
    paths = {}  # by the type of file system
    for line in _read(process / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            paths["cgroup2"] = PurePosixPath(path)
        elif "cpu" in controllers.split(","):
            paths["cgroup"] = PurePosixPath(path)
    for line in _read(process / "mountinfo").split("\n"):
        mount, _, file_system = line.partition(" - ")
        if (cgroup := paths.get(file_system.partition(" ")[0])) is None:
            continue
        root, mount_point = mount.split(" ")[3:5]
        # A container may have only its own part of the hierarchy mounted.
        inner = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
        yield from (Path(mount_point, each) for each in (inner, *inner.parents))


def _quota_in(folder: Path) -> int | None:
    """v2 has the quota and its period in one file, and v1 in two. No limit is written as "max" or -1."""
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    match " ".join(_read(folder / name) for name in names).split():
        case [quota, period] if quota.isdigit():
            return math.ceil(int(quota) / int(period))
    return None


def _read(path: Path) -> str:
    """Empty if the file is missing or hidden, as on other systems and in sandboxes."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
