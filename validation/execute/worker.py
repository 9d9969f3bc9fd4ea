"""What a worker process is asked to do: load a candidate, and turn one case into a verdict."""

from __future__ import annotations

import contextlib
import inspect
import resource
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from uniqbench.harness import candidates, importer, loaded, machine
from uniqbench.harness.formats.documents import Files
from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.capabilities import Backend, Implementation, Skip, skip_reason
from uniqbench.impls.contract import AnyResult, changed
from uniqbench.impls.loading.signatures import PlainFunction
from uniqbench.impls.loading.spec import is_function
from uniqbench.impls.registry import UnknownImplementationError

from .. import operators
from ..cases.model import Case
from ..explain.display import output_text
from ..laws import Violation
from ..verdict import TRIVIAL, Verdict
from . import streams, subnormals
from .invocation import Invocation
from .probes import ADVISORY, PROBES

_MAX_SHOWN_ELEMENTS = 2**17
_HARNESS_FILES = (str(Path(__file__).parent), inspect.getfile(PlainFunction), inspect.getfile(Implementation))
"""The files between the validator and a candidate, which a traceback leaves out."""
_OUT_OF_MEMORY = ("out of memory", "outofmemory", "can't allocate memory", "bad_alloc", "resource_exhausted")


class LoadRequest(NamedTuple):
    """What a worker loads."""

    candidate: candidates.Candidate
    op: str | None
    """A Definition's spec. None lets a plain function's name choose."""
    style: str

    def load(self) -> Implementation:
        return importer.load(self.candidate, self.op, self.style)


class Description(NamedTuple):
    implementation: Implementation
    """Its capabilities alone, without its functions."""
    skips: dict[tuple[str, str], Skip | None]
    """The devices and operators to report on, each with the reason that it cannot run."""
    version: str | None
    """A stock library's version, under the candidate's interpreter."""
    files: Files
    """The files that importing it loaded. Empty unless devices were asked about."""


def describe(
    request: LoadRequest, devices: Sequence[str] = (), ops: Sequence[str] = ()
) -> Description | UnknownImplementationError:
    """Loads the candidate. Every worker starts with this call."""
    warnings.simplefilter("ignore")
    if request.op:  # before a revision redirects imports, and before any of its cases is unpickled
        operators.get(request.op)
    loaded.watch_reads()
    try:
        found = request.load()
    except UnknownImplementationError as error:
        return error
    backends = {device: _without_functions(backend) for device, backend in found.backends.items()}
    own = {op: None for backend in backends.values() for op in backend.operators}
    asked = ops or ([request.op] if request.op else dict.fromkeys(operators.built_in()) | own)
    names = {op: operators.get(op).name for op in asked}
    if is_function(request.candidate.spec):  # a plain function is one operator
        names = {op: name for op, name in names.items() if name in own}
    skips = {
        (device, op): skip_reason(found, name, device) for device in devices for op, name in names.items()
    }
    functions = {s.function for backend in found.backends.values() for s in backend.operators.values()}
    remarks = [remark for f in functions if isinstance(f, PlainFunction) for remark in f.remarks]
    described = replace(found, backends=backends, summary="; ".join([found.summary, *remarks]))
    version = machine.version_of(found.name) if found.origin == "library" else None
    return Description(described, skips, version, importer.loaded_files(request.candidate) if devices else {})


def _without_functions(backend: Backend) -> Backend:
    absent: Any = None
    operators = {op: replace(s, function=absent, stock_call=None) for op, s in backend.operators.items()}
    return replace(backend, operators=operators)


def has_imported(_: LoadRequest, module: str) -> bool:
    return module in sys.modules


def loaded_files(request: LoadRequest) -> Files | UnknownImplementationError:
    """The files that the candidate has loaded so far, or the error if a library came from elsewhere."""
    try:
        importer.check_libraries(request.candidate)
    except UnknownImplementationError as error:
        return error
    return importer.loaded_files(request.candidate)


