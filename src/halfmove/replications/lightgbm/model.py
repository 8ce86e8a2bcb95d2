"""LightGBM on 3, 7 or 15 features, with the published settings and a tree size chosen by validation.

The published lists of 7 and 15 features are lost. These were rebuilt from the text that describes them.
"""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
lazy from lightgbm import Booster

from halfmove.formats.schema import SIDES
from halfmove.models.boosted_trees import import_lightgbm
from halfmove.replications.lightgbm.features import ALL_LEAKS, NO_LEAKS, FeatureBuilder, add_gap_columns
from halfmove.replications.lightgbm.filters import apply_filters
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import Clusters, choose_clusters
from halfmove.stats.learning_curves import LearningPoint, compute_learning_curve
from halfmove.stats.metrics import compute_log_losses
from halfmove.stats.splits import MAX_FIT_ROWS, sample_rows, split_by_time

_RATING_FEATURES = ("white_rating", "black_rating", "gap")
_BOTH_SPEED_FEATURES = (*_RATING_FEATURES, "white_other", "black_other", "other_gap")
_RECENT_FEATURES = tuple(f"{side}_{name}" for name in ("wins", "losses", "form", "deviation") for side in SIDES)
FEATURES_BY_RECIPE = {
    "ratings": _RATING_FEATURES,
    "speeds": (*_BOTH_SPEED_FEATURES, "is_bullet"),
    "form": (*_BOTH_SPEED_FEATURES, "duration", *_RECENT_FEATURES),
}
RECIPES = tuple(FEATURES_BY_RECIPE)

MIN_GAMES = 100
VALIDATION_SHARE = 1 / 8
MAX_ROUNDS = 300
PATIENCE = 20
LEAF_COUNTS = (4, 14, 52, 195)  # the last is the published size, which was tuned on 34 million games
_SUFFICIENT_GAMES_PER_LEAF = 10_000  # where a size has this many, no smaller one is tried
LIGHTGBM_PARAMETERS = {
    "objective": "multiclass",
    "num_class": 3,
    "metric": "multi_logloss",
    "learning_rate": 0.1,
    "bagging_fraction": 0.8,
    "bagging_freq": 5,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}
_MIN_PROBABILITY = 1e-4  # trees give a probability near 0 to a result that is absent from training
# with fewer games, threads mostly wait for each other, and on a busy machine for minutes
_MIN_GAMES_FOR_THREADS = 500_000
_LEAK_WARNING = (
    "This model has leaks: a random split, a monthly mean rating, and an RD from the game being forecast. "
    "Its scores flatter it. Train without `with_leaks` for a true forecast."
)

_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class RecipeForecaster:
    """A published recipe, fitted to one rating scale."""

    recipe: str
    booster: Booster
    medians: dict[str, float]  # the median of each feature that was never unknown in training
    game_count: int
    with_leaks: bool = False
    learning_curve: tuple[LearningPoint, ...] = ()  # empty unless the training games were a sample

    @property
    def leaf_count(self) -> int:
        """The maximum number of leaves in each tree."""
        return int(self.booster.params["num_leaves"])

    def iter_feature_batches(self, history: pl.DataFrame, rows: IntArray) -> Iterator[pl.DataFrame]:
        """Return an iterator over batches of features for the ascending `rows` of `history`, unfiltered."""
        return FeatureBuilder(history).iter_feature_batches(rows, ALL_LEAKS if self.with_leaks else NO_LEAKS)

    def predict_probabilities(self, features: pl.DataFrame) -> FloatArray:
        """Return the [game, outcome] probabilities for `features`."""
        if features.is_empty():
            return np.empty((0, 3))
        probabilities = np.asarray(self.booster.predict(_to_matrix(self._impute_missing(features), self.recipe))).clip(
            _MIN_PROBABILITY
        )
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by suffix."""
        details = {
            "recipe": self.recipe,
            "usual": self.medians,
            "games": self.game_count,
            "with_leaks": self.with_leaks,
        }
        return {"txt": self.booster.model_to_string().encode(), "json": json.dumps(details).encode()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Deserialize a forecaster from `files`, with a warning if it was trained with leaks."""
        booster = import_lightgbm().Booster(model_str=files["txt"].decode())
        details = json.loads(files["json"])
        model = cls(details["recipe"], booster, details["usual"], details["games"], details["with_leaks"])
        if model.with_leaks:
            _logger.warning(_LEAK_WARNING)
        return model

    def _impute_missing(self, features: pl.DataFrame) -> pl.DataFrame:
        """Return `features` with neutral values for nulls, which LightGBM would read as 0 if training had none."""
        features = features.with_columns(
            pl.coalesce(f"{side}_rating", f"{opponent_side}_rating", pl.lit(self.medians["white_rating"]))
            for side, opponent_side in (SIDES, SIDES[::-1])
        )
        features = features.with_columns(
            pl.coalesce(f"{side}_other", f"{side}_rating") for side in SIDES if f"{side}_other" in self.medians
        )
        return add_gap_columns(features).with_columns(
            pl.col(name).fill_null(value) for name, value in self.medians.items()
        )


