"""Chronological splits and random samples of games. The style study instead splits each player's own games."""

import datetime
from dataclasses import dataclass

import numpy as np
import polars as pl

from halfmove.runtime.arrays import Array, IntArray

MAX_FIT_ROWS = 2_000_000
_GAMES_PER_FIT_ROW = 40


@dataclass(frozen=True)
class Period:
    """The size and date range of a set of games.

    Attributes:
        games: The number of games.
        first: The earliest date, or None if no game has a date.
        last: The latest date, or None if no game has a date.
    """

    games: int
    first: datetime.date | None
    last: datetime.date | None


def compute_period(dates: pl.Series) -> Period:
    """Return the number of `dates`, one per game, and their range."""
    first_date, last_date = dates.to_frame("date").select(first=pl.min("date"), last=pl.max("date")).row(0)
    return Period(len(dates), first_date, last_date)


def split_by_time(history: pl.DataFrame, rows: IntArray, *fractions: float) -> list[IntArray]:
    """Split `rows`, ascending indices into `history`, at `fractions` of their number: 0.7, 0.85 gives three parts.

    A split falls between two days, unless no day boundary is near enough to keep the parts at about their size.
    """
    days = history["date"].to_physical().fill_null(np.iinfo(np.int32).max).to_numpy()[rows]
    day_boundaries = np.flatnonzero(np.diff(np.maximum.accumulate(days))) + 1
    tolerance = np.diff([0, *fractions, 1]).min() * len(rows) / 3
    split_indices = []
    for fraction in fractions:
        target_index = round(fraction * len(rows))
        nearby_boundaries = day_boundaries[np.abs(day_boundaries - target_index) <= tolerance]
        split_indices.append(
            nearby_boundaries[np.abs(nearby_boundaries - target_index).argmin()]
            if len(nearby_boundaries)
            else target_index
        )
    return np.split(rows, split_indices)


def compute_fit_row_limit(game_count: int, min_rows: int) -> int:
    """Return the number of rows to fit on in a report on `game_count` games, from `min_rows` to MAX_FIT_ROWS.

    The limit grows with `game_count`, because processing a large collection takes minutes anyway.
    """
    return min(max(game_count // _GAMES_PER_FIT_ROW, min_rows), MAX_FIT_ROWS)


def sample_rows(rows: Array, seed: int, max_rows: int = MAX_FIT_ROWS) -> Array:
    """Return at most `max_rows` of `rows`, drawn without replacement using `seed`, in their original order."""
    if len(rows) <= max_rows:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), max_rows, replace=False, shuffle=False))]
