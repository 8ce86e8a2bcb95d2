"""Quasi-random search of the default model's hyperparameters, on a validation period."""

from dataclasses import asdict
from typing import Unpack

import numpy as np
from scipy.stats import qmc

from halfmove.forecast.model import MODEL_KIND
from halfmove.forecast.result import Tuned
from halfmove.forecast.skill.features import build_features
from halfmove.forecast.skill.training import Hyperparameters, fit_stages, prepare_training, select_stage
from halfmove.forecast.training import fit_model, iter_rows_by_scale, select_usable_rows
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.models.storage import check_model_directory
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import iter_with_progress
from halfmove.stats.bootstrap import choose_clusters
from halfmove.stats.metrics import compare_forecasts
from halfmove.stats.splits import compute_period, sample_rows, split_by_time

_TEST_START_FRACTION = 0.85
_MIN_GAMES = 2_000
# The bounds of each field of `Settings`, sampled log-uniformly. Integer bounds give integer values.
_SEARCH_SPACE = {
    "spread": (0.003, 0.3),
    "leaves": (3, 64),
    "learning_rate": (0.02, 0.2),
    "games_a_leaf": (20, 2000),
    "feature_share": (0.15, 1.0),
    "l2": (1.0, 1000.0),
}


def tune(
    games: Source | Games, output: StrPath | None = None, *, trials: int = 20, seed: int = 0, **options: Unpack[Options]
) -> Tuned:
    """Search the default model's hyperparameters, and train a model with the best of them.

    The search uses the games of the most common rating scale, and holds out the latest 15% as a test period.

    Args:
        games: Games to train on: a path, a store or a frame.
        output: Directory in which to save the tuned model, or None not to save it.
        trials: Number of settings to evaluate. The first trial is the default settings.
        seed: Seed of the search and of any sampling.
        **options: Options that read and filter `games`, as for `halfmove.load`.

    Returns:
        The best settings, their scores on the test period, and a model trained with them on all the games.

    Raises:
        HalfmoveError: If `trials` is less than 1, or `output` cannot hold a model.
        TooFewGamesError: If there are fewer than 2,000 usable games.

    Example:
        >>> tuned = halfmove.forecast.tune("games.pgn", "tuned-model", trials=20)  # doctest: +SKIP
    """
    if trials < 1:
        raise HalfmoveError(f"`trials` must be at least 1, got {trials}.")
    if output is not None:
        check_model_directory(output, MODEL_KIND)
    opened_games = open_games(games, **options)
    history = opened_games.history
    eligible_rows = select_usable_rows(opened_games.history)
    _, rows = next(iter_rows_by_scale(history, eligible_rows))
    if len(rows) < _MIN_GAMES:
        raise TooFewGamesError(
            f"Tuning needs {_MIN_GAMES:,} usable games, and found {len(rows):,}. Use `forecast train`."
        )
    training_rows, test_rows = split_by_time(history, sample_rows(rows, seed), _TEST_START_FRACTION)
    training = prepare_training(history, training_rows, seed)

    candidates = [Hyperparameters(), *sample_settings(trials - 1, seed)]
    losses = [
        min(select_stage(training, candidate, seed).validation_losses.values())
        for candidate in iter_with_progress("Tuning", candidates)
    ]
    best_settings = candidates[int(np.argmin(losses))]
    features = build_features(
        history, test_rows, training.curve_forecaster.skill_settings, training.curve_forecaster.default_rating
    )
    forecasters = {
        "Tuned": fit_stages(training, best_settings, seed),
        "Usual settings": fit_stages(training, Hyperparameters(), seed),
    }
    forecasts = {
        name: forecaster.predict_probabilities(features)
        for name, forecaster in (forecasters | {"Curve": training.curve_forecaster}).items()
    }
    outcomes = history["outcome"].gather(test_rows).to_numpy()
    comparison = compare_forecasts(forecasts, outcomes, choose_clusters(history[test_rows]), seed)
    model = fit_model(opened_games, eligible_rows, seed, settings=best_settings)
    if output is not None:
        model.save(output)
    test_period = compute_period(history["date"].gather(test_rows))
    return Tuned(asdict(best_settings), trials, min(losses), losses[0], test_period, comparison, model)


def sample_settings(count: int, seed: int) -> list[Hyperparameters]:
    """Return the first `count` points of a Halton sequence over the search space, scrambled by `seed`."""
    low, high = np.log(list(_SEARCH_SPACE.values())).T
    points = np.exp(low + (high - low) * qmc.Halton(len(_SEARCH_SPACE), rng=seed % 2**32).random(count))
    candidates = []
    for point in points.tolist():
        values = {
            name: round(value) if isinstance(_SEARCH_SPACE[name][0], int) else value
            for name, value in zip(_SEARCH_SPACE, point, strict=True)
        }
        candidates.append(Hyperparameters(**values))
    return candidates
