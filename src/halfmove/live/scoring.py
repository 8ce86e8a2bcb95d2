"""Predictions at selected plies of many games, their evaluation, and the largest comebacks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.forecast.training import is_usable
from halfmove.formats.schema import BLACK_WINS, DRAW, SIDES, WHITE_WINS
from halfmove.games.activity import count_without_history
from halfmove.games.collection import Games
from halfmove.games.fingerprint import compute_fingerprint
from halfmove.games.loading import open_games
from halfmove.games.predictions import (
    JOIN_KEY_COLUMNS,
    KEY_COLUMNS,
    PROBABILITY_COLUMNS,
    check_output,
    find_selected_indices,
    warn_about_training_overlap,
    write_table,
)
from halfmove.live.advantages import confirm_advantages
from halfmove.live.model import (
    DEFAULT_RECIPE,
    GAMES_PER_BATCH,
    LSTM,
    InGamePredictor,
    Model,
    build_pre_game_table,
    find_usable_rows,
    fit_model,
    iter_game_batches,
    load_model,
)
from halfmove.live.time_controls import mask_period_clocks
from halfmove.models.storage import Card
from halfmove.position.judgement import to_win_percent
from halfmove.position.position_batch import build_position_batch
from halfmove.render.result import Result
from halfmove.render.tables import convert_records_to_frame
from halfmove.render.theme import RESULT_NAMES
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.executors import limit_blas_threads
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.runtime.spills import SpilledRows, run_with_spilling
from halfmove.stats.bootstrap import choose_clusters
from halfmove.stats.calibration import compute_calibration_bins
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import Comparison, compare_forecast_batches
from halfmove.stats.splits import Period, compute_period, sample_rows, split_by_time

MODEL_LABEL = "Model"
PRE_GAME_LABEL = "Before the game"
WITHOUT_EVALS_LABEL = "Model without evals"
FORMULA_LABEL = "Lichess's formula"
DEFAULT_PLIES = (20, 40, 60, 80)
MIN_GAMES = 30
MAX_EVALUATED_GAMES = 5_000_000
EVALUATION_PLIES = range(10, 121, 10)
_MIN_GAMES_TO_TRAIN = 5_000
_TEST_START_FRACTION = 0.8
_MAX_TRAIN_GAMES = 12_000
_MAX_TEST_GAMES = 8_000
_MAX_SEARCHED_GAMES = 400
_MAX_COMEBACKS = 5
_CANDIDATES_PER_COMEBACK = 6
_MIN_COMEBACK_PLY = 10
_BATCH_SIZE = 100_000
_PREDICTION_COLUMNS = (*KEY_COLUMNS, "ply", *PROBABILITY_COLUMNS, "date", "result", *JOIN_KEY_COLUMNS)


@dataclass(frozen=True)
class PlyMetrics:
    """The log losses of the live model and of the pre-game forecast, over the games in progress at one ply."""

    ply: int
    games: int
    log_loss: Estimate
    before: Estimate  # The log loss of the pre-game forecast.


@dataclass(frozen=True)
class Scored(Result):
    """Predictions at selected plies of many games, and their scores.

    Attributes:
        card: The description of the model.
        positions: The number of positions predicted.
        comparison: The model's scores against the pre-game forecast; None if fewer than 30 games can be scored.
        by_ply: One row for each ply: `ply`, `games`, the model's `log_loss`, and `before`, the pre-game forecast's log
            loss.
        with_evals: On the positions that have an engine eval, the model's scores against itself without evals and
            against Lichess's formula; None if there are too few.
        without_history: The number of selected games in which a player has no earlier game.
        judged_by: A sentence that says whether engine evals or the built-in search evaluated the positions.
        predictions: One row for each position: `event`, `round`, `white`, `black`, `ply`, `p_white`, `p_draw`,
            `p_black`, `date`, `result`, `game`, `game_id` and both ratings.
    """

    card: Card
    positions: int
    comparison: Comparison | None
    by_ply: pl.DataFrame
    with_evals: Comparison | None
    _spilled_predictions: SpilledRows = field(repr=False, compare=False, metadata={"json": False})
    without_history: int
    judged_by: str

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """One row for each position, loaded into memory on first access. For many games, write a CSV instead."""
        return self._spilled_predictions.scan().select(_PREDICTION_COLUMNS).collect()


def score(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    model: StrPath | Model | None = None,
    plies: Sequence[int] | None = DEFAULT_PLIES,
    **options: Unpack[Options],
) -> Scored:
    """Predict the result at selected plies of each game that is still in progress there, and score the predictions.

    Args:
        games: The source of the games.
        output: The file to which the predictions are written as a table, or None.
        model: A live model or its directory. The default is the shipped model.
        plies: The plies after which to predict, where 0 is the starting position, or None for every ply.
        **options: The game selection and reading options.

    Returns:
        The predictions, and their scores against the pre-game forecast.

    Raises:
        HalfmoveError: If `plies` is empty or has a negative value, or no selected game has moves.

    Example:
        >>> result = halfmove.live.score(games.head(100), plies=[0, 20])
        >>> result.by_ply["ply"].to_list()
        [0, 20]
    """
    if plies is not None and (not len(plies) or min(plies) < 0):
        raise HalfmoveError(f"`plies` must have one or more values of at least 0, got {list(plies)}.")
    live_model = load_model(model)
    collection = open_games(games, **options)
    check_output(collection, output)
    history = collection.history
    rows = find_selected_indices(collection)
    if not history["plies"].gather(rows).fill_null(0).sum():
        raise HalfmoveError("The selected games have no moves. Pass games ingested without `headers_only`.")
    pre_game = build_pre_game_table(collection, live_model.forecast_model, rows)

    def iter_predictions(skipped_batch_count: int) -> Iterator[pl.DataFrame]:
        """Yield the batches of positions after the first `skipped_batch_count`, with the public `game` column."""
        for batch in _iter_prediction_batches(live_model, collection, pre_game, plies, skipped_batch_count):
            yield batch.with_columns(collection.table.get_game_number(pl.col("row")))

    cache_key = (
        live_model.forecast_model.to_files(),
        live_model.predictor.to_files(),
        None if plies is None else list(plies),
    )
    predictions = run_with_spilling(compute_fingerprint(collection), cache_key, iter_predictions)
    write_table((frame.select(_PREDICTION_COLUMNS) for frame in predictions.iter_frames()), output)
    if model is not None:
        warn_about_training_overlap(live_model.card, history.select("date")[rows])
    scores = compare_forecasts(predictions.scan(), history)
    judged_by = live_model.judged_by(has_evals(predictions.scan()))
    return Scored(live_model.card, len(predictions), *scores, predictions, count_without_history(history), judged_by)


def predict_positions(model: Model, games: Games, pre_game: pl.DataFrame, plies: Sequence[int] | None) -> pl.DataFrame:
    """Return the predictions of `model` at `plies` (None for all) for the `pre_game` rows of `games`.

    Each row is a position, with KEYS, `game_id`, `date`, `result`, `ply`, PROBABILITIES, `eval_cp`, and the probability
    arrays `before` and `without_evals`.
    """
    return pl.concat(_iter_prediction_batches(model, games, pre_game, plies, 0))


def has_evals(predictions: pl.DataFrame | pl.LazyFrame) -> bool:
    """Return whether any position in `predictions` has an engine eval."""
    return predictions.lazy().select(pl.col("eval_cp").count()).collect(engine="streaming").item() > 0


def _iter_prediction_batches(
    model: Model, games: Games, pre_game: pl.DataFrame, plies: Sequence[int] | None, skipped_batch_count: int
) -> Iterator[pl.DataFrame]:
    """Yield the predictions of `model` at `plies` for the `pre_game` rows of `games`, after `skipped_batch_count`."""
    batches = iter_game_batches(
        games, pre_game[skipped_batch_count * GAMES_PER_BATCH :], *KEY_COLUMNS, "game_id", "date", "result"
    )
    thread_count = 1 if model.card.recipe == LSTM else None  # PyTorch has its own thread pool.
    with (
        games.open_workers(thread_count) as workers,
        limit_blas_threads(),
        show_progress("Following the games", len(pre_game)) as advance,
    ):
        for batch_count, predictions in enumerate(
            workers.map(partial(_predict_batch, model.predictor, plies), batches), skipped_batch_count + 1
        ):
            advance(batch_count * GAMES_PER_BATCH)
            yield predictions


def _predict_batch(predictor: InGamePredictor, plies: Sequence[int] | None, batch: pl.DataFrame) -> pl.DataFrame:
    """Return the predictions of `predictor` at `plies` of the games in `batch`, with and without evals."""
    moments = build_position_batch(
        batch, lambda game, ply, ply_count: (ply < ply_count) & (plies is None or np.isin(ply, plies))
    )
    moments = mask_period_clocks(batch, moments)
    probabilities = predictor.predict_probabilities(batch, moments)
    has_eval = ~np.isnan(moments.eval_cp)
    without_evals = probabilities.copy()
    missing_evals = np.full(has_eval.sum(), np.nan)
    without_evals[has_eval] = predictor.predict_probabilities(
        batch, moments.select_rows(has_eval)._replace(eval_cp=missing_evals)
    )
    games = batch.select(*KEY_COLUMNS, "date", "result", "order", "row", "outcome", *JOIN_KEY_COLUMNS[1:])[moments.game]
    arrays = {"before": moments.pre_game_probabilities, "without_evals": without_evals}
    return games.hstack(
        [
            pl.Series("ply", moments.ply),
            *map(pl.Series, PROBABILITY_COLUMNS, probabilities.T, strict=True),
            pl.Series("eval_cp", moments.eval_cp, nan_to_null=True),
            *(pl.Series(name, values, pl.Array(pl.Float64, 3)) for name, values in arrays.items()),
        ]
    )


def compare_forecasts(
    predictions: pl.LazyFrame, history: pl.DataFrame
) -> tuple[Comparison | None, pl.DataFrame, Comparison | None]:
    """Score `predictions` on the usable games of `history`: overall, by ply, and on positions with evals."""
    is_usable_game = history.select(is_usable(history).fill_null(False)).to_series()
    predictions = predictions.filter(pl.lit(is_usable_game).gather("order"))
    overall = _compare_predictions(predictions, history, _extract_pre_game_forecasts)
    if overall is None:
        return None, convert_records_to_frame(PlyMetrics, []), None
    by_ply = [
        PlyMetrics(ply, comparison.model.count, *(scores.log_loss for scores in comparison.scores.values()))
        for ply in predictions.select(pl.col("ply").unique().sort()).collect(engine="streaming")["ply"]
        if (comparison := _compare_predictions(predictions.filter(ply=ply), history, _extract_pre_game_forecasts))
    ]
    return (
        overall,
        convert_records_to_frame(PlyMetrics, by_ply),
        _compare_predictions(predictions.drop_nulls("eval_cp"), history, _extract_eval_forecasts),
    )


def _compare_predictions(
    predictions: pl.LazyFrame, history: pl.DataFrame, extract_forecasts: Callable[[pl.DataFrame], dict[str, FloatArray]]
) -> Comparison | None:
    """Compare the forecasts that `extract_forecasts` takes from `predictions`; return None below MIN_GAMES games.

    `history` supplies outcomes and clusters. A game's positions share its result, so they are resampled together.
    """
    position_counts = predictions.group_by("order").len().sort("order").collect(engine="streaming")
    if len(position_counts) < MIN_GAMES:
        return None
    games = history.select("date", *SIDES, "outcome", game="row")[position_counts["order"]]
    numeric_columns = predictions.select(*PROBABILITY_COLUMNS, "eval_cp", "before", "without_evals")
    forecast_batches = map(extract_forecasts, numeric_columns.collect_batches(chunk_size=_BATCH_SIZE))
    return compare_forecast_batches(
        forecast_batches, games["outcome"].to_numpy(), choose_clusters(games, position_counts["len"].to_numpy())
    )


def _extract_pre_game_forecasts(predictions: pl.DataFrame) -> dict[str, FloatArray]:
    """Return the model's and the pre-game probabilities in `predictions`, by label."""
    return {
        MODEL_LABEL: predictions.select(PROBABILITY_COLUMNS).to_numpy(),
        PRE_GAME_LABEL: predictions["before"].to_numpy(),
    }


