import pickle

import numpy as np
import pytest

from uniqbench.benchmarks.inputs import InputError, read_array


@pytest.mark.parametrize(
    "array",
    [np.array([2**63 - 1, 2**53 + 1]), np.zeros((0, 3)), np.array(5), np.eye(3, 2, dtype=">i4", order="F")],
)
def test_an_array_comes_back_exactly(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    read = read_array(tmp_path / "x.npy")
    assert read.dtype == array.dtype
    assert np.array_equal(read, array)


def truncated(path):
    np.save(path, np.arange(1000))
    path.write_bytes(path.read_bytes()[:500])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a .npy"),
        (lambda path: path.write_bytes(b"\x93NUMPY\x01\x00\x04\x00{{{\n"), "damaged"),
        (lambda path: np.save(path, np.array([{}], object)), "pickled"),
        (lambda path: np.save(path, np.array(["a"])), "not numbers"),
        (truncated, "truncated"),
    ],
)
def test_a_bad_file_is_named_with_its_cause_on_one_line(tmp_path, write, cause):
    write(tmp_path / "x.npy")
    with pytest.raises(InputError, match=f"^[^\n]*x.npy: [^\n]*{cause}[^\n]*$"):
        read_array(tmp_path / "x.npy")
