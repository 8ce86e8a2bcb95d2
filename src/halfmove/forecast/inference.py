"""Apply a forecast model to any number of rows of a history."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from halfmove.forecast.baselines import Baselines
from halfmove.forecast.model import Model, ScaleModel, select_scale_model
from halfmove.forecast.recalibration import recalibrate_probabilities, select_evidence_rows
from halfmove.forecast.result import CURVE_LABEL, MODEL_LABEL, TRAINING_CURVE_LABEL
from halfmove.forecast.skill.features import impute_time_controls
from halfmove.forecast.skill.model import SkillForecaster
from halfmove.forecast.training import is_usable
from halfmove.games.filters import find_indices
from halfmove.models.recipes import FORECAST_RECIPES
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.executors import SERIAL_EXECUTOR, TaskExecutor
from halfmove.stats.splits import sample_rows

# games that the baselines are refitted on
_MIN_REFIT_GAMES = 25
_MAX_REFIT_GAMES = 200_000


@dataclass(frozen=True)
class Forecasts:
    """Forecasts for ascending rows of a history. Baseline forecasts are cheap, so only the model's are stored."""

    games: pl.DataFrame  # scale, white_rating, black_rating
    probabilities: FloatArray  # float32 [game, outcome]
    baselines: tuple[Baselines, ...]
    baseline_indices: Array  # each game's index in `baselines`
    curve_label: str = CURVE_LABEL  # the first baseline's name

    def predict_with_baselines(self, indices: IntArray | slice = slice(None)) -> dict[str, FloatArray]:
        """Return the probabilities of the model, then of each baseline, for the games at `indices`, keyed by label."""
        games = self.games[indices]
        baseline_indices = self.baseline_indices[indices]
        forecasts = {MODEL_LABEL: self.probabilities[indices].astype(float)}
        for baseline_index in np.unique(baseline_indices):
            baseline_mask = baseline_indices == baseline_index
            for name, forecast in (
                self.baselines[baseline_index].predict(games.filter(baseline_mask), self.curve_label).items()
            ):
                forecasts.setdefault(name, np.empty((len(games), 3)))[baseline_mask] = forecast
        return forecasts


class Forecaster(Protocol):
    """The interface that the forecasters of all recipes share. Each has its own type of features."""

    def iter_feature_batches(self, history: pl.DataFrame, rows: IntArray) -> Iterator[Any]:
        """Return an iterator over batches of features for the ascending `rows` of `history`."""

    def predict_probabilities(self, features: Any) -> FloatArray:
        """Return the [game, outcome] probabilities for `features`."""


def load_forecaster(scale_model: ScaleModel) -> Forecaster:
    """Deserialize the forecaster of `scale_model`, whichever its recipe."""
    if scale_model.curve:
        return SkillForecaster.from_files(scale_model.files)
    recipe = json.loads(scale_model.files["json"])["recipe"]
    forecaster: Forecaster = FORECAST_RECIPES[recipe]().from_files(scale_model.files)
    return forecaster


def predict_games(
    model: Model, history: pl.DataFrame, rows: IntArray, workers: TaskExecutor = SERIAL_EXECUTOR
) -> Forecasts:
    """Forecast the ascending `rows` of `history` with `model`.

    Features depend on every earlier game, so they are built sequentially. `workers` convert them to probabilities.
    """
    games = history.select("scale", "white_rating", "black_rating")[rows]
    probabilities = np.empty((len(rows), 3), np.float32)
    baseline_indices = np.empty(len(rows), np.uint8)
    baselines = []
    for scale_index, scale in enumerate(games["scale"].unique().sort()):
        scale_mask = (games["scale"] == scale).to_numpy()
        scale_model = select_scale_model(model, scale, games["white_rating"].filter(scale_mask).count() > 0)
        probabilities[scale_mask] = _predict_scale(model, scale_model, history, rows[scale_mask], workers)
        baseline_indices[scale_mask] = scale_index
        baselines.append(Baselines(**scale_model.baselines))
    return Forecasts(games, probabilities, tuple(baselines), baseline_indices)


def _predict_scale(
    model: Model, scale_model: ScaleModel, history: pl.DataFrame, rows: IntArray, workers: TaskExecutor
) -> FloatArray:
    """Return recalibrated [game, outcome] probabilities for `rows` of `history`, which share one rating scale.

    `scale_model` is the submodel of `model` for that scale, and `workers` evaluate it.
    """
    scale = history["scale"][int(rows[0])]
    evidence_rows = select_evidence_rows(
        history, scale, int(rows[-1]) * model.adapts, model.recalibration_settings.block_size
    )
    required_mask = np.zeros(len(history), np.bool_)
    forecaster = load_forecaster(scale_model)
    offset = 0
    required_mask[rows] = required_mask[evidence_rows] = True
    required_rows = np.flatnonzero(required_mask)
    feature_batches = forecaster.iter_feature_batches(
        impute_time_controls(history) if model.adapts else history, required_rows
    )
    probabilities = np.empty((len(required_rows), 3), np.float32)
    for batch_probabilities in workers.map(forecaster.predict_probabilities, feature_batches):
        probabilities[offset : offset + len(batch_probabilities)] = batch_probabilities
        offset += len(batch_probabilities)
    recalibrate_probabilities(history, required_rows, probabilities, evidence_rows, model.recalibration_settings)
    return probabilities if len(required_rows) == len(rows) else probabilities[np.searchsorted(required_rows, rows)]


def refit_baselines(forecasts: Forecasts, history: pl.DataFrame, rows: IntArray) -> Forecasts:
    """Return `forecasts`, which are for `rows`, with baselines refitted to the earlier games of `history`.

    The model's training games may come from another pool. Each game's baselines are fitted to earlier games of its
    scale, at the speeds being forecast, and refitted whenever those double in number. If most games have too few
    predecessors, the training baselines are retained under their own label.
    """
    speeds = history["speed"].gather(rows).unique()
    full_history = history.with_columns(selected=pl.lit(True))
    # A correspondence game ends after later ones start.
    is_known = (
        is_usable(full_history)
        & pl.col("speed").is_in(speeds.implode(), nulls_equal=True)
        & pl.col("speed").ne_missing("correspondence")
    )
    results = history.select("white_rating", "black_rating", "outcome")
    baselines = list(forecasts.baselines)
    baseline_indices = forecasts.baseline_indices.copy()
    for scale_index, training_baselines in enumerate(forecasts.baselines):
        forecast_indices = np.flatnonzero(forecasts.baseline_indices == scale_index)
        known_rows = find_indices(
            full_history, is_known & (pl.col("scale") == forecasts.games["scale"][int(forecast_indices[0])])
        )
        earlier_game_count = max(int(np.searchsorted(known_rows, rows[forecast_indices[0]])), _MIN_REFIT_GAMES)
        while earlier_game_count <= len(known_rows) and known_rows[earlier_game_count - 1] < rows[forecast_indices[-1]]:
            baselines.append(
                Baselines.fit(
                    results[sample_rows(known_rows[:earlier_game_count], 0, _MAX_REFIT_GAMES)], training_baselines
                )
            )
            baseline_indices[forecast_indices[rows[forecast_indices] > known_rows[earlier_game_count - 1]]] = (
                len(baselines) - 1
            )
            if earlier_game_count >= _MAX_REFIT_GAMES:
                break
            earlier_game_count *= 2
    if 2 * np.count_nonzero(baseline_indices != forecasts.baseline_indices) < len(rows):
        return replace(forecasts, curve_label=TRAINING_CURVE_LABEL)
    return replace(forecasts, baselines=tuple(baselines), baseline_indices=baseline_indices)
