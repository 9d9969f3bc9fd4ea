"""The wheels of uniqbench and uniqbench-lite are complete, and work alone and together."""

import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path

import manual
import numpy as np
import pytest

from uniqbench.impls import registry
from uniqbench.reports.load import collection

MAPPED = ("impls", "validation", "benchmarks", "reports")
PIP = (sys.executable, "-m", "pip")
NUMPY_ALONE = Path(__file__).parent / "impls/tuned/cpu/numpy_alone.py"
ADVICE = "install the whole harness with `pip install .` in uniqbench's repository"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tree(tmp_path_factory, copy_sources):
    """Without the links, which git cannot make everywhere."""
    tree = copy_sources(tmp_path_factory.mktemp("tree"))
    for folder in MAPPED:
        (tree / "uniqbench" / folder).unlink(missing_ok=True)
    return tree


@pytest.fixture(scope="module")
def wheel(tree):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=tree)
    [wheel] = (tree / "dist").glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def lite_wheel(tree, commit, tmp_path_factory):
    """Built from a git URL. ccache has its object files from the other wheel."""
    commit(tree, "Release")
    folder = tmp_path_factory.mktemp("lite")
    url = f"git+{tree.as_uri()}#subdirectory=lite"
    run(*PIP, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "-w", folder, url)
    [wheel] = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def contents(wheel):
    return files_in(wheel)


