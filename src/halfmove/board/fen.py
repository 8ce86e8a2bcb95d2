"""Parsing and formatting of Forsyth-Edwards notation, with X-FEN and Shredder-FEN castling rights."""

from halfmove.board.aliases import Bitboard, Square
from halfmove.board.attacks import get_pawn_attacks
from halfmove.board.bits import (
    BACK_RANKS,
    RANKS,
    clear_lsb,
    get_square_file,
    get_square_rank,
    lsb,
    msb,
    popcount,
    to_bitboard,
)
from halfmove.board.position import (
    BISHOP,
    BLACK,
    KING,
    KNIGHT,
    NO_PIECE,
    NULL_MOVE,
    PAWN,
    QUEEN,
    ROOK,
    START_POSITION,
    WHITE,
    Position,
    get_pawn_step,
    get_piece_at,
    is_in_check,
    play_move,
)
from halfmove.board.san import find_legal_origins, write_square
from halfmove.board.text import (
    DIGIT_0,
    DIGIT_1,
    LOWER_A,
    LOWER_B,
    LOWER_CASE_BIT,
    LOWER_K,
    LOWER_Q,
    LOWER_W,
    MINUS,
    PIECE_LETTERS,
    PIECE_OF_LETTER,
    SLASH,
    SPACE,
    is_file,
    is_letter,
    is_rank,
    peek_byte,
    read_number,
    skip_blanks,
    write_byte,
    write_number,
)
from halfmove.runtime.arrays import ByteArray, IntArray
from halfmove.runtime.jit import inline, inner
from halfmove.runtime.simd import store_eight_bytes

START_FEN = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
MAX_FEN_BYTES = 112
_MAX_PIECES_PER_SIDE = 16


@inner
def parse_fen(text: ByteArray) -> tuple[Position, bool]:
    """Parse the FEN bytes `text`, and return the position and whether a game could continue from it.

    Castling and en passant rights that the board rules out are dropped.
    """
    offset = skip_blanks(text, 0)
    file = 0
    rank = 7
    pawns = knights = bishops = rooks = queens = kings = white = black = 0
    while peek_byte(text, offset) > SPACE:
        char = peek_byte(text, offset)
        offset = offset + 1
        piece = PIECE_OF_LETTER[char & ~LOWER_CASE_BIT]
        if char == SLASH and file == 8 and rank > 0:
            file = 0
            rank = rank - 1
        elif is_rank(char):
            file += char - DIGIT_0
        elif piece != NO_PIECE and file < 8:
            square_mask = to_bitboard(8 * rank + file)
            file = file + 1
            pawns |= square_mask * (piece == PAWN)
            knights |= square_mask * (piece == KNIGHT)
            bishops |= square_mask * (piece == BISHOP)
            rooks |= square_mask * (piece == ROOK)
            queens |= square_mask * (piece == QUEEN)
            kings |= square_mask * (piece == KING)
            white, black = (white, black | square_mask) if char & LOWER_CASE_BIT else (white | square_mask, black)
        else:
            return START_POSITION, False
    offset = skip_blanks(text, offset)
    side = peek_byte(text, offset) | LOWER_CASE_BIT if offset < len(text) else LOWER_W
    if file != 8 or rank != 0 or (side != LOWER_W and side != LOWER_B) or pawns & BACK_RANKS:
        return START_POSITION, False
    if (
        popcount(kings & white) != 1
        or popcount(kings & black) != 1
        or max(popcount(white), popcount(black)) > _MAX_PIECES_PER_SIDE
    ):
        return START_POSITION, False

    turn = WHITE if side == LOWER_W else BLACK
    mover_pieces, opponent_pieces = (white, black) if turn == WHITE else (black, white)
    castling = 0
    offset = skip_blanks(text, offset + 1)
    while peek_byte(text, offset) > SPACE:
        char = peek_byte(text, offset)
        offset = offset + 1
        back_rank_pieces = black & RANKS[7] if char & LOWER_CASE_BIT else white & RANKS[0]
        if is_letter(char) and kings & back_rank_pieces:
            castling |= _find_castling_rook(
                char | LOWER_CASE_BIT,
                rooks & back_rank_pieces,
                lsb(kings & back_rank_pieces),
                castling & back_rank_pieces,
            )

    offset = skip_blanks(text, offset)
    en_passant = 0
    if is_file(peek_byte(text, offset)) and peek_byte(text, offset + 1) == DIGIT_1 + 5 - 3 * turn:
        square = 8 * (5 - 3 * turn) + peek_byte(text, offset) - LOWER_A
        is_capturable = (
            to_bitboard(square - get_pawn_step(turn)) & pawns & opponent_pieces
            and get_pawn_attacks(1 - turn, square) & pawns & mover_pieces
        )
        en_passant = to_bitboard(square) & ~(mover_pieces | opponent_pieces) if is_capturable else 0
    while peek_byte(text, offset) > SPACE:
        offset += 1
    halfmove_clock, offset = read_number(text, skip_blanks(text, offset))
    move_number = max(1, read_number(text, skip_blanks(text, offset))[0])
    position = Position(
        pawns,
        knights,
        bishops,
        rooks,
        queens,
        kings,
        mover_pieces,
        opponent_pieces,
        castling,
        en_passant,
        turn,
        halfmove_clock,
        move_number,
    )
    return position, not is_in_check(play_move(position, NULL_MOVE))


