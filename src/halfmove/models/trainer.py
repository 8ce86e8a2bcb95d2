"""The training loop of every PyTorch model: a budget, a schedule, a learning curve and a checkpoint."""

import logging
import math
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from halfmove.models.budget import Budget
from halfmove.models.checkpoints import Checkpoint, TrainingProgress
from halfmove.models.muon import Muon
from halfmove.runtime.arrays import Array
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress

CURVE_POINTS = 12
_DECAY_SHARE = 0.7
_log = logging.getLogger("halfmove")


class TrainingTask[Batch](ABC):
    """A network, its data and its loss."""

    network: nn.Module
    adam_lr: float
    muon_lr = 0.0
    muon_weight_decay = 0.02
    muon_layers: tuple[str, ...] = ()  # Muon trains the matrices whose names begin so, and Adam the rest
    warm_up_share = 0.02  # a share of the budget
    unit = "positions"  # what the budget's tokens are
    progress_label = "Training"

    @abstractmethod
    def make_batch(self, step: int, share: float) -> tuple[Batch, int]:
        """Return the batch for `step` at `share` of the budget, and its size in tokens.

        It is called on another thread, and must depend on its arguments alone.
        """

    @abstractmethod
    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the scalar training loss of `batch`."""

    @abstractmethod
    def compute_validation_bits(self) -> float | None:
        """Return the cross-entropy of a validation move before masking in bits, or None without validation data."""

    @abstractmethod
    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name."""

    def get_optimisers(self) -> list[torch.optim.Optimizer]:
        """Return the optimisers for one run: by default a new Adam, and Muon for any matrices in `muon_layers`."""
        matrices = list[nn.Parameter]()
        adam_parameters = list[nn.Parameter]()
        for name, parameter in self.network.named_parameters():
            uses_muon = name.startswith(self.muon_layers) and parameter.ndim == 2
            (matrices if uses_muon else adam_parameters).append(parameter)
        adam = torch.optim.Adam(adam_parameters, self.adam_lr, betas=(0.9, 0.98), fused=True)
        return [adam, Muon(matrices, self.muon_lr, self.muon_weight_decay)] if matrices else [adam]

    def compute_lr_factor(self, share: float) -> float:
        """Return the learning rate multiplier at `share` of the budget: warm-up, constant, then linear decay to 0."""
        return min(0.05 + share / self.warm_up_share, 1, (1 - share) / _DECAY_SHARE)

    def to_tensor(self, array: Array) -> Tensor:
        """Return `array` as a tensor on the network's device."""
        return torch.as_tensor(array, device=next(self.network.parameters()).device)


def fit[Batch](task: TrainingTask[Batch], budget: Budget, checkpoint: Checkpoint | None = None) -> TrainingProgress:
    """Train `task` until `budget` is spent, resuming from any `checkpoint`, and return the run's statistics."""
    network = task.network
    optimisers = task.get_optimisers()
    run = checkpoint.restore(network, optimisers) if checkpoint else TrainingProgress()
    # On one thread, minutes are processor time: a busy machine then makes a run longer, and not worse.
    is_single_core = torch.get_num_threads() == 1 and next(network.parameters()).device.type == "cpu"
    clock = time.process_time if is_single_core and budget.minutes else time.monotonic
    with show_progress(task.progress_label, 1) as advance, ThreadPoolExecutor(1) as prefetch:
        next_batch = prefetch.submit(task.make_batch, run.steps, run.batch_share)
        while (share := budget.compute_fraction_used(run.seconds, run.tokens)) < 1:
            start_time = clock()
            (batch, tokens) = next_batch.result()
            next_batch = prefetch.submit(task.make_batch, run.steps + 1, share)
            _run_step(task, batch, optimisers, task.compute_lr_factor(share))
            run.steps, run.tokens, run.batch_share = run.steps + 1, run.tokens + tokens, share
            run.seconds += clock() - start_time
            share = min(budget.compute_fraction_used(run.seconds, run.tokens), 1)
            if int(share * CURVE_POINTS) > int(run.batch_share * CURVE_POINTS):
                _record_validation(task, run, share)
            if checkpoint:
                checkpoint.save_if_due(network, optimisers, run)
            advance(share)
    return run


def _run_step[Batch](
    task: TrainingTask[Batch], batch: Batch, optimisers: list[torch.optim.Optimizer], lr_factor: float
) -> None:
    """Update the network of `task` on `batch`, with the learning rates of `optimisers` scaled by `lr_factor`."""
    loss = task.compute_loss(batch)
    task.network.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(task.network.parameters(), 1.0)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * lr_factor
        optimiser.step()
    if not math.isfinite(loss.item()):  # checked last, because it waits for the device
        raise HalfmoveError("The training diverged. Try another `seed`, or a smaller network.")


def _record_validation[Batch](task: TrainingTask[Batch], run: TrainingProgress, share: float) -> None:
    """Append the validation loss of `task` to the curve of `run`, and log it with `share` of the budget."""
    with torch.no_grad():
        bits = task.compute_validation_bits()
    if bits is None:
        return
    run.curve.append({"minutes": round(run.seconds / 60, 3), "tokens": run.tokens, "bits": round(bits, 4)})
    progress_text = f"{run.seconds / 60:.1f} min, {run.tokens:,} {task.unit}"
    _log.info(f"{share:4.0%}: {progress_text}, {bits:.3f} bits a move before masking.")
