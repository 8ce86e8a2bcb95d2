"""The waiting time for a streak, simulated outwards from one, where each day's form is a normal random effect.

A window may start anywhere in a day, so the games are a stationary sequence that looks the same backwards, and the
identity in waiting_time.py holds. Given the half points dropped in a day, their order does not depend on that day's
form. That lets the simulation start from a streak, however rare, with no weights and no rejections.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from halfmove.odds.streaks.waiting_time import WaitingTime
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import allocating_kernel, inline, kernel
from halfmove.stats.davidson import stack_logits

BATCH_COUNT = 16
# standard deviations of a random effect
GRID_RADIUS = 8.0
MAX_GRID_NODE = 30.0
_SIMULATED_GAMES = 24_000_000
_MIN_RUN_COUNT = 600
# above this probability within the simulated games, unconditional sampling is more precise
_DIRECT_SAMPLING_THRESHOLD = 0.3
_DEFAULT_DAY_LENGTH = 4  # any length gives the same odds, and this one is quick


class _DayTables(NamedTuple):
    """Distributions for the first games of a day, indexed by [game count, half points dropped]."""

    log_probabilities: FloatArray
    last_game_thresholds: FloatArray  # [..., 2]: the chance that the last was a win, and that it was not a loss
    form_cdf: FloatArray  # [..., node]: the cumulative chance of each form, given those games
    outcome_thresholds: FloatArray  # [node, 2]: the chance of a win, and of no loss, in that form


class WindowModel(NamedTuple):
    """The tables for sampling a window of games conditional on a streak."""

    day: _DayTables
    log_tails: FloatArray  # [n, d]: the log chance of dropping at most d half points in n games that start with a day
    start_cdf: FloatArray  # the cumulative chance of each number of games left in a streak's first day
    log_p: float  # of a streak in one window, which is exact


def build_window_model(
    game_count: int, max_dropped: int, win_logit: float, log_k: float, form: float = 0.0, games_per_day: int = 1
) -> WindowModel:
    """Build the model of dropping at most `max_dropped` half points in `game_count` games.

    `win_logit` is ln x on an average day and `log_k` the draw logit. `form` is the standard deviation of `win_logit`
    between days of `games_per_day` games.
    """
    day_length = games_per_day if form else _DEFAULT_DAY_LENGTH
    log_tails = np.zeros((game_count + 1, max_dropped + 1))
    day = _build_day_tables(win_logit, form, log_k, day_length, max_dropped)
    _fill_log_tails(day.log_probabilities, log_tails)

    def compute_log_p_given_start(first_day_games: int) -> float:
        first_day_log_probabilities = day.log_probabilities[first_day_games]
        return float(
            logsumexp(
                first_day_log_probabilities + log_tails[-1 - first_day_games, ::-1][: len(first_day_log_probabilities)]
            )
        )

    log_probabilities = np.array(
        [compute_log_p_given_start(min(remaining_games, game_count)) for remaining_games in range(1, day_length + 1)]
    )
    return WindowModel(
        day,
        log_tails,
        softmax(log_probabilities).cumsum(),
        min(0.0, float(logsumexp(log_probabilities)) - math.log(day_length)),
    )


def _build_day_tables(
    win_logit: float, standard_deviation: float, log_k: float, day_length: int, max_dropped: int
) -> _DayTables:
    """Tabulate a day of `day_length` games with up to `max_dropped` half points dropped.

    The day's win logit is normal with mean `win_logit` and `standard_deviation`. Its draw logit is `log_k`.
    """
    # Evenly spaced nodes suit a narrow peak far out in the tail, which is where a rare streak puts the day's form.
    step = 0.5 / math.sqrt(1 + (day_length + 4) * standard_deviation**2)
    nodes = (
        np.arange(-GRID_RADIUS, min(GRID_RADIUS + 2 * day_length * standard_deviation, MAX_GRID_NODE), step)
        if standard_deviation
        else np.zeros(1)
    )
    outcome_log_probabilities = log_softmax(stack_logits(win_logit + standard_deviation * nodes, log_k), axis=1)

    drops = np.arange(min(max_dropped, 2 * day_length) + 1)
    log_sequence_weights = np.full((day_length + 1, len(drops)), -np.inf)  # ln of the sum of k^draws over the sequences
    log_sequence_weights[0, 0], last_game_thresholds = 0, np.zeros((*log_sequence_weights.shape, 2))
    for game_count in range(1, day_length + 1):
        previous_weights = np.concatenate([[-np.inf, -np.inf], log_sequence_weights[game_count - 1]])
        log_terms = np.column_stack([previous_weights[2:], previous_weights[1:-1] + log_k, previous_weights[:-2]])[
            : 2 * game_count + 1
        ]
        log_sequence_weights[game_count, : len(log_terms)] = logsumexp(log_terms, axis=1)
        last_game_thresholds[game_count, : len(log_terms)] = softmax(log_terms, axis=1).cumsum(axis=1)[:, :2]

    # A sequence's chance is that of all wins, times k^draws, over x for each half point dropped.
    all_wins = np.arange(day_length + 1)[:, None, None] * outcome_log_probabilities[:, 0]
    joint = all_wins - drops[:, None] * (win_logit + standard_deviation * nodes) + log_softmax(-(nodes**2) / 2)
    form_cdf = softmax(joint, axis=2).cumsum(axis=2)
    outcome_thresholds = np.exp(outcome_log_probabilities).cumsum(axis=1)[:, :2].copy()
    return _DayTables(
        log_sequence_weights + logsumexp(joint, axis=2), last_game_thresholds, form_cdf, outcome_thresholds
    )


@kernel
def _fill_log_tails(day_log_probabilities: FloatArray, log_tails: FloatArray) -> None:
    """Fill `log_tails`, given as zeros, from `day_log_probabilities` by dynamic programming over days."""
    for game_count in range(1, len(log_tails)):
        day_games = min(game_count, len(day_log_probabilities) - 1)
        for budget in range(min(log_tails.shape[1], 2 * game_count)):
            option_count = min(budget, 2 * day_games) + 1
            largest = -np.inf
            total = 0.0
            for dropped in range(option_count):
                largest = max(
                    largest,
                    day_log_probabilities[day_games, dropped] + log_tails[game_count - day_games, budget - dropped],
                )
            for dropped in range(option_count):
                total += math.exp(
                    day_log_probabilities[day_games, dropped]
                    + log_tails[game_count - day_games, budget - dropped]
                    - largest
                )
            log_tails[game_count, budget] = largest + math.log(total)


def simulate_waiting_times(
    model: WindowModel, within: float, sample_multiplier: float, rng: np.random.Generator
) -> list[WaitingTime]:
    """Estimate the waiting time of `model` from all batches, then without each batch, for the jackknife.

    `within` is the career length in games. `sample_multiplier` scales the number of runs drawn from `rng`.
    """
    day, log_tails, start_cdf, log_p = model
    game_count = len(log_tails) - 1
    day_length = len(start_cdf)
    independence_lag = game_count + day_length  # windows further apart share neither a game nor a day
    window_count = int(min(3 * independence_lag, within - game_count + 1))
    run_count = int(
        sample_multiplier * max(_SIMULATED_GAMES // BATCH_COUNT // (window_count + game_count + 20), _MIN_RUN_COUNT)
    )

    def count_survivors(after_streak: bool) -> IntArray:
        """[wait, j]: the number of runs in which none of the first j windows succeeds."""
        histograms = np.array(
            [
                _simulate_runs(day, log_tails, start_cdf, after_streak, run_count, window_count, rng)
                for _ in range(BATCH_COUNT)
            ]
        )
        return np.vstack([histograms.sum(axis=0), histograms.sum(axis=0) - histograms])[:, ::-1].cumsum(axis=1)[:, ::-1]

    def estimate_from_conditional_runs(survivor_counts: IntArray) -> WaitingTime:
        log_firsts = log_p + np.log(survivor_counts.clip(0.5) / survivor_counts[0])
        survival = 1 - np.concatenate([[0], np.exp(log_firsts[:-1]).cumsum()])
        return WaitingTime(game_count, (log_firsts - np.log(survival.clip(1e-300))).clip(max=0))

    def estimate_from_direct_runs(survival: IntArray) -> WaitingTime:
        first_successes = -np.diff(survival)
        at_risk = survival[:-1]
        tail_hazard = (first_successes[independence_lag:].sum() + 0.5) / (at_risk[independence_lag:].sum() + 0.5)
        return WaitingTime(
            game_count,
            np.log(np.append(np.where(at_risk > 0, first_successes / at_risk.clip(1), 1), tail_hazard).clip(1e-300)),
        )

    waits = [estimate_from_conditional_runs(survivor_counts) for survivor_counts in count_survivors(True)]
    is_common = waits[0].compute_log_probability(game_count + window_count - 1) > math.log(_DIRECT_SAMPLING_THRESHOLD)
    return [estimate_from_direct_runs(survival) for survival in count_survivors(False)] if is_common else waits


@inline
def _sample_from_cdf(cdf: FloatArray, uniform: float) -> int:
    """Return the index that the variate `uniform` selects from the cumulative distribution `cdf`."""
    return min(int(np.searchsorted(cdf, uniform)), len(cdf) - 1)


@inline
def _draw_streak(
    day: _DayTables, log_tails: FloatArray, remaining_games: int, drops: IntArray, rng: np.random.Generator
) -> tuple[int, int]:
    """Write to `drops` a window conditional on the streak, sampled from `day` and `log_tails` with `rng`.

    The first day has `remaining_games` left. Returns the games left in the last day, and its form node.
    """
    game_count = len(log_tails) - 1
    budget = log_tails.shape[1] - 1
    filled_count = 0
    day_games = 0
    dropped = 0
    while filled_count < game_count:
        remaining_games = remaining_games if remaining_games else len(day.log_probabilities) - 1
        day_games = min(remaining_games, game_count - filled_count)
        remaining_log_tails = log_tails[game_count - filled_count - day_games]
        max_dropped = min(budget, 2 * day_games)
        total = log_tails[game_count - filled_count, budget]
        if not filled_count:  # the first day may have begun, so its total is not in the table
            total = -np.inf
            for option in range(max_dropped + 1):
                total = np.logaddexp(
                    total, day.log_probabilities[day_games, option] + remaining_log_tails[budget - option]
                )
        uniform = rng.random()
        for dropped in range(max_dropped + 1):
            uniform -= math.exp(
                day.log_probabilities[day_games, dropped] + remaining_log_tails[budget - dropped] - total
            )
            if uniform < 0:
                break
        unassigned_drops = dropped
        for game in range(day_games, 0, -1):
            uniform = rng.random()
            drop = (uniform >= day.last_game_thresholds[game, unassigned_drops, 0]) + (
                uniform >= day.last_game_thresholds[game, unassigned_drops, 1]
            )
            drops[filled_count + game - 1] = drop
            unassigned_drops = unassigned_drops - drop
        filled_count = filled_count + day_games
        budget = budget - dropped
        remaining_games = remaining_games - day_games
    return remaining_games, _sample_from_cdf(day.form_cdf[day_games, dropped], rng.random())


@allocating_kernel
def _simulate_runs(
    day: _DayTables,
    log_tails: FloatArray,
    start_cdf: FloatArray,
    after_streak: bool,
    run_count: int,
    window_count: int,
    rng: np.random.Generator,
) -> IntArray:
    """Return a histogram of `run_count` runs by the windows before their first success, up to `window_count`.

    Runs start from a streak if `after_streak`, and otherwise unconditionally. `day`, `log_tails` and `start_cdf` are
    the fields of a WindowModel, and `rng` supplies the variates.
    """
    game_count = len(log_tails) - 1
    max_dropped = log_tails.shape[1] - 1
    day_length = len(start_cdf)
    histogram = np.zeros(window_count + 1, np.int64)
    drops = np.zeros(game_count + window_count, np.int8)
    prior_form_cdf = day.form_cdf[0, 0]
    thresholds = day.outcome_thresholds
    for _ in range(run_count):
        if after_streak:
            remaining_games, node = _draw_streak(
                day, log_tails, 1 + _sample_from_cdf(start_cdf, rng.random()), drops, rng
            )
        else:
            remaining_games = 1 + int(rng.random() * day_length)
            node = _sample_from_cdf(prior_form_cdf, rng.random())
        first_game = game_count * after_streak
        failed_windows = 0
        total = drops[:first_game].sum()
        for game in range(first_game, game_count + window_count - 1 + after_streak):
            if not remaining_games:
                remaining_games = day_length
                node = _sample_from_cdf(prior_form_cdf, rng.random())
            uniform = rng.random()
            remaining_games = remaining_games - 1
            drops[game] = (uniform >= thresholds[node, 0]) + (uniform >= thresholds[node, 1])
            total += drops[game] - (drops[game - game_count] if game >= game_count else 0)
            if game >= game_count - 1:
                if total <= max_dropped:
                    break
                failed_windows += 1
        histogram[failed_windows] += 1
    return histogram