def run(request: LoadRequest, device: str, case: Case, explain: bool) -> Verdict:
    """With `explain`, a failure carries the expected and actual outputs."""
    assert request.op
    try:
        numpy_dtype(case.input.dtype)
    except ImportError as error:
        return Verdict("not_run", detail=f"its interpreter lacks {error.name}")
    if case.after is not None:
        run(request, device, case.after, False)
    invocation = Invocation(request.load(), operators.get(request.op), device, case)
    invalid = invocation.definition.rejects(case, request.style)
    probe = _must_raise if invalid else PROBES[case.probe]
    try:
        with _memory_limit(case.probe == "huge" and device == "cpu"):
            probe(invocation)
        return Verdict("pass", detail=TRIVIAL if invalid or not case.elements else "")
    except Violation as violation:
        remark = subnormals.REMARK if subnormals.flushed() and "subnormal" in case.tags() else ""
        verdict = Verdict("wrong", violation.law, violation.detail + remark)
    except BaseException as error:
        verdict = _from_exception(error, invocation)
    if case.probe in ADVISORY and verdict.law and verdict.law != "crash":
        plain = run(request, device, replace(case, probe="once"), explain)
        if plain.law:  # the probe is not to blame
            return plain
        verdict = verdict._replace(outcome="warning")
    return _with_outputs(verdict, invocation, invalid) if explain else verdict


def _must_raise(invocation: Invocation) -> None:
    invocation.stage(valid=False)
    try:
        invocation.call()
    except NotImplementedError:
        raise
    except Exception:
        if invocation.device == "cuda":
            streams.synchronize(invocation.library)
        return
    arguments = "".join(f", {name}={value}" for name, value in changed(invocation.case.options).items())
    raise Violation("must-raise", f"an answer came back for shape {invocation.case.input.shape}{arguments}")


def _from_exception(error: BaseException, invocation: Invocation) -> Verdict:
    message = " ".join(str(error).split())[:300]
    summary = f"{type(error).__name__}: {message}".removesuffix(": ")
    frames = traceback.extract_tb(error.__traceback__)
    candidate_frames = [frame for frame in frames if not frame.filename.startswith(_HARNESS_FILES)] or frames
    trace = "\n".join(
        f"{Path(f.filename).name}:{f.lineno} in {f.name}: {f.line}" for f in candidate_frames[-4:]
    )
    if invocation.device == "cuda":
        try:
            streams.synchronize(invocation.library)
        except Exception:
            return Verdict("crashed", "crash", f"the CUDA context is lost after {summary}", output=trace)
    if not isinstance(error, Exception):
        return Verdict("crashed", "crash", f"it tried to end the process with {error!r}", output=trace)
    if isinstance(error, NotImplementedError):
        return Verdict("unsupported", detail=message or "raises NotImplementedError", output=trace)
    exhausted = isinstance(error, MemoryError) or any(text in summary.lower() for text in _OUT_OF_MEMORY)
    if exhausted and invocation.case.probe == "huge":
        return Verdict("capped", detail="out of memory past 2**31 elements")
    return Verdict("crashed", "exception", summary, output=trace)


@contextlib.contextmanager
def _memory_limit(enabled: bool) -> Iterator[None]:
    """Make allocations fail before the machine runs out."""
    if not enabled or sys.platform != "linux":
        yield
        return
    import psutil

    before = resource.getrlimit(resource.RLIMIT_AS)
    limit = psutil.Process().memory_info().vms + int(0.8 * machine.free_memory())
    resource.setrlimit(resource.RLIMIT_AS, (limit if before[0] < 0 else min(limit, before[0]), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@subnormals.exact()
def _with_outputs(verdict: Verdict, invocation: Invocation, invalid: bool) -> Verdict:
    expected = None
    if not invalid and hasattr(invocation, "facts") and invocation.case.elements <= _MAX_SHOWN_ELEMENTS:
        expected = invocation.definition.oracle(invocation.facts, invocation.options)
    return verdict._replace(
        expected="an error" if invalid else _format_outputs(invocation, expected, invocation.answer),
        actual=_format_outputs(invocation, invocation.answer, expected),
    )


def _format_outputs(invocation: Invocation, answer: AnyResult | None, other: AnyResult | None) -> str:
    if answer is None:
        return ""
    others = {} if other is None else dict(invocation.outputs(other))
    return "\n".join(f"{name} = {output_text(a, others.get(name))}" for name, a in invocation.outputs(answer))
