import bz2
import contextlib
import gzip
import lzma
import os
import pickle
import sqlite3
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
import torch
from pyarrow import ipc, parquet
from safetensors.torch import save_file

from uniqbench.harness.readers import options
from uniqbench.harness.readers.inputs import InputError, ReadOptions, read_array

IDS = np.array([[2**53 + 1, -1], [2**63 - 1, 7]] * 200)


def write_stream(path):
    table = pa.table({"x": IDS.tolist()})
    with ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, max_chunksize=150)


WRITERS = {
    "x.npy": lambda path: np.save(path, IDS),
    "x.npz": lambda path: np.savez_compressed(path, IDS),
    "x.pt": lambda path: torch.save(torch.tensor(IDS), path),
    "old.pt": lambda path: torch.save(torch.tensor(IDS), path, _use_new_zipfile_serialization=False),
    "x.safetensors": lambda path: save_file({"x": torch.tensor(IDS)}, path),
    "x.parquet": lambda path: pd.DataFrame(IDS, np.arange(400) ** 2, ["a", "b"]).to_parquet(path),
    "lists.parquet": lambda path: parquet.write_table(pa.table({"x": IDS.tolist()}), path),
    "x.feather": lambda path: pd.DataFrame(IDS, np.arange(400) ** 2, ["a", "b"]).to_feather(path),
    "x.arrow": write_stream,
    "x.mat": lambda path: scipy.io.savemat(path, {"x": IDS}, do_compression=True),
    "x.mtx": lambda path: scipy.io.mmwrite(path, IDS),
    "x.txt.gz": lambda path: np.savetxt(path, IDS, "%d"),
    "x.csv": lambda path: pd.DataFrame(IDS).to_csv(path),
}


def refusal(path, **asked):
    with pytest.raises(InputError) as caught:
        read_array(path, ReadOptions(**asked))
    name, _, cause = str(caught.value).partition(": ")
    assert (name, "\n" in cause) == (str(path), False)
    return cause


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


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_large_integers_whatever_the_extension(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    for other in (name, name.upper(), "data.bin"):
        path = path.rename(tmp_path / other)
        read = read_array(path)
        assert (read.dtype, read.tolist()) == (IDS.dtype, IDS.tolist())


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("x.csv", "x.mtx")])
def test_a_binary_file_cut_anywhere_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for length in (10 if name == "x.mat" else 3, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert "truncated" in refusal(path)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_too_large_for_memory_is_refused(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(options, "free_memory", lambda: 2 * IDS.nbytes)
    assert refusal(tmp_path / name).startswith("too large")


def test_size_is_judged_before_any_data_is_read(tmp_path):
    with (path := tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<i8", "fortran_order": False, "shape": (2**39,)}
        )
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.write(path, "x.npy")
    assert "truncated" in refusal(tmp_path / "x.npz")
    os.truncate(path, 2**42 + 128)  # sparse
    assert "too large" in refusal(path)
    path.unlink()
    torch.save(torch.zeros(1).expand(2**45), tmp_path / "x.pt")
    assert "too large" in refusal(tmp_path / "x.pt")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.pt", lambda path, thing: torch.save({"x": torch.ones(1), "y": thing}, path)),
        ("x.pt", lambda path, thing: torch.save(thing, path, _use_new_zipfile_serialization=False)),
        ("x.npz", lambda path, thing: np.savez(path, np.array([thing]))),
        ("x.pkl", lambda path, thing: path.write_bytes(pickle.dumps(thing))),
    ],
)
def test_a_pickle_is_never_run(tmp_path, monkeypatch, name, write):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    write(tmp_path / name, MakesAFolder(tmp_path / "ran"))
    assert "never loaded" in refusal(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("x.npz", lambda path, a, b: np.savez(path, a=a, **{"b.0": b})),
        ("x.pt", lambda path, a, b: torch.save({"a": a, "step": 3, "b": [b]}, path)),
        ("x.safetensors", lambda path, a, b: save_file({"a": a, "b.0": b}, path)),
    ],
)
def test_one_of_several_arrays_must_be_picked(tmp_path, name, write):
    write(path := tmp_path / name, torch.ones(1), torch.tensor([[1, 2], [3, 4]]))
    assert refusal(path) == "holds 2 arrays; pick one with --key: 'a', 'b.0'"
    assert "has no array 'c'" in refusal(path, key="c")
    assert "2-d" in refusal(path, key="a", columns=("0",))
    assert read_array(path, ReadOptions("b.0", ("1",))).tolist() == [2, 4]


def test_parquet_columns_are_picked_and_never_rounded(tmp_path):
    columns = {
        "id": pa.array([2**53 + 1, 1], "uint64"),
        "small": pa.array([-1, 2], "int8"),
        "score": [0.5, None],
        "gap": [1, None],
        "name": ["a", "b"],
        "ragged": [[1], [2, 3]],
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "x.parquet")
    assert read_array(path, ReadOptions(columns=("small", "0"))).tolist() == [[-1, 2**53 + 1], [2, 1]]
    assert read_array(path, ReadOptions(columns=("small",))).dtype == np.int8
    np.testing.assert_equal(read_array(path, ReadOptions(columns=("score",))), [0.5, np.nan])
    assert "'name' holds string values" in refusal(path)
    assert "too large to stay exact" in refusal(path, columns=("id", "score"))
    assert "no value in row 1" in refusal(path, columns=("gap",))
    assert "different lengths" in refusal(path, columns=("ragged",))
    assert "no column 'nope'" in refusal(path, columns=("nope",))
    assert "--key does not apply" in refusal(path, key="id")


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e5m2", "float32"])
def test_a_transposed_parameter_keeps_its_dtype_and_values(tmp_path, dtype):
    x = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).to(getattr(torch, dtype))
    torch.save({"a": torch.nn.Parameter(x.T), "b": x}, path := tmp_path / "x.pt")
    read = read_array(path, ReadOptions("a"))
    assert (read.dtype.name, read.astype(float).tolist()) == (dtype, [[1, 3], [2, 4]])


