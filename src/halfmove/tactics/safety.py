"""The safety of one piece: its attackers and defenders, and whether it is undefended, en prise or pinned.

Each function takes a position as its array row, which compiles faster than the thirteen fields of a Position.
"""

import numpy as np

from halfmove.board.aliases import Bitboard, PositionArray, Square
from halfmove.board.attack_maps import compute_attack_maps, find_attacked_by_lower_value
from halfmove.board.attacks import find_sliding_attackers, get_squares_between
from halfmove.board.bits import clear_lsb, lsb, to_bitboard
from halfmove.board.moves import compute_piece_attacks
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import (
    BISHOP,
    KING,
    MOVER_PIECES_FIELD,
    OPPONENT_PIECES_FIELD,
    QUEEN,
    TURN_FIELD,
    find_attackers,
    get_piece_at,
    read_position,
)
from halfmove.runtime.jit import inline, inner

# PIECE_VALUES with a king that is more valuable than any other piece
TARGET_VALUES = np.where(np.arange(KING + 1) == KING, 100, PIECE_VALUES)


@inline
def is_slider(piece: int) -> bool:
    """Return whether `piece` is a bishop, rook or queen."""
    return BISHOP <= piece <= QUEEN


@inline
def has_square(squares: Bitboard, square: Square) -> bool:
    """Return whether `squares` contains `square`. No bitboard contains the null move's square, -1."""
    return (square >= 0) & (squares & to_bitboard(square) != 0)


@inner
def get_piece(row: PositionArray, square: Square) -> int:
    """Return the type of the piece on `square` in the position `row`, or NO_PIECE."""
    return get_piece_at(read_position(row), square)


@inline
def get_colour(row: PositionArray, square: Square) -> int:
    """Return the colour of the piece on `square` in the position `row`."""
    return row[TURN_FIELD] ^ (row[OPPONENT_PIECES_FIELD] >> square & 1)


@inline
def get_side_pieces(row: PositionArray, colour: int) -> Bitboard:
    """Return the squares of the pieces of `colour` in the position `row`."""
    return row[MOVER_PIECES_FIELD if colour == row[TURN_FIELD] else OPPONENT_PIECES_FIELD]


@inner
def compute_attacks(row: PositionArray, square: Square) -> Bitboard:
    """Return the squares that the piece on `square` attacks or defends in the position `row`."""
    occupied = row[MOVER_PIECES_FIELD] | row[OPPONENT_PIECES_FIELD]
    return compute_piece_attacks(get_piece(row, square), get_colour(row, square), square, occupied)


@inner
def is_undefended(row: PositionArray, square: Square) -> bool:
    """Return whether the piece on `square` in the position `row` has no defender, even behind an enemy slider."""
    position = read_position(row)
    colour = get_colour(row, square)
    pieces = get_side_pieces(row, colour)
    occupied = position.mover_pieces | position.opponent_pieces
    attacking_sliders = find_sliding_attackers(
        square, occupied, (position.rooks | position.queens) & ~pieces, (position.bishops | position.queens) & ~pieces
    )
    return find_attackers(position, square, pieces, colour, occupied & ~attacking_sliders) == 0


@inner
def find_side_attackers(row: PositionArray, square: Square, colour: int) -> Bitboard:
    """Return the pieces of `colour` that attack or defend `square` in the position `row`."""
    occupied = row[MOVER_PIECES_FIELD] | row[OPPONENT_PIECES_FIELD]
    return find_attackers(read_position(row), square, get_side_pieces(row, colour), colour, occupied)


@inner
def is_en_prise(row: PositionArray, square: Square) -> bool:
    """Return whether the piece on `square` in `row` is attacked, and is undefended or has a less valuable attacker."""
    position = read_position(row)
    enemy_colour = 1 - get_colour(row, square)
    attack_maps = compute_attack_maps(position, get_side_pieces(row, enemy_colour), enemy_colour)
    return has_square(attack_maps.all_pieces, square) and (
        has_square(find_attacked_by_lower_value(position, attack_maps), square) or is_undefended(row, square)
    )


@inner
def find_pinner(row: PositionArray, square: Square) -> Square:
    """Return the square of the slider that pins the piece on `square` to its king in the position `row`, or -1."""
    position = read_position(row)
    pieces = get_side_pieces(row, get_colour(row, square))
    occupied = position.mover_pieces | position.opponent_pieces
    king = lsb(position.kings & pieces)
    sliders = find_sliding_attackers(
        king,
        occupied & ~to_bitboard(square),
        (position.rooks | position.queens) & ~pieces,
        (position.bishops | position.queens) & ~pieces,
    )
    while sliders:
        if has_square(get_squares_between(king, lsb(sliders)), square):
            return lsb(sliders)
        sliders = clear_lsb(sliders)
    return -1
