"""Whole-history rating: each player has a strength in each period in which they played, and it drifts between them."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from halfmove.rating.paired_comparisons import Prior, build_difference_matrix, compute_banded_cholesky, fit_strengths
from halfmove.runtime.arrays import FloatArray, IntArray

MAX_EXACT_STRENGTHS = 3_000  # up to this size, the full covariance is computed
_MAX_PERIODS = 24
_MIN_PERIOD_DAYS = 3
_LARGE_GAME_COUNT = 300_000
# In rating points. Players mostly meet opponents of similar strength, so the prior ties each to their opponents, and
# only weakly to the population. It also keeps a perfect score's rating finite.
_OPPONENT_PRIOR_SD = 260
_POPULATION_PRIOR_SD = 700


class WholeHistoryFit(NamedTuple):
    """In rating points, for each player's last period. Without `covariance`, opponents' ratings are taken as exact."""

    ratings: FloatArray
    variances: FloatArray
    covariance: FloatArray | None
    edge: float


def fit_whole_history(
    white: IntArray, black: IntArray, outcomes: IntArray, days: IntArray, drift: float
) -> WholeHistoryFit:
    """Fit each player's latest rating to the `outcomes` of `white` against `black` on `days`.

    Players are numbered from 0, with none skipped. `drift` is the standard deviation of a year's change, in rating
    points.
    """
    sides = np.concatenate([white, black]).astype(np.int64)
    player_count = int(max(white.max(), black.max())) + 1
    draw_rate = ((outcomes == 1).sum() + 0.5) / (len(outcomes) + 2)
    log_k = math.log(2 * draw_rate / (1 - draw_rate))
    points_per_logit = _compute_points_per_logit(log_k)
    (periods, period_days) = _assign_periods(days, player_count, drift)
    keys = pl.Series(sides * _MAX_PERIODS + np.tile(periods, 2))
    nodes = keys.unique().sort()
    white_nodes, black_nodes = np.split(nodes.search_sorted(keys).to_numpy(), 2)
    design = build_difference_matrix(white_nodes, black_nodes, len(nodes))
    player, period = np.divmod(nodes.to_numpy(), _MAX_PERIODS)

    successor_nodes = np.flatnonzero(np.diff(player) == 0) + 1
    steps = build_difference_matrix(successor_nodes, successor_nodes - 1, len(nodes))
    years = (period[successor_nodes] - period[successor_nodes - 1]) * period_days / 365
    # so that each player's games add up to about 1
    game_weights = (1 / np.bincount(sides))[sides].reshape(2, -1).mean(axis=0)
    precision = (
        steps.T @ (steps / (max(drift, 1) ** 2 * years[:, None]))
        + design.T @ (design * game_weights[:, None] / _OPPONENT_PRIOR_SD**2)
        + sparse.diags_array(1 / np.bincount(player)[player] / _POPULATION_PRIOR_SD**2)
    )
    prior = Prior(
        np.zeros(len(nodes)),
        sparse.csr_array(precision * points_per_logit**2),
        30 / points_per_logit,
        50 / points_per_logit,
        log_k,
        2.0,
    )
    posterior = fit_strengths(design, outcomes, prior)
    last_nodes = np.flatnonzero(np.diff(player, append=-1))
    points_per_logit = _compute_points_per_logit(log_k + posterior.draw_shift)
    if len(nodes) > MAX_EXACT_STRENGTHS:
        variances = (points_per_logit / compute_banded_cholesky(posterior.precision)[0, last_nodes]) ** 2
        return WholeHistoryFit(
            points_per_logit * posterior.strengths[last_nodes], variances, None, points_per_logit * posterior.edge
        )
    covariance = (
        points_per_logit**2
        * cho_solve(cho_factor(posterior.precision.toarray()), np.eye(len(nodes))[:, last_nodes])[last_nodes]
    )
    return WholeHistoryFit(
        points_per_logit * posterior.strengths[last_nodes],
        covariance.diagonal(),
        covariance,
        points_per_logit * posterior.edge,
    )


def _compute_points_per_logit(log_k: float) -> float:
    """Return the rating points per logit at which a curve with `log_k` has the slope of Elo's between equals."""
    return 1600 / math.log(10) / (2 + math.exp(log_k))


def _assign_periods(days: IntArray, player_count: int, drift: float) -> tuple[IntArray, float]:
    """Return the period of each of `days`, and the period length in days. There is one period if `drift` is 0.

    A small `player_count` gets no more periods than allow an exact covariance.
    """
    max_periods = _MAX_PERIODS if len(days) < _LARGE_GAME_COUNT else _MAX_PERIODS // 3
    max_periods = (
        min(max_periods, MAX_EXACT_STRENGTHS // player_count)
        if player_count <= MAX_EXACT_STRENGTHS / 4
        else max_periods
    )
    period_days = max(_MIN_PERIOD_DAYS, (np.ptp(days) + 1) / (max_periods if drift else 1))
    return ((days - days.min()) // period_days).astype(np.int64), period_days
