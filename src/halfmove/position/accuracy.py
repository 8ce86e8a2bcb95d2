"""Lichess's accuracy of a move and of a game."""

import math

import numpy as np

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inner, kernel

_ACCURACY_SCALE = 103.1668100711649
_ACCURACY_DECAY = 0.04354415386753951
_ACCURACY_OFFSET = -3.166924740191411 + 1
_PLIES_PER_WINDOW_STEP = 10
_MIN_WINDOW_SIZE = 2
_MAX_WINDOW_SIZE = 8
_MIN_WEIGHT = 0.5
_MAX_WEIGHT = 12.0


def compute_move_accuracy(drops: FloatArray) -> FloatArray:
    """Return an accuracy from 0 to 100 for each of `drops`, the mover's loss of win percentage."""
    return np.where(
        drops <= 0, 100, (_ACCURACY_SCALE * np.exp(-_ACCURACY_DECAY * drops) + _ACCURACY_OFFSET).clip(0, 100)
    )


def compute_volatility_weights(before: FloatArray, after: FloatArray, offsets: IntArray) -> FloatArray:
    """Return each ply's weight in its game's accuracy: the local standard deviation of the win percentage.

    `before` and `after` hold White's win percentage around each ply, or NaN. `offsets` delimit the games.
    """
    weights = np.empty(len(before))
    _fill_weights(before, after, offsets, weights)
    return weights


@kernel
def _fill_weights(before: FloatArray, after: FloatArray, offsets: IntArray, weights: FloatArray) -> None:
    """Write the result of `compute_volatility_weights(before, after, offsets)` into `weights`."""
    for game in range(len(offsets) - 1):
        first_ply = offsets[game]
        end = offsets[game + 1]
        evaluated_count = end - first_ply - (end > first_ply and math.isnan(after[end - 1]))  # a mate has no eval
        window_size = min(max(evaluated_count // _PLIES_PER_WINDOW_STEP, _MIN_WINDOW_SIZE), _MAX_WINDOW_SIZE)
        for ply in range(first_ply, end):
            start = max(first_ply, ply + 2 - window_size)
            standard_deviation = _compute_standard_deviation(
                before[start], after[start : min(start + window_size - 1, end)]
            )
            weights[ply] = min(max(standard_deviation, _MIN_WEIGHT), _MAX_WEIGHT)


@inner
def _compute_standard_deviation(first_value: float, other_values: FloatArray) -> float:
    """Return the population standard deviation of `first_value` and `other_values`, ignoring NaN."""
    known_count = 0
    total = 0.0
    sum_of_squares = 0.0
    for index in range(-1, len(other_values)):
        value = first_value if index < 0 else other_values[index]
        if not math.isnan(value):
            known_count = known_count + 1
            total = total + value
            sum_of_squares = sum_of_squares + value * value
    return math.sqrt(max(sum_of_squares / known_count - (total / known_count) ** 2, 0.0)) if known_count else 0.0
