"""`tuned` inside PyTorch programs. Loaded as soon as both torch and uniqbench are."""

import functools

import torch  # noqa: F401  # first, so that the modules below never run while torch is half loaded

from .. import _api
from ..accel._recording import Recording
from ..impls.contract import OPERATORS
from ..impls.torch_private import GUARDS
from . import _tracing
from ._routing import record, use_tuned

__all__ = ["Recording", "record", "use_tuned"]

_api.tracing = _tracing
_api.guards = GUARDS
for _op in OPERATORS:
    getattr(_api, _op).__prepare_scriptable__ = functools.partial(_tracing.refuse_script, _op)
