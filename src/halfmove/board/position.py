"""The position type, the 16-bit move code, and move application."""

from typing import NamedTuple

from halfmove.board.aliases import Bitboard, MoveCode, PositionArray, Square
from halfmove.board.attacks import find_sliding_attackers, get_king_attacks, get_knight_attacks, get_pawn_attacks
from halfmove.board.bits import RANKS, build_bitboard, get_square_rank, lsb, mix_hash, to_bitboard
from halfmove.runtime.jit import inline, inner

WHITE = 0
BLACK = 1
NO_PIECE, PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(7)
PIECE_NAMES = ("pawn", "knight", "bishop", "rook", "queen", "king")
NULL_MOVE = 0


class Position(NamedTuple):
    """An immutable position. Kernels keep it in registers, so a move needs no copy and no undo."""

    pawns: Bitboard
    knights: Bitboard
    bishops: Bitboard
    rooks: Bitboard
    queens: Bitboard
    kings: Bitboard
    mover_pieces: Bitboard  # the pieces of the side to move
    opponent_pieces: Bitboard
    castling: Bitboard  # the rooks that may still castle
    en_passant: Bitboard  # the square that a pawn has just skipped, if a pawn attacks it
    turn: int
    quiet_plies: int  # since the last capture or pawn move
    move_number: int


POSITION_FIELD_COUNT = len(Position._fields)
MOVER_PIECES_FIELD = Position._fields.index("mover_pieces")
OPPONENT_PIECES_FIELD = Position._fields.index("opponent_pieces")
TURN_FIELD = Position._fields.index("turn")
MOVE_NUMBER_FIELD = Position._fields.index("move_number")
START_POSITION = Position(
    pawns=build_bitboard([*range(8, 16), *range(48, 56)]),
    knights=build_bitboard([1, 6, 57, 62]),
    bishops=build_bitboard([2, 5, 58, 61]),
    rooks=build_bitboard([0, 7, 56, 63]),
    queens=build_bitboard([3, 59]),
    kings=build_bitboard([4, 60]),
    mover_pieces=build_bitboard(range(16)),
    opponent_pieces=build_bitboard(range(48, 64)),
    castling=build_bitboard([0, 7, 56, 63]),
    en_passant=0,
    turn=WHITE,
    quiet_plies=0,
    move_number=1,
)


@inline
def read_position(row: PositionArray) -> Position:
    """Return the position stored in the first POSITION_FIELD_COUNT elements of `row`."""
    return Position(
        row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9], row[10], row[11], row[12]
    )


@inline
def write_position(row: PositionArray, position: Position) -> None:
    """Store `position` in the first POSITION_FIELD_COUNT elements of `row`."""
    row[0], row[1], row[2], row[3], row[4], row[5], row[6] = position[:7]
    row[7], row[8], row[9], row[10], row[11], row[12] = position[7:]


@inline
def encode_move(origin: Square, target: Square, promotion: int) -> MoveCode:
    """Return the move code with `origin` in bits 0-5, `target` in 6-11 and the `promotion` piece in 12-14.

    For castling, `target` is the square of the king's own rook.
    """
    return origin | (target << 6) | (promotion << 12)


@inline
def get_move_origin(move: MoveCode) -> Square:
    """Return the origin square of `move`."""
    return move & 63


@inline
def get_move_target(move: MoveCode) -> Square:
    """Return the target square of `move`, which for castling is the rook's square."""
    return (move >> 6) & 63


@inline
def get_promotion_piece(move: MoveCode) -> int:
    """Return the piece type that `move` promotes to, or NO_PIECE."""
    return (move >> 12) & 7


@inline
def get_piece_at(position: Position, square: Square) -> int:
    """Return the type of the piece on `square` in `position`, or NO_PIECE."""
    square_mask = to_bitboard(square)
    return (
        PAWN * (position.pawns & square_mask != 0)
        + KNIGHT * (position.knights & square_mask != 0)
        + BISHOP * (position.bishops & square_mask != 0)
        + ROOK * (position.rooks & square_mask != 0)
        + QUEEN * (position.queens & square_mask != 0)
        + KING * (position.kings & square_mask != 0)
    )


@inline
def is_castling(position: Position, move: MoveCode) -> bool:
    """Return whether `move` is castling in `position`."""
    return move != NULL_MOVE and to_bitboard(get_move_target(move)) & position.mover_pieces != 0


@inline
def get_moved_piece(position: Position, move: MoveCode) -> int:
    """Return the piece type that `move` moves in `position`, or NO_PIECE for the null move."""
    return NO_PIECE if move == NULL_MOVE else get_piece_at(position, get_move_origin(move))


@inline
def get_captured_piece(position: Position, move: MoveCode) -> int:
    """Return the piece type that `move` captures in `position`, or NO_PIECE."""
    if move == NULL_MOVE or is_castling(position, move):
        return NO_PIECE
    if get_en_passant_victim(position, get_move_origin(move), get_move_target(move)):
        return PAWN
    return get_piece_at(position, get_move_target(move))


@inline
def get_pawn_step(colour: int) -> int:
    """Return the change in square index when a pawn of `colour` advances one rank: 8 or -8."""
    return 8 - 16 * colour


@inline
def get_en_passant_victim(position: Position, origin: Square, target: Square) -> Bitboard:
    """Return the pawn that a move from `origin` to `target` in `position` captures en passant, as a bitboard, or 0."""
    if to_bitboard(target) & position.en_passant and to_bitboard(origin) & position.pawns:
        return to_bitboard(target - get_pawn_step(position.turn))
    return 0


