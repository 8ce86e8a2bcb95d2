"""Parsing and formatting of standard algebraic notation. The parser also accepts long algebraic and UCI moves."""

from halfmove.board.aliases import Bitboard, MoveCode, Square
from halfmove.board.attacks import find_sliding_attackers, get_king_attacks, get_knight_attacks, get_pawn_attacks
from halfmove.board.bits import (
    ALL_SQUARES,
    BACK_RANKS,
    FILES,
    RANKS,
    clear_lsb,
    get_square_file,
    get_square_rank,
    lsb,
    msb,
    to_bitboard,
)
from halfmove.board.moves import can_castle, get_castling_rooks, has_legal_move, is_king_safe_after
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    NO_PIECE,
    NULL_MOVE,
    PAWN,
    QUEEN,
    ROOK,
    Position,
    encode_move,
    get_captured_piece,
    get_move_origin,
    get_move_target,
    get_pawn_step,
    get_piece_at,
    get_promotion_piece,
    is_castling,
    is_in_check,
    play_move,
)
from halfmove.board.text import (
    COLON,
    DIGIT_1,
    EQUALS,
    HASH,
    LOWER_A,
    LOWER_CASE_BIT,
    LOWER_X,
    MINUS,
    PIECE_LETTERS,
    PIECE_OF_LETTER,
    PLUS,
    SLASH,
    is_file,
    is_letter,
    is_rank,
    pack_word,
    write_byte,
    write_word,
)
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inline, inner

NOT_A_MOVE = -1
ILLEGAL = -2
AMBIGUOUS = -3
MAX_SAN_BYTES = 7  # as in Qa1xb2+ and exd8=Q#

_SHORT_CASTLING = tuple(map(pack_word, ["O-O", "0-0", "o-o", "OO"]))
_LONG_CASTLING = tuple(map(pack_word, ["O-O-O", "0-0-0", "o-o-o", "OOO"]))
_NULL_MOVES = tuple(map(pack_word, ["--", "Z0"]))


@inline
def parse_san(position: Position, packed_san: int) -> int:
    """Return the move that `packed_san` denotes in `position`, or NOT_A_MOVE, ILLEGAL or AMBIGUOUS.

    `packed_san` is the text as a big-endian integer (see `pack_word`), without a check sign.
    """
    remaining_chars = packed_san
    promotion = NO_PIECE
    if is_letter(remaining_chars & 0xFF):
        promotion = PIECE_OF_LETTER[remaining_chars & 0xFF & ~LOWER_CASE_BIT]
        remaining_chars = remaining_chars >> 8
        if remaining_chars & 0xFF == EQUALS or remaining_chars & 0xFF == SLASH:
            remaining_chars >>= 8
        if not KNIGHT <= promotion <= QUEEN:
            return _parse_castling_or_null_move(position, packed_san)
    if not (is_rank(remaining_chars & 0xFF) & is_file((remaining_chars >> 8) & 0xFF)):
        return _parse_castling_or_null_move(position, packed_san)
    target = 8 * ((remaining_chars & 0xFF) - DIGIT_1) + ((remaining_chars >> 8) & 0xFF) - LOWER_A
    remaining_chars = remaining_chars >> 16

    if (remaining_chars & 0xFF == LOWER_X) | (remaining_chars & 0xFF == MINUS) | (remaining_chars & 0xFF == COLON):
        remaining_chars >>= 8
    origins = ALL_SQUARES
    has_rank = is_rank(remaining_chars & 0xFF)
    has_file = False
    if has_rank:
        origins = RANKS[(remaining_chars - DIGIT_1) & 7]
        remaining_chars = remaining_chars >> 8
    if is_file(remaining_chars & 0xFF):
        origins = origins & FILES[(remaining_chars - LOWER_A) & 7]
        remaining_chars = remaining_chars >> 8
        has_file = True

    if remaining_chars:
        piece = PIECE_OF_LETTER[remaining_chars & 0xFF] if remaining_chars >> 8 == 0 else NO_PIECE
        if piece == NO_PIECE:
            return NOT_A_MOVE
    else:
        piece = get_piece_at(position, lsb(origins)) if has_rank and has_file else PAWN
    if piece == KING and has_rank and has_file and origins & position.kings & position.mover_pieces:
        step = target - lsb(origins)
        if abs(step) == 2 or to_bitboard(target) & get_castling_rooks(position):
            return _find_castling_move(position, step > 0)
    if piece == PAWN and not has_file:
        origins &= FILES[get_square_file(target)]
    if (promotion != NO_PIECE) != (piece == PAWN and to_bitboard(target) & BACK_RANKS != 0):
        return ILLEGAL
    legal_origin_mask = find_legal_origins(position, piece, target, origins)
    if legal_origin_mask == 0:
        return ILLEGAL
    return AMBIGUOUS if clear_lsb(legal_origin_mask) else encode_move(lsb(legal_origin_mask), target, promotion)


