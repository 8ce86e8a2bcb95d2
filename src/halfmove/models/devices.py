"""Device selection and seeding for PyTorch. This module needs the `neural` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from halfmove.runtime.errors import HalfmoveError


def choose_device(name: str | None) -> torch.device:
    """Return the device `name`, or for None the fastest available. Raise HalfmoveError if it is unavailable."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    available_devices = [device_type for device_type, is_available in availability.items() if is_available]
    if name is not None and name not in available_devices:
        raise HalfmoveError(f"PyTorch finds no device {name!r} here. Use {' or '.join(available_devices)}.")
    return torch.device(name or available_devices[0])


@contextmanager
def seed_torch(seed: int, thread_count: int | None = None) -> Iterator[None]:
    """Run the block with PyTorch's `seed` and `thread_count` set, and with denormal floats flushed to zero.

    These settings are process-wide, so they are reset on exit.
    """
    previous_thread_count = torch.get_num_threads()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed % 2**63)
        torch.set_num_threads(thread_count or previous_thread_count)
        torch.set_flush_denormal(True)  # vanishing attention weights are very slow to multiply
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(previous_thread_count)
