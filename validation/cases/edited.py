"""A generated input that a function then changes, often to relate it to another input."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .inputs import Drawn, wrap


@dataclass(frozen=True, kw_only=True)
class Edited(Drawn):
    """Reproducers quote `edit` and the functions that it calls, so they may use NumPy and nothing else."""

    edit: Callable[..., None]
    """Changes the whole array in place, before the window is cut from it."""
    arguments: tuple[Any, ...]
    """Those that follow the array. A recipe among them is built first."""

    @classmethod
    def of(cls, recipe: Drawn, edit: Callable[..., None], *arguments: Any) -> Edited:
        return cls(**vars(recipe), edit=edit, arguments=arguments)

    @property
    def _unedited(self) -> Drawn:
        drawn = Drawn(**{field.name: getattr(self, field.name) for field in fields(Drawn)})
        return replace(drawn, window=None)

    def build(self) -> np.ndarray:
        x = self._unedited.build()
        self.edit(x, *(each.build() if isinstance(each, Drawn) else each for each in self.arguments))
        return x if self.window is None else x[tuple(slice(*ends) for ends in self.window)].copy()

    def source(self) -> str:
        lines = []
        arguments = []
        for argument in self.arguments:
            if isinstance(argument, Drawn):
                lines += [argument.source(), "related = x"]
            arguments.append("related" if isinstance(argument, Drawn) else repr(argument))
        helpers = filter(inspect.isfunction, inspect.getclosurevars(self.edit).globals.values())
        functions: list[Any] = [*helpers, self.edit]
        lines += [self._unedited.source(), *map(inspect.getsource, functions)]
        lines.append(wrap(f"{self.edit.__name__}(x, {', '.join(arguments)})"))
        if self.window is not None:
            lines.append(f"x = x[{', '.join(f'{start}:{stop}' for start, stop in self.window)}].copy()")
        return "\n".join(lines)
