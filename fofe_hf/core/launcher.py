"""Reads the environment that `torchrun` and `accelerate launch` set, without importing torch."""

import os


def is_distributed() -> bool:
    """Whether a launcher started this process among others."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1


def is_main_process() -> bool:
    """Whether this process is the one that writes and prints."""
    return int(os.environ.get("RANK", "0")) == 0 or not is_distributed()
