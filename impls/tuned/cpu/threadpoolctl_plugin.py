"""Registers our threads with threadpoolctl. `uniqbench` imports this once the program has imported that."""

from __future__ import annotations

import os

import threadpoolctl

from .extension import native

if hasattr(threadpoolctl, "register"):  # since 3.2

    class Controller(threadpoolctl.LibController):
        user_api = internal_api = "uniqbench"
        filename_prefixes = (os.path.basename(native.__file__).lower(),)
        check_symbols = ("uniqbench_get_num_threads",)  # other packages have files of the same name

        def get_num_threads(self) -> int:
            return int(self.dynlib.uniqbench_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.uniqbench_set_num_threads(int(num_threads))

        def get_version(self) -> None:
            return None

    threadpoolctl.register(Controller)
