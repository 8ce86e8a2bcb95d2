"""The waiting time until some window of games reaches a score. Everything is in logs.

The wait rests on one identity. Let p be the chance that a window reaches the score, and S(j) the chance that none of
the j windows after it does, given that it does. By symmetry in time, the first success is window j + 1 with chance
p S(j). S is never tiny, so it can be computed or simulated however rare the streak is.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from halfmove.runtime.arrays import FloatArray

MAX_WINDOW_GAMES = 2_000


@dataclass(frozen=True)
class WaitingTime:
    """The distribution of the first successful window of `window_length` games.

    `log_hazards[j]` is the log probability that window j + 1 succeeds, given no earlier success. The last hazard
    applies to all later windows.
    """

    window_length: int
    log_hazards: FloatArray

    def compute_log_probability(self, career_games: int, skipped_windows: int = 0) -> float:
        """Return the log probability of a success within `career_games`, given none in the first `skipped_windows`."""
        window_count = career_games - self.window_length + 1
        log_rates = _to_log_rates(self.log_hazards[: max(window_count, 0)])
        extra_windows = window_count - max(len(log_rates), skipped_windows)
        log_rate = logsumexp(
            [
                -np.inf,
                *log_rates[skipped_windows:],
                log_rates[-1] + math.log(extra_windows) if extra_windows > 0 else -np.inf,
            ]
        )
        return from_log_rate(float(log_rate))

    def compute_log_career_length(self, probability: float) -> float:
        """Return the log of the fewest games that contain a success with at least `probability`."""
        log_rates = _to_log_rates(self.log_hazards)
        target_rate = -math.log1p(-probability)
        rates = np.exp(log_rates).cumsum()
        if rates[-1] >= target_rate:
            return math.log(self.window_length + np.searchsorted(rates, target_rate))
        log_extra_windows = math.log(target_rate - rates[-1]) - log_rates[-1]
        return (
            math.log(self.window_length - 1 + len(rates) + math.ceil(math.exp(log_extra_windows)))
            if log_extra_windows < 40
            else log_extra_windows
        )


def compute_jackknife_error(log_probabilities: FloatArray) -> float:
    """Return the standard error of the first probability in `log_probabilities`, or 0 if it is the only one.

    The other elements are its leave-one-batch-out estimates.
    """
    batch_count = len(log_probabilities) - 1
    ratios = np.exp(log_probabilities[1:] - log_probabilities[0])
    return math.exp(log_probabilities[0]) * float(ratios.std()) * math.sqrt(batch_count - 1) if batch_count else 0.0


def compute_log_probability_of_any(log_probability: float, trial_count: int) -> float:
    """Return the log probability of any success in `trial_count` independent trials of `log_probability`."""
    return from_log_rate(to_log_rate(log_probability) + math.log(trial_count))


def from_log_rate(log_rate: float) -> float:
    """Return the log probability of at least one Poisson event at `log_rate`: ln(1 - e^-rate)."""
    return log_rate if log_rate < -35 else math.log(-math.expm1(-math.exp(min(log_rate, 10))))


def to_log_rate(log_probability: float) -> float:
    """Return the log Poisson rate, ln(-ln(1 - p)), for `log_probability`. Independent trials' rates add."""
    return float(_to_log_rates(np.array([log_probability]))[0])


def _to_log_rates(log_probabilities: FloatArray) -> FloatArray:
    """Return the log Poisson rate, ln(-ln(1 - p)), for each of `log_probabilities`."""
    probabilities = np.exp(log_probabilities).clip(1e-300, 1 - 1e-16)
    return np.where(log_probabilities < -35, log_probabilities, np.log(-np.log1p(-probabilities)))
