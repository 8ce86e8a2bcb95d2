"""Predicting the player of each side that a candidate played, and scoring the predictions."""

from collections.abc import Iterator
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl
from scipy.special import softmax

from halfmove.formats.schema import SIDES
from halfmove.games.candidates import (
    MIN_GAMES,
    MIN_PLIES,
    SHARE_BEFORE,
    SIDES_AFTER,
    add_availability_columns,
    choose_candidates,
    list_appearances,
    rank_players_by_activity,
    select_most_active_players,
)
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import (
    check_output,
    fetch_game_keys,
    fetch_join_keys,
    find_selected_indices,
    warn_about_training_overlap,
    write_table,
)
from halfmove.position.sides import fetch_side_columns
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.bootstrap import bootstrap_proportion, choose_clusters
from halfmove.stats.intervals import Estimate, estimate_proportion
from halfmove.stats.metrics import Comparison, compare_forecasts, is_top_class_correct
from halfmove.stats.splits import compute_period
from halfmove.style.habits.experts import QUICK_TRAINING, sum_by_group
from halfmove.style.habits.identifier import HabitIdentifier
from halfmove.style.habits.stacking import pool_game_sets
from halfmove.style.model import DEFAULT_RECIPE, RATING_COLUMNS, Model, add_candidate_index, fit_model, load_model
from halfmove.style.result import BASELINE_NAME, MODEL_NAME, Evaluation, Scored

_POOLED_SIZES = (2, 3, 5, 10, 20, 50, 100)
_SIDES_PER_BATCH = 8_000
_ROWS_PER_BATCH = 500_000
TRAIN_FRACTION = 0.8
MAX_GAMES_PER_CANDIDATE = 500
_MAX_OTHER_SIDES = 200_000


def score(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    model: StrPath | Model | None,
    **options: Unpack[Options],
) -> Scored:
    """Predict the player of each side that one of a model's candidates played, and score the predictions.

    A side's name only selects it and supplies the label. The model never reads it.

    Args:
        games: The games, with moves.
        output: A CSV file for the predictions.
        model: A model from `train`, or its directory.
        **options: The game options.

    Returns:
        The predictions, and their accuracy beside a baseline.

    Raises:
        HalfmoveError: If `model` is missing, or no selected game has one of its candidates.

    Example:
        >>> model = halfmove.style.train(games.head(600), top=3)
        >>> scored = halfmove.style.score(games.tail(300), model=model)
        >>> len(scored.predictions) == 3 * scored.sides
        True
    """
    style_model = load_model(model)
    collection = open_games(games, **options)
    check_output(collection, output)
    find_selected_indices(collection)
    candidate_indices = style_model._find_candidate_indices(collection)
    sides = add_candidate_index(list_appearances(collection, list(candidate_indices), min_plies=0), candidate_indices)
    if sides.is_empty():
        raise HalfmoveError(
            "No selected game has one of the model's candidates. For anyone else, use `style identify`."
        )
    warn_about_training_overlap(style_model.card, sides.unique("row"))
    batches = sides.select("row", "colour").iter_slices(_SIDES_PER_BATCH)
    results = collection.workers.map(
        partial(_predict_batch, style_model),
        (fetch_side_columns(collection, batch, RATING_COLUMNS) for batch in batches),
    )
    probabilities, plies = map(np.concatenate, zip(*results, strict=True))
    predictions = partial(_iter_prediction_tables, collection, sides, pl.Series(style_model.candidates), probabilities)
    write_table(predictions(), output)
    has_enough_plies = plies >= MIN_PLIES
    if has_enough_plies.sum() < 2:
        return Scored(style_model.card, len(sides), None, {}, predictions)
    scores = score_sides(style_model, sides.filter(has_enough_plies), probabilities[has_enough_plies])
    return Scored(style_model.card, len(sides), *scores, predictions)


