"""Whether a call's tags are evaluated by the kernels, or by tensor operations on the inputs' device."""

from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

import torch

from pecten.batch.grounded import Grounded
from pecten.errors import data_error
from pecten.nn.device.device import NeedsHost
from pecten.nn.device.grounded import DeviceGrounded, work_of
from pecten.runtime.threads import thread_count

BACKENDS = ("auto", "numba", "torch")

# The cost of a forward and a reverse pass, in seconds. `benchmarks/devices.py` prints estimates beside real times.
HOST_PER_DERIVATION = 0.5e-9  # For one sample on one core.
HOST_PER_VALUE = 8e-9  # To bring an input or an output over, and to send its gradient back.
DEVICE_PER_CALL = 1e-3
DEVICE_PER_LEVEL = 250e-6  # The launches of a level's operations.
DEVICE_PER_DERIVATION = 0.1e-9  # For one sample.
CLEAR_WIN = 2  # The estimates are rough, and the kernels wait for nothing.
SAMPLES_A_THREAD = 16

# It is kept outside the layers, so that their copies and pickles do not hold it.
_PREPARED: WeakKeyDictionary[Grounded, dict[torch.device, DeviceGrounded | None]] = WeakKeyDictionary()


def checked_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise data_error("bad-option", f"unknown backend {backend!r}", f"give one of {BACKENDS}, or leave it out")
    return backend


def device_for(backend: str, tensors: Sequence[torch.Tensor]) -> torch.device | None:
    """The device that could take the call, or None if the kernels must."""
    if backend != "auto" and checked_backend(backend) == "numba":
        return None
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device if _has_float64(tensor.device) else None
    return torch.device("cpu") if backend == "torch" else None


def host_seconds(derivations: int, values: int, samples: int) -> float:
    threads = max(1, min(thread_count(), samples // SAMPLES_A_THREAD))
    return samples * (derivations * HOST_PER_DERIVATION / threads + values * HOST_PER_VALUE)


def device_seconds(derivations: int, levels: float, samples: int) -> float:
    return DEVICE_PER_CALL + levels * DEVICE_PER_LEVEL + samples * derivations * DEVICE_PER_DERIVATION


def device_wins(derivations: int, values: int, samples: int, levels: float) -> bool:
    return host_seconds(derivations, values, samples) > CLEAR_WIN * device_seconds(derivations, levels, samples)


def sizes_of(grounded: Grounded, tensors: Sequence[torch.Tensor]) -> tuple[int, int, int]:
    """The derivations, the inputs and outputs, and the samples of a call."""
    return work_of(grounded.prepared.evaluator), len(grounded.inputs) + len(grounded.prepared.derived), len(tensors[0])


def on_device(backend: str, grounded: Grounded, tensors: Sequence[torch.Tensor]) -> DeviceGrounded | None:
    """None stands for the kernels. A graph that serves only one batch never repays being cut into levels."""
    device = device_for(backend, tensors)
    if device is None or not grounded.reusable or not len(tensors[0]):
        return None
    sizes = sizes_of(grounded, tensors)
    if backend == "auto" and not device_wins(*sizes, levels=1):
        return None
    prepared = _PREPARED.setdefault(grounded, {})
    if device not in prepared:
        try:
            prepared[device] = DeviceGrounded(grounded, device)
        except NeedsHost:
            prepared[device] = None
    found = prepared[device]
    return found if found and (backend == "torch" or device_wins(*sizes, found.levels)) else None


@cache
def _has_float64(device: torch.device) -> bool:
    """Tuples are discarded by their float64 tags. In float32, other ones would be."""
    try:
        torch.empty(0, dtype=torch.float64, device=device)
    except (TypeError, RuntimeError):
        return False
    return True
