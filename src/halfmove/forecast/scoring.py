"""Forecast each selected game from the games before it, and score the forecasts."""

from collections.abc import Iterator
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.forecast.custom_features import Frame, add_custom_features
from halfmove.forecast.inference import Forecasts, predict_games, refit_baselines
from halfmove.forecast.model import Model, load_model
from halfmove.forecast.result import MODEL_LABEL, Evaluation, RatingBand, Scored
from halfmove.forecast.training import fit_model, is_usable, select_usable_rows
from halfmove.formats.schema import SIDES
from halfmove.games.activity import count_without_history
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import (
    KEY_COLUMNS,
    PROBABILITY_COLUMNS,
    check_output,
    fetch_join_keys,
    find_selected_indices,
    warn_about_training_overlap,
    write_table,
)
from halfmove.render.tables import convert_records_to_frame
from halfmove.render.theme import RESULT_NAMES
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.calibration import compute_calibration_bins
from halfmove.stats.metrics import Comparison, compare_forecast_batches, compare_forecasts, compute_log_losses
from halfmove.stats.splits import compute_fit_row_limit, compute_period, sample_rows, split_by_time

_BAND_WIDTH = 400
_MIN_GAMES_PER_BAND = 200
_BATCH_SIZE = 100_000
_RATING_SUM = pl.col("white_rating").cast(pl.Int32) + pl.col("black_rating")
_BAND_LOWER_BOUND = (_RATING_SUM // (2 * _BAND_WIDTH) * _BAND_WIDTH).cast(pl.Int16)
TEST_START_FRACTION = 0.8
MIN_GAMES = 150
_MIN_SAMPLE_SIZE = 500_000  # fitting and scoring use a sample only above this size; every game still counts as history


def score(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    model: StrPath | Model | None = None,
    features: Frame | None = None,
    **options: Unpack[Options],
) -> Scored:
    """Forecast each selected game from the games before it, and score the forecasts against baselines.

    Games with no result yet are forecast too. Games that are not selected still count as history.

    Args:
        games: Games to forecast: a path, a store or a frame.
        output: File in which to write the predictions, or None not to write them.
        model: A model or its directory, or None for the default model.
        features: The user's features for these games. Required if the model was trained with them.
        **options: Options that read and filter `games`, as for `halfmove.load`.

    Returns:
        The predictions, and their scores overall and by rating band.

    Raises:
        HalfmoveError: If no game is selected, or `features` lacks a column or a game that the model needs.

    Example:
        >>> scored = halfmove.forecast.score(games)
        >>> scored.games == len(scored.predictions) == len(games)
        True
    """
    loaded_model = load_model(model)
    opened_games = open_games(games, **options)
    check_output(opened_games, output)
    history = opened_games.history
    rows = find_selected_indices(opened_games)
    forecasts = predict_games(
        loaded_model, add_custom_features(opened_games, features, loaded_model.own_features), rows, opened_games.workers
    )
    iter_batches = partial(_iter_prediction_tables, opened_games, rows, forecasts.probabilities)
    write_table(iter_batches(), output)
    counts = len(rows), int(history["estimated"].filter(history["selected"]).sum()), count_without_history(history)
    usable_mask = history.select(is_usable(history).fill_null(False)).to_series()
    if usable_mask.sum() < 2:
        return Scored(loaded_model.card, *counts, None, convert_records_to_frame(RatingBand, []), iter_batches)
    if model is not None:
        warn_about_training_overlap(loaded_model.card, history.select("date").filter(history["selected"]))
    forecasts = refit_baselines(forecasts, history, rows)
    scored_games = history.select("date", "event", *SIDES, "outcome", level=_BAND_LOWER_BOUND).filter(usable_mask)
    return Scored(
        loaded_model.card,
        *counts,
        *_compare_with_baselines(forecasts, usable_mask.filter(history["selected"]), scored_games),
        iter_batches,
    )


def _iter_prediction_tables(games: Games, rows: IntArray, probabilities: FloatArray) -> Iterator[pl.DataFrame]:
    """Yield batches of the predictions frame for `rows` of `games`, given their `probabilities`."""
    with show_progress("Naming the games", len(rows)) as advance:
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_slice = slice(start, start + _BATCH_SIZE)
            batch_history = games.history.select("row", "estimated")[rows[batch_slice]]
            headers = games.table.fetch_rows(batch_history["row"], (*KEY_COLUMNS, "date", "result"))
            probability_columns = (
                pl.DataFrame(probabilities[batch_slice], PROBABILITY_COLUMNS).cast(pl.Float64).select(pl.all().round(7))
            )
            yield headers.select(
                *KEY_COLUMNS,
                *probability_columns,
                "date",
                "result",
                batch_history["estimated"],
                *fetch_join_keys(games, batch_history["row"]),
            )
            advance(batch_slice.stop)


def _compare_with_baselines(
    forecasts: Forecasts, usable_mask: pl.Series, games: pl.DataFrame
) -> tuple[Comparison, pl.DataFrame]:
    """Return the scores of `forecasts` against the baselines, overall and by rating band.

    `usable_mask` selects the forecasts to score, and `games` has a row for each of those.
    """
    usable_indices = usable_mask.arg_true().to_numpy()
    outcomes = games["outcome"].to_numpy()
    losses = np.empty((2, len(games)), np.float32)  # the model's and the first baseline's

    def iter_batches() -> Iterator[dict[str, FloatArray]]:
        for start in range(0, len(games), _BATCH_SIZE):
            band_mask = slice(start, start + _BATCH_SIZE)
            batch_forecasts = forecasts.predict_with_baselines(usable_indices[band_mask])
            losses[:, band_mask] = [
                compute_log_losses(probabilities, outcomes[band_mask])
                for probabilities in list(batch_forecasts.values())[:2]
            ]
            yield batch_forecasts

    comparison = compare_forecast_batches(iter_batches(), outcomes, choose_clusters(games))
    bands = []
    for lower_bound, game_count in games["level"].drop_nulls().value_counts().sort("level").rows():
        if game_count >= _MIN_GAMES_PER_BAND:
            batch_slice = (games["level"] == lower_bound).fill_null(False)
            clusters = choose_clusters(games.filter(batch_slice))
            (model_losses, baseline_losses) = losses[:, batch_slice.to_numpy()]
            estimates = bootstrap_mean(model_losses, clusters), bootstrap_mean(baseline_losses - model_losses, clusters)
            bands.append(RatingBand(lower_bound, lower_bound + _BAND_WIDTH, game_count, *estimates))
    return comparison, convert_records_to_frame(RatingBand, bands)


def evaluate(games: Games, seed: int = 0) -> Evaluation:
    """Train the default recipe on the earlier 80% of `games` and score it on the remainder, sampling with `seed`."""
    history = games.history
    eligible_rows = select_usable_rows(history)
    if len(eligible_rows) < MIN_GAMES:
        raise TooFewGamesError(
            f"Testing a forecast needs {MIN_GAMES} games with a result and known pre-game ratings, "
            f"and found {len(eligible_rows)}. Give more games."
        )
    max_games = compute_fit_row_limit(len(eligible_rows), _MIN_SAMPLE_SIZE)
    training_rows, later_rows = split_by_time(history, eligible_rows, TEST_START_FRACTION)
    max_training_games = round(TEST_START_FRACTION * max_games) if len(eligible_rows) > max_games else max_games
    # Trees reduce log loss by about 0.001, and take five times as long as all other stages.
    model = fit_model(games, training_rows, seed, max_games=max_training_games, use_trees=False)
    test_rows = sample_rows(
        later_rows, seed, max_games - max_training_games if len(eligible_rows) > max_games else max_games
    )
    forecasts = predict_games(model, history, test_rows).predict_with_baselines()
    outcomes = history["outcome"].gather(test_rows).to_numpy()
    return Evaluation(
        model=model,
        test=compute_period(history["date"].gather(test_rows)),
        sampled_from=len(eligible_rows),
        comparison=compare_forecasts(forecasts, outcomes, choose_clusters(history[test_rows]), seed),
        calibration=compute_calibration_bins(forecasts[MODEL_LABEL], outcomes, RESULT_NAMES),
    )
