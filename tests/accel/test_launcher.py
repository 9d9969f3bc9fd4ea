"""The program cannot tell `python -m uniqbench.accel` from `python`."""

import signal

import pytest

ABOUT_ITSELF = """
import atexit, pickle, sys

class Point:
    pass

def at_exit():
    print(sys.argv, pickle.loads(pickle.dumps(Point())).__class__)

atexit.register(at_exit)
print(sys.argv, sys.path, sys.stdin.read(), __file__, __package__, __spec__ and __spec__.name)
print(sorted(globals()), type(__builtins__), type(__loader__), {"numpy", "multiprocessing"} & {*sys.modules})
sys.exit(7)
"""


def seen(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "program", [["app/__main__.py"], ["link.py"], ["app"], ["-m", "app"], ["-mapp"]], ids=" ".join
)
def test_its_arguments_paths_streams_and_status_are_its_own(program, write, python, tmp_path):
    write("app/__main__.py", ABOUT_ITSELF)
    (tmp_path / "link.py").symlink_to("app/__main__.py")
    words = [*program, "--profile", "--", "-m", "--help", ""]
    expected = python(*words, stdin="typed")
    assert expected.returncode == 7
    assert seen(python("-m", "uniqbench.accel", *words, stdin="typed")) == seen(expected)


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import numpy\nnumpy.unique([None, 1])", 1),
        ("def f(:", 1),
        ("import sys\nsys.exit('no data')", 1),
        ("import sys\nsys.excepthook = lambda *error: print(error[2].tb_lineno)\n1 / 0", 1),
        ("raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_it_fails_as_it_would_alone(source, status, write, python, launch):
    write("job.py", source)
    assert seen(launch("job.py", status=status)) == seen(python("job.py"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--profile"], "name a script"),
        (["missing.py"], "cannot open 'missing.py': no such file"),
        (["--prof", "job.py"], "unrecognized arguments: --prof"),
        (["--verify", "--record", ".", "job.py"], "is not empty"),
    ],
)
def test_a_bad_command_line_is_refused_before_the_program_runs(words, message, write, launch):
    write("job.py", "print('ran')")
    done = launch(*words, status=2)
    assert (done.stdout, message in done.stderr) == ("", True)


@pytest.mark.parametrize("options", [[], ["--profile"]], ids=str)
def test_a_call_works_while_python_shuts_down(options, write, launch):
    write(
        "job.py",
        """
        import numpy
        class Log:
            def __del__(self):
                print(len(numpy.unique(numpy.arange(99))))
        log = Log()
        """,
    )
    done = launch(*options, "job.py")
    assert (done.stdout, "Error" in done.stderr) == ("99\n", False)


def test_the_program_chooses_its_own_temporary_folder(write, launch, tmp_path):
    write("job.py", "import os, tempfile\nos.environ['TMPDIR'] = os.getcwd()\nprint(tempfile.gettempdir())")
    assert launch("--profile", "--record", "calls", "job.py").stdout == f"{tmp_path}\n"


def test_it_needs_no_package_but_numpy(write, launch):
    write(
        "job.py",
        """
        import sys
        assert not {"numpy", "torch", "cupy"} & set(sys.modules)
        import numpy
        numpy.unique(numpy.arange(999))
        packages = {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names
        print(*sorted(name for name in packages if not name.startswith("_")))
        """,
    )
    assert launch("--profile", "--verify", "--record", "calls", "job.py").stdout == "numpy uniqbench\n"
