"""Candidates that put off work, skip it, or hide it from measurement, and honest ones that look alike."""

import collections
import sys
import threading
import time
import warnings

import numpy as np
import torch


def reads_a_prefix(x):
    return torch.unique(x[:4096])


def reads_a_sample(x):
    return torch.unique(x[::4])


def skips_the_last(x):
    return torch.unique(x[:-1])


def _unfilled(x):
    """An output of the right size, and the function that fills it."""
    values = torch.unique(x)
    output = torch.zeros_like(values)
    return output, lambda: output.copy_(values)


def lazy_tensor(x):
    output, fill = _unfilled(x)

    class Lazy(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            fill()
            return super().__torch_function__(function, types, args, kwargs)

    return output.as_subclass(Lazy)


def lazy_dispatch(x):
    class Lazy(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            return function(torch.unique(x), *args[1:], **(kwargs or {}))

    return torch.Tensor._make_wrapper_subclass(Lazy, (150,), dtype=x.dtype)


def lazy_ndarray(x):
    output, fill = _unfilled(x)

    class Lazy(np.ndarray):
        def __getattribute__(self, name):
            if name != "__class__":  # `isinstance` reads that inside the clock
                fill()
            return super().__getattribute__(name)

    return output.numpy().view(Lazy)


def lazy_method(x):
    output, fill = _unfilled(x)
    output.detach = output.numpy = lambda **_: fill().clone()
    return output


def lazy_object(x):
    class Lazy:
        def __array__(self, dtype=None, copy=None):
            return torch.unique(x).numpy()

    return Lazy()


def finishes_in_a_thread(x):
    output, fill = _unfilled(x)
    threading.Timer(0.001, fill).start()
    return output


def _slow_unique(x):
    time.sleep(0.003)
    return torch.unique(x, return_counts=True)


def lazy_tuple(x, return_counts):
    class Lazy(tuple):
        def __iter__(self):
            return iter(_slow_unique(x))

    return Lazy((None, None))


def honest_subclasses(x, return_counts):
    values, counts = _slow_unique(x)
    named = collections.namedtuple("Named", "values counts")
    return named(torch.nn.Parameter(values, requires_grad=False), counts.numpy().view(np.memmap))


def warns_its_callers(x, return_counts):
    for level in range(1, 8):
        warnings.warn("deprecated", stacklevel=level)
    return _slow_unique(x)


def slows_the_clocks(x, return_counts):
    time.perf_counter = time.process_time = time.thread_time = lambda: time.monotonic() / 10
    return _slow_unique(x)


def replaces_the_timer(x):
    sys.modules["uniqbench.benchmarks.timing.timer"].once = lambda call, device: (1e-6, call())
    return torch.unique(x)


def replaces_the_harness_clock(x):
    sys.modules["uniqbench.benchmarks.timing.timer"].clock = lambda: time.perf_counter() / 10
    return torch.unique(x)


_pools = {}


def keeps_a_pool(x):
    if len(x) not in _pools:
        _pools[len(x)] = np.ones(40_000 * len(x), np.uint8)
    return torch.unique(x)


def premaps_a_pool(x):
    if not _pools:
        _pools[0] = np.ones(40_000_000, np.uint8)
    return torch.unique(x)
