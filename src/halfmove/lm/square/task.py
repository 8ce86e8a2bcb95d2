"""What the square model learns from: the move played, the result and the thinking time, at every turn of the games."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from halfmove.board.lines import enumerate_plies
from halfmove.formats.schema import SPEEDS
from halfmove.lm.corpus import Corpus, Split
from halfmove.lm.settings import SquareSettings
from halfmove.lm.square.dataset import AUGMENTATION_RATES, NO_LABEL, BatchUnpacker, DeviceDataset, PackedBatch
from halfmove.lm.square.network import Logits, SquareNetwork
from halfmove.lm.square.policy import SquarePolicy
from halfmove.lm.turns import SPEED, UNKNOWN
from halfmove.models.trainer import TrainingTask
from halfmove.runtime.arrays import BoolArray, IntArray
from halfmove.stats.splits import sample_rows

_LOSS_WEIGHTS = (1.0, 0.05, 0.25)  # in the order of Logits. A game has one result, so that head overfits first
_TEACHER_SHARE = 0.8  # of a student's loss; the labels give the rest
_GPU_BATCH_SIZE = 4096
_CPU_BATCH_SIZE = 128
_FINE_TUNING_DIVISOR = 30
_MAX_HOST_TURNS = 2_000_000  # more than a CPU trains on in an hour
_TURNS_PER_GPU_BYTE = 0.0007  # leaves 30% of the memory for activations
_MIN_TIMED_PLIES = 500
_MIN_TIMED_SHARE = 0.005
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class SquareTask(TrainingTask[PackedBatch]):
    """Trains one network on the labels. Any others are distilled from it meanwhile, on the same batches."""

    network: nn.ModuleList
    adam_lr = 0.002
    muon_lr = 0.008
    muon_weight_decay = 0.03

    def __init__(
        self,
        settings: Sequence[SquareSettings],
        split: Split,
        seed: int,
        device: torch.device,
        game_weights: IntArray | None = None,
    ) -> None:
        """Create the networks, and copy the games to `device`.

        Args:
            settings: The teacher's, and then each student's.
            split: The training and validation games.
            seed: For the order of the turns and their augmentation.
            device: On CUDA the loss is compiled, and computed in bfloat16.
            game_weights: Positive integers, proportional to how often each training game is sampled.
        """
        self.network = nn.ModuleList(SquareNetwork(shape.width, shape.layers) for shape in settings).to(device)
        layers = ("blocks", "global_input", "move_squares", "move_context", "move_hidden", "summary_hidden")
        self.muon_layers = tuple(f"{index}.{layer}" for index in range(len(settings)) for layer in layers)
        self._seed = seed % 2**31
        self._device = device
        self._unpack = BatchUnpacker().to(device)
        game, ply = _select_turns(split.train, device, self._seed)
        self._train = DeviceDataset(split.train, game, ply, device)
        self._validation = DeviceDataset(split.validation, *enumerate_plies(split.validation.lengths), device)
        self._timed_speeds = find_timed_speeds(split.train)
        weights = np.ones(len(game), np.int64) if game_weights is None else game_weights[game]
        self._cumulative_weights = torch.as_tensor(weights, device=device).cumsum(0)
        # A stride that is coprime with the total weight visits each unit of weight once an epoch, evenly spaced.
        self._total_weight = total = int(self._cumulative_weights[-1])
        strides = range(round(total * _GOLDEN_RATIO), 2 * total + 2)
        self._stride = next(stride for stride in strides if math.gcd(stride, total) == 1)
        self._rates = torch.tensor(AUGMENTATION_RATES, device=device)
        self._batch_size = _CPU_BATCH_SIZE if device.type == "cpu" else _GPU_BATCH_SIZE
        self._loss_function = self._compute_eager_loss
        if device.type == "cuda":
            self._loss_function = torch.compile(self._compute_eager_loss, dynamic=False)
            self.compute_loss(self.make_batch(0, 0)[0]).backward()  # compiles now, outside the budget

    def to_files(self, index: int = 0) -> dict[str, bytes]:
        """Return the saved form of the network with this `index` in `settings`."""
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network[index].state_dict().items()}
        return SquarePolicy(weights, self._timed_speeds).to_files()

    def start_from(self, policy: SquarePolicy) -> None:
        """Copy the weights of `policy` into the first network, and lower the learning rates for fine-tuning."""
        self.network[0].load_state_dict({name: torch.tensor(array) for name, array in policy.weights.items()})
        self._timed_speeds |= policy.timed_speeds
        self.adam_lr /= _FINE_TUNING_DIVISOR
        self.muon_lr /= _FINE_TUNING_DIVISOR

    def make_batch(self, step: int, share: float) -> tuple[PackedBatch, int]:
        """Return the augmented batch for `step`, and its number of turns. `share` is not used."""
        first = (self._seed + step * self._batch_size) * self._stride % self._total_weight
        units = (first + torch.arange(self._batch_size, device=self._device) * self._stride) % self._total_weight
        rows = torch.searchsorted(self._cumulative_weights, units, right=True)
        generator = torch.Generator(self._device).manual_seed(self._seed + step)
        draws = torch.rand((len(rows), len(self._rates)), generator=generator, device=self._device)
        return self._train.get_batch(rows, draws < self._rates), len(rows)

    def compute_loss(self, batch: PackedBatch) -> Tensor:
        """Return the summed loss of all networks on `batch`, compiled on CUDA."""
        return self._loss_function(batch)

    def compute_validation_bits(self, index: int = 0) -> float:
        """Return the cross-entropy of a move, for the network with this `index` in `settings`."""
        nats = []
        for rows in torch.arange(len(self._validation), device=self._device).split(self._batch_size):
            batch = self._validation.get_batch(rows)
            with self._enable_autocast():
                logits = self.network[index](self._unpack(batch))
            played = batch.labels[:, 0]
            nats.append(cross_entropy(logits.move, played, reduction="none")[played != NO_LABEL])
        return float(torch.cat(nats).mean()) / math.log(2)

    def _enable_autocast(self) -> torch.autocast:
        """Return a context in which a CUDA device computes in bfloat16."""
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._device.type == "cuda")

    def _compute_eager_loss(self, batch: PackedBatch) -> Tensor:
        """Return the teacher's loss on the labels of `batch`, plus each student's on the teacher and the labels."""
        with self._enable_autocast():
            inputs = self._unpack(batch)
            teacher, *students = [network(inputs) for network in self.network]
        labels = batch.labels.unbind(1)
        loss = _sum_head_losses(teacher, labels)
        soft_labels = [logits.detach().softmax(-1) for logits in teacher]
        for student in students:
            loss = loss + _TEACHER_SHARE * _sum_head_losses(student, soft_labels)
            loss = loss + (1 - _TEACHER_SHARE) * _sum_head_losses(student, labels)
        return loss


def find_timed_speeds(corpus: Corpus) -> BoolArray:
    """Return, for each of SPEEDS, whether `corpus` has enough moves with clocks to learn thinking times at it."""
    clock_counts = np.add.reduceat(corpus.clocks != UNKNOWN, corpus.lines.offsets[:-1], dtype=np.int64)
    clock_counts *= corpus.time_controls[:, 1] != UNKNOWN
    counts = np.array([clock_counts[corpus.players[:, 0, SPEED] == speed].sum() for speed in range(len(SPEEDS))])
    return counts >= max(_MIN_TIMED_PLIES, _MIN_TIMED_SHARE * counts.sum())


def _select_turns(corpus: Corpus, device: torch.device, seed: int) -> tuple[IntArray, IntArray]:
    """Return the game and ply of every turn, or of a random sample that fits in the memory of `device`."""
    max_count = _MAX_HOST_TURNS
    if device.type == "cuda":
        max_count = int(torch.cuda.get_device_properties(device).total_memory * _TURNS_PER_GPU_BYTE)
    indices = sample_rows(np.arange(len(corpus.lines.moves)), seed, max_count)
    game = np.searchsorted(corpus.lines.offsets, indices, side="right") - 1
    return game, indices - corpus.lines.offsets[game]


def _sum_head_losses(logits: Logits, labels: Sequence[Tensor]) -> Tensor:
    """Return the weighted cross-entropy of the heads. Each of `labels` holds class indices or probabilities."""
    heads = zip(_LOSS_WEIGHTS, logits, labels, strict=True)
    losses = [weight * cross_entropy(head, label, reduction="none").mean() for weight, head, label in heads]
    return torch.stack(losses).sum()
