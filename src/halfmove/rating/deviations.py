"""Each player's rating deviation (RD), which no game file prints, recovered from the changes that it does print.

A Kalman filter for each player and pool holds the squared RD and how fast idle days raise it. Glicko's own ageing
and update carry it from game to game. A change is linear in the squared RD, so each printed one corrects it.
"""

import datetime
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from halfmove.games.arrays import CHESS960_POOL, NO_PLAYER, POOL_COUNT, GameArrays, count_player_ids, iter_array_batches
from halfmove.rating.glicko import (
    MAX_DEVIATION,
    MAX_RATING_CHANGE,
    MAX_VOLATILITY,
    MIN_DEVIATION,
    NEW_PLAYER,
    PERIODS_PER_DAY,
    RATING_FLOOR,
    SCALE,
    WHITE_EDGE,
    clamp_deviation,
    compute_evidence,
)
from halfmove.rating.inversion import infer_deviation, shrink_variance, solve_pre_game_deviation
from halfmove.runtime.arrays import BoolArray, FloatArray, RecordArray
from halfmove.runtime.jit import inline, inner, kernel
from halfmove.stats.intervals import Z95

# The last axis of the estimates from `filter_deviations`. LOW and HIGH bound POST_GAME, at 95%.
PRE_GAME, IMPLIED_BY_GAME, POST_GAME, LOW, HIGH = range(5)

_FLOOR_LOWERED_DAY, _COLOUR_TERM_START_DAY = (
    (day - datetime.date(1970, 1, 1)).days for day in (datetime.date(2020, 1, 1), datetime.date(2025, 11, 1))
)
_OLD_FLOOR = 60.0
_DEFAULT_DEVIATION = 50.0  # stands for an opponent's until there is an estimate
# A day's growth of the squared RD. Volatility is near 0.06, or 0.09 in an account opened since 2020-09.
_DEFAULT_GROWTH, _NEW_ACCOUNT_GROWTH, _MAX_GROWTH = (
    PERIODS_PER_DAY * (SCALE * volatility) ** 2 for volatility in (0.065, NEW_PLAYER.volatility, MAX_VOLATILITY)
)
_MIN_GROWTH = 5.0
_GROWTH_SD = 14.0
_ROUNDING_VARIANCE = 1 / 6  # the variance of a difference between two truncated ratings
# the multiplier has been from 1 to 1.015, by speed and year
_GAIN = 1.005
_GAIN_SD = 0.007
# a share of the squared RD in each game, since 2020 and before
_PROCESS_NOISE = 0.002
_OLD_PROCESS_NOISE = 0.02
_DEFAULT_INFORMATION = 0.22  # of a game that the data lacks
_MIN_WEIGHTED_RESIDUAL = 0.1  # the first estimate needs a game with a weighted residual this large
_OUTLIER_THRESHOLD = 3.5  # standard deviations

type FilterState = Any  # one record of _STATE_DTYPE
_STATE_DTYPE = np.dtype(
    [
        ("variance", np.float64),  # the squared RD; 0 until there is an estimate
        ("growth", np.float64),
        *((name, np.float64) for name in ("p_variance", "p_cross", "p_growth")),  # the filter's covariance matrix, P
        ("rating", np.float64),  # as the last game left it, and when
        ("day", np.float64),
    ]
)


class Deviations(NamedTuple):
    """Recovered rating deviations, as float32 [game, side] in history order."""

    before: FloatArray  # going into the game, from earlier games only; NaN until one of those has a telling change
    from_own_game: FloatArray  # what this game's change alone implies, so it leaks the result; NaN with no change


class _UpdateRules(NamedTuple):
    """How each game was rated, beyond what its ratings and result show."""

    # [game]: false for a casual game, or where ratings are printed after the game, as on chess.com
    usable_mask: BoolArray
    update_fraction: FloatArray  # [game, side]: the part of the change in rating and in RD that is applied


