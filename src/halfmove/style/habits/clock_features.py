"""Feature vectors of clock use for the networks: one for each game, and one for each move.

The tallies model each habit independently, whereas these features capture their correlations.
"""

import numpy as np

from halfmove.position.sides import CASTLING, RECAPTURE, SideArrays, SideMoveArrays
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.stats.shrinkage import compute_shrunk_mean
from halfmove.style.habits.choices import (
    COARSE_BINS_SECONDS,
    FINE_BINS_SECONDS,
    classify_phase,
    compute_move_distance,
    has_ample_time,
)

_FIRST_MOVES = 8
_CHECKPOINTS = (10, 15, 20, 25, 30, 40)
_NUMBER_STEPS = (0, 1, 2, 4, 7, 11, 16, 24, 35)
_CLOCK_STEPS = (3, 6, 10, 20, 40, 80, 120, 160, 175)


def compute_game_features(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return clock features of shape [side, feature] for `sides` and their `moves`, NaN for a side without clocks."""
    side_count = len(sides.colour)
    timed = ~np.isnan(moves.spent_seconds)
    moves = SideMoveArrays._make(column[timed] for column in moves)
    log_spent = np.log(moves.spent_seconds + 0.2)
    stage = classify_phase(moves)
    unhurried_mask = has_ample_time(moves)

    def compute_means(values: Array, mask: BoolArray) -> Array:
        side = moves.side[mask]
        return compute_shrunk_mean(
            np.bincount(side, values[mask], side_count), np.bincount(side, minlength=side_count), 1
        )

    def compute_histogram(mask: BoolArray, bins: FloatArray) -> Array:
        cells = moves.side[mask] * (len(bins) + 1) + np.digitize(moves.spent_seconds[mask], bins)
        counts = np.bincount(cells, minlength=side_count * (len(bins) + 1)).reshape(side_count, -1)
        return np.sqrt(compute_shrunk_mean(counts, counts.sum(axis=1, keepdims=True), 2))

    def compute_min_seconds(mask: BoolArray) -> Array:
        min_seconds = np.full(side_count, 2.0)
        np.minimum.at(min_seconds, moves.side[mask], moves.spent_seconds[mask])
        return min_seconds

    masks = [unhurried_mask & (stage == phase_index) & (moves.kind < RECAPTURE) for phase_index in range(4)]
    masks += [
        unhurried_mask & (moves.kind == RECAPTURE),
        unhurried_mask & (moves.kind > RECAPTURE),
        moves.clock_seconds < 10,
        (moves.clock_seconds >= 10) & (moves.clock_seconds < 20),
    ]
    base = np.maximum(np.nan_to_num(sides.base_seconds, nan=180), 1)
    columns = [
        compute_histogram(unhurried_mask, FINE_BINS_SECONDS),
        compute_histogram(moves.clock_seconds < 20, FINE_BINS_SECONDS[:18]),
        compute_histogram(moves.move_index == 0, FINE_BINS_SECONDS[::3]),
    ]
    columns += [compute_histogram(mask, COARSE_BINS_SECONDS) for mask in masks[:6]]
    columns += [
        compute_means(values, mask) for mask in masks for values in (log_spent, log_spent**2, np.ones(len(stage)))
    ]
    columns += [compute_min_seconds(mask & (moves.spent_seconds > 0.15)) for mask in (*masks[:3], masks[4], masks[6])]
    columns += [compute_means(log_spent, moves.move_index == number) for number in range(_FIRST_MOVES)]
    columns += [
        compute_means(moves.clock_seconds / base[moves.side], moves.move_index == number) for number in _CHECKPOINTS
    ]
    for previous_seconds in (moves.opponent_spent_seconds, moves.previous_spent_seconds):
        log_previous = np.log(np.nan_to_num(previous_seconds, nan=1) + 0.2)
        columns += [
            compute_means(log_spent * log_previous, unhurried_mask),
            compute_means(log_previous, unhurried_mask),
            compute_means(log_spent, unhurried_mask & (log_previous > 1.5)),
        ]
    columns += [
        compute_means(log_spent, unhurried_mask & (moves.clock_seconds > moves.opponent_clock_seconds)),
        compute_means(log_spent, unhurried_mask & (moves.material_balance > 1)),
    ]
    columns += [
        np.log1p(np.nan_to_num(sides.clock_seconds)),
        np.log1p(sides.ply_count),
        sides.colour,
        sides.score,
        sides.berserk,
        np.log(base),
    ]
    features = np.column_stack(columns).astype(np.float32)
    features[np.bincount(moves.side, minlength=side_count) == 0] = np.nan
    return features


def compute_move_features(moves: SideMoveArrays, rows: IntArray) -> FloatArray:
    """Return features of shape [move, feature] for the `rows` of `moves`, which have clocks.

    A numeric value is encoded as one flag for each threshold that it exceeds.
    """
    previous_target = (np.roll(moves.move, 1) >> 6 & 63)[rows]
    moves = SideMoveArrays._make(column[rows] for column in moves)
    thresholded_columns = [
        (moves.spent_seconds, FINE_BINS_SECONDS),
        (moves.previous_spent_seconds, COARSE_BINS_SECONDS),
        (moves.opponent_spent_seconds, COARSE_BINS_SECONDS),
        (compute_move_distance(moves), range(1, 5)),
        (moves.move_index, _NUMBER_STEPS),
        (moves.clock_seconds, _CLOCK_STEPS),
    ]
    flags = [values[:, None] > np.array(thresholds) for values, thresholds in thresholded_columns]
    flags += [moves.kind[:, None] == np.arange(CASTLING + 1), moves.piece[:, None] == np.arange(1, 7)]
    flags += [moves.check, moves.ply % 2 == 1, (moves.move_index > 0) & (moves.move & 63 == previous_target)]
    clock_lead = np.nan_to_num(np.log((moves.clock_seconds + 0.2) / (moves.opponent_clock_seconds + 0.2)))
    numbers = np.column_stack([clock_lead, moves.total_material / 40, np.tanh(moves.material_balance / 4)]).astype(
        np.float32
    )
    return np.column_stack([*flags, numbers])
