"""Runs in a child: imports a candidate, and checks that it runs no other copy of its code."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import uniqbench
from uniqbench.impls import registry
from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.loading import plugins, search_path
from uniqbench.impls.loading import spec as specs
from uniqbench.impls.registry import UnknownImplementationError

from . import adapters, builds, loaded
from .candidates import Candidate, file_of, is_checkout
from .formats.documents import Files
from .redirect import BUILD_HINT, Redirect

_ALIAS = "uniqbench_revision"
"""Another revision of uniqbench is imported under this name, so that today's harness measures it."""
_SOURCE_ERRORS = (AttributeError, NameError, SyntaxError)
"""An import that raises one of these has a fault in its Python code, which no build would mend."""


class MissingError(UnknownImplementationError):
    """The revision lacks the implementation, as one from before it was written does."""


@functools.cache
def load(candidate: Candidate, op: str | None, style: str) -> Implementation:
    """Imports the candidate. Only in a child, and one for each child: it redirects all later imports."""
    _loaded_before(candidate)
    if candidate.export is None and not registry.is_built_in(candidate.spec):
        sys.dont_write_bytecode = True  # or __pycache__ would appear in the user's folders
    search_path.preferred[:] = filter(None, [candidate.packages])
    if candidate.export is None:
        implementation = specs.load(candidate.spec, op=op, style=style)
    elif registry.is_built_in(candidate.spec):
        implementation = _built_in_at_revision(candidate)
    else:
        implementation = _function_at_revision(candidate, op, style)
    check_libraries(candidate)
    return implementation


def _function_at_revision(candidate: Candidate, op: str | None, style: str) -> Implementation:
    spec, file = candidate.spec, file_of(candidate.spec)  # before the working directory moves
    redirect = _redirect(candidate)
    if candidate.file:
        file = candidate.top_folder / candidate.file
        if not file.is_file():
            raise MissingError(f"that revision has no {candidate.file}")
    if file:
        spec = f"{file}:{spec.rpartition(':')[2]}"
    if candidate.adapter or not file:
        redirect.expose_sources()
    try:
        implementation = specs.load(spec, op=op, style=style)
    except UnknownImplementationError as error:
        message = str(error).replace(f"{candidate.export}/tree/", "")
        absent = getattr(error.__cause__, "name", None)  # the SPEC's module, or a package that holds it
        lacking = error.__cause__ is None or f"{spec.partition(':')[0]}.".startswith(f"{absent}.")
        if file and candidate.adapter:
            lacking = adapters.is_own_failed_import(file, error)
        import_error = error.__cause__  # its own cause is what the user's code raised
        build_may_help = import_error and not isinstance(import_error.__cause__, _SOURCE_ERRORS)
        if build_may_help and not candidate.build and BUILD_HINT not in message:
            message = f"{message.rstrip('.')}; if it has compiled parts, {BUILD_HINT}"
        raise (MissingError if lacking else UnknownImplementationError)(message) from None
    if file and candidate.adapter:
        if absent := adapters.absent_name(file, specs.split(spec)[1]):
            raise MissingError(absent.replace(f"{candidate.export}/tree/", ""))
        if not candidate.build and adapters.ignores_revision(file, candidate.export or ""):
            raise MissingError(
                f"{file.name} is taken as an adapter, but imports none of that revision's code"
            )
    name = _module_name(spec)
    if name in sys.modules and not redirect.holds(search_path.file_of(sys.modules[name]) or "/"):
        raise MissingError(f"that revision does not hold {name}; if it installs it, {BUILD_HINT}")
    return implementation


def _module_name(spec: str) -> str:
    """Of the module that a loaded SPEC or plugin points at."""
    if specs.is_function(spec):
        return search_path.importable_name(specs.split(spec)[0])
    return plugins.installed()[spec][0].module


