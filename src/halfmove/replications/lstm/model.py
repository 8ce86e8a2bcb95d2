"""An LSTM that predicts the result from SAN tokens. It requires PyTorch.

The layers are trained on one task: predicting the winner of a decisive game from the state after its first 100 plies.
That head sees only finished or truncated games, so it treats any shorter sequence as a finished game. A second head
reads the same states without changing them, and learns the eventual winner after each ply. That head is used for live
games.
"""

import json
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, Self, override

import numpy as np
import polars as pl
import safetensors.torch
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from halfmove.formats.schema import DRAW, RESULTS, WHITE_WINS
from halfmove.models.budget import Budget
from halfmove.models.devices import choose_device
from halfmove.models.trainer import TrainingTask, fit
from halfmove.position.position_batch import PositionBatch
from halfmove.replications.lstm.features import PADDING_ID, Padding, TokenSequences, Vocabulary, to_san_sequences
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError

_SETTINGS_FILE = "lstm.json"
_WEIGHTS_FILE = "lstm.safetensors"
_MIN_DECISIVE_GAMES = 20
_PLIES_PER_BATCH = 20_000
_DECAY_FRACTION = 0.3  # the final fraction of the run, during which the learning rate decays to 0
_CUTOFF_HEAD, _LIVE_HEAD = range(2)  # indices of the two output heads


@dataclass(frozen=True)
class LstmSettings:
    """The architecture and training hyperparameters. The field names are keys in saved models."""

    widths: tuple[int, ...]
    batch: int
    learning_rate: float
    embedding: int = 32
    cut: int = 100  # plies
    padding: Padding = "masked"
    every_ply: bool = False  # train the layers through the live head instead


SETTINGS_BY_SIZE = {"small": LstmSettings((64, 64), 64, 5e-3), "full": LstmSettings((512, 512, 256, 256), 32, 1e-3)}


class _Network(nn.Module):
    """An embedding, stacked LSTM layers and two output heads. The attribute names are keys in saved weights."""

    def __init__(self, vocabulary_size: int, settings: LstmSettings) -> None:
        """Create the layers that `settings` describes, for `vocabulary_size` token ids."""
        super().__init__()
        sizes = (settings.embedding, *settings.widths)
        self.embedding = nn.Embedding(vocabulary_size, settings.embedding)
        self.layers = nn.ModuleList(map(_create_lstm_layer, sizes, settings.widths, strict=False))
        self.at_cut = nn.Linear(sizes[-1], 1)
        self.live = nn.Linear(sizes[-1], 1)
        self.every_ply = settings.every_ply

    def forward(self, token_ids: Tensor) -> Tensor:
        """Return causal [game, step, head] logits of a win for White, given [game, step] `token_ids`."""
        states = self.embedding(token_ids)
        for layer in self.layers:
            states, _ = layer(states)
        attached_states = states
        detached_states = states.detach()
        cutoff_states, live_states = (
            (detached_states, attached_states) if self.every_ply else (attached_states, detached_states)
        )
        return torch.cat([self.at_cut(cutoff_states), self.live(live_states)], dim=2)


def _create_lstm_layer(input_size: int, hidden_size: int) -> nn.LSTM:
    """Return an LSTM layer from `input_size` to `hidden_size`, with Xavier and orthogonal initialization.

    With PyTorch's default initialization, the signal vanishes over four layers and a hundred steps.
    """
    layer = nn.LSTM(input_size, hidden_size, batch_first=True)
    input_weights, state_weights, input_bias, state_bias = layer.parameters()
    nn.init.xavier_uniform_(input_weights)
    nn.init.orthogonal_(state_weights)
    nn.init.zeros_(input_bias)
    nn.init.zeros_(state_bias)
    nn.init.ones_(input_bias[hidden_size : 2 * hidden_size])  # the forget gate starts open
    return layer