@inner
def _parse_castling_or_null_move(position: Position, packed_san: int) -> int:
    """Return the castling or null move that `packed_san` denotes in `position`, or ILLEGAL or NOT_A_MOVE."""
    if packed_san in _SHORT_CASTLING or packed_san in _LONG_CASTLING:
        return _find_castling_move(position, packed_san in _SHORT_CASTLING)
    if packed_san in _NULL_MOVES:
        return NULL_MOVE
    return NOT_A_MOVE


@inner
def _find_castling_move(position: Position, is_kingside: bool) -> int:
    """Return the castling move in `position`, kingside if `is_kingside` and otherwise queenside, or ILLEGAL."""
    rooks = get_castling_rooks(position)
    king = lsb(position.kings & position.mover_pieces)
    rook = msb(rooks) if is_kingside else lsb(rooks)
    if rooks and (rook > king) == is_kingside and can_castle(position, rook):
        return encode_move(king, rook, NO_PIECE)
    return ILLEGAL


@inline
def find_legal_origins(position: Position, piece: int, target: Square, origin_mask: Bitboard) -> Bitboard:
    """Return the squares in `origin_mask` from which a `piece` can legally move to `target` in `position`."""
    occupied = position.mover_pieces | position.opponent_pieces
    # A king can only be en prise after a null move, and is never taken.
    if to_bitboard(target) & (position.mover_pieces | position.kings):
        return 0
    if piece == PAWN:
        candidates = position.pawns & _find_pawn_origins(position, target)
    elif piece == KNIGHT:
        candidates = position.knights & get_knight_attacks(target)
    elif piece == KING:
        candidates = position.kings & get_king_attacks(target)
    else:
        queens = position.queens * (piece == QUEEN)
        orthogonal_sliders = queens | position.rooks * (piece == ROOK)
        diagonal_sliders = queens | position.bishops * (piece == BISHOP)
        candidates = find_sliding_attackers(target, occupied, orthogonal_sliders, diagonal_sliders)
    candidates &= position.mover_pieces & origin_mask
    legal_mask = 0
    while candidates:
        origin = lsb(candidates)
        candidates = clear_lsb(candidates)
        if is_king_safe_after(position, origin, target):
            legal_mask |= to_bitboard(origin)
    return legal_mask


@inline
def _find_pawn_origins(position: Position, target: Square) -> Bitboard:
    """Return the squares from which a pawn of the side to move could reach `target` in `position`."""
    if to_bitboard(target) & (position.opponent_pieces | position.en_passant):
        return get_pawn_attacks(1 - position.turn, target)
    step = get_pawn_step(position.turn)
    if get_square_rank(target) == 3 + position.turn and not to_bitboard(target - step) & (
        position.mover_pieces | position.opponent_pieces
    ):
        return to_bitboard(target - 2 * step)
    return to_bitboard(target - step)  # off the board, this wraps to a back rank, where no pawn stands


@inline
def write_square(out: ByteArray, offset: int, square: Square) -> int:
    """Write the name of `square` to `out` at `offset`, and return the end offset."""
    return write_byte(
        out, write_byte(out, offset, LOWER_A + get_square_file(square)), DIGIT_1 + get_square_rank(square)
    )


@inner
def write_san(out: ByteArray, offset: int, position: Position, move: MoveCode) -> int:
    """Write the canonical SAN of `move` in `position`, with + or #, to `out` at `offset`; return the end offset."""
    if move == NULL_MOVE:
        return write_word(out, offset, _NULL_MOVES[0])
    origin = get_move_origin(move)
    target = get_move_target(move)
    if is_castling(position, move):
        offset = write_word(out, offset, _SHORT_CASTLING[0] if target > origin else _LONG_CASTLING[0])
    else:
        piece = get_piece_at(position, origin)
        is_capture = get_captured_piece(position, move) != NO_PIECE
        if piece != PAWN:
            offset = write_byte(out, offset, PIECE_LETTERS[piece])
            other_origins = find_legal_origins(position, piece, target, ~to_bitboard(origin))
            shares_file = other_origins & FILES[get_square_file(origin)]
            shares_rank = other_origins & RANKS[get_square_rank(origin)]
            if shares_rank or (other_origins and not shares_file):
                offset = write_byte(out, offset, LOWER_A + get_square_file(origin))
            if shares_file:
                offset = write_byte(out, offset, DIGIT_1 + get_square_rank(origin))
        elif is_capture:
            offset = write_byte(out, offset, LOWER_A + get_square_file(origin))
        offset = write_square(out, write_byte(out, offset, LOWER_X) if is_capture else offset, target)
        if get_promotion_piece(move):
            offset = write_byte(out, write_byte(out, offset, EQUALS), PIECE_LETTERS[get_promotion_piece(move)])
    next_position = play_move(position, move)
    if is_in_check(next_position):
        offset = write_byte(out, offset, PLUS if has_legal_move(next_position) else HASH)
    return offset