class NumpyOnlyVenv:
    """A new venv that has NumPy and nothing else."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python, self.command = folder / "bin/python", folder / "bin/uniqbench"
        [self.site] = folder.glob("lib/*/site-packages")
        for path in Path(np.__file__).parents[1].glob("numpy*"):
            (self.site / path.name).symlink_to(path)

    def pip(self, *arguments):
        return run(*PIP, "--python", self.python, *arguments)

    def install(self, *arguments):
        self.pip("install", "--no-index", "--no-compile", *arguments)

    def package_folder(self):
        return Path(run(self.python, "-c", "import uniqbench; print(*uniqbench.__path__)").strip())

    def refusal(self):
        """What the command prints, however it is started."""
        starts = [[self.python, "-m", "uniqbench"]]
        if self.command.exists():
            starts.append([self.command])
        results = [subprocess.run([*start, "--help"], capture_output=True, text=True) for start in starts]
        [(status, output, error)] = {(done.returncode, done.stdout, done.stderr) for done in results}
        assert (status, output) == (2, "")
        [line] = error.splitlines()
        return line


@pytest.fixture
def bare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    return NumpyOnlyVenv(tmp_path / "venv")


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name for name in archive.namelist() if ".dist-info/" not in name}


def files_under(folder):
    return [path.relative_to(folder.parent).as_posix() for path in folder.rglob("*") if path.is_file()]


def test_installs_one_top_level_name(contents):
    assert {name.split("/")[0] for name in contents} == {"uniqbench"}


def test_holds_every_source_and_data_file(tree, contents):
    expected = set(files_under(tree / "uniqbench"))
    expected |= {f"uniqbench/{name}" for folder in MAPPED for name in files_under(tree / folder)}
    assert any(name.endswith(".cu") for name in expected)
    assert {name.rpartition("/")[2] for name in expected - contents} <= {"CMakeLists.txt"}


@pytest.mark.slow
def test_lite_needs_numpy_alone(lite_wheel, bare):
    bare.install(lite_wheel)
    assert bare.pip("check") == "No broken requirements found.\n"
    assert run(bare.python, NUMPY_ALONE) == "right\n"
    accel = ("-m", "uniqbench.accel", "--profile", "--verify", "--record", "calls")
    assert run(bare.python, *accel, NUMPY_ALONE) == "right\n"
    assert list(Path("calls").glob("*.safetensors"))
    assert (
        bare.refusal()
        == f"uniqbench: uniqbench-lite has no commands but `python -m uniqbench.accel`; {ADVICE}"
    )


@pytest.mark.slow
def test_lite_serves_the_programs_own_torch_and_dask_from_a_target_folder(lite_wheel, tmp_path):
    run(*PIP, "install", "--no-deps", "--no-compile", "--target", tmp_path, lite_wheel)
    program = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["ml_dtypes", "safetensors", "typer", "rich", "asv"]))
        import dask.array, pytest, torch, uniqbench

        assert "uniqbench_lite" in uniqbench.__file__
        x = torch.tensor([3, 1, 3], dtype=torch.bfloat16)
        assert uniqbench.unique(x).tolist() == torch.ops.uniqbench.unique(x)[0].tolist() == [1, 3]
        with uniqbench.torch.use_tuned(), torch.no_grad():
            assert torch.nn.Parameter(x).unique().tolist() == [1, 3]
        with pytest.raises(RuntimeError, match="bfloat16 needs ml_dtypes: pip install ml_dtypes"):
            uniqbench.unique(x, size=3)
        assert uniqbench.unique(dask.array.asarray([3, 1, 3])).compute().tolist() == [1, 3]
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "uniqbench" not in done.stderr  # no warning that routing has given up


@pytest.mark.slow
def test_lite_has_the_same_files_in_a_folder_of_its_own(lite_wheel, contents):
    files = files_in(lite_wheel)
    assert files & contents == set()
    package = {name.removeprefix("uniqbench_lite/") for name in files}
    assert package - contents == {"uniqbench.py", "uniqbench_lite.pth"}
    left_out = {name.split("/")[1] for name in contents - package}
    assert left_out == {
        "asv_plugin.py",
        "benchmarks",
        "cli",
        "reports",
        "results",
        "testing.py",
        "validation",
    }


@pytest.mark.slow
def test_lites_sdist_is_a_project_of_its_own(tree, lite_wheel, tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, tree / "lite")
    [sdist] = tmp_path.glob("uniqbench_lite-*.tar.gz")
    with tarfile.open(sdist) as archive:
        files = {member.name.partition("/")[2]: archive.extractfile(member).read() for member in archive}
    assert {"CMakeLists.txt", "lite/loader.py", *files_under(tree / "impls")} <= set(files)
    settings = tomllib.loads(files["pyproject.toml"].decode())
    assert settings["project"]["name"] == "uniqbench-lite"
    assert settings["build-system"]["build-backend"] == "scikit_build_core.build"


@pytest.mark.slow
def test_the_harness_takes_precedence_and_either_can_be_uninstalled(wheel, lite_wheel, bare):
    bare.install("--no-deps", wheel)
    assert bare.refusal() == f"uniqbench: typer is not installed; {ADVICE}"
    bare.install(lite_wheel)
    assert bare.package_folder() == bare.site / "uniqbench"

    bare.pip("uninstall", "--yes", "uniqbench")
    assert bare.package_folder() == bare.site / "uniqbench_lite/uniqbench"
    assert run(bare.python, NUMPY_ALONE) == "right\n"

    (bare.site / "uniqbench.pth").write_text(f"{manual.ROOT}\n")  # as an editable install does
    assert bare.package_folder() == manual.ROOT / "uniqbench"
    (bare.site / "uniqbench.pth").unlink()

    bare.install("--no-deps", wheel)
    bare.pip("uninstall", "--yes", "uniqbench-lite")
    assert bare.command.exists()
    assert run(bare.python, NUMPY_ALONE) == "right\n"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-Wno-dev", "needs a C++17 compiler: install g++ or clang++, or name one in CXX."),
        (
            "-DCMAKE_SYSTEM_NAME=Windows",
            "does not build on native Windows: install it in WSL, or on Linux or macOS.",
        ),
    ],
    ids=["no compiler", "Windows"],
)
def test_a_system_that_cannot_build_gets_one_line(tree, tmp_path, option, message):
    scripts = Path(sysconfig.get_path("scripts"))
    configure = [scripts / "cmake", "-S", tree, "-B", tmp_path, "-G", "Ninja", option]
    done = subprocess.run(configure, env={"PATH": scripts, "CXX": "absent"}, capture_output=True, text=True)
    assert done.returncode
    assert f"uniqbench {message}" in done.stderr


@pytest.mark.thorough
def test_the_main_job_runs_in_a_clean_venv(wheel, clean_venv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    run("python", "-m", "pip", "install", wheel)
    origin = run("python", "-c", "import uniqbench.impls as impls; print(impls.__file__)")
    assert Path(origin.strip()).is_relative_to(clean_venv)
    listing = run("uniqbench", "list")
    assert [name for name in registry.built_in() if name not in listing] == []
    assert "needs jax" in listing

    np.save("pairs.npy", np.random.default_rng(0).integers(0, 9, (300, 2)))
    (line,) = (line for line in manual.commands("README.md", "uniqbench") if line[0] == "run")
    run("uniqbench", *line, "--impl", "thrust", "--impl", "xla", "--device", "cpu")
    page = Path("report/index.html").read_text("utf-8")
    assert "Right on every case tried: thrust." in page
    assert "Fastest correct for pairs.npy, with inverse and counts, on the CPU: thrust" in page


@pytest.mark.thorough
def test_asv_builds_and_times_a_clone_after_a_plain_install(
    wheel, clean_venv, copy_sources, commit, tmp_path
):
    run("python", "-m", "pip", "install", wheel)
    clone = copy_sources(tmp_path / "clone")
    shutil.copy(manual.ROOT / "asv.conf.json", clone)
    commit(clone, "Release")
    case = r"SeedTable.track_time\('unique', 'cpu', 'seed_flat', 'default', 'values', 'tuned'\)"
    log = run("python", "-m", "asv", "run", "--show-stderr", "--bench", case, cwd=clone)
    (timeline,) = collection.load([clone / ".asv" / "results"]).timelines()
    assert [key.impl for key in timeline.series] == ["tuned"], log
