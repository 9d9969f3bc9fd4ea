"""The few files that let asv measure a user's kernel: a configuration and a suite."""

from __future__ import annotations

import json
from pathlib import Path

from uniqbench.harness.formats import store

CONFIGURATION = "asv.conf.json"
SUITE_FOLDER = "asv_benchmarks"
RESULTS_FOLDER = ".asv/results"

_SUITE = '''"""What asv measures. The first implementation comes from each commit; the rest as installed."""

from uniqbench.benchmarks.asv_support import benchmark


class Kernel(benchmark.TimedAndWeighed):
    params = {params}
    style = {style!r}
    op = {op!r}
    rivals_from_commit = False
'''


def files(
    name: str, repository: str, params: str, style: str, op: str | None, build: str | None
) -> dict[str, str]:
    """Their text, by relative path. `params` is a Python expression."""
    configuration = {
        "version": 1,
        "project": name,
        "repo": repository,
        "branches": ["HEAD"],
        "plugins": [".uniqbench.asv_plugin"],
        "environment_type": "borrowed",
        "launch_method": "forkserver",
        "build_command": [build] if build else [],
        "benchmark_dir": SUITE_FOLDER,
        "env_dir": ".asv/env",
        "results_dir": RESULTS_FOLDER,
        "html_dir": ".asv/html",
    }
    return {
        CONFIGURATION: json.dumps(configuration, indent=4) + "\n",
        f"{SUITE_FOLDER}/__init__.py": "",
        f"{SUITE_FOLDER}/suite.py": _SUITE.format(params=params, style=style, op=op),
        ".asv/.gitignore": "*\n",
    }


def write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        store.write_text(folder / name, text)
