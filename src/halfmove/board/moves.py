"""Legal move generation, and detection of checkmate and insufficient material."""

from halfmove.board.aliases import Bitboard, MoveArray, Square
from halfmove.board.attacks import (
    compute_bishop_attacks,
    compute_rook_attacks,
    get_king_attacks,
    get_knight_attacks,
    get_pawn_attacks,
)
from halfmove.board.bits import (
    BACK_RANKS,
    FILES,
    LIGHT_SQUARES,
    RANKS,
    clear_lsb,
    get_square_rank,
    lsb,
    mask_square_range,
    msb,
    popcount,
    to_bitboard,
)
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    NO_PIECE,
    PAWN,
    QUEEN,
    ROOK,
    WHITE,
    Position,
    encode_move,
    find_attackers,
    get_castling_destinations,
    get_en_passant_victim,
    get_pawn_step,
    get_piece_at,
    is_in_check,
)
from halfmove.runtime.jit import inline, inner

MAX_MOVES = 512  # 218 is the most in a real game; a set-up position may have up to 16 pieces a side


@inline
def compute_piece_attacks(piece: int, colour: int, square: Square, occupied: Bitboard) -> Bitboard:
    """Return the squares that a `piece` of `colour` attacks from `square`, with blockers on `occupied`."""
    if piece == PAWN:
        return get_pawn_attacks(colour, square)
    if piece == KNIGHT:
        return get_knight_attacks(square)
    if piece == KING:
        return get_king_attacks(square)
    orthogonal_attacks = 0 if piece == BISHOP else compute_rook_attacks(square, occupied)
    return orthogonal_attacks | (0 if piece == ROOK else compute_bishop_attacks(square, occupied))


@inline
def compute_pawn_captures(pawns: Bitboard, colour: int) -> tuple[Bitboard, Bitboard]:
    """Return the squares that the `pawns` of `colour` attack toward the a-file, and those toward the h-file."""
    if colour == WHITE:
        return (pawns & ~FILES[0]) << 7, (pawns & ~FILES[7]) << 9
    pawns &= ~RANKS[7]  # the shift is signed
    return (pawns & ~FILES[0]) >> 9, (pawns & ~FILES[7]) >> 7


@inner
def compute_pseudo_legal_targets(position: Position, origin: Square) -> Bitboard:
    """Return the destinations of the piece on `origin` in `position`, ignoring castling and king safety."""
    piece = get_piece_at(position, origin)
    occupied = position.mover_pieces | position.opponent_pieces
    attacks = compute_piece_attacks(piece, position.turn, origin, occupied)
    if piece != PAWN:
        return attacks & ~position.mover_pieces
    step = get_pawn_step(position.turn)
    pushes = to_bitboard(origin + step) & ~occupied
    if pushes and get_square_rank(origin) == 1 + 5 * position.turn:
        pushes |= to_bitboard(origin + 2 * step) & ~occupied
    return pushes | (attacks & (position.opponent_pieces | position.en_passant))


@inline
def is_king_safe_after(position: Position, origin: Square, target: Square) -> bool:
    """Return whether moving from `origin` to `target` in `position` leaves the mover's king out of check."""
    captured_mask = to_bitboard(target) | get_en_passant_victim(position, origin, target)
    occupied = (
        (position.mover_pieces | position.opponent_pieces) & ~to_bitboard(origin) & ~captured_mask
    ) | to_bitboard(target)
    king = target if to_bitboard(origin) & position.kings else lsb(position.kings & position.mover_pieces)
    return find_attackers(position, king, position.opponent_pieces & ~captured_mask, 1 - position.turn, occupied) == 0


@inner
def can_castle(position: Position, rook: Square) -> bool:
    """Return whether the side to move in `position` may castle with the rook on the square `rook`."""
    if not to_bitboard(rook) & position.castling & position.mover_pieces:
        return False
    king = lsb(position.kings & position.mover_pieces)
    king_target, rook_target = get_castling_destinations(king, rook)
    other_pieces = (position.mover_pieces | position.opponent_pieces) & ~to_bitboard(king) & ~to_bitboard(rook)
    path = mask_square_range(king, king_target)
    if other_pieces & (path | mask_square_range(rook, rook_target)):
        return False
    while path:
        square = lsb(path)
        path = clear_lsb(path)
        occupied = other_pieces | to_bitboard(rook_target if square == king_target else rook)
        if find_attackers(position, square, position.opponent_pieces, 1 - position.turn, occupied):
            return False
    return not is_in_check(position)


@inline
def get_castling_rooks(position: Position) -> Bitboard:
    """Return the rooks of the side to move in `position` that still have castling rights."""
    return position.castling & RANKS[7 * position.turn]


@inner
def generate_legal_moves(position: Position, moves: MoveArray) -> int:
    """Write the legal moves of `position` to `moves`, of length MAX_MOVES, and return their number."""
    move_count = 0
    pieces = position.mover_pieces
    while pieces:
        origin = lsb(pieces)
        pieces = clear_lsb(pieces)
        target_mask = compute_pseudo_legal_targets(position, origin)
        while target_mask:
            target = lsb(target_mask)
            target_mask = clear_lsb(target_mask)
            if not is_king_safe_after(position, origin, target):
                continue
            is_promotion = to_bitboard(origin) & position.pawns != 0 and to_bitboard(target) & BACK_RANKS != 0
            for promotion in range(KNIGHT if is_promotion else NO_PIECE, (QUEEN if is_promotion else NO_PIECE) + 1):
                moves[move_count] = encode_move(origin, target, promotion)
                move_count += 1
    rooks = get_castling_rooks(position)
    while rooks:
        rook = lsb(rooks)
        rooks = clear_lsb(rooks)
        if can_castle(position, rook):
            moves[move_count] = encode_move(lsb(position.kings & position.mover_pieces), rook, NO_PIECE)
            move_count += 1
    return move_count


@inner
def has_legal_move(position: Position) -> bool:
    """Return whether the side to move in `position` has a legal move."""
    pieces = position.mover_pieces
    while pieces:
        origin = lsb(pieces)
        pieces = clear_lsb(pieces)
        target_mask = compute_pseudo_legal_targets(position, origin)
        while target_mask:
            if is_king_safe_after(position, origin, lsb(target_mask)):
                return True
            target_mask = clear_lsb(target_mask)
    rooks = get_castling_rooks(position)
    return rooks != 0 and (can_castle(position, lsb(rooks)) or can_castle(position, msb(rooks)))


@inner
def is_checkmate(position: Position) -> bool:
    """Return whether the side to move in `position` is checkmated."""
    return is_in_check(position) and not has_legal_move(position)


@inner
def is_insufficient_material(position: Position) -> bool:
    """Return whether `position` has only kings plus one knight, or plus bishops on one square colour."""
    if position.pawns | position.rooks | position.queens:
        return False
    if position.knights:
        return popcount(position.knights | position.bishops) == 1
    return position.bishops & LIGHT_SQUARES == 0 or position.bishops & ~LIGHT_SQUARES == 0
