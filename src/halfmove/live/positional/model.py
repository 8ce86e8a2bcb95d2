"""The default in-game predictor: a linear stage, a network, and a final stage for engine evals."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from halfmove.board.position import TURN_FIELD
from halfmove.live.positional.features import ModelInputs, build_inputs, compute_search_scores
from halfmove.live.positional.network import Network
from halfmove.live.positional.piece_squares import fit_piece_square_table
from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.position.position_batch import PositionBatch, to_mover_viewpoint
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.progress import iter_with_progress
from halfmove.search.evaluator import Evaluator, load_shipped_evaluator
from halfmove.search.position_features import compute_position_features
from halfmove.stats.davidson import Design, encode_outcomes, fit_logit
from halfmove.stats.metrics import compute_log_losses
from halfmove.stats.splits import sample_rows

_VALIDATION_START_FRACTION = 0.9
_MIN_GAMES_FOR_NETWORK = 3_000
_MIN_GAMES_WITH_EVALS = 200
_MAX_LINEAR_ROWS = 300_000
_BATCH_SIZE = 8_192
# Fractions of the training games, so that the model handles missing inputs.
_RATING_DROPOUT_RATE = 0.04
_CLOCK_DROPOUT_RATE = 0.08
_MAX_CLOCK_FACTOR = 2  # Multiplies the 99.5th percentile of the base times in training.
_PRIOR_STANDARD_DEVIATION = 0.25  # Of a weight, per standard deviation of its input.
_NETWORK_WEIGHTS = (0.0, 0.4, 0.7, 0.85, 1.0)  # Candidate weights of the network's logits against the linear stage's.


@dataclass(frozen=True)
class PositionModel:
    """The parameters of the default in-game predictor."""

    piece_square_table: FloatArray
    weights: FloatArray
    evaluator: Evaluator
    depth: int  # The search depth, in plies.
    max_clock_seconds: float  # Clocks of slower games are masked, since they are outside the training distribution.
    network: Network | None = None
    network_weight: float = 0.0
    eval_weights: FloatArray | None = None

    def predict_probabilities(self, games: pl.DataFrame | None, positions: PositionBatch) -> FloatArray:
        """Return [position, outcome] probabilities for `positions`, from White's viewpoint. `games` is unused."""
        probabilities = np.empty((len(positions.ply), 3))
        for start in range(0, len(probabilities), _BATCH_SIZE):
            rows = np.arange(start, min(start + _BATCH_SIZE, len(probabilities)))
            batch = positions.select_rows(rows)
            batch = _mask_clocks(
                batch, np.fmax(batch.base_seconds, batch.clock_seconds.max(axis=1) / 2) > self.max_clock_seconds
            )
            probabilities[rows] = softmax(
                self._compute_logits(batch, compute_search_scores(batch, self.depth, self.evaluator)), axis=1
            )
        return to_mover_viewpoint(probabilities, positions)

    def _compute_logits(self, moments: PositionBatch, search_scores: Array) -> FloatArray:
        """Return [position, outcome] logits from the mover's viewpoint, for `moments` and their `search_scores`."""
        inputs = build_inputs(moments, self.piece_square_table, search_scores)
        logits = inputs.design.compute_logits(self.weights.astype(np.float32)).astype(float)
        if self.network:
            logits += self.network_weight * (
                self.network.compute_logits(_build_network_inputs(inputs, logits)) - logits
            )
        if self.eval_weights is not None and (has_eval := ~np.isnan(moments.eval_cp)).any():
            logits[has_eval] = _build_eval_design(moments.select_rows(has_eval), logits[has_eval]).compute_logits(
                self.eval_weights
            )
        return logits

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the predictor's files, by file name."""
        named_arrays = {
            "table": self.piece_square_table,
            "weights": self.weights,
            "trust": np.array(self.network_weight),
        }
        named_arrays |= {"depth": np.array(self.depth), "longest_clock": np.array(self.max_clock_seconds)}
        named_arrays |= {} if self.eval_weights is None else {"eval_weights": self.eval_weights}
        layers = {f"arr_{index}": array for index, array in enumerate(self.network.to_arrays() if self.network else [])}
        return {"position.npz": serialize_arrays(named_arrays | layers)} | self.evaluator.to_files()

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Return the predictor that `to_files` serialized as `files`."""
        arrays = deserialize_arrays(files["position.npz"])
        layers = [array for name, array in arrays.items() if name.startswith("arr_")]
        network = Network.from_arrays(layers) if layers else None
        search_settings = Evaluator.from_files(files), int(arrays["depth"]), float(arrays["longest_clock"])
        return cls(
            arrays["table"],
            arrays["weights"],
            *search_settings,
            network,
            float(arrays["trust"]),
            arrays.get("eval_weights"),
        )


def fit_position_model(moments: PositionBatch, outcomes: IntArray, seed: int, depth: int) -> PositionModel:
    """Fit the predictor on `moments`, in time order with ascending game indices, and their `outcomes`.

    `seed` determines sampling, dropout and initialization. `depth` is the search depth in plies.
    """
    rng = np.random.default_rng(seed)
    game_count = int(moments.game[-1]) + 1
    unmasked = moments
    moments = _apply_input_dropout(moments, rng.random(game_count)[moments.game])
    outcomes = np.where(moments.positions[:, TURN_FIELD] == 0, outcomes, 2 - outcomes)
    rows_per_game = len(outcomes) / game_count

    pre_game_logs = np.log(to_mover_viewpoint(moments.pre_game_probabilities, moments))
    is_quiet = compute_position_features(moments.positions)[0]["gain"][:, 0] == 0
    pre_game_log_odds = (pre_game_logs[:, 0] - pre_game_logs[:, 2]) * 0.8
    piece_square_table = fit_piece_square_table(
        moments.positions[is_quiet], 1 - outcomes[is_quiet] / 2, pre_game_log_odds[is_quiet], seed
    )
    search_scores = _search_in_parallel(moments, depth)
    base_seconds = unmasked.base_seconds[~np.isnan(unmasked.clock_seconds[:, 0] + unmasked.base_seconds)]
    max_clock_seconds = _MAX_CLOCK_FACTOR * float(np.quantile(base_seconds, 0.995)) if len(base_seconds) else np.inf
    inputs = build_inputs(moments, piece_square_table, search_scores)
    rows = sample_rows(np.arange(len(outcomes)), seed, _MAX_LINEAR_ROWS)
    design = Design(*(matrix[rows].astype(float) for matrix in inputs.design))
    weights = _fit_linear_stage(design, outcomes[rows], max(1, len(rows) / game_count))
    model = PositionModel(piece_square_table, weights, load_shipped_evaluator(), depth, max_clock_seconds)

    if game_count >= _MIN_GAMES_FOR_NETWORK:
        logits = inputs.design.compute_logits(model.weights.astype(np.float32))
        validation_mask = moments.game >= _VALIDATION_START_FRACTION * game_count
        network_inputs = _build_network_inputs(inputs, logits)
        network = Network.fit(network_inputs, outcomes, validation_mask, seed)
        linear_logits = logits[validation_mask]
        logit_deltas = network.compute_logits(network_inputs[validation_mask]) - logits[validation_mask]
        losses = [
            compute_log_losses(softmax(linear_logits + weight * logit_deltas, axis=1), outcomes[validation_mask]).mean()
            for weight in _NETWORK_WEIGHTS
        ]
        model = replace(model, network=network, network_weight=_NETWORK_WEIGHTS[np.argmin(losses)])

    has_eval = ~np.isnan(unmasked.eval_cp)
    eval_game_count = len(np.unique(unmasked.game[has_eval]))
    if eval_game_count >= _MIN_GAMES_WITH_EVALS:
        design = _build_eval_design(
            unmasked.select_rows(has_eval),
            model._compute_logits(unmasked.select_rows(has_eval), search_scores[has_eval]),
        )
        weights = _fit_linear_stage(design, outcomes[has_eval], max(rows_per_game, has_eval.sum() / eval_game_count))
        model = replace(model, eval_weights=weights)
    return model


def _search_in_parallel(moments: PositionBatch, depth: int) -> Array:
    """Return the [position, 2] search scores of `moments` at `depth` plies, computed on a thread pool."""
    batch_indices = np.array_split(np.arange(len(moments.ply)), 1 + len(moments.ply) // _BATCH_SIZE)
    with create_thread_executor() as workers:
        search_batch = partial(compute_search_scores, depth=depth, evaluator=load_shipped_evaluator())
        return np.concatenate(
            list(workers.map(search_batch, map(moments.select_rows, iter_with_progress("Searching", batch_indices))))
        )


def _mask_clocks(moments: PositionBatch, mask: BoolArray) -> PositionBatch:
    """Return `moments` with NaN clock features in the rows where `mask` is true."""
    return moments._replace(
        clock_seconds=np.where(mask[:, None], np.nan, moments.clock_seconds),
        last_drop_seconds=np.where(mask[:, None], np.nan, moments.last_drop_seconds),
        mean_drop_seconds=np.where(mask[:, None], np.nan, moments.mean_drop_seconds),
    )


def _apply_input_dropout(moments: PositionBatch, uniform_draws: FloatArray) -> PositionBatch:
    """Return `moments` with ratings or clocks masked according to `uniform_draws`, which are equal within a game.

    Half of the games that lose their ratings also lose their time control.
    """
    is_unrated = uniform_draws < _RATING_DROPOUT_RATE
    has_no_time_control = uniform_draws < _RATING_DROPOUT_RATE / 2
    moments = _mask_clocks(moments, has_no_time_control | (uniform_draws > 1 - _CLOCK_DROPOUT_RATE))
    moments = moments._replace(
        base_seconds=np.where(has_no_time_control, np.nan, moments.base_seconds),
        increment_seconds=np.where(has_no_time_control, np.nan, moments.increment_seconds),
    )
    pre_game = np.where(
        is_unrated[:, None], moments.pre_game_probabilities.mean(axis=0), moments.pre_game_probabilities
    )
    return moments._replace(
        pre_game_probabilities=pre_game, mean_rating=np.where(is_unrated, np.nan, moments.mean_rating)
    )


def _fit_linear_stage(design: Design, outcomes: IntArray, rows_per_game: float) -> FloatArray:
    """Return the weights of a regularized logit model of `outcomes` on `design`.

    A game's positions share one result, so each row has a weight of 1 / `rows_per_game` against the prior.
    """
    input_deviations = np.hstack(design).std(axis=0)
    prior_deviations = np.where(input_deviations > 1e-6, _PRIOR_STANDARD_DEVIATION / input_deviations.clip(0.05), 2.0)
    return fit_logit(
        design, encode_outcomes(outcomes) / rows_per_game, np.zeros(len(prior_deviations)), prior_deviations
    ).weights


def _build_network_inputs(inputs: ModelInputs, logits: FloatArray) -> FloatArray:
    """Return the linear stage's win and draw `logits` beside the network features of `inputs`."""
    return np.hstack([logits[:, :2], inputs.network_features], dtype=np.float32)


