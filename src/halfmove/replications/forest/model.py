"""The published recipes: a random forest on the full vector, or on its final nine features, with or without Elo."""

import json
import logging
from dataclasses import dataclass
from typing import Self

import polars as pl

from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.replications.forest.features import (
    ELO,
    FAMILIES_BY_SOURCE,
    MAX_MOVES,
    NINE_FEATURES,
    Feature,
    build_feature_vectors,
    count_vector_moves,
    exclude_families,
    filter_supported_features,
    find_missing_sources,
    list_all_features,
    measure_sides,
)
from halfmove.replications.forest.trees import ForestArrays, check_trees, compute_vote_shares, export_trees, fit_forest
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import format_count

RECIPES = ("full", "nine", "full-no-elo", "nine-no-elo")
RECIPE_COLUMNS = ("white_elo", "black_elo")
DEFAULT_TREE_COUNT = 100
_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class ForestIdentifier:
    """A fitted forest that identifies which candidate played one side of a game."""

    features: list[Feature]
    candidate_count: int
    trees: ForestArrays

    def predict_probabilities(self, table: pl.DataFrame) -> FloatArray:
        """Return the uncalibrated [side, candidate] vote shares for the sides in `table`."""
        measurements = measure_sides(table, max(1, *(feature.move for feature in self.features)))
        if len(table) and (
            missing_sources := _filter_required_sources(self.features, find_missing_sources(measurements))
        ):
            games_phrase = format_count(len(table), "game")
            _logger.warning(
                f"The model uses {' and '.join(missing_sources)}, which most of {games_phrase} "
                f"lack.{_format_advice(missing_sources)}"
            )
        return compute_vote_shares(self.trees, build_feature_vectors(measurements, self.features), self.candidate_count)

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by file name."""
        layout = {"candidates": self.candidate_count, "features": self.features}
        return {
            "trees.npz": serialize_arrays(self.trees._asdict(), compress=True),
            "forest.json": json.dumps(layout).encode(),
        }

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Deserialize a forest from `files`. Raises ValueError, KeyError or TypeError if they are damaged."""
        layout = json.loads(files["forest.json"])
        features = [Feature(family, int(move)) for family, move in layout["features"]]
        candidate_count = layout["candidates"]
        if not set(features) <= set(list_all_features(MAX_MOVES)):
            raise ValueError("a feature is unknown")
        trees = ForestArrays(**deserialize_arrays(files["trees.npz"]))
        check_trees(trees, len(features), candidate_count)
        if candidate_count != trees.vote_for.max() + 1:
            raise ValueError("the votes are for other candidates")
        return cls(features, int(candidate_count), trees)


def list_recipe_features(recipe: str, move_count: int) -> list[Feature]:
    """Return the features that `recipe` uses for games of up to `move_count` moves."""
    features = list_all_features(move_count) if recipe.startswith("full") else list(NINE_FEATURES)
    return exclude_families(features, ELO) if recipe.endswith("-no-elo") else features


def fit_forest_recipe(table: pl.DataFrame, candidate_count: int, recipe: str, seed: int) -> ForestIdentifier:
    """Fit the forest of `recipe` with `seed`, to distinguish `candidate_count` players.

    `table` has a row for each side, with the candidate's index and the columns that `measure_sides` reads.
    """
    move_count = count_vector_moves(table)
    measurements = measure_sides(table, move_count)
    requested_features = list_recipe_features(recipe, move_count)
    missing_sources = _filter_required_sources(requested_features, find_missing_sources(measurements))
    features = filter_supported_features(requested_features, missing_sources)
    missing_message = f"Most of these games have no {' or '.join(missing_sources)}"
    if not any(feature.move for feature in features):
        raise HalfmoveError(
            f"{missing_message}, which recipe {recipe} needs. Use the default recipe.{_format_advice(missing_sources)}"
        )
    if missing_sources:
        _logger.warning(
            f"{missing_message}, so recipe {recipe} has {len(features)} of its {len(requested_features)} "
            f"features.{_format_advice(missing_sources)}"
        )
    if Feature(ELO) in features:
        _logger.warning(
            f"Recipe {recipe} reads the printed rating, which is a name tag and not a style; chess.com's also includes "
            f"the result. Recipe {recipe}-no-elo does without."
        )
    forest = fit_forest(
        build_feature_vectors(measurements, features), table["who"].to_numpy(), DEFAULT_TREE_COUNT, seed
    )
    return ForestIdentifier(features, candidate_count, export_trees(forest))


def _filter_required_sources(features: list[Feature], missing_sources: list[str]) -> list[str]:
    """Return those of `missing_sources` on which any of `features` depends."""
    return [name for name in missing_sources if any(feature.family in FAMILIES_BY_SOURCE[name] for feature in features)]


def _format_advice(missing_sources: list[str]) -> str:
    """Return a sentence on how to add evals if they are among `missing_sources`, or else an empty string."""
    return " `halfmove annotate` adds evals." if "evals" in missing_sources else ""
