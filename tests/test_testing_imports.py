"""`assert_valid` judges the function that it was given."""

import importlib
import sys

import pytest

from uniqbench.testing import assert_valid

RIGHT = "import numpy as np\ndef unique(ar): return np.unique(ar)\n"


@pytest.mark.slow
def test_a_copy_in_the_current_folder_does_not_replace_the_function(tmp_path, monkeypatch):
    for folder, text in (("installed", RIGHT.replace("(ar)\n", "(ar)[::-1]\n")), ("sources", RIGHT)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "acme_twice.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.chdir(tmp_path / "sources")
    monkeypatch.setitem(sys.modules, "acme_twice", module := importlib.import_module("acme_twice"))
    few = {"profile": "quick", "dtypes": "int32", "tags": "shape", "jobs": 1, "fail_fast": True}
    with pytest.raises(AssertionError, match="ascend"):
        assert_valid(module.unique, style="numpy", device="cpu", **few)