def _iter_prediction_tables(
    games: Games, sides: pl.DataFrame, names: pl.Series, probabilities: FloatArray
) -> Iterator[pl.DataFrame]:
    """Yield tables with a row for each of `sides` and each of `names`, holding the matching `probabilities`."""
    for start in range(0, len(sides), batch_size := _ROWS_PER_BATCH // len(names)):
        batch = sides[start : start + batch_size]
        side_indices, candidate_indices = np.divmod(np.arange(len(batch) * len(names)), len(names))
        table = fetch_game_keys(games, batch["row"]).with_columns(side=pl.Series(SIDES).gather(batch["colour"]))[
            side_indices
        ]
        table = table.with_columns(
            candidate=names.gather(candidate_indices), probability=probabilities[start : start + batch_size].ravel()
        )
        yield table.hstack(fetch_join_keys(games, batch["row"])[side_indices])


def _predict_batch(model: Model, table: pl.DataFrame) -> tuple[FloatArray, IntArray]:
    """Return the probabilities of `model` for the sides in `table`, [side, candidate], and each game's ply count."""
    return model.identifier.predict_probabilities(table), table["plies"].fill_null(0).to_numpy()


def score_sides(model: Model, sides: pl.DataFrame, probabilities: FloatArray) -> tuple[Comparison, dict[int, Estimate]]:
    """Return the scores of `probabilities` on `sides` beside the baseline of `model`, and the accuracy by set size."""
    labels = sides["who"].to_numpy()
    counts = np.array(list(model.card.details["candidates"].values()))
    forecasts = {MODEL_NAME: probabilities, BASELINE_NAME: np.tile(counts / counts.sum(), (len(labels), 1))}
    comparison = compare_forecasts(forecasts, labels, choose_clusters(sides))
    accuracy_by_games = {1: comparison.model.accuracy}
    for size in _POOLED_SIZES:
        sets = pool_game_sets(np.log(probabilities.clip(1e-12)), labels, (size,))
        if len(sets.labels):
            is_correct = sets.means.argmax(axis=1) == sets.labels
            accuracy_by_games[size] = estimate_proportion(is_correct.sum(), len(is_correct))
    return comparison, accuracy_by_games


def evaluate_identification(games: Games, seed: int = 0) -> Evaluation:
    """Train on the earlier `games` of the most active players with `seed`, and score on their later ones."""
    sides = list_appearances(games, select_most_active_players(rank_players_by_activity(games)))
    timed = add_availability_columns(games, sides, "clocks").filter("clocks").drop("clocks")
    regular_count = (timed["player"].unique_counts() >= 2 * MIN_GAMES).sum()
    only_clocks = len(sides) > len(timed) > len(sides) / 4 and regular_count > 1
    sides = timed if only_clocks else sides
    eligible = sides["player"].value_counts(name="games").filter(pl.col("games") >= MIN_GAMES / TRAIN_FRACTION + 1)
    if len(eligible) < 2:
        raise TooFewGamesError(
            f"Telling players apart needs two who each have {MIN_GAMES / TRAIN_FRACTION + 1:.0f} games with moves. "
            "Give more players' games."
        )
    ids, _ = choose_candidates(games, eligible.sort("games", "player", descending=[True, False]), None, None)
    is_candidate = pl.col("player").is_in(ids)
    candidate_sides = sides.filter(is_candidate).filter(SIDES_AFTER < MAX_GAMES_PER_CANDIDATE)
    train = candidate_sides.filter(SHARE_BEFORE < TRAIN_FRACTION)
    test = candidate_sides.filter(SHARE_BEFORE >= TRAIN_FRACTION)
    background = sides.filter(~is_candidate, ~pl.col("row").is_in(test["row"].implode())).tail(_MAX_OTHER_SIDES)
    model = fit_model(games, pl.concat([train, background]), ids, {}, DEFAULT_RECIPE, seed, QUICK_TRAINING)
    assert isinstance(model.identifier, HabitIdentifier)

    test = add_candidate_index(test, {player: index for index, player in enumerate(ids)})
    contributions = model.identifier.compute_contributions(fetch_side_columns(games, test))
    labels = test["who"].to_numpy()
    probabilities = softmax(contributions.sum(axis=2, dtype=float), axis=1)
    clusters = choose_clusters(test)
    by_habit = {
        group: bootstrap_proportion(is_top_class_correct(scores, labels), clusters)
        for group, scores in sum_by_group(contributions).items()
    }
    names = pl.Series(model.candidates)
    candidate_count = len(ids)
    confusion_counts = np.bincount(
        labels * candidate_count + probabilities.argmax(axis=1), minlength=candidate_count**2
    ).reshape(candidate_count, candidate_count)
    player, predicted = np.divmod(np.arange(candidate_count**2), candidate_count)
    shares = (confusion_counts / confusion_counts.sum(axis=1, keepdims=True)).ravel()
    confusion = pl.DataFrame({"player": names.gather(player), "named": names.gather(predicted), "share": shares})
    periods = compute_period(train["date"]), compute_period(test["date"])
    scores = score_sides(model, test, probabilities)
    return Evaluation(*periods, only_clocks, *scores, by_habit, confusion, model.error_rates())