def _extract_eval_forecasts(predictions: pl.DataFrame) -> dict[str, FloatArray]:
    """Return the probabilities in `predictions` with and without evals, and by Lichess's formula, by label.

    The formula has no draws, so it takes the pre-game draw probability and divides the remainder.
    """
    white_win_share = to_win_percent(predictions["eval_cp"].to_numpy()) / 100
    draw_probabilities = predictions["before"].to_numpy()[:, DRAW]
    return {
        MODEL_LABEL: predictions.select(PROBABILITY_COLUMNS).to_numpy(),
        WITHOUT_EVALS_LABEL: predictions["without_evals"].to_numpy(),
        FORMULA_LABEL: np.column_stack(
            [
                white_win_share * (1 - draw_probabilities),
                draw_probabilities,
                (1 - white_win_share) * (1 - draw_probabilities),
            ]
        ),
    }


@dataclass(frozen=True)
class Evaluation(Result):
    """The live model's section of a report.

    Attributes:
        trained_on: The number of training games; 0 if there were too few and the shipped model was used.
        test: The dates and number of the test games.
        sampled_from: The number of usable games from which the samples were drawn.
        earlier: The number of usable games that precede those and are excluded.
        comparison: The model's scores against the pre-game forecast.
        by_ply: One row for each ply: `ply`, `games`, the model's `log_loss`, and `before`, the pre-game forecast's log
            loss.
        with_evals: The scores on the positions that have an engine eval, or None.
        calibration: The predicted and observed frequency of each result, in bins.
        searched: The number of games searched for comebacks.
        comebacks: `event`, `white`, `black`, `date` and `result`; at the winner's minimum, `ply`, the win probability
            `chance`, the loser's `advantage_cp` and its `eval_source`.
        greatest: `ply`, `p_white`, `p_draw` and `p_black` through the first comeback.
        judged_by: A sentence that says how positions were evaluated.
    """

    trained_on: int
    test: Period
    sampled_from: int
    earlier: int
    comparison: Comparison
    by_ply: pl.DataFrame
    with_evals: Comparison | None
    calibration: pl.DataFrame
    searched: int
    comebacks: pl.DataFrame
    greatest: pl.DataFrame
    judged_by: str