def fit_lightgbm_recipe(
    history: pl.DataFrame,
    rows: IntArray,
    recipe: str,
    with_leaks: bool = False,
    seed: int = 0,
    max_games: int = MAX_FIT_ROWS,
) -> RecipeForecaster:
    """Fit `recipe` on at most `max_games` of the ascending, usable `rows` of `history` that pass the filters.

    The latest games are used for early stopping, or a random subset if `with_leaks`. `seed` determines the samples.
    """
    rows = rows[
        history.select(pl.all_horizontal(pl.col(_RATING_FEATURES[:2]).is_not_null())).to_series().to_numpy()[rows]
    ]
    if len(rows) < MIN_GAMES:
        raise TooFewGamesError(
            f"Recipe {recipe} needs {MIN_GAMES} games with a result and both pre-game ratings, and found {len(rows)}. "
            "Give more rated games, or use the default recipe, which needs no ratings."
        )
    if with_leaks:
        _logger.warning(_LEAK_WARNING)
    builder = FeatureBuilder(history)
    leaks = ALL_LEAKS if with_leaks else NO_LEAKS
    passing_rows, steps = apply_filters(builder, rows, leaks)
    sampled_rows = sample_rows(passing_rows, seed, max_games)
    skipped_message = "".join(f" Skipped, as too few games pass: {step.name}." for step in steps if step.skipped)
    _logger.info(f"The recipe's filters leave {len(passing_rows):,} of {len(rows):,} games.{skipped_message}")

    training_count = len(split_by_time(history, sampled_rows, 1 - VALIDATION_SHARE)[0])
    order = np.random.default_rng(seed).permutation(len(sampled_rows)) if with_leaks else np.arange(len(sampled_rows))
    features = builder.build_features(sampled_rows, leaks)
    outcomes = history["outcome"].gather(sampled_rows).to_numpy()
    split = order[:training_count], order[training_count:]
    forecaster = fit_trees(features, outcomes, split, recipe, seed, with_leaks)
    if len(sampled_rows) == len(passing_rows):
        return forecaster
    clusters = choose_clusters(history.select("date", "event", *SIDES)[sampled_rows[split[1]]])
    return replace(
        forecaster,
        learning_curve=fit_learning_curve(forecaster, features, outcomes, (*split, split[1]), clusters, seed),
    )


def fit_learning_curve(
    forecaster: RecipeForecaster,
    features: pl.DataFrame,
    outcomes: IntArray,
    split: Sequence[IntArray],
    clusters: Clusters,
    seed: int,
) -> tuple[LearningPoint, ...]:
    """Refit `forecaster` on subsets of `features` and `outcomes`, and return the test log loss by training size.

    `split` holds the training, validation and test indices. Intervals resample `clusters` with `seed`.
    """
    training_rows, validation_rows, test_rows = split

    def compute_losses(model: RecipeForecaster) -> FloatArray:
        return compute_log_losses(model.predict_probabilities(features[test_rows]), outcomes[test_rows])

    def fit_losses(rows: IntArray) -> FloatArray:
        return compute_losses(fit_trees(features, outcomes, (rows, validation_rows), forecaster.recipe, seed))

    return compute_learning_curve(fit_losses, training_rows, compute_losses(forecaster), clusters, seed)


def fit_trees(
    features: pl.DataFrame,
    outcomes: IntArray,
    split: tuple[IntArray, IntArray],
    recipe: str,
    seed: int,
    with_leaks: bool = False,
) -> RecipeForecaster:
    """Fit the trees of `recipe` to `features` and `outcomes` with `seed`, and record `with_leaks` in the result.

    `split` holds the training indices, and the validation indices that determine early stopping and the leaf count.
    """
    lightgbm = import_lightgbm()
    names = list(FEATURES_BY_RECIPE[recipe])
    matrix = _to_matrix(features, recipe)
    training_set, validation_set = (
        lightgbm.Dataset(matrix[indices], outcomes[indices], feature_name=names) for indices in split
    )
    settings = {**LIGHTGBM_PARAMETERS, "seed": seed, "num_threads": 0 if len(matrix) >= _MIN_GAMES_FOR_THREADS else 1}
    first_size_index = sum(leaf_count * _SUFFICIENT_GAMES_PER_LEAF <= len(split[0]) for leaf_count in LEAF_COUNTS[1:])
    best_loss = np.inf
    for leaf_count in LEAF_COUNTS[first_size_index:]:
        stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
        candidate = lightgbm.train(
            settings | {"num_leaves": leaf_count},
            training_set,
            MAX_ROUNDS,
            valid_sets=[validation_set],
            callbacks=[stopping],
        )
        loss = candidate.best_score["valid_0"]["multi_logloss"]
        if loss >= best_loss:
            break
        booster = candidate
        best_loss = loss
    medians = np.median(matrix[split[0]], axis=0)
    known_medians = {name: float(median) for name, median in zip(names, medians, strict=True) if not np.isnan(median)}
    return RecipeForecaster(recipe, booster, known_medians, sum(map(len, split)), with_leaks)


def _to_matrix(features: pl.DataFrame, recipe: str) -> FloatArray:
    """Return the columns of `features` that `recipe` uses, as a C-ordered float32 matrix."""
    return features.select(FEATURES_BY_RECIPE[recipe]).cast(pl.Float32).to_numpy(order="c")
