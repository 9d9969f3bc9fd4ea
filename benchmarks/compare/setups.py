"""Random set-ups for the calibration: the same code, with other paths and another environment."""

from __future__ import annotations

import contextlib
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from uniqbench.harness import git

_KERNELS = {
    "numpy": """import numpy as np

def unique(ar, return_index=False, return_inverse=False, return_counts=False, axis=None):
    return np.unique(ar, return_index, return_inverse, return_counts, axis)
""",
    "torch": """import torch

def unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None):
    return torch.unique(input, sorted, return_inverse, return_counts, dim)
""",
}
_GIT_SETTINGS = ("user.name=calibration", "user.email=none@example.invalid", "core.hooksPath=/dev/null")


class SetUp(NamedTuple):
    base: str
    new: str
    """Two SPECs of the same code."""
    environment: dict[str, str]
    """Variables that nothing reads."""


@contextlib.contextmanager
def random_set_up(spec: str | None, style: str) -> Iterator[SetUp]:
    """`spec` on both sides. Without one, a kernel in a new repository against its own commit.

    That repository is the working directory until the block ends.
    """
    environment = {f"PADDING_{n}": "x" * random.randrange(200) for n in range(random.randrange(60))}
    if spec:
        yield SetUp(spec, spec, environment)
        return
    with tempfile.TemporaryDirectory(prefix="uniqbench-") as scratch:
        repository = Path(scratch, "r" * random.randint(1, 150))
        kernel = "k" * random.randint(1, 40) + ".py"
        _commit(repository, kernel, _KERNELS[style])
        base, new = random.sample([f"{kernel}:unique", f"{kernel}:unique@HEAD"], 2)
        with contextlib.chdir(repository):
            yield SetUp(base, new, environment)


def _commit(repository: Path, name: str, source: str) -> None:
    repository.mkdir()
    (repository / name).write_text(source)
    settings = [word for setting in _GIT_SETTINGS for word in ("-c", setting)]
    git.output(repository, "init")
    git.output(repository, "add", name)
    git.output(repository, *settings, "commit", "--no-gpg-sign", "--message", "Add the kernel")
