"""Runs workers under NVIDIA's compute-sanitizer, and reads its reports."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from uniqbench.harness.process.forkserver import ForkServer

from ..verdict import UNFINISHED, Verdict

PROGRAM = "compute-sanitizer"
TOOLS = {"memcheck": (240, 1_200_000), "racecheck": (80, 140_000)}
"""For each tool, which is also the name of a law: how many cases it gets, and their maximum size."""
NO_TORCH_POOL = "PYTORCH_NO_CUDA_MEMORY_CACHING"
"""A memory pool hides an overrun, since the next bytes belong to the same allocation."""
_PREFIX = "========="
_NAMES_A_KERNEL = re.compile(r"^\s+at |access at ", re.MULTILINE)


def command(tool: str) -> list[str]:
    """Frameworks make CUDA calls that are meant to fail, so API errors are not reported."""
    checks = ["--padding", "512", "--report-api-errors", "no"] if tool == "memcheck" else []
    return [PROGRAM, "--tool", tool, *checks]


class SanitizedServer(ForkServer):
    def __init__(
        self, tool: str, preload: Iterable[str], environment: Mapping[str, str], **rest: Any
    ) -> None:
        self.tool = tool
        brief = ["--print-level", "error", "--print-limit", "1", "--show-backtrace", "device"]
        launcher = [*command(tool), *brief, "--target-processes", "all"]
        super().__init__(preload, launcher=launcher, environment={**environment, NO_TORCH_POOL: "1"}, **rest)

    def report(self, verdict: Verdict) -> Verdict | None:
        """What the sanitizer has found so far, given the `verdict` of the latest call."""
        lines = self._log.tail().splitlines()
        output = "\n".join(line.removeprefix(_PREFIX)[1:300] for line in lines if line.startswith(_PREFIX))
        output = output.replace("COMPUTE-SANITIZER", "", 1).strip()
        headline = " ".join(map(str.strip, output.splitlines()[:2]))
        if _NAMES_A_KERNEL.search(output):
            return Verdict("wrong", self.tool, headline, output=output.partition("\n\n")[0])
        if verdict.law and "Error" in output:  # such as a device that it does not support
            return Verdict(UNFINISHED, detail=f"{PROGRAM} could not run: {headline}")
        return None


def bypass_cupy_pool(_: object) -> None:
    """Runs in the worker."""
    if cupy := sys.modules.get("cupy"):
        cupy.cuda.set_allocator(None)