def recover_deviations(history: pl.DataFrame) -> Deviations:
    """Recover both sides' pre-game rating deviations for every game of `history`."""
    deviations = Deviations(np.empty((len(history), 2), np.float32), np.empty((len(history), 2), np.float32))
    for rows, estimates in filter_deviations(history):
        deviations.before[rows] = estimates[:, :, PRE_GAME]
        deviations.from_own_game[rows] = estimates[:, :, IMPLIED_BY_GAME]
    return deviations


def filter_deviations(history: pl.DataFrame) -> Iterator[tuple[slice, FloatArray]]:
    """Yield each batch's slice of `history`, with its estimates as float32 [game, side, PRE_GAME to HIGH]."""
    states = np.zeros((POOL_COUNT, count_player_ids(history)), _STATE_DTYPE)
    for rows, games in iter_array_batches(history):
        estimates = np.full((len(games.pool), 2, HIGH + 1), np.nan, np.float32)
        _run_filter(games, _build_update_rules(history[rows]), states, estimates)
        yield rows, estimates


def _build_update_rules(history: pl.DataFrame) -> _UpdateRules:
    """Return which games of `history` show a rating change, and the fraction of it that each side received."""
    usable_mask = history.select(pl.col("rated").fill_null(True) & ~pl.col("post_game")).to_series().to_numpy()
    bot_mask = history.select("white_bot", "black_bot").to_numpy()
    return _UpdateRules(usable_mask.copy(), np.ascontiguousarray(np.where(~bot_mask & bot_mask[:, ::-1], 0.5, 1.0)))


@kernel
def _run_filter(games: GameArrays, rules: _UpdateRules, states: RecordArray, estimates: FloatArray) -> None:
    """Advance `states` [pool, player] in place through `games` under `rules`, writing to `estimates`."""
    for game in range(len(games.pool)):
        pool_states = states[games.pool[game]]
        day = games.days[game]
        for side in range(2):
            if games.players[game, side] != NO_PLAYER and pool_states[games.players[game, side]].variance > 0:
                state = pool_states[games.players[game, side]]
                _predict_state(state, games.ratings[game, side], day)
                estimates[game, side, PRE_GAME] = math.sqrt(state.variance)
        white_advantage = WHITE_EDGE if day >= _COLOUR_TERM_START_DAY and games.pool[game] != CHESS960_POOL else 0.0
        gap = games.ratings[game, 0] - games.ratings[game, 1] + white_advantage
        if rules.usable_mask[game] and not math.isnan(gap + games.result[game]):
            _update_from_game(games, rules, game, gap, pool_states, estimates[game])


@inline
def _update_from_game(
    games: GameArrays, rules: _UpdateRules, game: int, gap: float, pool_states: RecordArray, estimates: FloatArray
) -> None:
    """Update both players' `pool_states` from row `game` of `games` under `rules`, and write its `estimates`.

    `gap` is White's rating minus Black's, including the colour term.
    """
    gaps = (gap, -gap)
    scores = ((1 + games.result[game]) / 2, (1 - games.result[game]) / 2)
    changes = (_compute_full_change(games, rules, game, 0), _compute_full_change(games, rules, game, 1))
    for side in (0, 1, 0, 1):  # each RD depends a little on the other, so go round twice
        if not math.isnan(changes[side]):
            opponent_deviation = _fill_nan(estimates[1 - side, IMPLIED_BY_GAME], _DEFAULT_DEVIATION)
            estimates[side, IMPLIED_BY_GAME] = infer_deviation(
                gaps[side], opponent_deviation, scores[side], changes[side]
            )
    for side in range(2):
        if games.players[game, side] == NO_PLAYER or math.isnan(changes[side]):
            continue
        state = pool_states[games.players[game, side]]
        rating_after = games.after[game, side]
        update_fraction = rules.update_fraction[game, side]
        opponent_deviation, opponent_error = _select_opponent_deviation(estimates[1 - side], changes[1 - side])
        information, weighted_residual = compute_evidence(gaps[side], opponent_deviation, scores[side])
        # An error in the opponent's RD reaches the change through Glickman's g, and so matters when that RD is high.
        relative_error = opponent_error * opponent_deviation**2 / (opponent_deviation**2 + (SCALE * math.pi) ** 2 / 3)
        noise_variance = _ROUNDING_VARIANCE / update_fraction**2 + changes[side] ** 2 * (
            relative_error**2 + _GAIN_SD**2
        )
        gain = _GAIN if weighted_residual > 0 else 1.0
        is_clamped = rating_after == RATING_FLOOR or abs(changes[side]) >= MAX_RATING_CHANGE
        if state.variance > 0:
            floor = _get_deviation_floor(state, games.days[game])
            _apply_game_information(
                state, information, _PROCESS_NOISE if games.days[game] >= _FLOOR_LOWERED_DAY else _OLD_PROCESS_NOISE
            )
            if floor > MIN_DEVIATION:
                state.variance = max(state.variance, floor**2)
            if not is_clamped:
                _apply_observation(state, changes[side], gain * weighted_residual / SCALE, noise_variance)
            state.variance = max(state.variance, MIN_DEVIATION**2)
        elif abs(weighted_residual) >= _MIN_WEIGHTED_RESIDUAL and not is_clamped:
            _initialise_state(
                state,
                changes[side],
                gain * weighted_residual / SCALE,
                noise_variance,
                information,
                games.ratings[game, side],
            )
        else:
            continue
        if update_fraction < 1:
            pre_game_deviation = _fill_nan(estimates[side, PRE_GAME], estimates[side, IMPLIED_BY_GAME])
            _apply_partial_update(state, pre_game_deviation, information, update_fraction)
        state.rating = rating_after
        state.day = games.days[game]
        _write_estimates(state, estimates[side])