def evaluate(games: Games, seed: int = 0) -> Evaluation:
    """Fit a model on the earlier `games` and score it on the later ones, sampling with `seed`.

    With fewer than 5,000 usable games, the shipped model is scored on all of them instead.
    """
    usable_indices = find_usable_rows(games.history)
    excluded_count = max(len(usable_indices) - MAX_EVALUATED_GAMES, 0)
    if excluded_count:  # The pre-game forecast makes three passes over the history.
        games = games.slice_history(int(usable_indices[excluded_count]))
        usable_indices = usable_indices[excluded_count:] - usable_indices[excluded_count]
    history = games.history
    if len(usable_indices) < MIN_GAMES:
        raise TooFewGamesError(
            f"Following games needs {MIN_GAMES} with moves, a result and known pre-game ratings, and found "
            f"{len(usable_indices)}. Give more games."
        )
    if len(usable_indices) >= _MIN_GAMES_TO_TRAIN:
        train_rows, later_rows = split_by_time(history, usable_indices, _TEST_START_FRACTION)
        model = fit_model(games, sample_rows(train_rows, seed, _MAX_TRAIN_GAMES), DEFAULT_RECIPE, seed, depth=0)
        train_game_count = model.card.games
    else:
        model = load_model()
        later_rows = usable_indices
        train_game_count = 0
    test_rows = sample_rows(later_rows, seed, _MAX_TEST_GAMES)
    pre_game = build_pre_game_table(games, model.forecast_model, test_rows)
    predictions = predict_positions(model, games, pre_game, EVALUATION_PLIES)
    comparison, by_ply, with_evals = compare_forecasts(predictions.lazy(), history)
    if comparison is None:
        raise TooFewGamesError(f"Too few of these games last {EVALUATION_PLIES[0]} plies. Give longer games.")
    comeback_sample = pre_game[sample_rows(np.arange(len(pre_game)), seed, _MAX_SEARCHED_GAMES)]
    probabilities = predictions.select(PROBABILITY_COLUMNS).to_numpy()
    outcomes = predictions["outcome"].to_numpy()
    return Evaluation(
        train_game_count,
        compute_period(history["date"].gather(test_rows)),
        len(usable_indices),
        excluded_count,
        comparison,
        by_ply,
        with_evals,
        compute_calibration_bins(probabilities, outcomes, RESULT_NAMES),
        len(comeback_sample),
        *_find_comebacks(games, predict_positions(model, games, comeback_sample, None)),
        model.judged_by(has_evals(predictions)),
    )