def _build_eval_design(moments: PositionBatch, logits: FloatArray) -> Design:
    """Return the design that combines the engine evals of `moments` with the model's `logits`.

    The eval interacts with rating and clocks, because stronger players and those with more time convert an advantage
    more often.
    """
    log_odds = (logits[:, 0] - logits[:, 2]) / 2
    draw_logit = logits[:, 1] - (logits[:, 0] + logits[:, 2]) / 2
    eval_cp = moments.eval_cp * (1 - 2 * moments.positions[:, TURN_FIELD])
    pre_game_logs = np.log(to_mover_viewpoint(moments.pre_game_probabilities, moments))
    saturated_eval = np.tanh(eval_cp / 250)
    linear_eval = eval_cp / 1000
    rating_level = np.nan_to_num(moments.mean_rating - 2000).clip(-1000, 1000) / 1000
    time_pressure = np.nan_to_num(np.log(30 / (moments.clock_seconds.min(axis=1) + 3))).clip(0)
    log_ply = np.log1p(moments.ply / 40)
    log_time_ratio = np.nan_to_num(np.log((moments.clock_seconds[:, 0] + 3) / (moments.clock_seconds[:, 1] + 3)))
    advantage_terms = [
        log_odds,
        pre_game_logs[:, 0] - pre_game_logs[:, 2],
        log_time_ratio,
        saturated_eval,
        linear_eval,
        saturated_eval * rating_level,
        saturated_eval * log_ply,
        saturated_eval * time_pressure,
    ]
    draw_terms = [
        np.ones(len(eval_cp)),
        draw_logit,
        np.abs(saturated_eval),
        np.abs(saturated_eval) * log_ply,
        (np.abs(eval_cp) < 10) * log_ply,
    ]
    return Design(np.column_stack(advantage_terms), np.column_stack(draw_terms))
