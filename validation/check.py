"""The exact check of one answer, fast enough to precede a timing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uniqbench.impls import arrays
from uniqbench.impls.contract import AnyOptions, AnyResult, Array
from uniqbench.impls.conventions import ANY_INTEGER, INDEX_OUTPUTS, Conventions, parse
from uniqbench.impls.loading.signatures import Malformed

from . import operators
from .laws import Violation
from .laws.facts import InputFacts
from .operators import Definition


def problem(
    op: str,
    x: np.ndarray,
    options: AnyOptions,
    result: AnyResult,
    others: Sequence[np.ndarray] = (),
    conventions: tuple[str, ...] = (),
) -> str | None:
    """What is wrong with `result` as the answer of `op`, a name or SPEC, to host arrays; None if it is legal.

    The outputs may be in any library and on any device. A sorted answer with an inverse takes linear time.
    `conventions` are those of the implementation's `Support`.
    """
    definition = operators.get(op)
    facts = InputFacts(x, getattr(options, "dim", None), others)
    try:
        check_answer(definition, facts, options, on_host(definition, result, options), parse(conventions))
    except Violation as violation:
        return str(violation)
    return None


def check_answer(
    definition: Definition,
    facts: InputFacts,
    options: AnyOptions,
    answer: AnyResult,
    conventions: Conventions,
    ours: bool = False,
    oracle: bool = False,
) -> None:
    """Raises a Violation unless the answer, on the host, keeps the laws (and, with `oracle`, equals it)."""
    try:
        check_dtypes(definition, (facts.x, *facts.others), options, answer, conventions)
    except Violation:
        # Indices of the wrong integer dtype must not hide that their values are wrong too.
        indices = {
            field: output.dtype.name
            for field in INDEX_OUTPUTS.values()
            if (output := getattr(answer, field, None)) is not None and output.dtype.kind in "iu"
        }
        if not indices.items() <= conventions.dtypes.items():
            lenient = replace(conventions, dtypes={**conventions.dtypes, **indices})
            check_answer(definition, facts, options, answer, lenient, ours, oracle)
        raise
    narrow = {field: getattr(answer, field, None) for field in conventions.dtypes}
    widened = {field: output.astype(np.int64) for field, output in narrow.items() if output is not None}
    options = conventions.implied(options)
    answer = answer._replace(**widened)
    options, answer = definition.check_conventions(facts, options, answer, conventions)
    definition.check(facts, options, answer, ours)
    if oracle and (found := definition.disagreement(facts, options, answer, ours)):
        raise Violation("oracle", found)


def on_host(
    definition: Definition, result: AnyResult, options: AnyOptions, location: tuple[str, str] | None = None
) -> AnyResult:
    """The outputs as NumPy arrays, if they are those asked for. `location` is a library and a device."""
    result_type = definition.operator.result_type
    wanted = definition.operator.outputs(options)
    # By its fields, since another revision of uniqbench has its own classes.
    if not set(wanted) <= set(getattr(result, "_fields", ())):
        found = type(result).__name__
        raise Violation("structure", f"returned a {found} in place of the class {result_type.__name__}")
    if isinstance(result[0], Malformed):
        raise Violation("structure", result[0].problem)
    outputs = {field: getattr(result, field, None) for field in result_type._fields}
    for field, output in outputs.items():
        if output is None and field in wanted:
            raise Violation("structure", f"returned no {definition.label(field)}")
        if output is not None and field not in wanted:
            raise Violation("structure", f"returned the {definition.label(field)} without being asked")
        if output is not None:
            _check_location(definition.label(field), output, location)
    return result_type._make(
        out if out is None else np.asarray(arrays.to_numpy(out)) for out in outputs.values()
    )


def _check_location(name: str, output: Array, location: tuple[str, str] | None) -> None:
    try:
        found = arrays.library_of(output), arrays.device_of(output)
    except TypeError:
        raise Violation("type", f"{name}: got a {type(output).__name__}, not an array") from None
    if found[1] not in ("cpu", "cuda") or location not in (None, found):
        wanted = " on ".join(location or ("an array", "cpu or cuda"))
        raise Violation("type", f"{name}: got a {found[0]} array on {found[1]}, expected {wanted}")
    if found[0] == "torch" and (layout := str(output.layout)) != "torch.strided":
        raise Violation("type", f"{name}: got a {layout} tensor, expected a dense one")


def check_dtypes(
    definition: Definition,
    inputs: Sequence[np.ndarray],
    options: AnyOptions,
    answer: AnyResult,
    conventions: Conventions,
) -> None:
    dtypes = {**definition.dtypes(list(map(arrays.dtype_of, inputs)), options), **conventions.dtypes}
    for field, output in answer._asdict().items():
        if output is None:
            continue
        name = definition.label(field)
        wanted = dtypes[field]
        is_any_integer = wanted == ANY_INTEGER and output.dtype.kind in "iu"
        if arrays.dtype_of(output) != wanted and not is_any_integer:
            raise Violation("dtype", f"{name}: got {output.dtype.name}, expected {wanted}")
        if wanted == "bool" and (byte := output.view(np.uint8).max(initial=0)) > 1:
            # A byte that a bool input already held may have been copied from there.
            input_bytes = [x.view(np.uint8).max(initial=1) for x in inputs if x.dtype == bool]
            if byte > max(input_bytes, default=1):
                raise Violation("dtype", f"{name}: True is stored as the byte {byte}, expected 1")
