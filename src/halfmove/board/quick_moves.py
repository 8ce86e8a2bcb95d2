"""A nearly branch-free fast path that parses and plays simple SAN moves.

The type of the next moving piece is unpredictable, and one branch misprediction costs more than a whole lookup here.
Castling, promotion, en passant and any ambiguity are left to `san.parse_san`, which implements the full rules.
"""

import numpy as np

from halfmove.board.aliases import Bitboard, BitboardArray, MoveCode, Square
from halfmove.board.attacks import (
    DIAGONAL_RAYS,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    ORTHOGONAL_RAYS,
    PAWN_ATTACKS,
    get_pawn_attacks,
    get_squares_between,
)
from halfmove.board.bits import ALL_SQUARES, FILES, RANKS, build_bitboard, clear_lsb, lsb, msb, to_bitboard
from halfmove.board.pieces import PIECE_MASKS
from halfmove.board.position import (
    BISHOP,
    BLACK,
    KING,
    KNIGHT,
    NO_PIECE,
    PAWN,
    QUEEN,
    ROOK,
    WHITE,
    Position,
    encode_move,
    get_move_origin,
    get_move_target,
)
from halfmove.board.text import LOWER_X
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline

NOT_SIMPLE_MOVE = 0
_FILE_LETTERS = b"abcdefgh"
_RANK_DIGITS = b"12345678"
_INVALID_SQUARE = 64


def _build_byte_table(values: dict[int, int], default: int) -> IntArray:
    """Return a table that maps each of the 256 bytes to its entry in `values`, or else to `default`."""
    return np.array([values.get(char, default) for char in range(256)])


