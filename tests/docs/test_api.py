"""docs/api.md lists every public name, and shows the signatures that the code has."""

import importlib
import inspect
import pkgutil
import re

import manual

PAGE = "docs/api.md"
MODULES = ["uniqbench", "uniqbench.numpy", "uniqbench.accel", "uniqbench.torch", "uniqbench.testing"]


def without_annotations(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters]))


def test_every_public_name_is_shown_as_it_is():
    public = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in map(importlib.import_module, MODULES)
        for name in module.__all__
    }
    calls = re.findall(r"^([\w.]+)(\(.*?\))$", "".join(manual.blocks(PAGE, "text")), re.MULTILINE | re.DOTALL)
    signatures = {name: " ".join(parameters.split()).replace('"', "'") for name, parameters in calls}
    functions = {name: value for name, value in public.items() if not inspect.isclass(value)}
    assert signatures == {name: without_annotations(function) for name, function in functions.items()}

    classes = set(re.findall(r"`(uniqbench[\w.]*\.[A-Z]\w+)`", (manual.ROOT / PAGE).read_text("utf-8")))
    assert public.keys() - functions.keys() <= classes
    assert [name for name in classes if not inspect.isclass(pkgutil.resolve_name(name))] == []
