import sys

import numpy as np
import pytest

from uniqbench import cli


@pytest.fixture
def uniqbench(capsys, monkeypatch, tmp_path):
    """Runs a command in an empty folder, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    np.save("pairs.npy", np.random.default_rng(0).integers(0, 9, (300, 2)))

    def run(line, *more):
        monkeypatch.setattr(sys, "argv", ["uniqbench", *line.split(), *map(str, more)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capsys.readouterr()

    return run