def _build_pawn_push_origins(colour: int) -> BitboardArray:
    """Return, for each target square, the squares from which a pawn of `colour` can be pushed to it."""
    step, double_push_rank = (8, 3) if colour == WHITE else (-8, 4)
    origins = ([target - step, *[target - 2 * step] * (target // 8 == double_push_rank)] for target in range(64))
    return np.array([build_bitboard(square for square in squares if 0 <= square < 64) for squares in origins])


def _build_origin_table(colour: int, is_capture: bool) -> BitboardArray:
    """Return the origins [piece, target] of a move by `colour` on an empty board. `is_capture` affects pawns only."""
    pawn_origins = (PAWN_ATTACKS[1 - colour] if is_capture else _build_pawn_push_origins(colour)) * [
        8 <= target < 56 for target in range(64)
    ]
    slider_origins = DIAGONAL_RAYS, ORTHOGONAL_RAYS, DIAGONAL_RAYS | ORTHOGONAL_RAYS
    return np.array([np.zeros(64, np.int64), pawn_origins, KNIGHT_ATTACKS, *slider_origins, KING_ATTACKS])


_PIECE_BY_CHAR = _build_byte_table(
    dict(zip(b"NBRQK", range(KNIGHT, KING + 1), strict=True)) | dict.fromkeys(_FILE_LETTERS, PAWN), 0
)
_FILE_BY_CHAR = _build_byte_table({char: file for file, char in enumerate(_FILE_LETTERS)}, _INVALID_SQUARE)
_RANK_OFFSET_BY_CHAR = _build_byte_table({char: 8 * rank for rank, char in enumerate(_RANK_DIGITS)}, _INVALID_SQUARE)
_DISAMBIGUATION_MASKS = _build_byte_table(
    {0: ALL_SQUARES} | dict(zip(_FILE_LETTERS + _RANK_DIGITS, [*FILES, *RANKS], strict=True)), 0
)
_ORIGIN_MASKS = np.array(
    [[_build_origin_table(colour, captures) for captures in (False, True)] for colour in (WHITE, BLACK)]
)


def allocate_piece_bitboards() -> BitboardArray:
    """Return a scratch array with one bitboard per piece type. A whole Position would not fit in registers."""
    return np.zeros(8, np.int64)


@inline
def write_piece_bitboards(pieces: BitboardArray, position: Position) -> None:
    """Copy the six piece type bitboards of `position` into `pieces`, indexed by piece type."""
    pieces[PAWN], pieces[KNIGHT], pieces[BISHOP], pieces[ROOK], pieces[QUEEN], pieces[KING] = position[:6]


@inline
def try_play_simple_move(
    pieces: BitboardArray, mover_pieces: Bitboard, opponent_pieces: Bitboard, turn: int, packed_san: int, length: int
) -> MoveCode:
    """Play a simple SAN move such as Nbxd7 on `pieces` and return its code, or return NOT_SIMPLE_MOVE.

    Args:
        pieces: The bitboard of each piece type, updated in place on success.
        mover_pieces: The pieces of the side to move.
        opponent_pieces: The pieces of the other side.
        turn: The colour to move.
        packed_san: The characters as a little-endian integer, without a check sign.
        length: The number of characters, at least 2.
    """
    piece = _PIECE_BY_CHAR[packed_san & 0xFF] & 7
    target_chars = packed_san >> 8 * (length - 2)
    square = _FILE_BY_CHAR[target_chars & 0xFF] + _RANK_OFFSET_BY_CHAR[(target_chars >> 8) & 0xFF]
    target = square & 63
    type_masks = PIECE_MASKS[piece]

    # A pawn's disambiguator is its first character, even in e4. For other pieces it is the second, if any.
    disambiguator_length = length - 2 - ((packed_san >> 8 * ((length - 3) & 7)) & 0xFF == LOWER_X) - (piece != PAWN)
    disambiguator = (
        packed_san & type_masks[PAWN] | (packed_san >> 8) & ~type_masks[PAWN] & -disambiguator_length
    ) & 0xFF
    candidates = (
        pieces[piece]
        & mover_pieces
        & _DISAMBIGUATION_MASKS[disambiguator]
        & _ORIGIN_MASKS[turn & 1, (opponent_pieces >> target) & 1, piece, target]
    )
    origin_mask = _filter_unblocked(candidates, target, mover_pieces | opponent_pieces)
    target_mask = to_bitboard(target)
    if (
        square >> 6 | disambiguator_length >> 1 | clear_lsb(origin_mask) | target_mask & (mover_pieces | pieces[KING])
        or not origin_mask
    ):
        return NOT_SIMPLE_MOVE
    king = lsb(pieces[KING] & mover_pieces ^ (origin_mask | target_mask) & type_masks[KING]) & 63
    if _find_checkers(
        pieces,
        king,
        turn,
        opponent_pieces & ~target_mask,
        (mover_pieces | opponent_pieces) & ~origin_mask | target_mask,
    ):
        return NOT_SIMPLE_MOVE
    for piece_type in range(PAWN, KING):
        pieces[piece_type] &= ~target_mask
    pieces[piece] ^= origin_mask | target_mask
    return encode_move(lsb(origin_mask) & 63, target, NO_PIECE)


@inline
def build_position_after_simple_moves(
    initial_position: Position,
    pieces: BitboardArray,
    mover_pieces: Bitboard,
    opponent_pieces: Bitboard,
    turn: int,
    touched_mask: Bitboard,
    last_move: MoveCode,
) -> Position:
    """Return the position after a run of simple moves from `initial_position`, whose counters it keeps.

    `pieces`, `mover_pieces`, `opponent_pieces` and `turn` are the current state. `touched_mask` holds every origin and
    target of the run, and `last_move` determines the en passant square.
    """
    white = initial_position.opponent_pieces if initial_position.turn else initial_position.mover_pieces
    moved_kings = initial_position.kings & touched_mask
    castling = initial_position.castling & ~touched_mask
    castling &= ~(RANKS[0] * (moved_kings & white != 0) | RANKS[7] * (moved_kings & ~white != 0))
    origin = get_move_origin(last_move)
    target = get_move_target(last_move)
    midpoint_square = (origin + target) >> 1
    en_passant_attackers = get_pawn_attacks(1 - turn, midpoint_square) & pieces[PAWN] & mover_pieces
    en_passant = to_bitboard(midpoint_square) * (
        (en_passant_attackers != 0) & (origin ^ target == 16) & (pieces[PAWN] & to_bitboard(target) != 0)
    )
    return Position(
        pieces[PAWN],
        pieces[KNIGHT],
        pieces[BISHOP],
        pieces[ROOK],
        pieces[QUEEN],
        pieces[KING],
        mover_pieces,
        opponent_pieces,
        castling,
        en_passant,
        turn,
        initial_position.quiet_plies,
        initial_position.move_number,
    )


@inline
def _filter_unblocked(pieces: Bitboard, square: Square, occupied: Bitboard) -> Bitboard:
    """Return those `pieces` with no `occupied` square between them and `square`. Up to two need no loop."""
    lowest_square = lsb(pieces)
    highest_square = msb(pieces)
    blocked_mask = (get_squares_between(square, lowest_square) & occupied != 0) * to_bitboard(lowest_square) | (
        get_squares_between(square, highest_square) & occupied != 0
    ) * to_bitboard(highest_square)
    unblocked_mask = pieces & ~blocked_mask
    remaining_mask = clear_lsb(pieces) & ~to_bitboard(highest_square)
    while remaining_mask:
        unblocked_mask &= ~(
            (get_squares_between(square, lsb(remaining_mask)) & occupied != 0) * to_bitboard(lsb(remaining_mask))
        )
        remaining_mask = clear_lsb(remaining_mask)
    return unblocked_mask


@inline
def _find_checkers(
    pieces: BitboardArray, king: Square, turn: int, opponent_pieces: Bitboard, occupied: Bitboard
) -> Bitboard:
    """Return the `opponent_pieces` that attack the king of colour `turn` on the square `king`.

    `pieces` holds the bitboard of each piece type, and `occupied` the blockers.
    """
    orthogonal_sliders = pieces[ROOK] | pieces[QUEEN]
    diagonal_sliders = pieces[BISHOP] | pieces[QUEEN]
    sliders = orthogonal_sliders & ORTHOGONAL_RAYS[king] | diagonal_sliders & DIAGONAL_RAYS[king]
    non_sliding_attackers = pieces[PAWN] & PAWN_ATTACKS[turn & 1, king] | pieces[KNIGHT] & KNIGHT_ATTACKS[king]
    return (non_sliding_attackers | pieces[KING] & KING_ATTACKS[king]) & opponent_pieces | _filter_unblocked(
        sliders & opponent_pieces, king, occupied
    )
