"""How a reproducer gets hold of the function under test, and calls it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from uniqbench.harness import loaded
from uniqbench.impls.capabilities import Implementation
from uniqbench.impls.contract import AnyOptions, Operator, changed
from uniqbench.impls.loading import spec as specs
from uniqbench.impls.loading.signatures import PlainFunction
from uniqbench.impls.loading.sources import import_folders, is_file, package_of

from ..cases.model import Case


class CallSource(NamedTuple):
    setup: str
    expression: str
    outputs: list[str]
    """The outputs that it returns, in order."""


class _Variable(str):
    """A name in the script, as opposed to a string."""


def array_names(operator: Operator, case: Case) -> list[str]:
    """The script's variables for the case's inputs, as arrays of the candidate's library."""
    return ["array", *(f"{name}_array" for name in operator.inputs[1 : len(case.inputs)])]


def call_for(
    implementation: Implementation,
    operator: Operator,
    device: str,
    options: AnyOptions,
    names: Sequence[str] = ("array",),
) -> CallSource:
    """The source that calls the implementation on the script's variables `names`."""
    support = implementation.backends[device].operators[operator.name]
    style = implementation.style
    inputs = list(map(_Variable, names))
    outputs = operator.outputs(options, style)
    if isinstance(support.function, PlainFunction):
        setup, name = import_source(implementation.name)
        expression = _call_source(name, *support.function.arguments(inputs, options))
        outputs = support.function.returns(options)
        if "list" in support.conventions:
            setup += "\nfrom uniqbench.impls.loading.signatures import without_lists"
            dim = getattr(options, "dim", None)
            expression = f"without_lists({expression}, {outputs}, {inputs[0]}, {dim})"
        return CallSource(setup, expression, outputs)
    if (stock := support.stock_call) and changed(options).keys().isdisjoint(stock.adds):
        signature = operator.signature(style)
        passed = changed(options) | {
            o: getattr(options, o) for o in signature.defaults if o in support.options
        }
        keywords = {
            signature.keywords.get(o, o): value for o, value in passed.items() if o not in stock.omits
        }
        return CallSource(stock.setup, _call_source(stock.function, inputs, keywords), outputs)
    module = type(options).__module__
    kind = type(options).__name__
    outputs = operator.outputs(options)
    setup = f"from uniqbench.impls import registry\nfrom {module} import {kind}"
    arguments = f"{operator.name!r}, {device!r}, {inputs[0]}, {_call_source(kind, [], changed(options))}"
    if len(inputs) > 1:
        arguments += f", [{', '.join(inputs[1:])}]"
    result = f"registry.get({implementation.name!r}).call({arguments})"
    present = f"tuple(output for output in {result} if output is not None)"
    return CallSource(setup, f"{result}[0]" if len(outputs) == 1 else present, outputs)


def _call_source(name: str, positional: list[Any], keywords: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, _Variable) else re.sub(r"^(-?)(inf|nan)$", r"\1np.\2", repr(value))

    return f"{name}({', '.join([*map(text, positional), *(f'{k}={text(v)}' for k, v in keywords.items())])})"


def import_source(spec: str) -> tuple[str, str]:
    """The import lines and the function's name. They use absolute paths, so the script runs from anywhere."""
    source, name = specs.split(spec)
    path = Path(source).expanduser().resolve() if is_file(source) else None
    modules = {
        module: file for module, file in loaded.modules().items() if not file.startswith(loaded.HARNESS)
    }
    in_use = [
        folder
        for folder in import_folders(path)
        if any(file.startswith(f"{folder}/{module.partition('.')[0]}") for module, file in modules.items())
    ]
    lines = [f"sys.path.insert(0, {folder!r})" for folder in reversed(in_use)]
    if path:
        source = ".".join([*package_of(path), path.stem]).removesuffix(".__init__")
    if path and (
        source not in loaded.modules() or (not package_of(path) and modules.get(source) != str(path))
    ):
        if str(path.parent) not in in_use:
            lines.append(f"sys.path.append({str(path.parent)!r})")
        lines.append(f"module = SimpleNamespace(**runpy.run_path({str(path)!r}))")
    else:
        lines.append(f"import {source} as module")
    return "\n".join(lines), f"module.{name}"
