"""Checkpoints of a training run, as one safetensors file, so that the same command resumes after a kill."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath

SAVE_INTERVAL_SECONDS = 30.0
_NETWORK_PREFIX = "network"
_logger = logging.getLogger("halfmove")


@dataclass
class TrainingProgress:
    """The counters and loss curve of a training run. The field names are JSON keys in a checkpoint."""

    steps: int = 0
    tokens: int = 0
    seconds: float = 0.0
    batch_share: float = 0.0  # the fraction of the budget used when the next batch was drawn
    curve: list[dict[str, float]] = field(default_factory=list)


@dataclass
class Checkpoint:
    """A checkpoint file, and the monotonic time at which it was last saved."""

    path: Path
    identity: str  # a fingerprint of the games and the settings
    saved_at: float = field(default_factory=time.monotonic)

    def restore(self, network: nn.Module, optimisers: list[torch.optim.Optimizer]) -> TrainingProgress:
        """Load the checkpoint into `network` and `optimisers` and return its progress, which is zero without a file.

        Raises:
            HalfmoveError: If the file is corrupt, or belongs to other games or settings.
        """
        if not self.path.exists():
            return TrainingProgress()
        try:
            with safe_open(self.path, "pt") as file:
                metadata = file.metadata() or {}
                names = file.keys()
                if metadata["identity"] != self.identity:
                    raise HalfmoveError(
                        f"{self.path} is an unfinished run with other games or settings. "
                        "Repeat that command to finish it, or delete the file."
                    )
                tensors = {tuple(name.split("/")): file.get_tensor(name).clone() for name in names}
            network.load_state_dict({key[1]: tensor for key, tensor in tensors.items() if key[0] == _NETWORK_PREFIX})
            for optimiser_index, optimiser in enumerate(optimisers):
                state: dict[int, dict[str, torch.Tensor]] = {}
                for key, tensor in tensors.items():
                    if key[0] == str(optimiser_index):
                        state.setdefault(int(key[1]), {})[key[2]] = tensor
                optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
            training_progress = TrainingProgress(**json.loads(metadata["run"]))
        except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
            raise HalfmoveError(f"The checkpoint {self.path} is damaged. Delete it to start again.") from error
        _logger.info(f"Going on from {self.path}, after {training_progress.seconds / 60:.1f} minutes of training.")
        return training_progress

    def save_if_due(self, network: nn.Module, optimisers: list[torch.optim.Optimizer], run: TrainingProgress) -> None:
        """Save `network`, `optimisers` and `run` atomically if the last save is SAVE_INTERVAL_SECONDS old."""
        if time.monotonic() - self.saved_at < SAVE_INTERVAL_SECONDS:
            return
        tensors = {f"{_NETWORK_PREFIX}/{name}": tensor for name, tensor in network.state_dict().items()}
        for optimiser_index, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{optimiser_index}/{index}/{name}": tensor for name, tensor in state.items()}
        metadata = {"identity": self.identity, "run": json.dumps(asdict(run))}
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(
                safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()}, metadata)
            )
        self.saved_at = time.monotonic()


@contextmanager
def open_checkpoint(model_directory: StrPath | None, identity: str) -> Iterator[Checkpoint | None]:
    """Yield a checkpoint for `identity` beside `model_directory`, or None if that is None.

    The file lies outside the directory, which holds only finished models. It is deleted if the block succeeds.
    """
    if model_directory is None:
        yield None
        return
    directory = expand_path(model_directory).resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    yield (checkpoint := Checkpoint(directory.with_name(f"{directory.name}.checkpoint"), identity))
    checkpoint.path.unlink(missing_ok=True)
