"""Glicko-2, and the way Lichess runs it: one game at a time, with idle days in place of rating periods.

Everything is in rating points. Each function can be called from a kernel or from Python.
"""

import math
from typing import NamedTuple

from halfmove.runtime.jit import inner

SCALE = 173.7178  # rating points in one unit of Glicko-2's own scale
TAU = 0.75
PERIODS_PER_DAY = 0.21436
MIN_DEVIATION = 45.0
MAX_DEVIATION = 500.0
MAX_VOLATILITY = 0.1
PROVISIONAL_DEVIATION = 110.0
RATING_FLOOR = 400.0
MAX_RATING_CHANGE = 700.0
WHITE_EDGE = 11.782457  # Lichess has allowed for it since 2025-11, but not in Chess960

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 100


class Glicko(NamedTuple):
    """A player's Glicko-2 state. The rating and deviation are in rating points."""

    rating: float
    deviation: float
    volatility: float


NEW_PLAYER = Glicko(1500.0, MAX_DEVIATION, 0.09)


@inner
def compute_attenuation(deviation: float) -> float:
    """Return Glickman's g: the factor by which a rating gap is discounted at the uncertainty `deviation`."""
    return 1 / math.sqrt(1 + 3 * (deviation / SCALE / math.pi) ** 2)


@inner
def compute_expected_score(gap: float, deviation: float) -> float:
    """Return the expected score of the side rated `gap` higher. An update passes the opponent's `deviation`."""
    return 1 / (1 + math.exp(-compute_attenuation(deviation) * gap / SCALE))


@inner
def compute_evidence(gap: float, opponent_deviation: float, score: float) -> tuple[float, float]:
    """Return the information (Glickman's 1/v) and weighted residual (delta/v) of one game.

    The player is rated `gap` above an opponent with `opponent_deviation`, and makes `score`. Both values add up over a
    rating period.
    """
    weight = compute_attenuation(opponent_deviation)
    expected = compute_expected_score(gap, opponent_deviation)
    return weight**2 * expected * (1 - expected), weight * (score - expected)


@inner
def apply_evidence(
    player: Glicko, information: float, weighted_residual: float, tau: float, add_volatility: bool
) -> Glicko:
    """Return `player` updated by `information` and `weighted_residual`, with the constant `tau` and no limits.

    `add_volatility` first widens the deviation by the volatility (Glickman's step 6). Lichess uses `apply_idle_days`
    instead.
    """
    volatility = solve_volatility(player, information, weighted_residual, tau)
    prior_variance = (player.deviation / SCALE) ** 2 + (volatility**2 if add_volatility else 0.0)
    variance = 1 / (1 / prior_variance + information)
    return Glicko(player.rating + SCALE * variance * weighted_residual, SCALE * math.sqrt(variance), volatility)


@inner
def solve_volatility(player: Glicko, information: float, weighted_residual: float, tau: float) -> float:
    """Return the new volatility of `player` given `information`, `weighted_residual` and `tau`.

    This is Glickman's step 5, solved by the Illinois method.
    """
    if information <= 0:  # a gap so wide that the expected score rounds to 0 or 1
        return player.volatility
    variance = (player.deviation / SCALE) ** 2 + 1 / information
    change_squared = (weighted_residual / information) ** 2
    prior_mean = 2 * math.log(player.volatility)
    terms = (prior_mean, variance, change_squared, tau)
    if change_squared > variance:
        current = math.log(change_squared - variance)
    else:
        current = prior_mean - tau
        while _compute_log_posterior_slope(current, terms) < 0:
            current -= tau
    previous = prior_mean
    previous_slope = _compute_log_posterior_slope(prior_mean, terms)
    current_slope = _compute_log_posterior_slope(current, terms)
    for _ in range(_MAX_ITERATIONS):
        if abs(current - previous) <= _TOLERANCE:
            break
        candidate = previous + (previous - current) * previous_slope / (current_slope - previous_slope)
        slope = _compute_log_posterior_slope(candidate, terms)
        previous, previous_slope = (
            (current, current_slope) if slope * current_slope <= 0 else (previous, previous_slope / 2)
        )
        current = candidate
        current_slope = slope
    return math.exp(previous / 2)


@inner
def _compute_log_posterior_slope(x: float, terms: tuple[float, float, float, float]) -> float:
    """Return the derivative of the log posterior at `x`, the log of the squared volatility.

    `terms` is (the prior mean of x, phi^2 + v, delta^2, tau).
    """
    prior_mean, variance, change_squared, tau = terms
    squared_volatility = math.exp(x)
    return (
        squared_volatility
        * (change_squared - variance - squared_volatility)
        / (2 * (variance + squared_volatility) ** 2)
        - (x - prior_mean) / tau**2
    )


@inner
def clamp_deviation(deviation: float) -> float:
    """Clamp `deviation` to Lichess's range of 45 to 500."""
    return min(max(deviation, MIN_DEVIATION), MAX_DEVIATION)


@inner
def apply_idle_days(player: Glicko, idle_days: float) -> Glicko:
    """Return `player` with the deviation that Lichess assigns after `idle_days` without a game at one speed."""
    growth = max(idle_days, 0.0) * PERIODS_PER_DAY * (SCALE * player.volatility) ** 2
    return Glicko(player.rating, clamp_deviation(math.sqrt(player.deviation**2 + growth)), player.volatility)


@inner
def apply_game(
    player: Glicko, opponent: Glicko, score: float, colour_advantage: float = 0.0, gain: float = 1.0
) -> Glicko:
    """Return `player` after making `score` against `opponent` on Lichess, within the site's limits.

    Both states must come from `apply_idle_days`. `colour_advantage` is WHITE_EDGE for White and its negative for Black.
    `gain` multiplies gains only.
    """
    information, weighted_residual = compute_evidence(
        player.rating - opponent.rating + colour_advantage, opponent.deviation, score
    )
    updated_player = apply_evidence(player, information, weighted_residual, TAU, False)
    change = (updated_player.rating - player.rating) * (gain if weighted_residual > 0 else 1.0)
    rating = max(player.rating + min(max(change, -MAX_RATING_CHANGE), MAX_RATING_CHANGE), RATING_FLOOR)
    return Glicko(rating, clamp_deviation(updated_player.deviation), min(updated_player.volatility, MAX_VOLATILITY))


@inner
def apply_bot_discount(before: Glicko, after: Glicko) -> Glicko:
    """Return a human's state after playing a bot: the mean of `before` and `after` in rating and deviation."""
    return Glicko((before.rating + after.rating) / 2, (before.deviation + after.deviation) / 2, after.volatility)


@inner
def compute_rating_diff(before: float, after: float) -> int:
    """Return the RatingDiff tag for the ratings `before` and `after`: the difference of their integer parts."""
    return int(after) - int(before)
