"""Imports run one way, and no framework is loaded before it is needed."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from uniqbench.impls import registry

ROOT = Path(__file__).parents[1]
MAPPED = ("impls", "validation", "benchmarks", "reports")
# The package or module -> what it may import from the project, besides itself.
ALLOWED = {
    "impls": (),
    "harness": ("impls",),
    "validation": ("impls", "harness"),
    "benchmarks": ("impls", "harness", "validation"),
    "reports": ("impls", "harness", "validation"),
    "_api": ("impls",),
    "_import_hook": (),
    "numpy": ("impls", "_api"),
    "accel": ("impls", "_api", "_import_hook", "harness.formats"),
    "torch": ("impls", "_api", "accel"),
    "testing": ("impls", "harness", "validation"),
    "asv_plugin": ("benchmarks",),
    "cli": (*MAPPED, "harness", "__version__"),
    "__init__": ("impls", "_api", "_import_hook", "_overloads", "accel", "numpy", "torch"),
    "__main__": ("cli",),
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


def own_imports():
    """(file, imported name) for the project's own names; both as parts, without the leading `uniqbench`."""
    for path in sorted(path for folder in ("uniqbench", *MAPPED) for path in (ROOT / folder).rglob("*.py")):
        parts = path.resolve().relative_to(ROOT.resolve()).with_suffix("").parts
        parts = parts[parts[0] == "uniqbench" :]
        for name in imported_names(path.read_text("utf-8"), ".".join(("uniqbench", *parts[:-1]))):
            top, *rest = name.split(".")
            assert top not in MAPPED, f"{path}: only uniqbench.{top} exists once installed"
            if top == "uniqbench" and rest:
                yield parts, tuple(rest)


IMPORTS = list(own_imports())


def within(parts, *packages):
    return f"{'.'.join(parts)}.".startswith(tuple(f"{package}." for package in packages))


def owner(parts):
    """The implementation that a module under impls/ belongs to: `xla_lowering` is part of `xla`."""
    dotted = ".".join(parts[1:]) + "."
    modules = registry._MODULES.items()
    return next(
        (name for name, module in modules if dotted.startswith((f"{module}.", f"{module}_lowering."))), None
    )


def test_the_scan_sees_relative_and_deferred_imports():
    source = "import a.b\ndef f():\n    from .. import thrust\n    from .keys import pack"
    assert set(imported_names(source, "uniqbench.impls.tuned")) == {
        "a.b",
        "uniqbench.impls.thrust",
        "uniqbench.impls.tuned.keys.pack",
    }


def test_imports_run_one_way():
    assert {file[0] for file, _ in IMPORTS} <= set(ALLOWED), "say in ALLOWED what a new package may import"
    assert [(file, name) for file, name in IMPORTS if not within(name, file[0], *ALLOWED[file[0]])] == []


@pytest.mark.parametrize("folder", MAPPED)
def test_a_module_has_one_name_in_a_checkout(folder):
    done = subprocess.run(
        [sys.executable, "-c", f"import {folder}"], cwd=ROOT, capture_output=True, text=True
    )
    assert f"ImportError: import this package as uniqbench.{folder}" in done.stderr


def test_the_validators_modules_import_each_other_in_no_circle():
    """Imports inside functions, and those for type checking, count too."""
    graph = {file: set() for file, _ in IMPORTS if file[0] == "validation"}
    for file, name in IMPORTS:
        if file in graph:
            # The name is a module, a package, or something that one of them defines.
            sources = (name, (*name, "__init__"), name[:-1], (*name[:-1], "__init__"))
            source = next(
                (each for each in sources if ROOT.joinpath(*each).with_suffix(".py").exists()), None
            )
            graph[file].add(source)
    assert ("validation", "cases", "factors") in graph["validation", "cases", "scope"]
    graphlib.TopologicalSorter(graph).prepare()  # raises a CycleError that lists the circle


def test_no_implementation_is_imported_by_another_or_by_shared_code():
    inner = [(file, name) for file, name in IMPORTS if file[0] == "impls"]
    assert any(owner(name) for _, name in inner)
    assert [(file, name) for file, name in inner if owner(name) not in (None, owner(file))] == []


def test_tuneds_backends_stay_apart():
    """Each needs a package that the rest must work without."""
    backends = ("impls.tuned.cpu", "impls.tuned.cuda", "impls.tuned.dask")
    pairs = [(file, each) for file, name in IMPORTS for each in backends if within(name, each)]
    inner = [(file, backend) for file, backend in pairs if file[0] == "impls"]
    assert inner
    assert [(file, backend) for file, backend in inner if not within(file, backend)] == []


@pytest.mark.parametrize(
    "code",
    [
        "import uniqbench",
        "import uniqbench.cli",
        "from uniqbench.impls import registry; [registry.get(name) for name in registry.built_in()]",
    ],
    ids=["package", "cli", "registry"],
)
def test_loads_no_framework(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split())
    assert "uniqbench" in loaded
    assert loaded & FRAMEWORKS == set()


def test_the_benchmarks_import_without_any_extra():
    modules = [path.relative_to(ROOT).with_suffix("").parts for path in (ROOT / "benchmarks").rglob("*.py")]
    extras = ["dask", "distributed", "jax", "cupy", "fastremap"]
    code = f"import sys; sys.modules.update(dict.fromkeys({extras}))\n"
    code += "\n".join(f"import uniqbench.{'.'.join(parts)}" for parts in modules)
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