@inline
def get_castling_destinations(king: Square, rook: Square) -> tuple[Square, Square]:
    """Return the squares that the pieces on `king` and `rook` occupy after castling, also in Chess960."""
    corner = 8 * get_square_rank(king)
    return (corner + 6, corner + 5) if rook > king else (corner + 2, corner + 3)


@inline
def find_attackers(position: Position, square: Square, pieces: Bitboard, colour: int, occupied: Bitboard) -> Bitboard:
    """Return those `pieces` in `position`, all of `colour`, that attack `square`, with blockers on `occupied`."""
    orthogonal_sliders = position.rooks | position.queens
    diagonal_sliders = position.bishops | position.queens
    non_sliding_attackers = (
        (get_pawn_attacks(1 - colour, square) & position.pawns)
        | (get_knight_attacks(square) & position.knights)
        | (get_king_attacks(square) & position.kings)
    )
    return (non_sliding_attackers & pieces) | find_sliding_attackers(
        square, occupied, orthogonal_sliders & pieces, diagonal_sliders & pieces
    )


@inner
def is_in_check(position: Position) -> bool:
    """Return whether the side to move in `position` is in check."""
    king = lsb(position.kings & position.mover_pieces)
    return (
        find_attackers(
            position,
            king,
            position.opponent_pieces,
            1 - position.turn,
            position.mover_pieces | position.opponent_pieces,
        )
        != 0
    )


@inline
def play_ordinary_move(position: Position, origin: Square, target: Square) -> Position:
    """Return `position` after a move from `origin` to `target` that is not castling, promotion or en passant.

    It does not branch on the type of the moving piece.
    """
    target_mask = to_bitboard(target)
    unchanged_mask = ~(to_bitboard(origin) | to_bitboard(target))
    midpoint_square = (origin + target) >> 1
    # all ones, or 0
    pawn_mask = -(position.pawns >> origin & 1)
    king_mask = -(position.kings >> origin & 1)
    en_passant_attackers = (
        get_pawn_attacks(position.turn, midpoint_square) & position.pawns & position.opponent_pieces & pawn_mask
    )
    return Position(
        position.pawns & unchanged_mask | target_mask & pawn_mask,
        position.knights & unchanged_mask | (position.knights >> origin & 1) << target,
        position.bishops & unchanged_mask | (position.bishops >> origin & 1) << target,
        position.rooks & unchanged_mask | (position.rooks >> origin & 1) << target,
        position.queens & unchanged_mask | (position.queens >> origin & 1) << target,
        position.kings & unchanged_mask | target_mask & king_mask,
        position.opponent_pieces & unchanged_mask,
        position.mover_pieces & unchanged_mask | target_mask,
        position.castling & unchanged_mask & ~(RANKS[7 * (position.turn & 1)] & king_mask),
        to_bitboard(midpoint_square) * ((en_passant_attackers != 0) & (origin ^ target == 16)),
        1 - position.turn,
        (position.quiet_plies + 1) * (pawn_mask | target_mask & position.opponent_pieces == 0),
        position.move_number + position.turn,
    )


@inline
def play_move(position: Position, move: MoveCode) -> Position:
    """Return `position` after `move`, which is a legal move or the null move."""
    origin = get_move_origin(move)
    target = get_move_target(move)
    en_passant_mask = position.en_passant & -(position.pawns >> origin & 1)
    if (to_bitboard(target) & (position.mover_pieces | en_passant_mask) | get_promotion_piece(move) == 0) & (
        move != NULL_MOVE
    ):
        return play_ordinary_move(position, origin, target)
    return _play_special_move(position, move)


@inline
def _play_special_move(position: Position, move: MoveCode) -> Position:
    """Return `position` after `move`, which is castling, a promotion, an en passant capture or the null move."""
    origin = get_move_origin(move)
    target = get_move_target(move)
    promotion = get_promotion_piece(move)
    vacated_mask = to_bitboard(origin) | to_bitboard(target)
    target_mask = 0
    king_mask = 0
    rook_mask = 0
    castling = position.castling
    if move == NULL_MOVE:
        vacated_mask = 0
    elif is_castling(position, move):
        king_target, rook_target = get_castling_destinations(origin, target)
        king_mask = to_bitboard(king_target)
        rook_mask = to_bitboard(rook_target)
        castling = castling & ~RANKS[7 * position.turn]
    else:
        vacated_mask = vacated_mask | get_en_passant_victim(position, origin, target)
        target_mask = to_bitboard(target)
    unchanged_mask = ~vacated_mask
    return Position(
        position.pawns & unchanged_mask | target_mask * (promotion == NO_PIECE),
        position.knights & unchanged_mask | target_mask * (promotion == KNIGHT),
        position.bishops & unchanged_mask | target_mask * (promotion == BISHOP),
        position.rooks & unchanged_mask | target_mask * (promotion == ROOK) | rook_mask,
        position.queens & unchanged_mask | target_mask * (promotion == QUEEN),
        position.kings & unchanged_mask | king_mask,
        position.opponent_pieces & unchanged_mask,
        position.mover_pieces & unchanged_mask | target_mask | king_mask | rook_mask,
        castling & unchanged_mask,
        0,
        1 - position.turn,
        0 if target_mask else position.quiet_plies + 1,
        position.move_number + position.turn,
    )


@inner
def compute_position_key(position: Position) -> int:
    """Return a 64-bit hash of `position` that ignores the move counters, so that transpositions are equal."""
    key = 0
    for field in position[:-2]:  # all but the two counters
        key = mix_hash(key, field)
    return key
