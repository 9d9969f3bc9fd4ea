"""`record`, and replaying its folder with `bench`."""

import json
import multiprocessing
import signal
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from typer import Exit

from uniqbench import cli
from uniqbench.cli import _input
from uniqbench.cli._selection import Selection
from uniqbench.cli._shared import Device
from uniqbench.harness.formats import recording as stored
from uniqbench.torch import record, use_tuned

X = torch.tensor([[3, 1, 1, 3], [0, 2, 2, 0]])


def replayed(path, dim=None, outputs=None):
    given = Selection(None, None, [path], dim, None, outputs, False, [Device.cpu])
    with given.cases([], _input.ReadOptions()) as cases:
        return [(case.op, case.options()) for case in cases]


def test_saves_inputs_and_arguments(tmp_path, device):
    x = X.to(device, torch.bfloat16, copy=True)
    with use_tuned(), record(tmp_path / "new") as recording:
        assert x.t().unique(sorted=False, return_counts=True, dim=0)[1].tolist() == [2, 2]
        torch.unique_consecutive(x.add_(1), dim=-1)
    x.unique()
    first, second = recording.files
    torch.testing.assert_close(load_file(first)["input"], X.t().bfloat16())
    assert stored.call_in(second).site.startswith("test_recording.py:")
    assert replayed(recording.folder) == [
        ("unique", {"return_counts": True, "dim": 0, "sorted": False}),
        ("unique_consecutive", {"dim": -1}),
    ]
    assert replayed(second, 0, ["inverse"]) == [("unique_consecutive", {"return_inverse": True, "dim": 0})]
    assert {"return_inverse", "return_counts"} <= set(replayed(second, outputs=["both"])[0][1])


def test_keeps_to_its_limits_and_says_what_it_left_out(tmp_path, caplog, capsys):
    with record(tmp_path, max_bytes=5000, max_per_site=2) as recording:
        for x in (
            X,
            X,
            X,
            X.int(),
            torch.zeros(1000),
            X[:0],
            X.as_subclass(type("Sub", (torch.Tensor,), {})),
        ):
            x.unique()
    assert recording.left_out == {"over max_bytes": 1, "over max_per_site": 1, "empty": 1, "unsupported": 1}
    assert sum(file.stat().st_size for file in recording.files) <= 5000
    assert "has 3 calls; left out: 1 over max_bytes; 1 over max_per_site" in caplog.text
    assert len(replayed(tmp_path)) == 3
    assert "1 over max_bytes" in capsys.readouterr().err


def test_never_overwrites(tmp_path):
    (tmp_path / "recording.json").write_text("mine")
    for path in (tmp_path, tmp_path / "recording.json"):
        with pytest.raises(FileExistsError), record(path):
            pass
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_decorator_continues_its_recording(tmp_path):
    recording = record(tmp_path)
    step = recording(lambda x: x.unique())
    step(X)
    with pytest.raises(RuntimeError, match="boom"), recording:
        step(X + 1)
        raise RuntimeError("boom")
    assert [load_file(file)["input"].max() for file in recording.files] == [3, 4]
    assert stored.summary_of(tmp_path) == {"complete": True, "left_out": {}}


def test_a_full_disk_does_not_stop_the_program(tmp_path, monkeypatch, caplog):
    def full(*_, **__):
        raise OSError("No space left on device")

    with record(tmp_path) as recording:
        monkeypatch.setattr(stored.store, "replacing", full)
        assert X.unique().tolist() == [0, 1, 2, 3]
    assert recording.left_out == {"not written": 1}
    assert "No space left" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_share_the_limit(tmp_path):
    with record(tmp_path, max_bytes=3000) as recording:
        for _ in range(3):
            worker = multiprocessing.get_context("fork").Process(target=X.unique)
            worker.start()
            worker.join()
    assert (len(recording.files), recording.left_out) == (2, {"over max_bytes": 1})


PROGRAM = """
import multiprocessing, sys, torch

def work(depth):
    assert torch.arange(depth + 1).unique().tolist() == [*range(depth + 1)]
    assert "uniqbench.impls.tuned.cpu" in sys.modules  # routed
    if depth:
        start("spawn", 0)

def start(method, depth):
    (worker := multiprocessing.get_context(method).Process(target=work, args=(depth,))).start()
    worker.join()
    assert worker.exitcode == 0

if __name__ == "__main__":
    import uniqbench
    with uniqbench.torch.use_tuned(), uniqbench.torch.record("calls"):
        start("forkserver", 1)
"""


@pytest.mark.thorough
def test_workers_that_are_not_forked_join_the_blocks_and_so_do_theirs(python, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    python("import runpy; runpy.run_path('program.py', run_name='__main__')")
    assert [len(load_file(file)["input"]) for file in stored.files_in(tmp_path / "calls")] == [2, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_workers_from_before_the_block_are_reported_as_missed(tmp_path, caplog):
    context, recording = multiprocessing.get_context("fork"), record(tmp_path)
    with context.Pool(1):
        missed = stored.describe_missed(len(multiprocessing.active_children()))
        with recording:
            inside = context.Pool(1)
        with inside, recording:
            pass
    assert (stored.gaps(tmp_path), caplog.text.count("not recorded")) == ([missed], 1)


@pytest.mark.thorough
def test_bench_replays_the_recording_of_a_killed_program(python, tmp_path, monkeypatch, capsys):
    python(
        """
import os, sys, torch, uniqbench
assert torch.ops.uniqbench.unique and "torch._dynamo" not in sys.modules
with uniqbench.torch.record("calls"):
    torch.eye(3).unique_consecutive(return_counts=True, dim=1)
    os.kill(os.getpid(), 9)
""",
        -signal.SIGKILL,
    )
    line = "uniqbench bench --impl torch --device cpu --budget 0.01 --json - --input"
    monkeypatch.setattr(sys, "argv", [*line.split(), str(tmp_path / "calls")])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    stdout, stderr = capsys.readouterr()
    (case,) = json.loads(stdout)["cases"]
    assert (case["op"], case["dim"], case["outputs"], case["shape"]) == (
        "unique_consecutive",
        1,
        "counts",
        [3, 3],
    )
    assert case["cells"]["torch"]["status"] == "ok"
    assert "did not finish" in stderr


VERSION_1 = (
    '{"format": "uniqbench-recording", "format_version": 1, "op": "unique", "dim": 1, "sorted": true, '
    '"return_inverse": true, "return_counts": false, "device": "cuda", "site": "model.py:7"}'
)


def test_reads_version_1(tmp_path):
    save_file({"input": X}, tmp_path / "call", {"uniqbench": VERSION_1})
    assert replayed(tmp_path / "call") == [("unique", {"return_inverse": True, "dim": 1})]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version": 1', 'version": 2', "format version 2"),
        ('"dim": 1', '"dim": "1"', "no valid 'dim'"),
        ('"unique"', '"sort"', "unknown operator"),
        ("}", "", "not valid JSON"),
    ],
)
def test_refuses_what_it_cannot_replay(old, new, message, tmp_path, capsys):
    save_file({"input": X}, tmp_path / "call", {"uniqbench": VERSION_1.replace(old, new)})
    with pytest.raises(Exit):
        replayed(tmp_path / "call")
    assert message in capsys.readouterr().err


def test_each_saved_input_counts_the_unsaved_calls_nearest_in_size(tmp_path):
    with record(tmp_path, max_per_site=2) as recording:
        for length in (10, 1000, 12, 900, 2000, 500):
            torch.arange(length).unique()
    first, second = map(stored.about, recording.files)
    assert (first["calls"], second["calls"], first["site"]) == (2, 4, second["site"])
