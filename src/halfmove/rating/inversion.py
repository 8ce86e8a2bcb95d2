"""Glicko-2 inverted: the rating deviation (RD) that one game's rating change implies.

A change is weighted_residual * variance / SCALE, where the variance is the squared post-game RD, before any limit.
"""

import math

from halfmove.rating.glicko import MAX_DEVIATION, MIN_DEVIATION, SCALE, compute_evidence
from halfmove.runtime.jit import inline


@inline
def shrink_variance(variance: float, information: float) -> float:
    """Return the squared RD `variance` after a game with `information`."""
    return variance / (1 + variance * information / SCALE**2)


@inline
def solve_pre_game_deviation(variance: float, information: float) -> float:
    """Return the RD, from 0 to MAX_DEVIATION, that a game with `information` shrinks to the squared RD `variance`."""
    if variance >= shrink_variance(MAX_DEVIATION**2, information):
        return MAX_DEVIATION
    return math.sqrt(max(variance, 0.0) / (1 - variance * information / SCALE**2))


@inline
def infer_deviation(gap: float, opponent_deviation: float, score: float, change: float) -> float:
    """Return the pre-game RD, within Lichess's limits, that gives exactly the rating `change`.

    The player is rated `gap` above an opponent with `opponent_deviation`, and makes `score`. If every RD gives that
    change, the result is the floor.
    """
    information, weighted_residual = compute_evidence(gap, opponent_deviation, score)
    if weighted_residual == 0:
        return MIN_DEVIATION
    return max(solve_pre_game_deviation(change * SCALE / weighted_residual, information), MIN_DEVIATION)
