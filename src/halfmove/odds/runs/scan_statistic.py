"""A scan statistic: the most surprising run in a schedule of games, and the exact chance of a score in given games.

A run's surprise is the log likelihood ratio of "the player was stronger in these games" to the curve, at the best of a
grid of strengths, which are exponential tilts. That is Cramer's bound on the chance of its score. For one tilt it is a
sum over games, so one pass (Kadane's algorithm) finds the best of every window of every length.
Arrays are from the player's side, with outcomes win, draw, loss.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import kernel

# Each step multiplies the odds of a win to a draw, and of a draw to a loss, by e^tilt. The last suits perfect scores.
TILTS = np.array([0.1, 0.17, 0.28, 0.46, 0.75, 1.2, 2.0, 6.0])
TILT_COUNT = len(TILTS)
STEEP_TILT_INDEX = 5
TILT_FACTORS = np.exp(-np.arange(3)[:, None] * TILTS)  # [outcome, tilt]
_MIN_PROBABILITY = 1e-280  # smaller numbers would soon be subnormal, and slow


class Span(NamedTuple):
    """A run as a range of a schedule, with its scan statistic and best tilt."""

    statistic: float
    start: int
    stop: int  # one past the last game
    tilt: int  # an index into TILTS


def compute_log_likelihood_ratios(probabilities: FloatArray) -> FloatArray:
    """Return the log likelihood ratios [game, outcome, tilt] against the null `probabilities` [game, outcome]."""
    return np.log(TILT_FACTORS) - np.log(probabilities @ TILT_FACTORS)[:, None]


def find_best_spans(log_ratios: FloatArray, outcomes: IntArray, max_count: int, min_tilt_index: int = 0) -> list[Span]:
    """Greedily find up to `max_count` disjoint runs of `outcomes` with the largest sums of `log_ratios`.

    A high `min_tilt_index` finds only short, steep runs. Each run's statistic is still that of its best tilt.
    """
    observed_ratios = log_ratios[np.arange(len(outcomes)), outcomes]
    spans: list[Span] = []
    while len(spans) < max_count and (span := Span(*_find_best_span(observed_ratios, min_tilt_index))).statistic > 0:
        totals = observed_ratios[span.start : span.stop].sum(axis=0)
        spans.append(Span(float(totals.max()), span.start, span.stop, int(totals.argmax())))
        observed_ratios[span.start : span.stop] = -np.inf
    return sorted(spans, reverse=True)


@kernel
def _find_best_span(observed_ratios: FloatArray, min_tilt_index: int) -> tuple[float, int, int, int]:
    """Return the Span fields of the maximum subarray of `observed_ratios` [game, tilt], from `min_tilt_index` on."""
    best = (0.0, 0, 0, 0)
    for tilt in range(min_tilt_index, TILT_COUNT):
        total = 0.0
        start = 0
        for game in range(len(observed_ratios)):
            if total <= 0:
                total = 0.0
                start = game
            total += observed_ratios[game, tilt]
            if total > best[0]:
                best = (total, start, game + 1, tilt)
    return best


def compute_score_log_probability(probabilities: FloatArray, max_dropped: int, tilt_index: int) -> float:
    """Return the log probability of dropping at most `max_dropped` half points in independent games.

    `probabilities` is [game, outcome]. They are tilted by `tilt_index` during the sum to prevent underflow; the result
    is exact for any tilt.
    """
    tilted = probabilities * TILT_FACTORS[:, tilt_index]
    normalisers = tilted.sum(axis=1)
    distribution = np.zeros(max_dropped + 3)
    _convolve_dropped(tilted / normalisers[:, None], distribution)
    with np.errstate(divide="ignore"):
        untilted = np.log(distribution[2:]) + TILTS[tilt_index] * np.arange(max_dropped + 1)
    return min(0.0, float(logsumexp(untilted) + np.log(normalisers).sum()))


@kernel
def _convolve_dropped(probabilities: FloatArray, distribution: FloatArray) -> None:
    """Write to `distribution[d + 2]` the probability of dropping d half points, given `probabilities` [game, outcome].

    `distribution` must be zeros on entry. Its first two elements are padding.
    """
    distribution[2] = 1.0
    for game in range(len(probabilities)):
        win = probabilities[game, 0]
        draw = probabilities[game, 1]
        loss = probabilities[game, 2]
        for index in range(min(len(distribution) - 1, 2 * game + 4), 1, -1):
            probability = distribution[index] * win + distribution[index - 1] * draw + distribution[index - 2] * loss
            distribution[index] = probability if probability > _MIN_PROBABILITY else 0.0
