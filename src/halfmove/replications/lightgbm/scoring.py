"""Score the recipes on later games against the Glicko-2 expectation, and measure the effect of each leak."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit
lazy from scipy.optimize import minimize_scalar

from halfmove.formats.schema import DRAW
from halfmove.games.collection import Games
from halfmove.games.filters import find_indices, is_studied
from halfmove.rating.glicko import MIN_DEVIATION, SCALE
from halfmove.render.result import Result
from halfmove.replications.lightgbm import tables
from halfmove.replications.lightgbm.features import ALL_LEAKS, FeatureBuilder, Leaks
from halfmove.replications.lightgbm.filters import MIN_REMAINING_GAMES, FilterStep, apply_filters
from halfmove.replications.lightgbm.model import RECIPES, fit_learning_curve, fit_trees
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import choose_clusters
from halfmove.stats.intervals import Estimate
from halfmove.stats.learning_curves import LearningPoint
from halfmove.stats.metrics import Scores, estimate_log_loss_gain, score_probabilities
from halfmove.stats.splits import (
    MAX_FIT_ROWS,
    Period,
    compute_fit_row_limit,
    compute_period,
    sample_rows,
    split_by_time,
)

GLICKO = "Glicko-2"
LARGEST_RECIPE = RECIPES[-1]
RANDOM_SPLIT = "Random split"
MONTHLY_MEAN = "Monthly mean rating"
SAME_GAME_DEVIATION = "Own-game RD"
COMBINED_LEAKS = "Together"
_LEAKS_BY_LABEL = {
    RANDOM_SPLIT: Leaks(random_split=True),
    MONTHLY_MEAN: Leaks(monthly_mean=True),
    SAME_GAME_DEVIATION: Leaks(same_game_deviation=True),
    COMBINED_LEAKS: ALL_LEAKS,
}
_VALIDATION_START_FRACTION = 0.7
_TEST_START_FRACTION = 0.8
_MAX_WHITE_EDGE = 400.0
_MIN_SAMPLE_SIZE = 120_000  # games are sampled above this size, since up to nine models are fitted at several sizes


@dataclass(frozen=True)
class RecipeStudy(Result):
    """Scores of the LightGBM recipes and of Glicko-2, all on the test period.

    Attributes:
        selected: Number of selected games.
        usable: Number of those with a result and both pre-game ratings.
        steps: The counts of each filter.
        train: The period of the training games.
        validation: The period of the games used for early stopping and the tree size.
        test: The period of the test games.
        resampled_by: The unit that the bootstrap intervals resample.
        white_edge: White's advantage in rating points, as added to the Glicko-2 expectation.
        leaves: Leaves in each tree, by recipe.
        scores: Scores by recipe, and of "Glicko-2".
        gains: Reduction in log loss from Glicko-2, by recipe.
        leaks: Reduction in the largest recipe's log loss from each leak that the games allow.
        leak_games: Number of test games on which the leaks are scored.
        learning: The largest recipe's learning curve, if the games are a sample.
        confusions: By recipe, a frame of `happened`, `called` (the likeliest result), `games` and `share`.
        importances: By recipe, a frame of `feature` and its `share` of the reduction in training loss.
        ratings: The rating histogram: `speed`, `rating` (the bin's midpoint), `games` and `share`.
        speed_pairs: The latest `bullet` and `blitz` rating of each player who has both.
        curves: By feature, White's observed and predicted score: `x`, `games`, `series`, `score`, `low` and `high`.
    """

    selected: int
    usable: int
    steps: list[FilterStep]
    train: Period
    validation: Period
    test: Period
    resampled_by: str
    white_edge: float
    leaves: dict[str, int]
    scores: dict[str, Scores]
    gains: dict[str, Estimate]
    leaks: dict[str, Estimate]
    leak_games: int
    learning: tuple[LearningPoint, ...]
    confusions: dict[str, pl.DataFrame]
    importances: dict[str, pl.DataFrame]
    ratings: pl.DataFrame
    speed_pairs: pl.DataFrame
    curves: dict[str, pl.DataFrame]


def evaluate(games: Games) -> RecipeStudy:
    """Run the recipe study on `games`, at the sample size that the report uses."""
    return run_recipe_study(games.history, max_games=compute_fit_row_limit(len(games.history), _MIN_SAMPLE_SIZE))


def run_recipe_study(history: pl.DataFrame, seed: int = 0, max_games: int = MAX_FIT_ROWS) -> RecipeStudy:
    """Filter `history`, split at most `max_games` by time, and score every recipe and leak, sampling with `seed`."""
    usable_count = history.select(is_studied().sum()).item()
    if usable_count < MIN_REMAINING_GAMES:
        raise TooFewGamesError(
            f"The recipes need {MIN_REMAINING_GAMES} games with a result and both pre-game ratings, and found "
            f"{usable_count}. "
            "Give more rated games."
        )
    builder = FeatureBuilder(history)
    # A month's indexes are narrowed, and dropped once sampled, to save memory.
    rows, steps = apply_filters(builder, find_indices(history, is_studied()).astype(np.uint32))
    rows = sample_rows(rows, seed, max_games).astype(np.int64)
    games = history[rows]
    features = builder.build_features(rows)
    training_rows, validation_rows, test_rows = split_by_time(
        games, np.arange(len(rows)), _VALIDATION_START_FRACTION, _TEST_START_FRACTION
    )
    outcomes = games["outcome"].to_numpy()
    clusters = choose_clusters(games[test_rows])

    models = {
        recipe: fit_trees(features, outcomes, (training_rows, validation_rows), recipe, seed) for recipe in RECIPES
    }
    forecasts = {recipe: model.predict_probabilities(features[test_rows]) for recipe, model in models.items()}
    forecasts[GLICKO], white_edge = predict_with_glicko(
        features[training_rows], outcomes[training_rows], features[test_rows]
    )

    # A random split needs games of the test period to train on, so every leak is scored on the same half of it.
    leak_test_rows = sample_rows(test_rows, seed, len(test_rows) // 2)
    remaining_rows = np.random.default_rng(seed).permutation(np.delete(np.arange(len(rows)), leak_test_rows))
    random_split = (
        remaining_rows[: len(training_rows)],
        remaining_rows[len(training_rows) : len(training_rows) + len(validation_rows)],
    )
    leak_free_probabilities = models[LARGEST_RECIPE].predict_probabilities(features[leak_test_rows])
    leak_gains = {}
    same_game_features = builder.build_features(rows, _LEAKS_BY_LABEL[SAME_GAME_DEVIATION])
    for name, leaks in _LEAKS_BY_LABEL.items():
        leaky_features = same_game_features if leaks.same_game_deviation else features
        leaky_features = builder.apply_monthly_means(leaky_features, rows) if leaks.monthly_mean else leaky_features
        if not leaks.random_split and leaky_features.equals(features):
            continue
        model = fit_trees(
            leaky_features,
            outcomes,
            random_split if leaks.random_split else (training_rows, validation_rows),
            LARGEST_RECIPE,
            seed,
        )
        probabilities = model.predict_probabilities(leaky_features[leak_test_rows])
        # otherwise the leak changed no forecast
        if leaks.random_split or not np.array_equal(probabilities, leak_free_probabilities):
            leak_gains[name] = estimate_log_loss_gain(
                leak_free_probabilities,
                probabilities,
                outcomes[leak_test_rows],
                choose_clusters(games[leak_test_rows]),
                seed,
            )

    test_outcomes = outcomes[test_rows]
    split = (training_rows, validation_rows, test_rows)
    is_sample = len(rows) < steps[-1].left
    return RecipeStudy(
        selected=int(history["selected"].sum()),
        usable=usable_count,
        steps=steps,
        train=compute_period(games["date"].gather(training_rows)),
        validation=compute_period(games["date"].gather(validation_rows)),
        test=compute_period(games["date"].gather(test_rows)),
        resampled_by=clusters.unit,
        white_edge=white_edge,
        leaves={name: model.leaf_count for name, model in models.items()},
        scores={
            name: score_probabilities(probabilities, test_outcomes, clusters, seed)
            for name, probabilities in forecasts.items()
        },
        gains={
            name: estimate_log_loss_gain(forecasts[GLICKO], forecasts[name], test_outcomes, clusters, seed)
            for name in RECIPES
        },
        leaks=leak_gains,
        leak_games=len(leak_test_rows),
        learning=fit_learning_curve(models[LARGEST_RECIPE], features, outcomes, split, clusters, seed)
        if is_sample
        else (),
        confusions={name: tables.build_confusion_table(forecasts[name], test_outcomes) for name in RECIPES},
        importances={name: tables.build_importance_table(model) for name, model in models.items()},
        ratings=tables.build_rating_histogram(games),
        speed_pairs=tables.build_speed_pairs(games, features),
        curves=tables.build_score_curves(features[test_rows], test_outcomes, forecasts),
    )


def predict_with_glicko(
    training_features: pl.DataFrame, outcomes: IntArray, test_features: pl.DataFrame
) -> tuple[FloatArray, float]:
    """Return outcome probabilities for `test_features`, and White's advantage in rating points.

    The advantage and the draw rate are fitted on `training_features` and `outcomes`. Glicko-2 gives only an expected
    score. Draws are likeliest between equals, and leave that score unchanged.
    """
    gaps = training_features["gap"].to_numpy()
    weights = _compute_gap_weights(training_features)
    mean_score = 1 - outcomes.mean() / 2
    edge = minimize_scalar(
        lambda edge: (expit(weights * (gaps + edge)).mean() - mean_score) ** 2,
        bounds=(-_MAX_WHITE_EDGE, _MAX_WHITE_EDGE),
    ).x
    training_expected = expit(weights * (gaps + edge))
    expected = expit(_compute_gap_weights(test_features) * (test_features["gap"].to_numpy() + edge))
    # at 2, an upset has no chance
    draw_rate = min((np.sum(outcomes == DRAW) + 1) / np.sum(training_expected * (1 - training_expected)), 1.9)
    draw_probabilities = draw_rate * expected * (1 - expected)
    return np.column_stack(
        [expected - draw_probabilities / 2, draw_probabilities, 1 - expected - draw_probabilities / 2]
    ), float(edge)


def _compute_gap_weights(features: pl.DataFrame) -> FloatArray:
    """Return Glickman's g of both RDs in `features`, per rating point. An unknown RD counts as the minimum."""
    deviations = features.select("white_deviation", "black_deviation").fill_null(MIN_DEVIATION).to_numpy()
    return np.asarray(1 / np.sqrt(SCALE**2 + 3 * np.square(deviations, dtype=float).sum(axis=1) / np.pi**2))
