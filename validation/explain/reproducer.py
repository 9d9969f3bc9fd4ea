"""Writes a script that shows one failure, using only the candidate and its array library."""

from __future__ import annotations

import re
import textwrap
from typing import NamedTuple

from uniqbench.impls.loading.spec import is_function

from .. import operators
from ..cases.model import Case
from ..execute import sanitizer, subnormals
from ..execute.invocation import Invocation
from ..execute.worker import LoadRequest
from ..verdict import Verdict
from . import full_script, short_script
from .calls import import_source

_IMPORTS = {
    r"\bcontextlib\.": "import contextlib",
    r"\bctypes\.": "import ctypes",
    r"\bfunctools\.": "import functools",
    r"\brunpy\.": "import runpy",
    r"\bsys\.": "import sys",
    r"\bCounter\(": "from collections import Counter",
    r"\bIterator\[": "from collections.abc import Iterator",
    r"\bSimpleNamespace\(": "from types import SimpleNamespace",
    r": Any\b": "from typing import Any",
    r"\bload_function\(": "from uniqbench.testing import load_function",
    r"\bcupy\.": "import cupy",
    r"\bjax\.": "import jax",
    r"\bml_dtypes\.": "import ml_dtypes",
    r"\bnp\.": "import numpy as np",
    r"\btorch\.": "import torch",
    r": Generator\b": "from numpy.random import Generator",
}


class Parent(NamedTuple):
    """The current folder and the interpreter of the process that the user started. A worker's may differ."""

    folder: str
    python: str


def write(request: LoadRequest, device: str, case: Case, verdict: Verdict, parent: Parent) -> str:
    """Runs in the worker, where the candidate's signature is known."""
    invocation = Invocation(request.load(), operators.get(request.op or ""), device, case)
    with subnormals.exact():
        invalid = bool(invocation.definition.rejects(case, request.style))
        body = short_script.write(invocation, verdict, invalid) or full_script.write(invocation, verdict)
    if verdict.law in sanitizer.TOOLS:
        run = " ".join([f"{sanitizer.NO_TORCH_POOL}=1", *sanitizer.command(verdict.law), "python FILE"])
        if invocation.library == "cupy":
            body = f"cupy.cuda.set_allocator(None)\n{body}"
        body = f"# Run it as: {run}\n{body}"
    heading = f"# {invocation.definition.wording(verdict.law)}"
    if request.candidate.export:
        origin, body = _at_revision(request, invocation.implementation.name, parent, body)
        heading += f"\n{textwrap.indent(origin, '# ', lambda _: True)}"
    imports = "\n".join(line for pattern, line in _IMPORTS.items() if re.search(pattern, body))
    return f"{heading}\n{imports}\n{body}\n"


def _at_revision(request: LoadRequest, loaded_spec: str, parent: Parent, body: str) -> tuple[str, str]:
    """Where the code came from, in words, and the script made independent of this run's export."""
    candidate = request.candidate
    commit = None if candidate.dirty else candidate.commit
    facts = {
        "Code": f"{f'commit {commit}' if commit else 'the working tree'} of {candidate.root}",
        "Build command": candidate.build,
        "Adapter": candidate.spec if candidate.adapter else None,
    }
    origin = "\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact)
    if not is_function(candidate.spec) or candidate.python != parent.python:
        origin += f"\nCheck it out and build it first, and run this with {candidate.python}."
        return origin, body.replace(f"{candidate.export}/tree", candidate.root or "")
    options = {
        "folder": parent.folder,
        "revision": commit,
        "build": candidate.build,
        "adapter": candidate.adapter,
        "op": request.op,
        "style": request.style,
    }
    arguments = "".join(f"    {name}={value!r},\n" for name, value in options.items() if value)
    loading = f"kernel = load_function(\n    {candidate.spec!r},\n{arguments})"
    setup, name = import_source(loaded_spec)
    if commit:
        origin += "\nRemove `revision` to try the working tree."
    return origin, body.replace(setup, loading).replace(f"{name}(", "kernel(")
