"""Imports run one way, and no framework is loaded before it is needed."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from uniqbench.impls import registry

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "impls": {"validation", "benchmarks", "reports", "cli"},
    "validation": {"benchmarks", "reports", "cli"},
    "benchmarks": {"reports", "cli"},
    "reports": {"benchmarks", "cli"},
}
FRAMEWORKS = {"torch", "numpy", "cupy", "jax", "numba", "pandas", "matplotlib", "scipy", "fastremap", "dask"}


def imported_names(source, package):
    """The full dotted name of everything that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def imports_under(folder):
    """(file, imported name) for the project's own names; both as parts, without the leading `uniqbench`."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        parts = path.relative_to(ROOT).with_suffix("").parts
        for name in imported_names(path.read_text("utf-8"), ".".join(("uniqbench", *parts[:-1]))):
            top, *rest = name.split(".")
            assert top not in FORBIDDEN, f"{path}: only uniqbench.{top} exists once installed"
            if top == "uniqbench" and rest:
                yield parts, tuple(rest)


def owner(parts):
    """The implementation that a module under impls/ belongs to: `xla_lowering` is part of `xla`."""
    if len(parts) > 1:
        for name, module in registry._MODULES.items():
            if parts[1] == module or parts[1].startswith(f"{module}_"):
                return name
    return None


def test_the_scan_sees_relative_and_deferred_imports():
    source = "import a.b\ndef f():\n    from .. import thrust\n    from .keys import pack"
    assert set(imported_names(source, "uniqbench.impls.tuned")) == {
        "a.b",
        "uniqbench.impls.thrust",
        "uniqbench.impls.tuned.keys.pack",
    }


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_run_one_way(folder):
    assert [(file, name) for file, name in imports_under(folder) if name[0] in FORBIDDEN[folder]] == []


def test_no_implementation_is_imported_by_another_or_by_shared_code():
    within = [(file, name) for file, name in imports_under("impls") if name[0] == "impls"]
    assert any(owner(name) for _, name in within)
    assert [(file, name) for file, name in within if owner(name) not in (None, owner(file))] == []


@pytest.mark.parametrize(
    "code",
    [
        "import uniqbench",
        "import uniqbench.cli",
        "from uniqbench.impls import registry; [registry.get(name) for name in registry.names()]",
    ],
    ids=["package", "cli", "registry"],
)
def test_loads_no_framework(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split())
    assert "uniqbench" in loaded
    assert loaded & FRAMEWORKS == set()
