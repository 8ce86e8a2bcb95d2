"""Tests of whether a player scores more in a group of games than in the others, adjusted for ratings.

A game's surplus is its score minus its expected score. Games of one day share that day's form, so standard errors are
clustered by day, with those of independent games as a lower bound. A habit is claimed only if it is significant after
correction for multiple tests.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from scipy import sparse
from scipy.special import ndtr

from halfmove.personal.finding import FAMILYWISE_ERROR_RATE, MIN_GAMES, TESTED_TOPIC_COUNT, Finding
from halfmove.render.phrases import format_number, format_range
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.intervals import Z95, Estimate
from halfmove.stats.multiple_testing import apply_sidak_correction

GAMES_PER_UNIT = 100  # effects are reported in points per this many games
_MIN_SCORE_VARIANCE = 3.0  # Below this variance, as in a few lopsided games, a group's total score is far from normal.


def compute_contrasts(
    games: pl.DataFrame, members: pl.DataFrame, shared_errors: FloatArray | None = None
) -> pl.DataFrame:
    """Compare each group in `members` with the other `games`.

    Args:
        games: A frame with row, day, score, expected and variance.
        members: A frame with group and row. Groups may overlap.
        shared_errors: Errors common to all expected scores, with shape [game, source].

    Returns:
        A row for each group that is large enough, in order of appearance: group, games, score, expected, surplus, low
        and high; and, against the other games, difference, difference_low, difference_high and a two-sided p.
    """
    members = members.join(games.select("row").with_row_index("game"), on="row", maintain_order="left")
    names = members["group"].unique(maintain_order=True)
    group = members["group"].replace_strict(names, range(len(names)), return_dtype=pl.Int64).to_numpy()
    membership = _build_incidence_matrix(group, members["game"].to_numpy(), (len(names), len(games)))
    score, expected, variance = (games[name].to_numpy() for name in ("score", "expected", "variance"))
    group_sizes = membership @ np.ones(len(games))
    group_variance = membership @ variance
    testable_mask = (np.minimum(group_sizes, len(games) - group_sizes) >= MIN_GAMES) & (
        np.minimum(group_variance, variance.sum() - group_variance) >= _MIN_SCORE_VARIANCE
    )
    membership = membership[testable_mask]
    group_sizes = group_sizes[testable_mask, None]
    group_variance = group_variance[testable_mask, None]
    complement_sizes = len(games) - group_sizes
    residuals = score - expected

    day_indices = np.unique(games["day"].to_numpy(), return_inverse=True)[1]
    day_membership = _build_incidence_matrix(
        np.arange(len(games)), day_indices, (len(games), int(day_indices.max(initial=0)) + 1)
    )
    daily_games = (membership @ day_membership).toarray()
    daily_residuals = ((membership * residuals) @ day_membership).toarray()
    complement_daily_games = day_membership.T @ np.ones(len(games)) - daily_games
    complement_daily_residuals = day_membership.T @ residuals - daily_residuals
    group_mean = daily_residuals.sum(axis=1, keepdims=True) / group_sizes
    complement_mean = complement_daily_residuals.sum(axis=1, keepdims=True) / complement_sizes
    group_terms = (daily_residuals - group_mean * daily_games) / group_sizes
    complement_terms = (complement_daily_residuals - complement_mean * complement_daily_games) / complement_sizes

    shared_errors = np.zeros((len(games), 1)) if shared_errors is None else shared_errors
    group_shared_errors = membership @ shared_errors / group_sizes
    complement_shared_errors = (shared_errors.sum(axis=0) - membership @ shared_errors) / complement_sizes
    group_error = _compute_standard_error(group_terms, group_variance / group_sizes**2, group_shared_errors)
    independent_variance = group_variance / group_sizes**2 + (variance.sum() - group_variance) / complement_sizes**2
    difference_error = _compute_standard_error(
        group_terms - complement_terms, independent_variance, group_shared_errors - complement_shared_errors
    )
    difference = (group_mean - complement_mean)[:, 0]
    return pl.DataFrame(
        {
            "group": names.filter(testable_mask),
            "games": group_sizes[:, 0].astype(np.int64),
            "score": membership @ score / group_sizes[:, 0],
            "expected": membership @ expected / group_sizes[:, 0],
            **_build_interval_columns(("surplus", "low", "high"), group_mean[:, 0], group_error),
            **_build_interval_columns(
                ("difference", "difference_low", "difference_high"), difference, difference_error
            ),
            "p": 2 * ndtr(-np.abs(difference) / difference_error),
        }
    )


def get_first_difference(table: pl.DataFrame) -> Estimate:
    """Return the difference, with its interval, in the first row of the contrast `table`."""
    return Estimate(*table.select("difference", "difference_low", "difference_high").row(0))


def _build_incidence_matrix(rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return a sparse matrix of `shape` with a 1 at each pair of `rows` and `columns`."""
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _compute_standard_error(
    daily_terms: FloatArray, independent_variance: FloatArray, shared_errors: FloatArray
) -> FloatArray:
    """Return each group's standard error from its clustered `daily_terms` and its `shared_errors`.

    The clustered variance is at least `independent_variance`.
    """
    return np.sqrt(
        np.maximum(np.square(daily_terms).sum(axis=1), independent_variance[:, 0])
        + np.square(shared_errors).sum(axis=1)
    )


