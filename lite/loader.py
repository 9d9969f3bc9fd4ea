"""Installed as uniqbench.py: loads uniqbench-lite's copy of the package, from uniqbench_lite/uniqbench.

pip lets two distributions own the same file, and deletes it when either is uninstalled. So uniqbench-lite
installs nothing into the folder `uniqbench`. Where the whole harness is installed too, Python prefers that
folder to this file.

uniqbench_lite.pth shows the package to type checkers. It cannot replace this file, since Python reads no .pth
file in a folder made by `pip install --target`.
"""

import importlib.util
import os
import sys


def _load_package() -> None:
    site = os.path.dirname(__file__)
    parent = os.path.join(site, "uniqbench_lite")
    editable = os.path.join(site, "uniqbench.pth")
    if os.path.exists(editable):  # an editable install of the harness takes precedence too
        with open(editable, encoding="utf-8") as file:
            parent = file.read().rstrip("\n")

    spec = importlib.util.spec_from_file_location(__name__, os.path.join(parent, "uniqbench", "__init__.py"))
    assert spec and spec.loader
    # This module becomes the package, since another thread's import may already hold a reference to it.
    # That import waits only while the module's spec is marked as initializing, so the spec is kept as well.
    package = sys.modules[__name__]
    vars(package.__spec__).update(vars(spec))
    vars(package).update(vars(importlib.util.module_from_spec(spec)), __spec__=package.__spec__)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    from uniqbench.cli import main

    main()
else:
    _load_package()