@inline
def _compute_full_change(games: GameArrays, rules: _UpdateRules, game: int, side: int) -> float:
    """Return the rating change of `side` in row `game` of `games`, before the halving against bots in `rules`."""
    return (games.after[game, side] - games.ratings[game, side]) / rules.update_fraction[game, side]


@inline
def _fill_nan(value: float, default: float) -> float:
    """Return `value`, or `default` if it is NaN."""
    return default if math.isnan(value) else float(value)


@inline
def _select_opponent_deviation(estimates: FloatArray, change: float) -> tuple[float, float]:
    """Return the opponent's RD from their `estimates`, and its relative error.

    A large rating `change` determines the RD better than earlier games do.
    """
    if abs(change) >= 20 or (abs(change) >= 3 and math.isnan(estimates[PRE_GAME])):
        return float(estimates[IMPLIED_BY_GAME]), 0.05
    return _fill_nan(estimates[PRE_GAME], _DEFAULT_DEVIATION), 0.5 if math.isnan(estimates[PRE_GAME]) else 0.1


@inline
def _get_deviation_floor(state: FilterState, day: float) -> float:
    """Return the minimum RD of `state` on `day`.

    Before 2020 the floor was 60 at some times and is unknown at others, so only evidence lowers an RD below it.
    """
    if day < _FLOOR_LOWERED_DAY:
        return max(min(math.sqrt(state.variance), _OLD_FLOOR), MIN_DEVIATION)
    return MIN_DEVIATION


@inner
def _initialise_state(
    state: FilterState, change: float, slope: float, noise_variance: float, information: float, rating: float
) -> None:
    """Initialise `state` from a first observation, `change` = `slope` * variance with `noise_variance`.

    `information` is the game's. The pre-game `rating` identifies a new account, whose variance grows faster.
    """
    pre_game_deviation = clamp_deviation(solve_pre_game_deviation(change / slope, information))
    is_new = rating == NEW_PLAYER.rating and pre_game_deviation > 0.85 * MAX_DEVIATION
    state.variance = max(shrink_variance(pre_game_deviation**2, information), MIN_DEVIATION**2)
    state.growth = _NEW_ACCOUNT_GROWTH if is_new else _DEFAULT_GROWTH
    state.p_variance = noise_variance / slope**2
    state.p_cross = 0.0
    state.p_growth = _GROWTH_SD**2


