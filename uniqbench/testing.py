"""The validator inside your own tests.

from uniqbench.testing import assert_valid

def test_my_kernel():
    assert_valid("my_kernel.py:unique")
"""

from __future__ import annotations

import os
import sys
import unittest
from collections.abc import Callable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, cast

from .harness import candidates, importer
from .harness.formats.documents import Verdicts
from .impls.loading.signatures import PlainFunction
from .validation import runner, text
from .validation.settings import DEFAULT_TIMEOUT, Choice, Filters, Names, UsageError, split

__all__ = ["assert_valid", "load_function"]


def assert_valid(
    candidate: str | Callable[..., Any],
    *,
    op: str | None = None,
    style: str = "torch",
    conventions: Names = (),
    device: str | None = None,
    profile: str = "default",
    seed: int | None = 0,
    strict: bool = False,
    fail_fast: bool = False,
    dtypes: Names = (),
    skip_dtypes: Names = (),
    modes: Names = (),
    skip_modes: Names = (),
    tags: Names = (),
    skip_tags: Names = (),
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Verdicts:
    """Validate a SPEC or a module-level function, as `uniqbench validate` does, and return the verdicts.

    Raises AssertionError, with each finding and its reproducer, if it fails or nothing could be tried.
    Skips the test if the device or a library is missing. The seed is fixed unless it is None.
    """
    __tracebackhide__ = True
    spec = candidate if isinstance(candidate, str) else _spec_of(candidate)
    spec = candidates.declare(spec, split(conventions))
    folder = None if isinstance(candidate, str) else _shadowed_folder(spec)
    document = runner.validate(
        [candidates.Candidate(spec, spec, packages=folder) if folder else spec],
        devices=[device] if device else None,
        ops=[op] if op else None,
        style=style,
        profile=profile,
        filters=Filters(
            Choice.of(dtypes, skip_dtypes), Choice.of(modes, skip_modes), Choice.of(tags, skip_tags)
        ),
        seed=seed,
        jobs=jobs,
        timeout=timeout,
        strict=strict,
        fail_fast=fail_fast,
    )
    if document["status"] == "pass":
        return document
    unavailable = [row["reason"] for row in document["matrix"] if row["outcome"] == "unavailable"]
    if unavailable and not any(row["cases"] for row in document["matrix"]):
        raise unittest.SkipTest(unavailable[0] or "")
    findings = (f"{text.headline(finding)}\n{text.details(finding)}" for finding in text.failing(document))
    raise AssertionError("\n".join([text.summary(document), *findings, *text.notes(document)]))


def load_function(
    spec: str,
    *,
    folder: str = ".",
    revision: str | None = None,
    build: str | None = None,
    adapter: bool = False,
    op: str | None = None,
    style: str = "torch",
) -> Callable[..., Any]:
    """A SPEC's function at a git revision, built in a temporary copy as `--build` does. Reproducers use it.

    It changes the current folder, and later imports come from that copy, so call it once in a process.
    """
    os.chdir(folder)
    candidate = candidates.resolve(f"{spec}@{revision}" if revision else spec, build, adapter=adapter)
    backend = next(iter(importer.load(candidate, op, style).backends.values()))
    (support,) = backend.operators.values()
    return cast(PlainFunction, support.function).function


def _spec_of(function: Callable[..., Any]) -> str:
    """The SPEC by which a worker process finds the same function."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    names = [name for name, value in vars(module).items() if value is function] if module else []
    if module is None or not names:
        raise UsageError(
            f"{function!r} runs in a worker process, so it must be defined at the top of its module; "
            "or pass a SPEC such as 'my_kernel.py:unique'"
        )
    path = getattr(module, "__file__", None) or ""
    package = sys.modules.get(module.__name__.partition(".")[0])
    importable = not path.endswith(".py") or (package is not None and _is_importable(package))
    return f"{module.__name__ if importable else path}:{names[0]}"


def _shadowed_folder(spec: str) -> str | None:
    """The folder that this process took the SPEC's package from, if the current folder has another copy."""
    name = spec.partition(":")[0].partition(".")[0]
    used = getattr(sys.modules.get(name), "__file__", None)
    local = PathFinder.find_spec(name, [os.getcwd()])
    if not (used and local and local.origin) or os.path.samefile(used, local.origin):
        return None
    return str(Path(used).parents[Path(used).stem == "__init__"])


def _is_importable(package: Any) -> bool:
    """Whether a new process would import it: pytest also loads test files from off the path."""
    name = package.__name__
    finders = [finder for finder in sys.meta_path if not type(finder).__module__.startswith("_pytest")]
    return name != "__main__" and any(finder.find_spec(name, None) for finder in finders)
