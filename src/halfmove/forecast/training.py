"""Train a forecast model with any recipe, with one submodel for each rating scale."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, Protocol, Unpack

import numpy as np
import polars as pl

from halfmove.forecast.baselines import Baselines
from halfmove.forecast.custom_features import Frame, add_custom_features, compute_custom_feature_means
from halfmove.forecast.model import DEFAULT_RECIPE, MODEL_KIND, Model, RecalibrationSettings, Recipe
from halfmove.forecast.skill.features import CUSTOM_FEATURE_PREFIX, impute_time_controls
from halfmove.forecast.skill.model import SkillForecaster
from halfmove.forecast.skill.training import Hyperparameters, fit_stages, prepare_training
from halfmove.games.collection import Games
from halfmove.games.filters import find_indices, format_too_few_advice, is_provisional, is_studied
from halfmove.games.loading import open_games
from halfmove.models.recipes import FORECAST_RECIPES
from halfmove.models.storage import Card, check_model_directory
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.learning_curves import LearningPoint
from halfmove.stats.splits import MAX_FIT_ROWS, compute_period, sample_rows

_MIN_GAMES = 20
_MIN_GAMES_PER_SCALE = 1_000
_LEAK_IMPORTANCE_THRESHOLD = 0.1  # in log loss
_logger = logging.getLogger("halfmove")


class FittedForecaster(Protocol):
    """What a model stores of a forecaster of any recipe."""

    @property
    def game_count(self) -> int:
        """The number of training games."""

    @property
    def learning_curve(self) -> Sequence[LearningPoint]:
        """The log loss by training size, which is empty unless the training games were a sample."""

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by suffix."""


