"""Selects the torch device of this process."""

import torch
from accelerate import PartialState

from .core.errors import InputError
from .core.launcher import is_distributed


def select_device(name: str | None = None) -> torch.device:
    """Return the device for this process. Under a launcher, also join the other processes.

    Args:
        name: a torch device such as "cpu", "cuda:1" or "mps". The default is the accelerator if
            there is one, except MPS, with which the int8 CPU path would be lost.
    """
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name in (None, "auto"):
        name = accelerator.type if accelerator and accelerator.type != "mps" else "cpu"
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise InputError(f"device={name!r} is no torch device; expected cpu, cuda or mps") from None
    if device.type != "cpu" and (
        accelerator is None
        or device.type != accelerator.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise InputError(f"device={name!r} is not available on this machine")
    return PartialState(cpu=device.type == "cpu").device if is_distributed() else device