def check_libraries(candidate: Candidate) -> None:
    """Raises if a revision or a release has loaded another copy of its code in place of its own."""
    exported = candidate.export and not registry.is_built_in(candidate.spec)
    if exported and (problem := _redirect(candidate).problem()):
        raise UnknownImplementationError(problem)
    if candidate.packages:
        for name, file in loaded.modules().items():
            own = None if "." in name else PathFinder.find_spec(name, [candidate.packages])
            at_startup = name == "uniqbench" or name.startswith("_")  # such as the hooks in .pth files
            if own and own.origin and not at_startup and loaded.real_path(own.origin) != file:
                raise UnknownImplementationError(f"it runs {file} in place of the release's own {name}")


def loaded_files(candidate: Candidate) -> Files:
    """In the child that has loaded it: the files that it has used so far, with their digests."""
    return loaded.digests(_own_files(candidate), _loaded_before(candidate)[1])


def _own_files(candidate: Candidate) -> set[str]:
    files, built_in = loaded.all_files(), registry.is_built_in(candidate.spec)
    folders = tuple(f"{folder}/" for folder in (candidate.export, candidate.packages) if folder)
    own = {file for file in files if file.startswith(folders)}
    if built_in:  # the library behind it is known by its version
        return own | (set() if candidate.export else set(filter(loaded.is_implementation, files)))
    own.update(filter(None, [loaded.modules().get(_module_name(candidate.spec))]))
    before, top = _loaded_before(candidate)
    new = files - set(map(loaded.real_path, before))
    # An operator's definition may have imported the user's modules earlier.
    new |= {file for file in files if file.startswith(f"{top}/") and not loaded.installed_name(file)}
    return own | {file for file in new if loaded.is_implementation(file) or not loaded.is_background(file)}


@functools.cache
def _loaded_before(candidate: Candidate) -> tuple[set[str], Path]:
    """The files that the harness had loaded, and the folder that the candidate's are named from."""
    modules = filter(None, map(search_path.file_of, list(sys.modules.values())))
    return {*modules, *loaded.shared_libraries()}, candidate.top_folder


@functools.cache
def _redirect(candidate: Candidate) -> Redirect:
    assert candidate.root and candidate.export
    folder = Path(candidate.export)
    return Redirect(Path(candidate.root), folder, builds.packages_of(folder))


@functools.cache
def public_functions(candidate: Candidate) -> ModuleType:
    """The module that holds the public functions in a loaded built-in candidate's revision of uniqbench."""
    if candidate.export is None:
        return uniqbench
    api = importlib.import_module(f"{_ALIAS}._api")
    # So that it makes the same checks for torch's tracing as the working tree does.
    vars(api).update(tracing=uniqbench._api.tracing, guards=uniqbench._api.guards)
    return api


def _built_in_at_revision(candidate: Candidate) -> Implementation:
    """That revision's declaration in today's classes, whose newer fields keep their defaults."""

    def convert(kind: Any, old: Any, **changes: Any) -> Any:
        names = (field.name for field in dataclasses.fields(kind) if hasattr(old, field.name))
        return kind(**{name: getattr(old, name) for name in names} | changes)

    def support(op: str, old: Any) -> Support:
        # The revision's own type of options. Later revisions only add fields, at the end.
        contract = sys.modules[f"{_ALIAS}.impls.contract"]
        own = getattr(getattr(contract, "OPERATORS", {}).get(op), "options_type", contract.Options)

        def call(x: Any, options: Any, *others: Any) -> Any:
            return old.function(x, own(*options[: len(own._fields)]), *others)

        converted: Support = convert(Support, old, function=call)
        return converted

    tree = candidate.top_folder
    if not is_checkout(tree):
        raise MissingError("that revision has no implementations")
    sys.modules[_ALIAS] = ModuleType(_ALIAS)
    sys.modules[_ALIAS].__path__ = [str(tree / "uniqbench"), str(tree)]
    try:
        found = importlib.import_module(f"{_ALIAS}.impls.registry").get(candidate.spec)
    except ValueError as error:
        raise MissingError(f"that revision has no implementation named {candidate.spec!r}") from error
    backends = {
        device: convert(Backend, old, operators={op: support(op, s) for op, s in old.operators.items()})
        for device, old in found.backends.items()
    }
    implementation: Implementation = convert(Implementation, found, backends=backends)
    return implementation