def _find_comebacks(games: Games, predictions: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the confirmed comebacks in the `predictions` for `games`, and the probabilities through the first."""
    comebacks = confirm_comebacks(games, find_minimum_win_probabilities(predictions), _MAX_COMEBACKS)
    top_game_probabilities = predictions.filter(pl.col("row").is_in(comebacks["row"].head(1).implode())).select(
        "ply", *PROBABILITY_COLUMNS
    )
    return comebacks.select(
        "event", "white", "black", "date", "result", "ply", "chance", "advantage_cp", "eval_source"
    ), top_game_probabilities


def confirm_comebacks(games: Games, minima: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Return up to `max_count` wins in `minima` of `games` in which an eval confirms the loser's advantage.

    `minima` is from `find_minimum_win_probabilities`. The lowest `chance` comes first. `advantage_cp` is the loser's,
    and `eval_source` names its source.
    """
    wins = minima.filter("won").sort("chance", "row").head(_CANDIDATES_PER_COMEBACK * max_count)
    wins = wins.with_columns(sign=pl.when(colour="white").then(-1).otherwise(1))
    return confirm_advantages(games, wins, max_count)


def find_minimum_win_probabilities(predictions: pl.DataFrame) -> pl.DataFrame:
    """Return each side's row of `predictions`, made at every ply, at which its win probability is lowest.

    The added columns are `chance`, `colour` and `won`. A minimum must last two plies and follow the opening, which
    excludes transient spikes and pure rating differences.
    """
    side_minima = []
    for side, winning_outcome in zip(SIDES, (WHITE_WINS, BLACK_WINS), strict=True):
        win_probability = pl.max_horizontal(f"p_{side}", pl.col(f"p_{side}").shift().over("row"))
        table = predictions.with_columns(
            chance=win_probability, colour=pl.lit(side), won=pl.col("outcome") == winning_outcome
        )
        is_minimum = pl.int_range(pl.len()).over("row") == pl.col("chance").arg_min().over("row")
        side_minima.append(table.filter(pl.col("ply") >= _MIN_COMEBACK_PLY).filter(is_minimum))
    return pl.concat(side_minima)
