"""The filters that select games for the recipes, and the number of games that pass each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from halfmove.replications.lightgbm.features import NO_LEAKS, FeatureBuilder, Leaks
from halfmove.runtime.arrays import BoolArray, IntArray

MAX_DEVIATION = 150
MIN_REMAINING_GAMES = 400
_BATCH_SIZE = 4_000_000
# a small share is a different population, unless it is large in itself
_MIN_SHARE = 0.1
_SUFFICIENT_GAMES = 20_000


@dataclass(frozen=True)
class FilterStep:
    """The counts of one filter.

    Attributes:
        name: The filter's description.
        passing: Number of games that pass, of those that reached this step.
        left: Number of games that remain after this step.
        skipped: Whether the filter was skipped because too few games pass.
    """

    name: str
    passing: int
    left: int
    skipped: bool


def apply_filters(
    builder: FeatureBuilder, rows: IntArray, leaks: Leaks = NO_LEAKS
) -> tuple[IntArray, list[FilterStep]]:
    """Return the `rows` of the history of `builder` that pass the filters under `leaks`, and each step's counts.

    A step that would leave too few games is skipped. A game is casual or in a tournament only if the file says so. An
    unknown RD does not pass.
    """

    def make_predicate(condition: pl.Expr) -> Callable[[IntArray], BoolArray]:
        mask = builder.history.select(condition).to_series()
        return lambda rows: mask.gather(rows).to_numpy()

    def has_low_deviation(rows: IntArray) -> BoolArray:
        deviations = builder.get_deviations(rows, leaks)
        return (deviations[:, 0] <= MAX_DEVIATION) & (deviations[:, 1] <= MAX_DEVIATION)

    predicates: dict[str, Callable[[IntArray], BoolArray]] = {
        "Rated": make_predicate(pl.col("rated").fill_null(True)),
        "Bullet or blitz": make_predicate(
            pl.col("speed").is_in(["bullet", "blitz"]).fill_null(False) & ~pl.col("chess960")
        ),
        "No tournament": make_predicate(~pl.col("tournament").fill_null(False)),
        f"RD at most {MAX_DEVIATION}": has_low_deviation,
        "Both speeds known": lambda rows: builder.has_both_speeds(rows, leaks),
    }
    steps = []
    for name, predicate in predicates.items():
        passing_rows = rows[
            np.concatenate([predicate(batch_rows) for batch_rows in np.array_split(rows, 1 + len(rows) // _BATCH_SIZE)])
        ]
        skipped = len(passing_rows) < min(
            len(rows), max(MIN_REMAINING_GAMES, min(_MIN_SHARE * len(rows), _SUFFICIENT_GAMES))
        )
        rows = rows if skipped else passing_rows
        steps.append(FilterStep(name, len(passing_rows), len(rows), skipped))
    return rows, steps
