import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from uniqbench.impls.availability import missing

ROOT = Path(__file__).parents[1]
if (
    platform.machine() == "x86_64"
):  # or kernels that call np.unique meet numpy-half-sort, on some machines only
    os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", "AVX512_ICL AVX512_SPR")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    # The longest tests go first, so that no core is left to finish one alone.
    items.sort(key=lambda item: item.path.name != "test_wrong_kernels.py")
    for item in items:
        if item.get_closest_marker("thorough"):
            item.add_marker(pytest.mark.slow)
    if missing("cuda", ("torch", "cupy")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def pytest_report_header():
    reason = missing("cuda", ("torch", "cupy"))
    return f"GPU tests are deselected: {reason}" if reason else None


def _fail_if_skipped_in_ci(report):
    """CI installs every tool and package.

    There a test may skip only for the hardware, the system, or a case that its implementation does not take.
    """
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(("this CPU", "this system", "unsupported:")):
            report.outcome = "failed"
            report.longrepr = f"CI must run this test, but it was skipped: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Keeps exported revisions and builds out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNIQBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


_test_modules = {}


def pytest_collection_finish():
    _test_modules.update({name: sys.modules[name] for name in sys.modules if name.split(".")[0] == "tests"})


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    """Undoes what loading a SPEC in this process does to imports, which is meant for a worker.

    Its folder stays first on the path, and packages in the current folder, such as `tests`, are dropped.
    """
    monkeypatch.setattr(sys, "path", list(sys.path))
    sys.modules.update(_test_modules)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def torchscript():
    """Skips the test under a torch that has dropped `torch.jit.trace` and `torch.jit.script`, as 2.16 has."""
    import torch

    if not hasattr(torch.jit, "trace"):
        pytest.skip(f"unsupported: torch {torch.__version__} has no TorchScript")


@pytest.fixture(scope="session")
def copy_sources():
    """Copies what a build needs into a folder, with no earlier build to draw on."""

    def copy(target):
        litter = shutil.ignore_patterns("__pycache__", ".*", "*~", "*.so")
        for folder in ("uniqbench", "impls", "validation", "benchmarks", "reports", "results", "lite"):
            shutil.copytree(ROOT / folder, target / folder, symlinks=True, ignore=litter)
        for name in ("pyproject.toml", "CMakeLists.txt", ".gitignore", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, target)
        return target

    return copy


@pytest.fixture(scope="session")
def commit():
    """Commits all that a folder holds, in a new repository if need be."""

    def run(folder, subject):
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for line in (["init"], ["add", "."], ["commit", "--allow-empty", "--no-gpg-sign", "-m", subject]):
            subprocess.run([*git, *line], cwd=folder, check=True, capture_output=True)

    return run


@pytest.fixture
def write_kernel(tmp_path):
    """Writes a user's file, and returns the SPEC of a function in it."""

    def write(source, function="unique", name="my_kernel.py"):
        (tmp_path / name).write_text(textwrap.dedent(source))
        return f"{tmp_path / name}:{function}"

    return write


def _with_dependencies(requirements):
    found, wanted = {}, [(text, "") for text in requirements]
    while wanted:
        text, extra = wanted.pop()
        needed = Requirement(text)
        if text not in found and (not needed.marker or needed.marker.evaluate({"extra": extra})):
            found[text] = importlib.metadata.distribution(needed.name)
            wanted += [(more, each) for more in found[text].requires or () for each in ("", *needed.extras)]
    return found.values()


@pytest.fixture
def clean_venv(tmp_path, monkeypatch):
    """Activates a new venv that lacks uniqbench and its extras, and returns its folder.

    It has links to the declared dependencies, so that pip downloads nothing and an undeclared one is missed.
    """
    venv.create(tmp_path / "venv", symlinks=True)
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    # Offline, pip cannot fetch the build backend into an isolated environment, so that is linked too.
    requirements = ["pip", "scikit-build-core", *declared["project"]["dependencies"]]
    for package in _with_dependencies(requirements):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).is_symlink():
                (site / top).symlink_to(package.locate_file(top))
        if package.name in ("cmake", "ninja"):
            program = Path(sysconfig.get_path("scripts"), package.name)
            (tmp_path / "venv/bin" / package.name).symlink_to(program)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "venv/bin"), prepend=os.pathsep)
    # pip reads the last two the other way round.
    for name, value in {
        "NO_INDEX": "1",
        "NO_DEPS": "1",
        "NO_BUILD_ISOLATION": "0",
        "NO_COMPILE": "0",
    }.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return tmp_path / "venv"
