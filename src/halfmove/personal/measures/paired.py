"""Paired comparison of a player with their own opponents in one measure.

Both rates are ratios of sums, and the delta method gives each game's contribution to their difference. The
contributions are regressed on the rating gap, and the intercept estimates the difference against opponents of equal
rating. Standard errors are clustered by day, with those of independent games as a lower bound, and use Satterthwaite's
degrees of freedom.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr

from halfmove.personal.finding import MIN_GAMES
from halfmove.runtime.arrays import FloatArray

_MAX_RATING_GAP = 400


class PairedComparison(NamedTuple):
    """The rates of a player and of their opponents in one measure, with a test of the difference."""

    player_rate: float
    opponent_rate: float  # adjusted to the player's rating
    standard_error: float  # of the difference
    p_value: float
    score_slope: float  # the change in score per game for a unit increase of the rate
    score_slope_error: float

    @property
    def difference(self) -> float:
        """The player's rate minus the opponents' rate."""
        return self.player_rate - self.opponent_rate


def compare_rates(games: pl.DataFrame, min_games: int = MIN_GAMES) -> PairedComparison | None:
    """Compare the player's rate in `games` with their opponents' rate.

    `games` has a row for each game: day, gap, score, total, count, and the opponent's their_total and their_count.
    Return None if either side has data in fewer than `min_games` games, or if the difference has no variance.
    """
    player_totals, player_counts, opponent_totals, opponent_counts = (
        games.select("total", "count", "their_total", "their_count").to_numpy().T
    )
    if min(np.count_nonzero(player_counts), np.count_nonzero(opponent_counts)) < min_games:
        return None
    player_rate = player_totals.sum() / player_counts.sum()
    opponent_rate = opponent_totals.sum() / opponent_counts.sum()
    player_residuals = player_totals - player_rate * player_counts
    opponent_residuals = opponent_totals - opponent_rate * opponent_counts
    contributions = (
        player_rate
        - opponent_rate
        + len(games) * (player_residuals / player_counts.sum() - opponent_residuals / opponent_counts.sum())
    )
    gaps = games["gap"].fill_null(0).clip(-_MAX_RATING_GAP, _MAX_RATING_GAP).to_numpy() / _MAX_RATING_GAP
    design = np.column_stack([np.ones(len(games)), gaps] if gaps.std() > 0.02 else [np.ones(len(games))])
    pseudoinverse = np.linalg.pinv(design)
    coefficients = pseudoinverse @ contributions
    terms = pseudoinverse[0] * (contributions - design @ coefficients)
    daily_terms = np.bincount(np.unique(games["day"].to_numpy(), return_inverse=True)[1], terms)
    squares = max(np.square(terms), np.square(daily_terms), key=np.sum)
    standard_error = float(np.sqrt(squares.sum()))
    if standard_error < 1e-9:
        return None
    p_value = 2 * stdtr(2 * squares.sum() ** 2 / np.square(squares).sum(), -abs(coefficients[0]) / standard_error)
    slope_and_error = player_counts.mean() * _fit_score_slope(
        player_residuals - opponent_residuals, design, games["score"].to_numpy()
    )
    return PairedComparison(
        float(player_rate),
        max(0.0, float(player_rate - coefficients[0])),
        standard_error,
        float(p_value),
        *slope_and_error.tolist(),
    )


def estimate_side_rate(games: pl.DataFrame, prefix: str = "") -> tuple[float, float] | None:
    """Return the unadjusted rate and its standard error for the side whose columns in `games` start with `prefix`.

    Return None if fewer than two games have data.
    """
    total, count = games.select(f"{prefix}total", f"{prefix}count").to_numpy().T
    if np.count_nonzero(count) < 2:
        return None
    rate = total.sum() / count.sum()
    return float(rate), float(np.linalg.norm(total - rate * count) / count.sum())


def _fit_score_slope(values: FloatArray, controls: FloatArray, scores: FloatArray) -> FloatArray:
    """Regress `scores` on `values` and `controls`, and return the slope for `values` and its robust standard error."""
    design = np.column_stack([values, controls])
    pseudoinverse = np.linalg.pinv(design)
    return np.array(
        [pseudoinverse[0] @ scores, np.linalg.norm(pseudoinverse[0] * (scores - design @ (pseudoinverse @ scores)))]
    )
