"""One record for each move of a batch of lines, so that a rule can look backward and forward without replaying."""

from typing import Any

import numpy as np

from halfmove.board.bits import lsb
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.moves import has_legal_move
from halfmove.board.pieces import count_material
from halfmove.board.position import (
    NULL_MOVE,
    POSITION_FIELD_COUNT,
    find_attackers,
    get_captured_piece,
    get_castling_destinations,
    get_move_origin,
    get_move_target,
    get_moved_piece,
    get_promotion_piece,
    is_castling,
    play_move,
    read_position,
    write_position,
)
from halfmove.runtime.arrays import RecordArray
from halfmove.runtime.jit import kernel

type Ply = Any  # a record of PLY_DTYPE
type Plies = Any  # the records of one line; the solver plays the odd indices

PLY_DTYPE = np.dtype(
    [
        ("before", np.int64, (POSITION_FIELD_COUNT,)),
        ("after", np.int64, (POSITION_FIELD_COUNT,)),
        ("origin", np.int64),  # -1 for the null move
        ("target", np.int64),  # the king's destination for castling, and -1 for the null move
        ("piece", np.int64),
        ("captured", np.int64),
        ("promotion", np.int64),
        ("checkers", np.int64),  # the bitboard of the pieces that give check after the move
        ("balance", np.int64),  # the solver's material gain since the start of the line, in pawns
        ("is_castling", np.bool_),
        ("is_mate", np.bool_),
    ],
    align=True,
)


def replay_lines(lines: Lines) -> RecordArray:
    """Return a record of PLY_DTYPE for each move in `lines`."""
    plies = np.zeros(len(lines.moves), PLY_DTYPE)
    _fill_plies(lines, plies)
    return plies


@kernel
def _fill_plies(lines: Lines, plies: Plies) -> None:
    """Replay `lines` into the zeroed records `plies`."""
    for line_index in range(len(lines.start_index)):
        position = get_start_position(lines, line_index)
        start_balance = count_material(position, position.opponent_pieces) - count_material(
            position, position.mover_pieces
        )
        for index in range(lines.offsets[line_index], lines.offsets[line_index + 1]):
            move = get_move(lines, index)
            ply = plies[index]
            write_position(ply.before, position)
            write_position(ply.after, play_move(position, move))
            ply.origin = get_move_origin(move)
            ply.target = get_move_target(move)
            ply.piece = get_moved_piece(position, move)
            ply.captured = get_captured_piece(position, move)
            ply.promotion = get_promotion_piece(move)
            ply.is_castling = is_castling(position, move)
            if ply.is_castling:
                ply.target = get_castling_destinations(ply.origin, ply.target)[0]
            if move == NULL_MOVE:
                ply.origin = -1
                ply.target = -1

            position = read_position(ply.after)
            king = lsb(position.kings & position.mover_pieces)
            occupied = position.mover_pieces | position.opponent_pieces
            ply.checkers = find_attackers(position, king, position.opponent_pieces, 1 - position.turn, occupied)
            ply.is_mate = ply.checkers != 0 and not has_legal_move(position)
            lead = count_material(position, position.opponent_pieces) - count_material(position, position.mover_pieces)
            is_solver_move = (index - lines.offsets[line_index]) % 2 == 1
            ply.balance = (lead if is_solver_move else -lead) - start_balance