@inline
def _predict_state(state: FilterState, rating: float, day: float) -> None:
    """Advance `state` in place to a game on `day`. A changed pre-game `rating` indicates missing games."""
    idle_days = max(_fill_nan(day - state.day, 0.0), 0.0)
    if math.isnan(day - state.day):
        state.p_variance += (0.1 * state.variance) ** 2
    if abs(rating - state.rating) > 0:
        _apply_missing_games(state, rating - state.rating, idle_days)
        state.rating = rating
    else:
        state.variance += idle_days * state.growth
        state.p_variance += idle_days * (2 * state.p_cross + idle_days * state.p_growth)
        state.p_cross += idle_days * state.p_growth
    state.variance = min(max(state.variance, MIN_DEVIATION**2), MAX_DEVIATION**2)
    state.day = day


@inner
def _apply_missing_games(state: FilterState, rating_change: float, idle_days: float) -> None:
    """Update `state` in place for the unobserved games that caused `rating_change` over `idle_days`.

    A rating follows a random walk, so the squared change estimates the number of games.
    """
    missing_count = 1 + (2 * SCALE * rating_change / state.variance) ** 2
    aged_variance = state.variance + idle_days * state.growth
    estimated_variance = shrink_variance(aged_variance, missing_count * _DEFAULT_INFORMATION)
    state.p_variance += ((aged_variance - max(estimated_variance, MIN_DEVIATION**2)) / 2) ** 2
    state.variance = estimated_variance
    state.p_cross = 0.0


@inline
def _apply_game_information(state: FilterState, information: float, process_noise: float) -> None:
    """Shrink the variance in `state` by one game's `information`, adding the relative `process_noise`."""
    variance = shrink_variance(state.variance, information)
    slope = (variance / state.variance) ** 2
    state.p_variance = slope**2 * state.p_variance + (process_noise * variance) ** 2
    state.variance, state.p_cross = variance, slope * state.p_cross
    state.p_growth += (process_noise * state.growth) ** 2


@inline
def _apply_observation(state: FilterState, change: float, slope: float, noise_variance: float) -> None:
    """Apply to `state` the Kalman update for `change` = `slope` * variance, observed with `noise_variance`."""
    innovation = change - slope * state.variance
    if abs(slope) * SCALE >= _MIN_WEIGHTED_RESIDUAL and innovation**2 > _OUTLIER_THRESHOLD**2 * (
        slope**2 * state.p_variance + noise_variance
    ):
        # an outlier implies an unobserved event, so favour the observation
        state.p_variance += (innovation / slope) ** 2
    innovation_variance = slope**2 * state.p_variance + noise_variance
    state.variance = min(state.variance + state.p_variance * slope * innovation / innovation_variance, MAX_DEVIATION**2)
    state.growth = min(
        max(state.growth + state.p_cross * slope * innovation / innovation_variance, _MIN_GROWTH), _MAX_GROWTH
    )
    state.p_growth -= (state.p_cross * slope) ** 2 / innovation_variance
    state.p_cross *= noise_variance / innovation_variance
    state.p_variance *= noise_variance / innovation_variance


@inner
def _apply_partial_update(
    state: FilterState, pre_game_deviation: float, information: float, update_fraction: float
) -> None:
    """Correct `state` for a game against a bot, in which only `update_fraction` of the RD's decrease applies.

    The decrease follows from `pre_game_deviation` and the game's `information`, and is 0 at the floor.
    """
    decrease = pre_game_deviation - clamp_deviation(math.sqrt(shrink_variance(pre_game_deviation**2, information)))
    state.variance = clamp_deviation(math.sqrt(state.variance) + (1 - update_fraction) * decrease) ** 2


@inline
def _write_estimates(state: FilterState, estimates: FloatArray) -> None:
    """Write the post-game RD of `state` and its 95% bounds to `estimates`."""
    margin = Z95 * math.sqrt(state.p_variance)
    estimates[POST_GAME] = math.sqrt(state.variance)
    estimates[LOW] = math.sqrt(max(state.variance - margin, MIN_DEVIATION**2))
    estimates[HIGH] = math.sqrt(min(state.variance + margin, MAX_DEVIATION**2))
