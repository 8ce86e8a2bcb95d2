"""Result classes of the forest study."""

from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from halfmove.render.result import Result
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import Period

RANDOM_SPLIT = "Random split"
TIME_SPLIT = "Split by time"
BASELINE_LABEL = "Most frequent player"
FULL_LABEL = "The full vector"
PUBLISHED_LABEL = "The published nine"
LENGTH_ONLY_CONTEXT = "With the game’s length alone"
FULL_VECTOR_CONTEXT = "With the rest of the vector"


class FeatureSelection(NamedTuple):
    """The features that one selection method chose, and their test scores.

    Attributes:
        features: Names of the chosen features.
        accuracy: Share of test sides identified correctly.
        gain: Accuracy minus that of the full vector, on the same sides.
    """

    features: list[str]
    accuracy: Estimate
    gain: Estimate


@dataclass(frozen=True)
class Encodings:
    """Scores of each encoding of move types, best first, on the same sides.

    Attributes:
        accuracy: Accuracy with each encoding.
        gains: Accuracy with each encoding minus that with no move types.
        lead: Accuracy of the best encoding minus that of the second best.
    """

    accuracy: dict[str, Estimate]
    gains: dict[str, Estimate]
    lead: Estimate


@dataclass(frozen=True)
class ForestStudy(Result):
    """The forest study.

    Except for the random split and the clocks, forests learn from `train` and are scored on `test`.

    Attributes:
        players: Number of games used for each player, most active first.
        base_seconds: Base time of the games' time control, or None if unknown.
        increment_seconds: Increment of that time control, or None if unknown.
        lacks: Which of "ratings", "evals" and "clocks" most games lack.
        post_game_ratings: Whether any of the ratings were recorded after the game.
        trees: Number of trees in each scored forest.
        sweep_trees: Number of trees in each forest that only selects features.
        train: The period of the training sides.
        test: The period of the test sides, which are later.
        unseen: Number of test sides whose player has no training side.
        resampled_by: The unit that the bootstrap intervals resample.
        accuracy: Accuracy by split, then by each supported recipe and the most-frequent-player baseline.
        importances: Each feature's share of the importance in the full vector, largest first.
        families: Each feature family's share of that importance.
        selections: The features and scores of each selection method.
        encodings: Scores of the move type encodings without Elo, with only the game's length and with the other
            features. Empty without evals.
        sweep: A row for each forest size within `train`: `Features`, `Accuracy`, and each family's share of importance.
        clock_points: A sample of clock readings: `player`, `move` and `clock_seconds`.
        clock_means: Mean clock readings: `player`, `move`, `clock_seconds` and `games`.
    """

    players: dict[str, int]
    base_seconds: float | None
    increment_seconds: float | None
    lacks: list[str]
    post_game_ratings: bool
    trees: int
    sweep_trees: int
    train: Period
    test: Period
    unseen: int
    resampled_by: str
    accuracy: dict[str, dict[str, Estimate]]
    importances: dict[str, float]
    families: dict[str, float]
    selections: dict[str, FeatureSelection]
    encodings: dict[str, Encodings]
    sweep: pl.DataFrame = field(repr=False)
    clock_points: pl.DataFrame = field(repr=False)
    clock_means: pl.DataFrame = field(repr=False)
