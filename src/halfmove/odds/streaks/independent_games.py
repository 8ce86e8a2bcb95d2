"""A score in independent games: exact in one window, and anywhere in a career by a finite Markov chain.

Scores are counted in half points dropped: 0 for a win, 1 for a draw, 2 for a loss. Everything is in logs.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, xlogy
lazy from scipy import sparse

from halfmove.odds.streaks.monte_carlo import build_window_model, simulate_waiting_times
from halfmove.odds.streaks.waiting_time import WaitingTime
from halfmove.runtime.arrays import FloatArray, IntArray

_MAX_EXACT_OPERATIONS = 16_000_000  # states times the window's length
_CONVERGENCE_TOLERANCE = 1e-10
_CERTAINTY_TOLERANCE = 1e-9
_MAX_WINDOW_LENGTHS = 40  # window lengths after which the hazard is taken as constant
_SAMPLE_MULTIPLIER = 3.0


class Window(NamedTuple):
    """A score to reach in consecutive independent games with equal outcome probabilities."""

    game_count: int
    max_dropped: int  # in half points
    probabilities: tuple[float, float, float]  # of a win, a draw and a loss


def compute_log_p_exactly(window: Window) -> float:
    """Return the log probability of exactly the score of `window`."""
    losses, draws, log_probabilities = _enumerate_outcome_counts(window)
    return float(logsumexp([-np.inf, *log_probabilities[2 * losses + draws == window.max_dropped]]))


def compute_log_p_at_least(window: Window) -> float:
    """Return the log probability of at least the score of `window`."""
    return min(0.0, float(logsumexp(_enumerate_outcome_counts(window)[2])))


def _enumerate_outcome_counts(window: Window) -> tuple[IntArray, IntArray, FloatArray]:
    """Return each loss count and draw count that reaches the score of `window`, and its log probability."""
    game_count, max_dropped, (win, draw, loss) = window
    losses, draws = np.mgrid[: min(game_count, max_dropped // 2) + 1, : min(game_count, max_dropped) + 1].reshape(2, -1)
    feasible_mask = (2 * losses + draws <= max_dropped) & (losses + draws <= game_count)
    losses = losses[feasible_mask]
    draws = draws[feasible_mask]
    wins = game_count - losses - draws
    log_multinomials = gammaln(game_count + 1) - gammaln(wins + 1) - gammaln(draws + 1) - gammaln(losses + 1)
    return losses, draws, log_multinomials + xlogy(wins, win) + xlogy(draws, draw) + xlogy(losses, loss)


def compute_waiting_times(window: Window, seed: int = 0) -> list[WaitingTime]:
    """Return the waiting time for the score of `window`: one exact distribution if its states are few enough.

    Otherwise return the estimates of `simulate_waiting_times`, seeded by `seed`.
    """
    log_p = compute_log_p_at_least(window)
    if log_p > -_CERTAINTY_TOLERANCE:
        return [WaitingTime(window.game_count, np.array([log_p]))]
    states = _enumerate_states(window)
    if states:
        return [_compute_exact_waiting_time(window, log_p, *states)]
    win, draw, loss = np.log(np.maximum(window.probabilities, 1e-300))
    model = build_window_model(window.game_count, window.max_dropped, (win - loss) / 2, draw - (win + loss) / 2)
    return simulate_waiting_times(model, math.inf, _SAMPLE_MULTIPLIER, np.random.default_rng(seed))


def _enumerate_states(window: Window) -> tuple[IntArray, FloatArray] | None:
    """Return the Markov states [state, half point] of `window` and their log probabilities, or None if too many.

    A state is the ages of the last max_dropped + 1 dropped half points, capped at the window's length. A last age equal
    to that length is a success.
    """
    game_count = window.game_count
    slot_count = window.max_dropped + 1
    if math.comb(game_count + slot_count, slot_count) >= 2**62:
        return None
    with np.errstate(divide="ignore"):
        outcome_log_probabilities = np.log(window.probabilities)
    ages = np.full((1, slot_count), game_count, np.int16)
    filled_counts = np.zeros(1, int)
    log_probabilities = np.zeros(1)
    finished = []
    finished_count = 0
    slot = np.arange(slot_count)
    for age in range(game_count):
        slot_offsets = slot - filled_counts[:, None]
        ages = np.concatenate(
            [np.where((slot_offsets >= 0) & (slot_offsets < dropped), age, ages) for dropped in range(3)]
        )
        filled_counts = np.concatenate([filled_counts + dropped for dropped in range(3)])
        log_probabilities = np.concatenate(
            [log_probabilities + log_probability for log_probability in outcome_log_probabilities]
        )
        full_mask = filled_counts >= slot_count
        finished.append((ages[full_mask], log_probabilities[full_mask]))
        ages = ages[~full_mask]
        filled_counts = filled_counts[~full_mask]
        log_probabilities = log_probabilities[~full_mask]
        finished_count = finished_count + int(full_mask.sum())
        if (finished_count + len(ages)) * max(game_count, 40) > _MAX_EXACT_OPERATIONS:
            return None
    return np.concatenate([*(state_ages for state_ages, _ in finished), ages]), np.concatenate(
        [*(state_log_probabilities for _, state_log_probabilities in finished), log_probabilities]
    )


def _compute_exact_waiting_time(
    window: Window, log_p: float, ages: IntArray, log_probabilities: FloatArray
) -> WaitingTime:
    """Compute the waiting time of `window` by iterating the Markov chain from a success.

    `log_p` is the log probability of a success in one window. The states `ages` have `log_probabilities`.
    """
    game_count = window.game_count
    slot_count = ages.shape[1]
    ranks = np.array([[math.comb(age + slot, slot + 1) for age in range(game_count + 1)] for slot in range(slot_count)])

    def encode_states(states: IntArray) -> IntArray:
        return ranks[np.arange(slot_count), states].sum(axis=1)

    unique_keys, first_indices, state_indices = np.unique(encode_states(ages), return_index=True, return_inverse=True)
    success_mask = ages[:, -1] == game_count
    distribution = np.bincount(
        state_indices[success_mask], np.exp(log_probabilities[success_mask] - log_p), len(unique_keys)
    )
    next_ages = np.minimum(ages[first_indices] + 1, game_count)
    success_mask = success_mask[first_indices]
    successors = [
        np.searchsorted(unique_keys, encode_states(np.pad(next_ages, ((0, 0), (dropped, 0)))[:, :slot_count]))
        for dropped in range(3)
    ]
    targets = np.concatenate(successors)
    weights = np.repeat(window.probabilities, len(unique_keys)) * ~success_mask[targets]
    transition_matrix = sparse.csr_array(
        (weights, (targets, np.tile(np.arange(len(unique_keys)), 3))), (len(unique_keys),) * 2
    )

    log_hazards: list[float] = []
    survival = 1.0
    while survival > _CERTAINTY_TOLERANCE and len(log_hazards) < _MAX_WINDOW_LENGTHS * game_count:
        log_first = log_p + math.log(max(distribution.sum(), 1e-300))
        log_hazards.append(min(0.0, log_first - math.log(survival)))
        survival = survival - math.exp(log_first)
        distribution = transition_matrix @ distribution
        if len(log_hazards) > 2 * game_count and np.ptp(log_hazards[-game_count - 1 :]) < _CONVERGENCE_TOLERANCE:
            break
    return WaitingTime(game_count, np.array(log_hazards))