@inner
def _find_castling_rook(letter: int, rooks: Bitboard, king: Square, assigned_rooks: Bitboard) -> Bitboard:
    """Return the one of `rooks` that the lower-case castling `letter` names for the king on `king`, as a bitboard.

    It is the outermost rook for k or q, and otherwise the rook on that file. Return 0 if there is none, or if
    `assigned_rooks` already has one on that wing.
    """
    if letter == LOWER_K and msb(rooks) > king:
        rook = msb(rooks)
    elif letter == LOWER_Q and lsb(rooks) < king:
        rook = lsb(rooks)
    elif is_file(letter):
        rook = 8 * get_square_rank(king) + letter - LOWER_A
    else:
        return 0
    is_wing_assigned = msb(assigned_rooks) > king if rook > king else lsb(assigned_rooks) < king
    return 0 if is_wing_assigned else to_bitboard(rook) & rooks


@inline
def update_rank_texts(rank_texts: IntArray, position: Position, changed_mask: Bitboard) -> None:
    """Reformat in `rank_texts` each rank of `position` that intersects `changed_mask`.

    A row of `rank_texts` holds the rank's FEN characters as a little-endian integer, and their number.
    """
    black = position.mover_pieces if position.turn == BLACK else position.opponent_pieces
    while changed_mask:
        rank = get_square_rank(lsb(changed_mask))
        packed_text = 0
        length = 0
        file = 0
        pieces = (position.mover_pieces | position.opponent_pieces) & RANKS[rank]
        while pieces:
            square = lsb(pieces)
            pieces = clear_lsb(pieces)
            empty_count = get_square_file(square) - file
            packed_text = packed_text | (DIGIT_0 + empty_count) * (empty_count > 0) << 8 * length
            length = length + (empty_count > 0)
            letter = PIECE_LETTERS[get_piece_at(position, square)] | LOWER_CASE_BIT * (black >> square & 1)
            packed_text = packed_text | letter << 8 * length
            length = length + 1
            file = get_square_file(square) + 1
        rank_texts[rank, 0] = packed_text | (DIGIT_0 + 8 - file) * (file < 8) << (8 * length & 63)
        rank_texts[rank, 1] = length + (file < 8)
        changed_mask &= ~RANKS[rank]


@inline
def find_changed_squares(position: Position, previous_position: Position) -> Bitboard:
    """Return the squares whose contents differ between `position` and `previous_position`."""
    type_changes = (
        position.pawns ^ previous_position.pawns
        | position.knights ^ previous_position.knights
        | position.bishops ^ previous_position.bishops
    )
    type_changes |= (
        position.rooks ^ previous_position.rooks
        | position.queens ^ previous_position.queens
        | position.kings ^ previous_position.kings
    )
    return type_changes | position.mover_pieces ^ (
        previous_position.mover_pieces if position.turn == previous_position.turn else previous_position.opponent_pieces
    )


@inline
def write_fen(out: ByteArray, offset: int, position: Position, rank_texts: IntArray) -> int:
    """Write the FEN of `position` to `out` at `offset`, and return the end offset.

    `rank_texts` comes from `update_rank_texts`. The en passant square is written only if the capture is legal.
    """
    black = position.mover_pieces if position.turn == BLACK else position.opponent_pieces
    for rank in range(7, -1, -1):
        store_eight_bytes(out, offset, rank_texts[rank, 0])
        offset = write_byte(out, offset + rank_texts[rank, 1], SLASH if rank else SPACE)
    offset = write_byte(out, write_byte(out, offset, LOWER_B if position.turn == BLACK else LOWER_W), SPACE)
    offset = _write_castling_rights(out, offset, position, ~black & RANKS[0], 0)
    offset = _write_castling_rights(out, offset, position, black & RANKS[7], LOWER_CASE_BIT)
    offset = write_byte(out, offset if position.castling else write_byte(out, offset, MINUS), SPACE)
    en_passant_mask = find_legal_en_passant(position)
    offset = write_square(out, offset, lsb(en_passant_mask)) if en_passant_mask else write_byte(out, offset, MINUS)
    offset = write_number(out, write_byte(out, offset, SPACE), position.quiet_plies, 1)
    return write_number(out, write_byte(out, offset, SPACE), position.move_number, 1)


@inline
def find_legal_en_passant(position: Position) -> Bitboard:
    """Return the en passant square of `position` as a bitboard if the capture is legal, and otherwise 0."""
    en_passant_mask = position.en_passant
    return (
        en_passant_mask
        if en_passant_mask and find_legal_origins(position, PAWN, lsb(en_passant_mask), position.mover_pieces)
        else 0
    )


@inline
def _write_castling_rights(
    out: ByteArray, offset: int, position: Position, back_rank_mask: Bitboard, case_bit: int
) -> int:
    """Write the rights of `position` within `back_rank_mask` to `out` at `offset`, and return the end offset.

    `case_bit` is LOWER_CASE_BIT for Black and 0 for White.
    """
    king = lsb(position.kings & back_rank_mask)
    rooks = position.rooks & back_rank_mask
    rights = position.castling & back_rank_mask
    while rights:
        rook = msb(rights)
        rights &= ~to_bitboard(rook)
        outermost = msb(rooks) if rook > king else lsb(rooks)
        letter = (LOWER_K if rook > king else LOWER_Q) if rook == outermost else LOWER_A + get_square_file(rook)
        offset = write_byte(out, offset, (letter & ~LOWER_CASE_BIT) | case_bit)
    return offset
