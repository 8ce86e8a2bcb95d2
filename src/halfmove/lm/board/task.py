"""The board model's training task: positions sampled from all games, labelled with the move played."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from halfmove.board.position import TURN_FIELD
from halfmove.lm.board.features import Features, compute_board_features
from halfmove.lm.board.network import BoardNetwork
from halfmove.lm.board.policy import BoardPolicy
from halfmove.lm.corpus import Corpus, Split
from halfmove.lm.settings import BoardSettings
from halfmove.lm.turns import RATING, UNKNOWN, Turns
from halfmove.models.trainer import TrainingTask
from halfmove.runtime.arrays import Array, IntArray, compute_offsets
from halfmove.search.evaluator import load_shipped_evaluator

# a part's moves fit a processor's cache
_PART_COUNT = 6
_TURNS_PER_PART = 384
_MIN_STEPS_PER_EPOCH = 4  # of an epoch, so that a few games are not all in every batch
_RATING_BAND_WIDTH = 400
_MAX_COPIES = 3
_MAX_GAMES_PER_PLAYER = 1_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Part = tuple[Features, Array]  # and the slots played


class BoardTask(TrainingTask[list[Part]]):
    """Trains a board network on batches that are split into cache-sized parts."""

    network: BoardNetwork
    adam_lr = 0.004
    muon_lr = 0.008
    muon_layers = ("ups", "downs", "summary", "context", "traits", "middle")

    def __init__(self, start: BoardSettings | BoardPolicy, split: Split, seed: int) -> None:
        """Train on `split` in an order set by `seed`: from scratch if `start` is settings, or else fine-tuning it."""
        if isinstance(start, BoardPolicy):
            self.network = BoardNetwork.from_policy(start)
            self.adam_lr = self.adam_lr / 2
            self.muon_lr = self.muon_lr / 2
        else:
            self.network = BoardNetwork(start.width, start.layers, load_shipped_evaluator())
        self._split = split
        rng = np.random.default_rng(seed)
        sides = rng.permutation(np.repeat(np.arange(2 * len(split.train)), _compute_repeat_counts(split.train, rng)))
        lines = split.train.lines
        self._games = sides // 2
        self._first_plies = sides % 2 ^ lines.start_positions[lines.start_index[self._games], TURN_FIELD]
        self._offsets = compute_offsets((split.train.lengths[self._games] - self._first_plies + 1) // 2)
        # A stride that shares no factor with the number of positions visits each once an epoch, and needs no memory.
        total = int(self._offsets[-1])
        self._stride = next(
            stride for stride in range(round(total * _GOLDEN_RATIO), 2 * total + 2) if math.gcd(stride, total) == 1
        )

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name."""
        return self.network.to_files()

    def make_batch(self, step: int, share: float) -> tuple[list[Part], int]:
        """Return the parts of the batch for `step`, and its number of turns. `share` is not used."""
        total = int(self._offsets[-1])
        turn_count = _PART_COUNT * min(_TURNS_PER_PART, 1 + total // (_PART_COUNT * _MIN_STEPS_PER_EPOCH))
        sample_indices = (step * turn_count * self._stride % total + np.arange(turn_count) * self._stride) % total
        side_indices = np.searchsorted(self._offsets, sample_indices, side="right") - 1
        game = self._games[side_indices]
        ply = self._first_plies[side_indices] + 2 * (sample_indices - self._offsets[side_indices])
        parts = np.split(np.lexsort((ply, game)), _PART_COUNT)
        return [
            self._encode_part(self._split.train.get_turns(game[indices], ply[indices])) for indices in parts
        ], turn_count

    def compute_loss(self, batch: list[Part]) -> Tensor:
        """Return the mean cross-entropy of `batch`, in nats."""
        return torch.stack([self._compute_cross_entropy(part).mean() for part in batch]).mean()

    def compute_validation_bits(self) -> float:
        """Return the mean cross-entropy of the validation moves before masking, in bits."""
        parts = map(self._encode_part, self._split.validation.get_all_turns().split_batches(_TURNS_PER_PART))
        return float(torch.cat([self._compute_cross_entropy(part) for part in parts]).mean()) / math.log(2)

    def _compute_cross_entropy(self, part: Part) -> Tensor:
        """Return the cross-entropy of each turn of `part`, in nats."""
        logits, _ = self.network(part[0])
        return cross_entropy(logits, self.to_tensor(part[1]), reduction="none")

    def _encode_part(self, turns: Turns) -> Part:
        """Return the inputs of `turns`, and the slot of each move played."""
        legal, inputs = compute_board_features(turns, self.network.evaluator)
        return inputs, inputs.slot[legal.find_indices(turns.get_played_moves())]


def _compute_repeat_counts(corpus: Corpus, rng: np.random.Generator) -> IntArray:
    """Return how often each side of each game of `corpus` appears in an epoch, undersampling with `rng`.

    A rare rating band is oversampled, so that every level is learnt. A player with very many games is undersampled, so
    that their habits do not stand for their level, unless the games are that player's own collection.
    """
    player_ids = corpus.player_ids.ravel()
    levels = corpus.players[..., RATING].ravel() // _RATING_BAND_WIDTH
    game_counts, level_counts = (counts[index] for _, _, index, counts in map(np.unique_all, (player_ids, levels)))
    is_retained = (
        (rng.random(len(game_counts)) < _MAX_GAMES_PER_PLAYER / game_counts)
        | (game_counts > len(corpus) / 2)
        | (player_ids == UNKNOWN)
    )
    return is_retained * np.clip(level_counts.max() // (8 * level_counts), 1, _MAX_COPIES)
