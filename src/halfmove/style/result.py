"""The results of identifying players."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from halfmove.models.storage import Card
from halfmove.render.result import Result
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import Comparison
from halfmove.stats.splits import Period

# the forecasts in a comparison
MODEL_NAME = "Model"
BASELINE_NAME = "Shares of the games"


@dataclass(frozen=True)
class ErrorRates:
    """The error rates for one size of game set, measured on games and outsiders that were not used in fitting.

    The intervals resample players. A set is rejected when the probability of "none of these" is over one half.

    Attributes:
        games: The number of games in a set.
        right: The fraction of candidates' sets in which the most probable candidate is the player.
        candidate_refused: The fraction of candidates' sets that are rejected.
        outsider_named: The fraction of outsiders' sets that are not rejected.
        outsiders: The number of outsiders. If it is 0, each candidate in turn was treated as one.
    """

    games: int
    right: Estimate
    candidate_refused: Estimate
    outsider_named: Estimate
    outsiders: int


@dataclass(frozen=True)
class Scored(Result):
    """A style model's predictions for the sides that its candidates played.

    Attributes:
        card: The model's card.
        sides: The number of sides scored.
        comparison: The scores beside a baseline, on sides with enough moves. It is None with fewer than two.
        accuracy_by_games: How often the most probable candidate is right, by the number of games pooled.
        predictions: A row for each side and candidate: event, round, white, black, side, candidate, probability, game,
            game_id and the ratings.
    """

    card: Card
    sides: int
    comparison: Comparison | None
    accuracy_by_games: dict[int, Estimate]
    _iter_tables: Callable[[], Iterator[pl.DataFrame]] = field(repr=False, compare=False, metadata={"json": False})

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row for each side and candidate. It is built on first access, so write a CSV instead for many games."""
        return pl.concat(self._iter_tables())


@dataclass(frozen=True)
class Identified(Result):
    """Which candidate, if any, played a set of games.

    Attributes:
        games: The number of games pooled.
        answer: The most probable candidate, or None for "none of these".
        none_of_these: The probability of an outsider, under a prior of one half. With `candidates` it sums to 1.
        candidates: Each candidate's probability, highest first.
        habits: How far each group of habits favours the first candidate over the second, in log odds per game.
        mode: "with clocks" or "without clocks".
        error_rates: The rates for the largest measured set that is no larger than this one.
    """

    games: int
    answer: str | None
    none_of_these: float
    candidates: dict[str, float]
    habits: dict[str, float]
    mode: str
    error_rates: ErrorRates | None


@dataclass(frozen=True)
class Evaluation(Result):
    """The default model's scores on the later games of the most active players.

    Attributes:
        train: The period of the training games.
        test: The period of the test games.
        only_clocks: Whether games without clocks were excluded, because enough games have them.
        comparison: The scores beside a baseline that uses only each candidate's share of the games.
        accuracy_by_games: How often the most probable candidate is right, by the number of games pooled.
        by_habit: The accuracy of each group of habits alone.
        confusion: The confusion matrix, with columns player, named and share.
        error_rates: The open-set error rates for each size of set.
    """

    train: Period
    test: Period
    only_clocks: bool
    comparison: Comparison
    accuracy_by_games: dict[int, Estimate]
    by_habit: dict[str, Estimate]
    confusion: pl.DataFrame
    error_rates: list[ErrorRates]