def train(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    with_leaks: bool = False,
    features: Frame | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Train a forecast model on the selected games. Earlier games that are not selected count as history.

    Args:
        games: Games to train on: a path, a store or a frame.
        output: Directory in which to save the model, or None not to save it.
        recipe: "skill", or one of the published LightGBM recipes: "ratings", "speeds" or "form".
        with_leaks: Whether to reproduce a published recipe's leaks from the future, which inflate its scores.
        features: The frame from `features`, with added columns whose values are known before each game.
        seed: Seed of any sampling and of the trees.
        **options: Options that read and filter `games`, as for `halfmove.load`.

    Returns:
        The trained model.

    Raises:
        HalfmoveError: If `recipe` is unknown or conflicts with `with_leaks` or `features`, or `output` cannot hold a
            model.
        TooFewGamesError: If there are too few usable games: 20 for "skill", or 100 for a published recipe.

    Example:
        >>> model = halfmove.forecast.train(games.head(500))
        >>> model.card.recipe
        'skill'
    """
    recipe_names = (DEFAULT_RECIPE, *FORECAST_RECIPES)
    if recipe not in recipe_names:
        raise HalfmoveError(f"There is no recipe {recipe!r}. Choose from {', '.join(recipe_names)}.")
    if with_leaks and recipe == DEFAULT_RECIPE:
        raise HalfmoveError(f"The default recipe has no leaks to put back. Pass `recipe={recipe_names[-1]!r}`.")
    if features is not None and recipe != DEFAULT_RECIPE:
        raise HalfmoveError("A published recipe has its own features. Omit `recipe` or `features`.")
    if output is not None:
        check_model_directory(output, MODEL_KIND)
    opened_games = open_games(games, **options)
    rows = select_usable_rows(opened_games.history)
    model = fit_model(
        opened_games, rows, seed, recipe=recipe, with_leaks=with_leaks, features=features, compute_importances=True
    )
    for name, importance in model.importances.select("feature", "importance").rows():
        if name in model.own_features and importance > _LEAK_IMPORTANCE_THRESHOLD:
            _logger.warning(f"The feature {name!r} tells more than ratings usually do. Was it known before the game?")
    if output is not None:
        model.save(output)
    return model


def select_usable_rows(history: pl.DataFrame) -> IntArray:
    """Return the ascending rows of `history` that can be fitted on or scored."""
    return find_indices(history, is_usable(history))


def is_usable(history: pl.DataFrame) -> pl.Expr:
    """Return an expression that is true for the games of `history` that can be fitted on or scored.

    If most games have no ratings, as in many clubs, ratings are not required.
    """
    is_finished = (
        pl.col("selected") & pl.col("outcome").is_not_null() & (pl.col("white") != pl.col("black")).fill_null(True)
    )
    is_unrated = is_finished & (pl.col("white_rating").is_null() | pl.col("black_rating").is_null())
    is_mostly_unrated = history.select(2 * is_unrated.sum() > is_finished.sum()).item()
    return is_finished & ~pl.col("estimated") & ~is_provisional() if is_mostly_unrated else is_studied()


def fit_model(
    games: Games,
    rows: IntArray,
    seed: int,
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    with_leaks: bool = False,
    settings: Hyperparameters | None = None,
    max_games: int = MAX_FIT_ROWS,
    use_trees: bool = True,
    features: Frame | None = None,
    compute_importances: bool = False,
) -> Model:
    """Fit a submodel for each rating scale in `rows` of `games`, and return them as one model.

    Args:
        games: The opened games.
        rows: Ascending usable rows of their history.
        seed: Seed of any sampling and of the trees.
        recipe: The default recipe, or a published one.
        with_leaks: Whether a published recipe includes its leaks.
        settings: Hyperparameters of the default recipe.
        max_games: Maximum number of training games for each scale.
        use_trees: Whether the default recipe tries the tree stage.
        features: A frame with the user's features.
        compute_importances: Whether to store permutation importances in the card.
    """
    feature_means = {} if features is None else compute_custom_feature_means(features, games)
    history = add_custom_features(games, features, feature_means)
    settings = settings or Hyperparameters()
    scale_details = {}
    scores = {}
    files: dict[str, bytes] = {}
    for scale, scale_rows in iter_rows_by_scale(history, rows):
        forecaster: FittedForecaster
        if recipe == DEFAULT_RECIPE:
            training = prepare_training(impute_time_controls(history), scale_rows, seed, max_games)
            forecaster = fit_stages(
                replace(training, use_trees=use_trees, compute_importances=compute_importances), settings, seed
            )
        else:
            forecaster = FORECAST_RECIPES[recipe]().fit(history, scale_rows, recipe, with_leaks, seed, max_games)
        scale_details[scale] = _build_scale_details(forecaster, history[sample_rows(scale_rows, seed, max_games)])
        scores[scale] = forecaster.validation_losses if isinstance(forecaster, SkillForecaster) else {}
        files |= {f"{scale}.{suffix}": data for suffix, data in forecaster.to_files().items()}
    details: dict[str, Any] = {"with_leaks": with_leaks}
    if recipe == DEFAULT_RECIPE:
        details = {"settings": asdict(settings), "recalibration": asdict(RecalibrationSettings())}
    details |= {"scales": scale_details, "own_features": feature_means, "adapts": recipe == DEFAULT_RECIPE}
    period = compute_period(history["date"].gather(rows))
    game_count = sum(entry["games"] for entry in scale_details.values())
    return Model(
        Card(MODEL_KIND, recipe, games.card_label, game_count, period.first, period.last, seed, scores, details), files
    )


def iter_rows_by_scale(history: pl.DataFrame, rows: IntArray) -> Iterator[tuple[str, IntArray]]:
    """Yield each rating scale of `history` with enough `rows` for a submodel, and those rows, largest first.

    If no scale has enough, yield the most common scale with all of `rows`.
    """
    if len(rows) < _MIN_GAMES:
        raise TooFewGamesError(
            f"A forecast needs {_MIN_GAMES} games with a result and known pre-game ratings, and found {len(rows)}. "
            + format_too_few_advice(history, "Give more games.")
        )
    scales = history["scale"].gather(rows)
    counts = scales.value_counts().sort("count", "scale", descending=True)
    eligible_scales = counts.filter(pl.col("count") >= _MIN_GAMES_PER_SCALE)["scale"]
    if eligible_scales.is_empty():
        yield counts["scale"][0], rows
    for scale in eligible_scales:
        yield scale, rows if len(counts) == 1 else rows[(scales == scale).to_numpy()]


def _build_scale_details(forecaster: FittedForecaster, games: pl.DataFrame) -> dict[str, Any]:
    """Return the card's entry for the scale of `forecaster`, which was trained on `games`."""
    ratings = pl.concat([games["white_rating"], games["black_rating"]]).drop_nulls().to_numpy()
    details: dict[str, Any] = {
        "games": forecaster.game_count,
        "ratings": np.quantile(ratings, [0.001, 0.999]).tolist() if len(ratings) else None,
        "baselines": asdict(Baselines.fit(games)),
        "speeds": {},
    }
    if forecaster.learning_curve:
        details["learning_curve"] = list(map(asdict, forecaster.learning_curve))
    if isinstance(forecaster, SkillForecaster):
        details["stage"] = forecaster.stage
        details["importances"] = {
            name.removeprefix(CUSTOM_FEATURE_PREFIX): asdict(estimate)
            for name, estimate in forecaster.importances.items()
        }
        details["speeds"] = {speed: curve._asdict() for speed, curve in forecaster.speed_curves.items()}
    return details
