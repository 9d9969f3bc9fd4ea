"""Makes the mutants: one for each place in a kernel's source where a rule matches."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from uniqbench.impls.contract import Function

from . import faults
from .edits import EDITS
from .harmless import HARMLESS

KERNELS = Path(__file__).parent / "kernels"


class Rule(NamedTuple):
    name: str
    pattern: str
    replacement: str


RULES = (
    # Narrowed types. Positions and counts are narrowed to 16 bits, which stands for 32 at a testable size.
    Rule("index in 16 bits", r"np\.intp", "np.uint16"),
    Rule("int64 to int32", r"np\.int64", "np.int32"),
    Rule("uint64 to uint32", r"np\.uint64", "np.uint32"),
    Rule("uint16 to uint8", r"np\.uint16", "np.uint8"),
    Rule("float64 to float32", r"np\.float64", "np.float32"),
    Rule("float32 to bfloat16", r"(?<!half=)np\.float32", "faults.bfloat16"),
    Rule("16-bit accumulator", r"half=np\.float32", "half=values.dtype"),
    # Dropped borders, tails, carries and guards.
    Rule("dropped update", r"^( +)(\S+( \S+)? [-+*|&]= |\S+\.at\().*", r"\1pass"),
    Rule("dropped guard", r"if (?!is_float).*:(?=\n +return None)", "if False:"),
    Rule("dropped wrap-around", r"(?<=1\)) % [A-Z_]+", ""),
    Rule("off by one", r" [-+] 1\b", ""),
    Rule("threshold moved by one", r"([<>]=? [A-Z_]{4,})(?=:\n +return None)", r"\1 + 1"),
    Rule("threshold doubled", r"([<>]=?) ([A-Z_]{4,})\b", r"\1 2 * \2"),
    # Wrong identities.
    Rule("finite identity", r"\bidentity\(", "faults.finite_identity("),
    Rule("max starts from 0", r"\bidentity\(", "faults.zero_identity_for_max("),
    # Dropped handling of NaN and of signed zeros.
    Rule("zeros split", r"\bsort_keys\(", "faults.keys_with_two_zeros("),
    Rule("zeros split", r"\bdiffer\(", "faults.differ_splitting_zeros("),
    Rule("negative zero kept", r" \+ 0\.0", ""),
    Rule("NaNs merged", r"\blone_nans\(", "faults.no_nans("),
    Rule("NaNs merged", r"\bdiffer\(", "faults.differ_merging_nans("),
    Rule("NaN payloads split", r"\bsort_keys\((?=(?:.*\n)*.*equal_nan)", "faults.keys_with_many_nans("),
    Rule("NaNs ignored", r"\bcombiner\(", "faults.combiner_ignoring_nans("),
)


@dataclass(frozen=True)
class Kernel:
    op: str
    source: str

    @classmethod
    def reference(cls, op: str) -> Kernel:
        return cls(op, (KERNELS / f"{op}.py").read_text())

    @property
    def filename(self) -> str:
        return f"<{self.op}>"

    @cached_property
    def namespace(self) -> dict[str, Any]:
        namespace = {"__package__": f"{__package__}.kernels", "faults": faults}
        exec(compile(self.source, self.filename, "exec"), namespace)
        return namespace

    @property
    def function(self) -> Function:
        return self.namespace[self.op]


@dataclass(frozen=True)
class Mutant(Kernel):
    name: str
    """Such as `unique.find_runs: off by one`. Later matches in a function end in #2, #3 and so on."""
    changed_function: str
    line: int

    @property
    def changed_line(self) -> str:
        return self.source.splitlines()[self.line - 1].strip()

    @property
    def why_harmless(self) -> str | None:
        """Why it keeps the contract, or None if it is wrong."""
        for reason, patterns in HARMLESS.items():
            if any(fnmatchcase(self.name, pattern) for pattern in patterns):
                return reason
        return None


def mutants_of(op: str, second_batch: bool = False) -> Iterator[Mutant]:
    source = Kernel.reference(op).source
    seen: Counter[str] = Counter()
    for function, start, stop in _function_bodies(source):
        for rule in _edits_of(op, function) if second_batch else RULES:
            for match in re.compile(rule.pattern, re.MULTILINE).finditer(source, start, stop):
                name = f"{op}.{function}: {rule.name}"
                seen[name] += 1
                yield Mutant(
                    op,
                    source[: match.start()] + match.expand(rule.replacement) + source[match.end() :],
                    name if seen[name] == 1 else f"{name} #{seen[name]}",
                    function,
                    line=source.count("\n", 0, match.start()) + 1,
                )


def _edits_of(op: str, function: str) -> list[Rule]:
    edits = EDITS.get(f"{op}.{function}", {})
    return [Rule(name, re.escape(old), new) for name, (old, new) in edits.items()]


def _function_bodies(source: str) -> Iterator[tuple[str, int, int]]:
    """Each function's name, and where its body starts and stops in the source, without the docstring."""
    lines = source.splitlines(keepends=True)
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef):
            first = node.body[1 if ast.get_docstring(node) else 0]
            yield node.name, len("".join(lines[: first.lineno - 1])), len("".join(lines[: node.end_lineno]))