def _build_interval_columns(
    names: tuple[str, str, str], values: FloatArray, errors: FloatArray
) -> dict[str, FloatArray]:
    """Return the columns `names`: `values` and their 95% bounds from `errors`, per GAMES_PER_UNIT games."""
    return {
        name: GAMES_PER_UNIT * (values + direction * Z95 * errors)
        for name, direction in zip(names, (0, -1, 1), strict=True)
    }


def is_significant(p_value: float, test_count: int) -> bool:
    """Return whether `p_value`, the least of a topic's `test_count`, is significant across all topics of a page."""
    return apply_sidak_correction(p_value, test_count * TESTED_TOPIC_COUNT) < FAMILYWISE_ERROR_RATE / 2


def build_contrast_finding(
    topic: str,
    table: pl.DataFrame,
    games: pl.DataFrame,
    format_phrases: Callable[[str], tuple[str, str]],
    test_count: int,
) -> Finding:
    """Return the finding `topic` about the most significant group of the contrast `table`, out of `test_count` tests.

    `games` are listed with it, and `format_phrases` describes a group and its complement.
    """
    if table.is_empty():
        raise TooFewGamesError(f"it takes {MIN_GAMES} rated games of one kind and {MIN_GAMES} of another")
    top_row = table.sort(pl.col("p").log().round(6), maintain_order=True).head(1)
    difference = get_first_difference(top_row)
    (group_phrase, complement_phrase) = format_phrases(top_row["group"][0])
    sentence = f"you score {format_score_difference(difference)} {group_phrase} than {complement_phrase}"
    if is_significant(top_row["p"][0], test_count):
        return Finding(topic, "stands out", f"With the ratings allowed for, {sentence}.", difference, table, games)
    text = f"No clear difference{'. The nearest to one' * (test_count > 1)}: {sentence}."
    if difference.low > 0 or difference.high < 0:
        text += " Among so many tests, chance can give as much."
    return Finding(topic, "within chance", text, difference, table, games)


def format_score_difference(difference: Estimate) -> str:
    """Format `difference` as in "3.1 points less per 100 games (95% interval 0.4 to 5.8 less)"."""
    sign, direction = (1, "more") if difference.value >= 0 else (-1, "less")
    low, high = sorted((sign * difference.low, sign * difference.high))
    opposite_direction = "less" if sign > 0 else "more"
    interval = (
        f"{format_range(low, high, '.1f')} {direction}"
        if low >= 0
        else f"{-low:.1f} {opposite_direction} to {high:.1f} {direction}"
    )
    return (
        f"{format_number(abs(difference.value), '.1f')} points {direction} per {GAMES_PER_UNIT} games "
        f"(95% interval {interval})"
    )
