"""The probability of a streak with two normal random effects: daily form and persistent rating error.

The error is constant during the streak. The probability is computed on a grid of errors and averaged (quadrature). In a
long career the error is resampled for each block of windows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, log_softmax, logsumexp, softmax
lazy from scipy.optimize import least_squares

from halfmove.odds.curve import Curve
from halfmove.odds.defaults import check_random_effects
from halfmove.odds.persistent_error import ERROR_BLOCK_GAMES
from halfmove.odds.streaks.monte_carlo import (
    BATCH_COUNT,
    GRID_RADIUS,
    MAX_GRID_NODE,
    build_window_model,
    simulate_waiting_times,
)
from halfmove.odds.streaks.waiting_time import (
    MAX_WINDOW_GAMES,
    compute_jackknife_error,
    compute_log_probability_of_any,
    from_log_rate,
    to_log_rate,
)
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.stats.davidson import stack_logits

MAX_GAMES_A_DAY = 100
_MAX_CAREER = 10**15
_MAX_STEEPENING = 3.0
_TYPICAL_NODE_COUNT = 12  # the grid nodes that share the simulation budget
_LOG_TERM_CUTOFF = 16.0  # relative to the largest term of the quadrature
_LOG_CERTAINTY_THRESHOLD = -1e-9  # in ln


@dataclass(frozen=True)
class WithForm:
    """A streak's probabilities, allowing for day-to-day form and persistent rating error.

    Attributes:
        p_at_least: The exact probability of at least the score in one given window.
        p_anywhere: The simulated probability of the same in some window of the career.
        p_anywhere_error: The standard error of `p_anywhere`.
        log10_at_least: The base-10 logarithm of `p_at_least`.
        log10_anywhere: The base-10 logarithm of `p_anywhere`.
        p_anyone: The probability of the streak in any career of the field.
        log10_anyone: The base-10 logarithm of `p_anyone`.
    """

    p_at_least: float  # in one given window; exact
    p_anywhere: float  # in some window of the career; simulated
    p_anywhere_error: float  # one standard error
    log10_at_least: float
    log10_anywhere: float
    p_anyone: float  # in any career of the field
    log10_anyone: float


def compute_odds_with_form(
    games: int,
    dropped: int,
    gap: float,
    curve: Curve,
    form: float,
    games_a_day: float,
    within: int,
    seed: int = 0,
    *,
    rating_error: float = 0.0,
    field: int = 1,
    sample_multiplier: float = 1.0,
) -> WithForm:
    """Compute the probability of dropping at most `dropped` half points in `games` games at the rating `gap`.

    It is given for one window, for a career of `within` games, and for a `field` of such careers. `form` and
    `rating_error` are standard deviations in rating points. They correlate games, and leave one game's marginal
    probabilities as `curve` gives them. `games_a_day` is rounded. `sample_multiplier` scales the simulation, which
    `seed` determines.
    """
    check_streak_settings(games, dropped, form, rating_error, games_a_day, within)
    dropped = min(dropped, 2 * games)
    total_sd = math.hypot(form, rating_error)
    rng = np.random.default_rng(seed)
    win_logit, logit_sd, log_k = solve_conditional_curve(curve, gap, total_sd)
    form_logit_sd, error_logit_sd = (
        logit_sd * component_sd / total_sd if total_sd else 0.0 for component_sd in (form, rating_error)
    )
    window_count = within - games + 1
    block_windows = min(window_count, max(ERROR_BLOCK_GAMES, games)) if error_logit_sd else window_count
    first_block_games = games - 1 + block_windows
    second_block_games = block_windows if block_windows < window_count else 0

    def compute_log_probabilities(error: float) -> FloatArray:
        """Return [estimate, 3] at `error`: a streak in one window, in a first block, and only in a second block."""
        model = build_window_model(
            games, dropped, win_logit + error_logit_sd * error, log_k, form_logit_sd, round(games_a_day)
        )
        if block_windows == 1 or model.log_p > _LOG_CERTAINTY_THRESHOLD:
            return np.full((1 + BATCH_COUNT, 3), model.log_p)
        waits = simulate_waiting_times(
            model,
            first_block_games + second_block_games,
            sample_multiplier / (_TYPICAL_NODE_COUNT if error_logit_sd else 1),
            rng,
        )
        return np.array(
            [
                (
                    model.log_p,
                    wait.compute_log_probability(first_block_games),
                    wait.compute_log_probability(first_block_games + second_block_games, second_block_games),
                )
                for wait in waits
            ]
        )

    if error_logit_sd:
        # In standard deviations, and closer together than the streak's games could tell apart.
        errors = np.arange(-GRID_RADIUS, MAX_GRID_NODE, 0.9 / math.sqrt(1 + games * error_logit_sd**2))
        start = _find_modal_error_index(errors, win_logit + error_logit_sd * errors, log_k, games, dropped)
        with show_progress("Simulating careers", None):
            log_probabilities = _integrate_over_errors(compute_log_probabilities, errors, start)
    else:
        log_probabilities = compute_log_probabilities(0.0)
    log_rates = [
        logsumexp(
            [to_log_rate(first_log_probability), to_log_rate(second_log_probability)],
            b=[1, window_count / block_windows - 1],
        )
        for _, first_log_probability, second_log_probability in log_probabilities
    ]
    career_log_probabilities = np.array([from_log_rate(float(log_rate)) for log_rate in log_rates])
    log_p = min(0.0, float(log_probabilities[0, 0]))
    log_anywhere = min(0.0, max(log_p, float(career_log_probabilities[0])))
    log_anyone = compute_log_probability_of_any(log_anywhere, field)
    return WithForm(
        p_at_least=math.exp(log_p),
        p_anywhere=math.exp(log_anywhere),
        p_anywhere_error=compute_jackknife_error(career_log_probabilities),
        log10_at_least=log_p / math.log(10),
        log10_anywhere=log_anywhere / math.log(10),
        p_anyone=math.exp(log_anyone),
        log10_anyone=log_anyone / math.log(10),
    )


def _find_modal_error_index(
    errors: FloatArray, win_logits: FloatArray, log_k: float, game_count: int, max_dropped: int
) -> int:
    """Return the index of the approximate posterior mode among `errors`, where the quadrature starts.

    Each error has one of `win_logits` and the draw logit `log_k`. The evidence is at most `max_dropped` half points
    dropped in `game_count` games.
    """
    probabilities = softmax(stack_logits(win_logits, log_k), axis=1)
    mean = probabilities @ [0, 1, 2]
    variance = (probabilities @ [0, 1, 4] - mean**2).clip(1e-12)
    return int(
        np.argmax(log_ndtr((max_dropped + 0.5 - game_count * mean) / np.sqrt(game_count * variance)) - errors**2 / 2)
    )


def _integrate_over_errors(
    compute_log_probabilities: Callable[[float], FloatArray], errors: FloatArray, start: int
) -> FloatArray:
    """Return the log mean of the probabilities from `compute_log_probabilities` over the normal grid `errors`.

    The terms are unimodal, so the sum proceeds outwards from the index `start` until they are negligible.
    """
    log_weights = log_softmax(-(errors**2) / 2)
    terms = []
    max_terms = np.full(3, -np.inf)
    for indices, is_ascending in (range(start, len(errors)), True), (range(start - 1, -1, -1), False):
        log_probabilities = np.full((1, 1), -np.inf)
        for index in indices:
            log_probabilities = (
                log_probabilities
                if is_ascending and log_probabilities[0, 0] > _LOG_CERTAINTY_THRESHOLD
                else compute_log_probabilities(errors[index])
            )
            terms.append(log_probabilities + log_weights[index])
            max_terms = np.maximum(max_terms, terms[-1][0])
            if (terms[-1][0] < max_terms - _LOG_TERM_CUTOFF).all():
                break
    return np.minimum(logsumexp(terms, axis=0), 0.0)


def check_streak_settings(
    game_count: int, max_dropped: int, form: float, rating_error: float, games_a_day: float, within: int
) -> None:
    """Raise HalfmoveError if a setting of the streak is out of range.

    The settings are `game_count`, `max_dropped` (half points), `form`, `rating_error`, `games_a_day` and `within`.
    """
    check_random_effects(form, rating_error)
    if not (1 <= game_count <= MAX_WINDOW_GAMES and max_dropped >= 0):
        raise HalfmoveError(
            f"A streak must be 1 to {MAX_WINDOW_GAMES:,} games of at most 1 point, got "
            f"{game_count - max_dropped / 2:g}/{game_count}."
        )
    if not 1 <= games_a_day <= MAX_GAMES_A_DAY:
        raise HalfmoveError(f"`games_a_day` must be from 1 to {MAX_GAMES_A_DAY}, got {games_a_day:g}.")
    if not game_count <= within <= _MAX_CAREER:
        raise HalfmoveError(
            f"`within` must be from the streak's {game_count} games to {_MAX_CAREER:,}, got {within:,}."
        )


def solve_conditional_curve(curve: Curve, gap: float, effect_sd: float) -> tuple[float, float, float]:
    """Return the mean and standard deviation of ln x, and ln k, given a random effect of `effect_sd` points.

    Averaging over the effect flattens a curve, so this conditional one is steeper. Its average has the three
    probabilities of `curve` at `gap`, and the same slope of the expected score, which is the scale on which form is
    measured.
    """
    steepness = math.log(10) / curve.s
    win_logit = steepness * gap
    log_k = math.log(max(curve.k, 1e-100))
    nodes = np.linspace(-2 * GRID_RADIUS, 2 * GRID_RADIUS, 641)
    log_weights = log_softmax(-(nodes**2) / 2)

    def compute_marginals(win_logit: float, logit_sd: float, log_k: float) -> FloatArray:
        win, draw, loss = log_probabilities = log_softmax(stack_logits(win_logit + logit_sd * nodes, log_k), axis=1).T
        log_variance = logsumexp([win + draw, draw + loss, win + loss + math.log(4)], axis=0)
        win, draw, loss, log_variance = logsumexp(np.vstack([log_probabilities, log_variance]) + log_weights, axis=1)
        return np.array([win - loss, draw - (win + loss) / 2, log_variance])

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        return (
            compute_marginals(parameters[0], parameters[1] * steepness * effect_sd, parameters[2])
            + np.array([0, 0, np.log(parameters[1])])
            - target
        )

    target = compute_marginals(win_logit, 0, log_k)
    bounds = ([-np.inf, 0.5, -np.inf], [np.inf, _MAX_STEEPENING, np.inf])
    solution = least_squares(
        compute_residuals, [win_logit, 1, log_k], bounds=bounds, xtol=1e-14, ftol=1e-14, gtol=1e-14
    )
    if np.abs(solution.fun).max() > 1e-6:
        raise HalfmoveError(
            f"Form and rating error of {effect_sd:.0f} points together would make results less predictable than "
            f"s = {curve.s:g} says they are. `form` and `rating_error` must be smaller, or `s` larger."
        )
    return solution.x[0], solution.x[1] * steepness * effect_sd, solution.x[2]
