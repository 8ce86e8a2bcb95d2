"""FIDE's rating rules: its tables, its K factors, the 400-point rule and the 600-point rule."""

import datetime
from typing import Any

import numpy as np

from halfmove.runtime.arrays import Array, BoolArray, FloatArray

# The expected score is 0.50 up to the first of these gaps, and 0.01 more past each.
_GAP_THRESHOLDS = np.array([
    3, 10, 17, 25, 32, 39, 46, 53, 61, 68, 76, 83, 91, 98, 106, 113, 121, 129, 137, 145, 153, 162, 170, 179, 188,
    197, 206, 215, 225, 235, 245, 256, 267, 278, 290, 302, 315, 328, 344, 357, 374, 391, 411, 432, 456, 484, 517,
    559, 619, 735,
])  # fmt: skip
# How far a performance is above the opponents' mean rating, for a score of 50%, 51% and so on.
_PERFORMANCE_DIFFERENCES = np.array([
    0, 7, 14, 21, 29, 36, 43, 50, 57, 65, 72, 80, 87, 95, 102, 110, 117, 125, 133, 141, 149, 158, 166, 175, 184,
    193, 202, 211, 220, 230, 240, 251, 262, 273, 284, 296, 309, 322, 336, 351, 366, 383, 401, 422, 444, 470, 501,
    538, 589, 677, 800,
])  # fmt: skip
_MAX_GAP = 400
_MIN_UNCAPPED_RATING = 2650
_MIN_LOW_K_RATING = 2400
_MAX_K_TIMES_GAMES = 700
_UNCAPPED_SINCE = datetime.date(2025, 10, 1)
_MIN_UNRATED_GAP = 600
_UNRATED_ABOVE_RATING = 2600
_UNRATED_SINCE = datetime.date(2024, 12, 1)


def compute_expected_score(
    rating: Any, opponent: Any, classical: bool, date: datetime.date | None = None
) -> FloatArray:
    """Return the expected score of `rating` against `opponent`, by the rules on `date` (by default the current ones).

    A gap over 400 counts as 400, except since 2025-10-01 in `classical` games for a player rated 2650 or more.
    """
    is_uncapped = (classical and (date is None or date >= _UNCAPPED_SINCE)) & (
        np.asarray(rating) >= _MIN_UNCAPPED_RATING
    )
    gap = np.round(np.asarray(rating, float) - opponent)
    gap = np.where(is_uncapped, gap, gap.clip(-_MAX_GAP, _MAX_GAP))
    return np.asarray(0.5 + np.sign(gap) * np.searchsorted(_GAP_THRESHOLDS, np.abs(gap)) / 100)


def is_classical(base_seconds: Any, increment_seconds: Any) -> Any:
    """Return whether `base_seconds` and `increment_seconds` give 60 minutes for 60 moves, FIDE's classical minimum."""
    return base_seconds + 60 * increment_seconds >= 3600


def is_rated(rating: Any, opponent: Any, classical: bool, date: datetime.date | None = None) -> BoolArray:
    """Return whether a game of `rating` against `opponent` is rated, by the rules on `date` (by default the current).

    Since 2024-12, a game that is not `classical` is unrated if the gap is 600 or more and either player is above 2600.
    """
    rule_applies = not classical and (date is None or date >= _UNRATED_SINCE)
    is_wide_gap = np.abs(np.asarray(rating, float) - opponent) >= _MIN_UNRATED_GAP
    return np.asarray(~(rule_applies & is_wide_gap & (np.maximum(rating, opponent) > _UNRATED_ABOVE_RATING)))


def get_default_k(rating: Any) -> FloatArray:
    """Return the K factor for `rating` at every speed: 20, or 10 from 2400.

    K is 40 for a newcomer or a junior, and stays 10 once 2400 was reached. A rating alone determines neither.
    """
    return np.where(np.asarray(rating) >= _MIN_LOW_K_RATING, 10.0, 20.0)


def cap_k(k: Any, game_count: Any) -> Array:
    """Return `k` reduced so that its product with a rating period's `game_count` is at most 700."""
    return np.asarray(np.minimum(k, _MAX_K_TIMES_GAMES // np.maximum(game_count, 1)))


def compute_performance(mean_opponent: FloatArray, score_fraction: FloatArray) -> FloatArray:
    """Return the performance rating for `score_fraction` against the rating `mean_opponent`, by FIDE's table."""
    percentage_excess = round_half_away_from_zero(100 * np.nan_to_num(score_fraction)).astype(int) - 50
    return np.asarray(
        round_half_away_from_zero(mean_opponent)
        + np.sign(percentage_excess) * _PERFORMANCE_DIFFERENCES[np.abs(percentage_excess)]
    )


def round_half_away_from_zero(values: Any) -> FloatArray:
    """Round `values` to integers, with halves away from zero."""
    return np.asarray(np.sign(values) * np.floor(np.round(np.abs(values), 6) + 0.5))
