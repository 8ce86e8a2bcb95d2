"""Piece values, material counts and the squares of each piece type."""

import numpy as np

from halfmove.board.aliases import Bitboard, PositionArray
from halfmove.board.bits import popcount
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    MOVER_PIECES_FIELD,
    OPPONENT_PIECES_FIELD,
    PAWN,
    QUEEN,
    ROOK,
    Position,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline

PIECE_VALUES = np.array([0, 1, 3, 3, 5, 9, 0])  # in pawns, by piece. Saved models depend on them.
# [piece, piece]: all ones on the diagonal, else 0. A table lookup avoids an unpredictable branch.
PIECE_MASKS = -np.eye(KING + 1, dtype=np.int64)


@inline
def get_piece_squares(position: Position, piece: int) -> Bitboard:
    """Return the squares in `position` that hold a piece of type `piece`, of either colour."""
    type_masks = PIECE_MASKS[piece]
    return (
        position.pawns & type_masks[PAWN]
        | position.knights & type_masks[KNIGHT]
        | position.bishops & type_masks[BISHOP]
        | position.rooks & type_masks[ROOK]
        | position.queens & type_masks[QUEEN]
        | position.kings & type_masks[KING]
    )


@inline
def count_material(position: Position, pieces: Bitboard) -> int:
    """Return the total value, in pawns, of the pieces of `position` on the squares of `pieces`."""
    material = 0
    for piece in range(PAWN, KING):
        material += PIECE_VALUES[piece] * popcount(get_piece_squares(position, piece) & pieces)
    return material


def compute_material_leads(positions: PositionArray) -> IntArray:
    """Return the material of the side to move minus its opponent's, in pawns, for each of `positions`."""
    bitboards = positions.view(np.uint64)
    mover_material, opponent_material = (
        np.bitwise_count(bitboards[:, : KING - PAWN] & bitboards[:, side, None]) @ PIECE_VALUES[PAWN:KING]
        for side in (MOVER_PIECES_FIELD, OPPONENT_PIECES_FIELD)
    )
    return mover_material - opponent_material
