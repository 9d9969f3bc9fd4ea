import functools
import platform
import shutil

import emulated_gpu
import pytest

from uniqbench.impls.tuned.cuda import front, gpu
from uniqbench.impls.tuned.cuda.gpu import CARDS


@pytest.fixture
def card():
    """A name in CARDS, for the tests that take the GPU's limits as a parameter."""
    return None


@functools.cache
def emulated(folder, card):
    folder.mkdir(exist_ok=True)
    device = emulated_gpu.EmulatedDevice(folder, shared_kib=CARDS[card or "t4"].shared_kib)
    gpu.host().tune(device.native, "seed", 1)  # the sample, and so the choice of strategy, depends on it
    return device


@pytest.fixture
def emulator(tmp_path_factory, card):
    if platform.machine() != "x86_64" or not shutil.which("g++"):
        pytest.skip("the emulator needs x86-64 and g++")
    return emulated(tmp_path_factory.getbasetemp().parent / "emulated-kernels", card)  # shared by workers


@pytest.fixture
def host_memory(emulator, monkeypatch):
    """Routes the CUDA front to the emulator, for NumPy arrays."""
    library = emulated_gpu.HostMemory()
    monkeypatch.setattr(front, "device_at", lambda index: emulator)
    monkeypatch.setattr(front, "library_for", lambda array_type: library)
    emulator.launched.clear()
    yield library
    library.check_guards()


@functools.cache
def simulated(card):
    """The real GPU with a card's limits, and a stand-in for `front._inputs` that leads to it."""
    device = gpu.Device(0, CARDS[card]) if card else gpu.device_at(0)
    kind = functools.cache(lambda library, dtype, index: device.kind(library, dtype))
    return device, functools.cache(
        lambda library: gpu.host().open_inputs(None, library, functools.partial(kind, library))
    )


@pytest.fixture
def gpu_card(card, monkeypatch):
    """Routes `front.run` to the real GPU, with the limits of `card`."""
    device, inputs = simulated(card)
    monkeypatch.setattr(front, "_inputs", inputs)
    return device
