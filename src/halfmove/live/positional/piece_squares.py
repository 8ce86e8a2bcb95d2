"""Piece-square tables for the middlegame and the endgame, learnt from results alone (Texel tuning)."""

import math

import numpy as np

from halfmove.board.aliases import PositionArray
from halfmove.board.bits import clear_lsb, get_square_file, get_square_rank, lsb, popcount
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import KING, PAWN, Position, read_position
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inline, inner, kernel

TABLE_SHAPE = (2, KING + 1, 8, 4)  # [phase, piece, rank from its own side, file from the edge]
_MAX_PHASE = 24
_PAWN_LOG_ODDS = 0.35
_EPOCH_COUNT = 4
_LEARNING_RATE = 0.004
_WEIGHT_DECAY = 0.002


def fit_piece_square_table(
    positions: PositionArray, scores: FloatArray, pre_game_log_odds: FloatArray, seed: int
) -> FloatArray:
    """Return a TABLE_SHAPE table of log odds, excluding material, fitted to `positions` by gradient descent.

    `scores` are the mover's results, from 0 to 1, and `pre_game_log_odds` are the mover's offsets. `seed` sets the
    order of the rows.
    """
    table = np.zeros(TABLE_SHAPE)
    material = np.tile(_PAWN_LOG_ODDS * PIECE_VALUES, (2, 1))
    rng = np.random.default_rng(seed)
    for epoch in range(_EPOCH_COUNT):
        _run_sgd_epoch(
            positions,
            scores,
            pre_game_log_odds,
            rng.permutation(len(positions)),
            _LEARNING_RATE / 3**epoch,
            table,
            material,
        )
    return table


def compute_placement_values(positions: PositionArray, table: FloatArray) -> FloatArray:
    """Return the mover's advantage in each of `positions` by `table`, in log odds, excluding material."""
    values = np.empty(len(positions), np.float32)
    _evaluate_positions(positions, table, np.zeros((2, KING + 1)), values)
    return values


@inline
def _compute_phase(position: Position) -> float:
    """Return the phase of `position`, from 1 with all pieces to 0 in a pawn ending."""
    minor_count = popcount(position.knights | position.bishops)
    return min(minor_count + 2 * popcount(position.rooks) + 4 * popcount(position.queens), _MAX_PHASE) / _MAX_PHASE


@inner
def _evaluate_and_update(position: Position, table: FloatArray, material: FloatArray, step: float) -> float:
    """Return the value of `position` for the mover, and update `table` and `material` in place.

    Each weight in use moves by `step` in the direction that raises the value. A `step` of 0 changes nothing.
    """
    value = 0.0
    middlegame_weight = _compute_phase(position)
    for piece in range(PAWN, KING + 1):
        pieces = get_piece_squares(position, piece)
        while pieces:
            square = lsb(pieces)
            pieces = clear_lsb(pieces)
            is_mover_piece = (position.mover_pieces >> square) & 1
            rank = get_square_rank(square) ^ (7 * (position.turn == is_mover_piece))
            file = min(get_square_file(square), 7 - get_square_file(square))
            sign = 2 * is_mover_piece - 1
            for phase, phase_weight in enumerate((middlegame_weight, 1 - middlegame_weight)):
                value += sign * phase_weight * (table[phase, piece, rank, file] + material[phase, piece])
                if step:
                    table[phase, piece, rank, file] += phase_weight * (
                        sign * step - abs(step) * _WEIGHT_DECAY * table[phase, piece, rank, file]
                    )
                    material[phase, piece] += phase_weight * sign * step
    return value


@kernel
def _evaluate_positions(positions: PositionArray, table: FloatArray, material: FloatArray, values: FloatArray) -> None:
    """Write the value of each of `positions` under `table` and `material` to `values`."""
    for index in range(len(positions)):
        values[index] = _evaluate_and_update(read_position(positions[index]), table, material, 0.0)


@kernel
def _run_sgd_epoch(
    positions: PositionArray,
    scores: FloatArray,
    pre_game_log_odds: FloatArray,
    order: IntArray,
    learning_rate: float,
    table: FloatArray,
    material: FloatArray,
) -> None:
    """Update `table` and `material` in place at `learning_rate`, for each of `positions` in `order`.

    The loss is the logistic loss against `scores`, with `pre_game_log_odds` as offsets.
    """
    for index in order:
        position = read_position(positions[index])
        expected = 1 / (1 + math.exp(-pre_game_log_odds[index] - _evaluate_and_update(position, table, material, 0.0)))
        _evaluate_and_update(position, table, material, learning_rate * (scores[index] - expected))