@dataclass(frozen=True)
class LstmModel:
    """An LSTM with its vocabulary and the result frequencies of its training games."""

    settings: LstmSettings
    vocabulary: Vocabulary
    network: _Network
    white_share: float  # of the decisive training games
    draw_share: float  # of all the training games

    def predict_probabilities(self, games: pl.DataFrame, positions: PositionBatch) -> FloatArray:
        """Return [position, outcome] probabilities from the moves of `games` up to each of `positions`.

        The draw probability is always the draw frequency of the training games.
        """
        if not len(positions.game):
            return np.empty((0, len(RESULTS)))
        sequences = self.vocabulary.encode_sequences(to_san_sequences(games))
        return self.add_draw_probability(expit(self.compute_live_logits(sequences, positions.game, positions.ply)))

    def predict_white_win(self, sequences: list[list[str]]) -> FloatArray:
        """Return the probability that White wins, given a decisive result, after each of the SAN `sequences`."""
        token_sequences = self.vocabulary.encode_sequences(pl.Series(sequences, dtype=pl.List(pl.String)))
        return expit(self.compute_live_logits(token_sequences, np.arange(len(sequences)), token_sequences.lengths))

    def add_draw_probability(self, white_win_probabilities: FloatArray) -> FloatArray:
        """Convert `white_win_probabilities`, conditional on a decisive result, to [game, outcome] probabilities."""
        decisive_share = 1 - self.draw_share
        draws = np.full(len(white_win_probabilities), self.draw_share)
        return np.column_stack(
            [decisive_share * white_win_probabilities, draws, decisive_share * (1 - white_win_probabilities)]
        )

    def compute_live_logits(self, sequences: TokenSequences, game_indices: IntArray, plies: IntArray) -> FloatArray:
        """Return the live head's logit of a White win after `plies` of the `sequences` at `game_indices`.

        Each game takes one forward pass.
        """
        required_lengths = np.zeros(len(sequences.lengths), np.int64)
        np.maximum.at(required_lengths, game_indices, plies)
        starts = np.cumsum(required_lengths + 1) - (required_lengths + 1)
        logits = np.full((required_lengths + 1).sum(), np.log(self.white_share / (1 - self.white_share)))
        for rows in _iter_length_batches(required_lengths):
            steps = np.arange(required_lengths[rows].max())
            token_mask = steps < required_lengths[rows, None]
            batch_logits = self._run_network(sequences.to_padded_matrix(rows, required_lengths[rows], len(steps)))
            logits[(starts[rows, None] + 1 + steps)[token_mask]] = batch_logits[token_mask, _LIVE_HEAD]
        return logits[starts[game_indices] + plies]

    def compute_cutoff_logits(self, sequences: TokenSequences, plies: int) -> FloatArray:
        """Return the cutoff head's logit after `plies` of each of `sequences`, or after its end if that is sooner."""
        lengths = np.minimum(sequences.lengths, plies)
        logits = np.full(len(lengths), np.log(self.white_share / (1 - self.white_share)))
        for rows in _iter_length_batches(lengths):
            token_matrix, last_steps = _build_token_matrix(sequences, rows, lengths[rows], self.settings)
            logits[rows] = self._run_network(token_matrix)[np.arange(len(rows)), last_steps, _CUTOFF_HEAD]
        return logits

    def _run_network(self, token_matrix: IntArray) -> FloatArray:
        """Return the [game, step, head] logits for `token_matrix`, without gradients."""
        with torch.inference_mode():
            return self.network(self._to_tensor(token_matrix)).cpu().numpy()

    def _to_tensor(self, values: Array) -> Tensor:
        """Return `values` as a tensor on the network's device."""
        return torch.from_numpy(values).to(self.network.embedding.weight.device)

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by file name."""
        shares = {"white_share": self.white_share, "draw_share": self.draw_share}
        fields = {"settings": asdict(self.settings), "shares": shares, "words": self.vocabulary.tokens}
        weights = {name: values.cpu().clone() for name, values in self.network.state_dict().items()}
        return {_SETTINGS_FILE: json.dumps(fields).encode(), _WEIGHTS_FILE: safetensors.torch.save(weights)}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Deserialize a model from `files`. Raises ValueError if the weights do not match the settings."""
        fields = json.loads(files[_SETTINGS_FILE])
        settings = LstmSettings(**fields["settings"] | {"widths": tuple(fields["settings"]["widths"])})
        vocabulary = Vocabulary(tuple(fields["words"]))
        network = _create_network(vocabulary, settings, 0)
        try:
            network.load_state_dict(safetensors.torch.load(files[_WEIGHTS_FILE]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise ValueError("the weights do not fit the network") from error
        return cls(settings, vocabulary, network, **fields["shares"])


def _create_network(vocabulary: Vocabulary, settings: LstmSettings, seed: int) -> _Network:
    """Create a network for `vocabulary` and `settings`, with weights initialized from `seed`."""
    with torch.random.fork_rng(devices=[]):  # preserves the caller's random state
        torch.default_generator.manual_seed(seed)
        return _Network(vocabulary.size, settings).to(choose_device(None))


def _iter_length_batches(lengths: IntArray) -> Iterator[IntArray]:
    """Yield batches of the indices of nonzero `lengths`, longest first, to minimize padding."""
    remaining_rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(remaining_rows):
        rows, remaining_rows = np.split(remaining_rows, [max(_PLIES_PER_BATCH // lengths[remaining_rows[0]], 1)])
        yield rows


def _build_token_matrix(
    sequences: TokenSequences, rows: IntArray, lengths: IntArray, settings: LstmSettings
) -> tuple[IntArray, IntArray]:
    """Return the first `lengths` tokens of `rows` of `sequences`, padded per `settings`, and each cutoff step."""
    if settings.padding == "masked":
        return sequences.to_padded_matrix(rows, lengths, int(lengths.max())), lengths - 1
    width = max(settings.cut, int(lengths.max()))
    return sequences.to_padded_matrix(rows, lengths, width, pad_left=settings.padding == "before"), np.full(
        len(rows), width - 1
    )


class LstmTrainer(TrainingTask[IntArray]):
    """The training task of a new model, which learns from decisive games one epoch at a time.

    A batch is an array of game indices, and each game is one token of the budget.
    """

    progress_label = "Training the LSTM"

    def __init__(self, games: pl.DataFrame, settings: LstmSettings, seed: int) -> None:
        """Create a model with `settings` and `seed` for `games`, which has `moves`, `fen`, `plies` and `result`."""
        finished_games = games.filter(pl.col("result").is_in(RESULTS), pl.col("plies") > 0)
        decisive_games = finished_games.filter(pl.col("result") != RESULTS[DRAW])
        if len(decisive_games) < _MIN_DECISIVE_GAMES:
            raise TooFewGamesError(
                f"The LSTM needs {_MIN_DECISIVE_GAMES} decisive games, and found {len(decisive_games)}. Give "
                "more games."
            )
        san_sequences = to_san_sequences(decisive_games.with_columns(pl.col("moves").list.head(settings.cut)))
        vocabulary = Vocabulary.from_sequences(san_sequences)
        self._sequences = vocabulary.encode_sequences(san_sequences)
        self._plies = decisive_games["plies"].to_numpy()
        self._white_won = (decisive_games["result"] == RESULTS[WHITE_WINS]).to_numpy().astype(np.float32)
        # Laplace smoothing, so that no result has probability 0.
        white_share = (np.count_nonzero(self._white_won) + 1) / (len(decisive_games) + 2)
        draw_share = (len(finished_games) - len(decisive_games) + 1) / (len(finished_games) + len(RESULTS))
        network = _create_network(vocabulary, settings, seed)
        self.network = network
        self.model = LstmModel(settings, vocabulary, network, float(white_share), draw_share)
        self.decisive_game_count = len(decisive_games)
        self._optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate)
        self._rng = np.random.default_rng(seed)
        self._epoch_order = np.arange(self.decisive_game_count)
        self._decays_learning_rate = True

    def train_epoch(self, minutes: float | None = None, *, decay_learning_rate: bool = True) -> int:
        """Train on each game once in random order, or until `minutes` elapse, and return the number of games seen.

        If `decay_learning_rate`, the learning rate falls linearly to 0 at the end.
        """
        self._epoch_order = self._rng.permutation(self.decisive_game_count)
        self._decays_learning_rate = decay_learning_rate
        return fit(self, Budget(None if minutes == math.inf else minutes, self.decisive_game_count)).tokens

    @override
    def get_optimisers(self) -> list[torch.optim.Optimizer]:
        """Return one Adam with PyTorch's default betas, whose moments persist across epochs."""
        return [self._optimiser]

    @override
    def compute_lr_factor(self, share: float) -> float:
        """Return the learning rate multiplier at `share` of the epoch. There is no warm-up."""
        return min((1 - share) / _DECAY_FRACTION, 1) if self._decays_learning_rate else 1

    @override
    def make_batch(self, step: int, share: float) -> tuple[IntArray, int]:
        """Return the indices of the games for `step` of the epoch, and their count. `share` is unused."""
        batch_size = self.model.settings.batch
        rows = self._epoch_order[step * batch_size : (step + 1) * batch_size]
        return rows, len(rows)

    @override
    def compute_loss(self, rows: IntArray) -> Tensor:
        """Return the sum of both heads' losses on the games at `rows`."""
        model = self.model
        to_tensor = self.to_tensor
        token_matrix, last_steps = _build_token_matrix(
            self._sequences, rows, self._sequences.lengths[rows], model.settings
        )
        logits = model.network(to_tensor(token_matrix))
        white_won = to_tensor(self._white_won[rows])
        cutoff_loss = cross_entropy(
            logits[to_tensor(np.arange(len(rows))), to_tensor(last_steps), _CUTOFF_HEAD], white_won
        )
        # A game's last move is excluded, because the live head is only queried for games in progress.
        in_progress_mask = (token_matrix != PADDING_ID) & (
            np.cumsum(token_matrix != PADDING_ID, axis=1) < self._plies[rows, None]
        )
        weights = to_tensor((in_progress_mask / max(in_progress_mask.sum(), 1)).astype(np.float32))
        live_loss = cross_entropy(
            logits[..., _LIVE_HEAD], white_won[:, None].expand(token_matrix.shape), weights, reduction="sum"
        )
        return cutoff_loss + live_loss

    @override
    def compute_validation_bits(self) -> None:
        """Return None, because the recipe has no validation set."""

    @override
    def to_files(self) -> dict[str, bytes]:
        """Return the content of each of the model's files, keyed by file name."""
        return self.model.to_files()


def fit_lstm(games: pl.DataFrame, size: str, minutes: float | None, seed: int) -> tuple[LstmModel, dict[str, Any]]:
    """Train an LSTM of `size` on `games` with `seed`, and return it with statistics of the run.

    Training stops after one epoch, or after `minutes` if that is sooner.
    """
    if size not in SETTINGS_BY_SIZE:
        raise HalfmoveError(f"The LSTM has no size {size!r}. Choose {' or '.join(SETTINGS_BY_SIZE)}.")
    if minutes is not None and not minutes > 0:
        raise HalfmoveError(f"The LSTM cannot train for {minutes:g} minutes. Give more than 0, or none for one epoch.")
    trainer = LstmTrainer(games, SETTINGS_BY_SIZE[size], seed)
    start_time = time.monotonic()
    seen_count = trainer.train_epoch(minutes)
    return trainer.model, {
        "size": size,
        "weights": sum(values.numel() for values in trainer.model.network.parameters()),
        "words": len(trainer.model.vocabulary.tokens),
        "decisive_games": trainer.decisive_game_count,
        "games_seen": seen_count,
        "seconds": round(time.monotonic() - start_time, 1),
        "device": choose_device(None).type,
    }
