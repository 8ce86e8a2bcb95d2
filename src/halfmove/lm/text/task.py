"""The text model's training task: the next token or a masked move, with the board as an auxiliary loss."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import enumerate_plies
from halfmove.board.position import KING, MOVER_PIECES_FIELD, OPPONENT_PIECES_FIELD, PAWN, TURN_FIELD, WHITE
from halfmove.lm.corpus import Corpus, Split
from halfmove.lm.settings import TextSettings
from halfmove.lm.text.gpt import Gpt, Tokens, build_causal_mask
from halfmove.lm.text.policy import TextPolicy
from halfmove.lm.text.vocabulary import MASK, START, TokenSequence, fit_vocabulary, pack_played_sans
from halfmove.models.trainer import TrainingTask
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.stats.splits import sample_rows

MAX_PLIES = 240  # of a game, in training
OPENING_PLIES = 24
_OPENING_KEY_PLIES = 6
_PART_COUNT = 4
_STEPS_PER_ROUND = 16
WINDOW_PLIES = 24
_TOKENS_PER_STEP = 2400
_MASKED_SHARE = 0.15
# the board changes little from ply to ply, so some plies are enough
_BOARD_WEIGHT = 2.0
_BOARD_SHARE = 0.25


class Stage(NamedTuple):
    """One stage of a curriculum."""

    name: str
    end_share: float  # the share of the budget at which it ends
    lr_factor: float
    games: IntArray
    max_plies: int = MAX_PLIES


def build_curriculum(corpus: Corpus, curriculum: bool) -> list[Stage]:
    """Return the four stages of `corpus` if `curriculum`, and otherwise one stage of all games."""
    if not curriculum:
        return [Stage("all games", 1, 1, np.arange(len(corpus)))]
    short, medium, long = np.array_split(np.argsort(corpus.lengths, kind="stable"), 3)
    return [
        Stage("short games", 0.1, 1, short),
        Stage("medium games", 0.45, 1, medium),
        Stage("common openings", 0.6, 1.5, _select_common_openings(corpus), OPENING_PLIES),
        Stage("long games", 1, 1, long),
    ]


def _select_common_openings(corpus: Corpus) -> IntArray:
    """Return the indices of the half of `corpus` whose first moves are the most frequent."""
    lines = corpus.lines
    move_indices = np.minimum(lines.offsets[:-1, None] + np.arange(_OPENING_KEY_PLIES), lines.offsets[1:, None] - 1)
    _, opening, counts = np.unique(lines.moves[move_indices], axis=0, return_inverse=True, return_counts=True)
    return np.flatnonzero(counts[opening] >= np.median(counts[opening]))


@dataclass
class BatchSampler:
    """Samples games in a new shuffle each epoch, bucketed by length to minimise padding."""

    lengths: IntArray
    stages: list[Stage]
    plies_per_step: float
    seed: int
    _shuffles: dict[tuple[str, int], IntArray] = field(default_factory=dict)

    def get_stage(self, share: float) -> Stage:
        """Return the stage in effect once `share` of the budget is spent."""
        return next((stage for stage in self.stages if share < stage.end_share), self.stages[-1])

    def sample_parts(self, step: int, share: float) -> list[tuple[IntArray, IntArray]]:
        """Return the games of each part of `step`, and the plies to read of each, at `share` of the budget."""
        stage = self.get_stage(share)
        mean_length = np.minimum(self.lengths[stage.games[:: 1 + len(stage.games) // 1000]], stage.max_plies).mean()
        game_count = _PART_COUNT * _STEPS_PER_ROUND * max(1, round(self.plies_per_step / mean_length / _PART_COUNT))
        round_index, step_in_round = divmod(step, _STEPS_PER_ROUND)
        epochs, offsets = np.divmod(
            np.arange(round_index * game_count, (round_index + 1) * game_count), len(stage.games)
        )
        games = np.concatenate(
            [self._get_permutation(stage, epoch)[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
        )
        grid = games[np.argsort(self.lengths[games], kind="stable")].reshape(_PART_COUNT, _STEPS_PER_ROUND, -1)
        order = np.random.default_rng([self.seed, round_index]).permutation(_STEPS_PER_ROUND)
        selected_games = [
            grid[part, order[step_in_round] if part % 2 else -1 - order[step_in_round]] for part in range(_PART_COUNT)
        ]
        return [(part_games, np.minimum(self.lengths[part_games], stage.max_plies)) for part_games in selected_games]

    def _get_permutation(self, stage: Stage, epoch: int) -> IntArray:
        """Return the games of `stage` in the order of `epoch`, caching the last two orders."""
        key = (stage.name, epoch)
        if key not in self._shuffles:
            self._shuffles = dict(list(self._shuffles.items())[-1:])
            self._shuffles[key] = np.random.default_rng([self.seed, epoch, 1]).permutation(stage.games)
        return self._shuffles[key]


class Batch(NamedTuple):
    """Games of similar length, padded to [B, T]. `predicted` and `board_indices` index the B * T tokens."""

    ids: IntArray
    plies: IntArray
    sizes: IntArray  # [B]
    predicted: IntArray  # The tokens at which a target is predicted.
    targets: IntArray
    black: IntArray  # whether the answer is Black's
    weights: FloatArray
    board_indices: IntArray
    boards: IntArray  # [board_at, square]


class TextTask(TrainingTask[list[Batch]]):
    """Trains a text model on batches that are split into parts of similar length."""

    network: Gpt
    adam_lr = 0.025
    muon_lr = 0.02
    muon_layers = ("blocks",)
    unit = "tokens"

    def __init__(self, settings: TextSettings, split: Split, seed: int) -> None:
        """Fit a vocabulary to `split`, and create a model with `settings` and a sampler with `seed`."""
        self.model = TextPolicy.create_untrained(settings, fit_vocabulary(settings.tokenizer, split.train))
        self.network = self.model.network
        self.settings = settings
        self._split = split
        self._seed = seed
        stages = build_curriculum(split.train, settings.curriculum)
        if settings.curriculum:
            self.warm_up_share = stages[0].end_share
        sample_games = sample_rows(np.arange(len(split.train)), 0, 100)
        lengths = np.minimum(split.train.lengths[sample_games], MAX_PLIES)
        tokens = self._build_padded_batch(split.train, sample_games, lengths, np.random.default_rng(0)).sizes.sum()
        self._sampler = BatchSampler(split.train.lengths, stages, _TOKENS_PER_STEP * lengths.sum() / tokens, seed)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name."""
        return self.model.to_files()

    def compute_lr_factor(self, share: float) -> float:
        """Return the schedule's learning rate multiplier at `share` of the budget, times the stage's."""
        return super().compute_lr_factor(share) * self._sampler.get_stage(share).lr_factor

    def make_batch(self, step: int, share: float) -> tuple[list[Batch], int]:
        """Return the parts of the batch for `step` at `share` of the budget, and their number of tokens."""
        rng = np.random.default_rng([self._seed, step, 2])
        batches = [
            self._build_padded_batch(self._split.train, *part, rng) for part in self._sampler.sample_parts(step, share)
        ]
        return batches, sum(int(batch.sizes.sum()) for batch in batches)

    def compute_loss(self, batch: list[Batch]) -> Tensor:
        """Return the weighted cross-entropy of the tokens of `batch`, plus the auxiliary board loss."""
        losses, board_loss = self._compute_losses(batch)
        weights = self.to_tensor(np.concatenate([part.weights for part in batch]).astype(np.float32))
        return losses @ weights / weights.sum() + _BOARD_WEIGHT * board_loss

    def compute_validation_bits(self) -> float:
        """Return the bits a move of all validation tokens. A masked model predicts one move in each game."""
        games = self._split.validation
        rng = np.random.default_rng(0)
        lengths = np.minimum(games.lengths, MAX_PLIES)
        nats = 0.0
        moves = 0
        for indices in np.array_split(np.argsort(lengths, kind="stable"), 1 + len(games) // 8):
            batch = self._build_padded_batch(games, indices, lengths[indices], rng, is_training=False)
            nats += float(self._compute_losses([batch])[0].sum())
            moves += len(indices) if self.settings.masked else int(lengths[indices].sum())
        return nats / moves / math.log(2)

    def _compute_losses(self, batches: list[Batch]) -> tuple[Tensor, Tensor | float]:
        """Return the cross-entropy of each target in `batches`, and the mean board loss of a square."""
        tensor = self.to_tensor
        (input_embeddings, output_embeddings) = self.network.compute_embeddings()
        hidden = []
        intermediate = []
        for batch in batches:
            token_positions = torch.arange(batch.ids.shape[1], device=input_embeddings.device)[None]
            if self.settings.masked:
                visible = (token_positions < tensor(batch.sizes)[:, None])[:, None]
            else:
                visible = build_causal_mask(batch.ids.shape[1], 0, input_embeddings.device)
            activations = self.network(
                input_embeddings, Tokens(tensor(batch.ids), token_positions, tensor(batch.plies)), visible
            )
            hidden.append(activations.hidden.flatten(0, 1).index_select(0, tensor(batch.predicted)))
            intermediate.append(activations.intermediate.flatten(0, 1).index_select(0, tensor(batch.board_indices)))
        targets, black, boards = (
            np.concatenate([getattr(batch, name) for batch in batches]) for name in ("targets", "black", "boards")
        )
        all_hidden = torch.cat(hidden)
        losses = torch.zeros(len(targets), device=input_embeddings.device)
        for side in (0, 1):
            side_indices = tensor(np.flatnonzero(black == side))
            logits = all_hidden.index_select(0, side_indices) @ output_embeddings[side].T
            losses = losses.index_put(
                (side_indices,), cross_entropy(logits, tensor(targets)[side_indices], reduction="none")
            )
        if not len(boards):
            return losses, 0.0
        return losses, cross_entropy(self.network.compute_board_logits(torch.cat(intermediate)), tensor(boards))

    def _build_padded_batch(
        self, corpus: Corpus, games: IntArray, lengths: IntArray, rng: np.random.Generator, is_training: bool = True
    ) -> Batch:
        """Return the first `lengths` plies of `games` in `corpus` as a batch, cut and masked with `rng`.

        Windows, random masks and board targets apply only if `is_training`.
        """
        settings = self.settings
        if settings.masked:  # cut anywhere, because it will be asked for the move at the end of a game so far
            lengths = rng.integers(1, lengths + 1)
        game, ply = enumerate_plies(lengths)
        turns = corpus.get_turns(games[game], ply)
        words = pack_played_sans(turns)
        text = self.model.vocabulary.encode_games(words, ply + 1, first_only=settings.masked)
        row = np.repeat(np.arange(len(games)), np.diff(text.offsets))
        is_retained = np.ones(len(text.ids), bool)
        if is_training and not settings.whole_games:
            last = lengths if settings.masked else rng.integers(np.minimum(WINDOW_PLIES, lengths), lengths + 1)
            is_retained = (text.plies > last[row] - WINDOW_PLIES) & (text.plies <= last[row]) | (text.ids == START)
        sizes = np.bincount(row[is_retained])
        flat_index = np.full(len(is_retained), -1)
        flat_index[is_retained] = row[is_retained] * sizes.max() + enumerate_plies(sizes)[1]

        is_target = is_retained & (text.ids != START)
        input_ids = text.ids
        if settings.masked:
            is_target &= (text.plies == lengths[row]) | (rng.random(len(row)) < _MASKED_SHARE * is_training)
            input_ids = np.where(is_target, MASK, text.ids)
        ids, plies = np.zeros((2, len(games), sizes.max()), np.int64)
        ids.flat[flat_index[is_retained]] = input_ids[is_retained]
        plies.flat[flat_index[is_retained]] = text.plies[is_retained]
        # The side is that of the token before: whether a move has ended is for the model to say.
        predicted = flat_index[is_target] - (not settings.masked)
        black = (plies.flat[predicted] - settings.masked) % 2

        has_board = is_retained[text.last_indices] & (
            rng.random(len(ply)) < _BOARD_SHARE * settings.side_task * is_training
        )
        boards = compute_square_states(turns._replace(ply=ply + 1).take(has_board).compute_positions())
        targets = text.ids[is_target]
        weights = self._compute_token_weights(text)[is_target]
        return Batch(
            ids, plies, sizes, predicted, targets, black, weights, flat_index[text.last_indices[has_board]], boards
        )

    def _compute_token_weights(self, text: TokenSequence) -> FloatArray:
        """Return the loss weight of each token of `text`."""
        by_position = 0.5 + 1.5 * np.exp(-text.plies / 20) if self.settings.position_weights else 1.0
        return by_position * np.where(text.is_number, self.settings.number_weight, 1.0)


def compute_square_states(positions: PositionArray) -> IntArray:
    """Return [position, square] for `positions`: 0 if empty, 1 to 6 for White's pieces, 7 to 12 for Black's."""
    boards = np.ascontiguousarray(positions[:, : OPPONENT_PIECES_FIELD + 1], "<i8").view(np.uint8)
    planes = (
        np.unpackbits(boards, axis=1, bitorder="little").reshape(-1, OPPONENT_PIECES_FIELD + 1, 64).astype(np.int64)
    )
    black = np.where(
        positions[:, TURN_FIELD, None] == WHITE, planes[:, OPPONENT_PIECES_FIELD], planes[:, MOVER_PIECES_FIELD]
    )
    return np.arange(PAWN, KING + 1) @ planes[:, :KING] + KING * black
