"""Where torch runs, on how many threads, and with which random numbers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Modules draw from torch's global generator, so one seeded run holds it at a time.
_generator_lock = threading.RLock()


def training_device(name: str) -> torch.device:
    """The named device. `"auto"` is a GPU where there is one."""
    device = present_device(name)
    if name != "auto" and torch.device(name).type != device.type:
        raise ValueError(f"device {name!r} is not available here; use device='cpu'")
    return device


def present_device(name: str) -> torch.device:
    """The named device, or the CPU where it is lacking, so that a model fitted on a GPU travels."""
    if name == "cpu":
        return torch.device("cpu")
    accelerator = (
        torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    )
    try:
        device = (accelerator or torch.device("cpu")) if name == "auto" else torch.device(name)
    except RuntimeError:
        raise ValueError(f"unknown device {name!r}; try 'cpu', 'cuda' or 'auto'") from None
    if accelerator is None or device.type != accelerator.type:
        return torch.device("cpu")
    return torch.device(device.type, device.index or 0)


def place(module: torch.nn.Module, device: torch.device) -> None:
    """Bring the whole module to the device. One of its parts may have gone there alone."""
    if any(tensor.device != device for tensor in (*module.parameters(), *module.buffers())):
        module.to(device)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Give the enclosed code its own random stream, and leave the caller's as it was."""
    is_gpu = device is not None and device.type != "cpu"
    devices = range(torch.accelerator.device_count()) if is_gpu else []
    kind = device.type if device is not None and is_gpu else "cuda"
    with _generator_lock, torch.random.fork_rng(devices, device_type=kind):
        (torch.manual_seed if is_gpu else torch.default_generator.manual_seed)(seed)
        yield


@contextmanager
def torch_threads(is_small: bool) -> Iterator[None]:
    """Small operations run faster on one thread. The user's setting comes back afterwards."""
    before = torch.get_num_threads()
    if not is_small or before == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