@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_a_torchscript_program_is_refused_by_name(tmp_path, torchscript):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(tmp_path / "x.pt")
    assert "TorchScript" in refusal(tmp_path / "x.pt")


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: torch.save(torch.ones(2), path, pickle_protocol=4), "pickle_protocol"),
        (
            lambda path: torch.save(
                torch.ones(2), path, pickle_protocol=5, _use_new_zipfile_serialization=False
            ),
            "pickle_protocol",
        ),
        (
            lambda path: parquet.write_table(pa.table([[1], [2]], ["a", "a"]), path),
            "several columns named 'a'",
        ),
    ],
)
def test_a_sound_file_that_cannot_be_read_is_not_called_damaged(tmp_path, write, cause):
    write(tmp_path / "x.pt")
    assert cause in refusal(tmp_path / "x.pt")


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda data: pa.compress(data, "zstd", True)]
)
@pytest.mark.parametrize("name", ["x.npy", "x.csv", "x.mtx"])
def test_a_compressed_file_reads_as_its_content(tmp_path, compress, name):
    WRITERS[name](tmp_path / name)
    packed = compress((tmp_path / name).read_bytes())
    (path := tmp_path / "packed").write_bytes(packed)
    assert read_array(path).tolist() == IDS.tolist()
    path.write_bytes(packed[:-5])
    assert "truncated" in refusal(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("real general\n% note\n4 4 2\n4 1 0.25\n2 2 -3\n", [[4, 1, 0.25], [2, 2, -3]]),
        (f"integer general\n2 2 1\n1 2 {2**53 + 1}\n", [[1, 2, 2**53 + 1]]),
        ("pattern general\n4 4 2\n4 1\n4 1\n", [[4, 1], [4, 1]]),
        ("pattern symmetric\n4 4 2\n4 1\n2 2\n", [[4, 1], [2, 2], [1, 4]]),
    ],
)
def test_a_sparse_matrix_gives_its_entries(tmp_path, text, expected):
    (path := tmp_path / "x.txt").write_text(f"%%MatrixMarket matrix coordinate {text}")
    assert read_array(path).tolist() == expected
    assert read_array(path, ReadOptions(columns=("row",))).tolist() == [row[0] for row in expected]
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert "truncated" in refusal(path)


def test_a_matlab_variable_keeps_its_class(tmp_path):
    arrays = {name: np.eye(2, 3, dtype=name) for name in ("bool", "uint16", "float32", "complex128")}
    others = {"char": "text", "sparse": scipy.sparse.csc_array(np.eye(2, dtype=bool)), "struct": {"a": 1}}
    scipy.io.savemat(path := tmp_path / "x.mat", arrays | others)
    for name, array in arrays.items():
        np.testing.assert_array_equal(read_array(path, ReadOptions(name)), array, strict=True)
    for name in others:
        assert f"is a MATLAB {name} array" in refusal(path, key=name)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"ply\r\nformat ascii 1.0\r\nelement vertex 1\r\nend_header\r\n5 6 7\r\n", "PLY"),
        (b"OFF\n2 0 0\n5 6 7\n8 9 1\n", "OFF"),
        (b"# cube\nv 5 6 7\nv 8 9 1\nf 1 2 1\n", "OBJ"),
        (b"*Vertices 2\n*Edges\n1 2\n", "Pajek"),
        (b"# Created by Octave 9\n# name: a\n1 2\n# name: b\n3 4\n", "Octave"),
        (b"[[1, 2],\n [3, 4]]", "JSON"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM", "MATLAB 7.3"),
    ],
)
def test_another_format_is_refused_by_name(tmp_path, content, name):
    (tmp_path / "x.txt").write_bytes(content)
    assert name in refusal(tmp_path / "x.txt")


def test_a_database_and_a_compressed_archive_are_refused_by_name(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "x.db")) as database:
        database.execute("create table t (id)")
    with tarfile.open(tmp_path / "x.tgz", "w:gz") as archive:
        archive.add(tmp_path / "x.db")
    assert "SQLite" in refusal(tmp_path / "x.db")
    assert "tar" in refusal(tmp_path / "x.tgz")


def test_lists_that_share_their_items_are_not_walked_without_end(tmp_path):
    nested = [torch.arange(3)]
    torch.save({"a": nested, "b": nested}, path := tmp_path / "x.pt")
    assert read_array(path, ReadOptions("b.0")).tolist() == [0, 1, 2]
    for _ in range(40):
        nested = [nested, nested]
    torch.save(nested, path)
    assert "too many times" in refusal(path)


def test_parquet_says_that_it_skips_pandas_index(tmp_path):
    WRITERS["x.parquet"](path := tmp_path / "x.parquet")
    read_array(path, None, (notes := []).append)
    assert notes == [f"{path}: skipped pandas' index ('__index_level_0__')"]
