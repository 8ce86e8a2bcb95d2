"""From one game to a rating on Lichess's rapid scale, and from several such to a rating on any scale.

A ridge regression reads the counts, and small trees weigh it with the summaries. That gives a game's `quality`. It is
taken as linear in the player's rating and pace, plus the player's own lasting error, plus the game's noise.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.models.boosted_trees import BoostedTrees
from halfmove.models.storage import Card, open_model
from halfmove.rating.strength.features import Features
from halfmove.runtime.arrays import FloatArray
from halfmove.search.evaluator import Evaluator
from halfmove.stats.intervals import Z95

KIND = "strength"
MIN_PLIES = 10


class Calibration(NamedTuple):
    """The linear model of game quality on one rating scale. The field names are keys of the model's card.

    `usual` and `spread` are the prior's mean and standard deviation, in rating points. `player_error` and `game_error`
    are standard deviations of quality.
    """

    usual: float
    spread: float
    intercept: float
    slope: float
    by_pace: float
    slope_by_pace: float
    player_error: float
    game_error: float

    def estimate_ratings(self, sides: pl.DataFrame) -> pl.DataFrame:
        """Return player, games, value, low and high from `sides`, a row per player and game with quality and pace."""
        slope = self.slope + self.slope_by_pace * pl.col("pace")
        residual = pl.col("quality") - self.intercept - self.by_pace * pl.col("pace")
        shrinkage = self.player_error**2 / (self.game_error**2 + pl.len() * self.player_error**2)

        def compute_weighted_sum(values: pl.Expr) -> pl.Expr:
            """Sum `values` with generalised least squares weights, for an error shared by a player's games."""
            return ((slope * values).sum() - shrinkage * slope.sum() * values.sum()) / self.game_error**2

        precision = compute_weighted_sum(slope) + self.spread**-2
        value = self.usual + compute_weighted_sum(residual) / precision
        margin = Z95 / precision.sqrt()
        return sides.group_by("player", maintain_order=True).agg(
            games=pl.len(), value=value, low=value - margin, high=value + margin
        )


@dataclass(frozen=True)
class QualityModel:
    """A ridge regression on move counts, stacked under gradient-boosted trees."""

    evaluator: Evaluator
    weights: FloatArray
    trees: BoostedTrees

    def predict_qualities(self, features: Features) -> FloatArray:
        """Predict the quality of each side in `features`, on Lichess's rapid rating scale."""
        stacked = np.column_stack([features.counts @ self.weights, features.summaries])
        return np.asarray(self.trees.booster.predict(stacked, num_threads=1))

    def serialise_files(self) -> dict[str, bytes]:
        """Return the contents of the model's files, by file name."""
        contents = {"ridge.npz": serialize_arrays({"weights": self.weights}), "trees.txt": self.trees.text.encode()}
        return contents | self.evaluator.to_files()


@cache
def load_shipped_model() -> tuple[Card, QualityModel, dict[str, Calibration]]:
    """Load the shipped model once, and return its card, its quality model and each scale's calibration."""
    with open_model(None, KIND) as (card, files):
        weights = deserialize_arrays(files["ridge.npz"])["weights"]
        trees = BoostedTrees(files["trees.txt"].decode())
        calibrations = {scale: Calibration(**fields) for scale, fields in card.details["scales"].items()}
        return card, QualityModel(Evaluator.from_files(files), weights, trees), calibrations
