"""Pseudo-legal move generation with ordering priorities, and static exchange evaluation.

A scored move holds the move code in its low 16 bits and the priority above them, so a larger one is searched first.
"""

from halfmove.board.aliases import Bitboard, MoveArray, MoveCode
from halfmove.board.attacks import compute_bishop_attacks, compute_rook_attacks, get_knight_attacks, get_pawn_attacks
from halfmove.board.bits import ALL_SQUARES, BACK_RANKS, clear_lsb, lsb, to_bitboard
from halfmove.board.moves import can_castle, compute_pseudo_legal_targets, get_castling_rooks
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    NO_PIECE,
    PAWN,
    QUEEN,
    ROOK,
    Position,
    encode_move,
    find_attackers,
    get_move_origin,
    get_move_target,
    get_piece_at,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline, inner

PRIORITY_SHIFT = 16
MOVE_MASK = (1 << PRIORITY_SHIFT) - 1
MAX_HISTORY = 1 << 12  # a quiet move's priority is its history score, which lies within ±MAX_HISTORY
CHECK_PRIORITY = 1 << 14
KILLER_PRIORITY = 1 << 15
CAPTURE_PRIORITY = 1 << 16
HASH_MOVE_PRIORITY = 1 << 17


@inline
def find_checking_squares(position: Position, piece: int) -> Bitboard:
    """Return the squares from which a `piece` of the side to move would give check in `position`."""
    king = lsb(position.kings & position.opponent_pieces)
    occupied = position.mover_pieces | position.opponent_pieces
    if piece <= KNIGHT:
        return get_knight_attacks(king) if piece == KNIGHT else get_pawn_attacks(1 - position.turn, king)
    diagonal_attacks = compute_bishop_attacks(king, occupied) if piece in (BISHOP, QUEEN) else 0
    return diagonal_attacks | (compute_rook_attacks(king, occupied) if piece in (ROOK, QUEEN) else 0)


@inner
def generate_scored_moves(
    position: Position, with_quiet_moves: bool, with_checks: bool, history: IntArray, moves: MoveArray
) -> int:
    """Write scored pseudo-legal moves of `position` to `moves`, and return their number.

    Captures and queen promotions are always written, by most valuable victim and least valuable attacker.
    `with_checks` adds direct checks. `with_quiet_moves` adds all other moves, scored by `history` ([piece, target]).
    Castling moves are fully legal.
    """
    move_count = 0
    for piece in range(PAWN, KING + 1):
        pieces = get_piece_squares(position, piece) & position.mover_pieces
        checking_squares = find_checking_squares(position, piece) if pieces and with_checks else 0
        capture_squares = position.opponent_pieces | (BACK_RANKS | position.en_passant) * (piece == PAWN)
        allowed_squares = ALL_SQUARES if with_quiet_moves else capture_squares | checking_squares
        while pieces:
            origin = lsb(pieces)
            pieces = clear_lsb(pieces)
            targets = compute_pseudo_legal_targets(position, origin) & allowed_squares
            while targets:
                target = lsb(targets)
                targets = clear_lsb(targets)
                promotion = QUEEN * (piece == PAWN and to_bitboard(target) & BACK_RANKS != 0)
                priority = history[piece, target] + CHECK_PRIORITY * (checking_squares >> target & 1)
                if to_bitboard(target) & capture_squares:
                    gain = max(PIECE_VALUES[get_piece_at(position, target)], 1) + PIECE_VALUES[promotion]
                    priority = CAPTURE_PRIORITY + 8 * gain - piece
                moves[move_count] = encode_move(origin, target, promotion) | priority << PRIORITY_SHIFT
                move_count += 1
                for underpromotion in range(KNIGHT, promotion * with_quiet_moves):
                    moves[move_count] = encode_move(origin, target, underpromotion)
                    move_count += 1
    rooks = get_castling_rooks(position) * with_quiet_moves
    while rooks:
        if can_castle(position, lsb(rooks)):
            move = encode_move(lsb(position.kings & position.mover_pieces), lsb(rooks), NO_PIECE)
            moves[move_count] = move | MAX_HISTORY << PRIORITY_SHIFT
            move_count += 1
        rooks = clear_lsb(rooks)
    return move_count


@inner
def is_losing_exchange(position: Position, move: MoveCode) -> bool:
    """Return whether `move` loses material in `position` if both sides recapture on its target while that pays.

    Pins are ignored, and a king move never loses material.
    """
    target = get_move_target(move)
    origin = get_move_origin(move)
    # `balance` is what the side that captured last would be short of its goal, if its piece were taken for nothing.
    balance = PIECE_VALUES[get_piece_at(position, origin)] - PIECE_VALUES[get_piece_at(position, target)]
    occupied = (position.mover_pieces | position.opponent_pieces) & ~to_bitboard(origin)
    is_losing = False
    while balance > 0:
        side_pieces = position.mover_pieces if is_losing else position.opponent_pieces
        colour = position.turn if is_losing else 1 - position.turn
        attackers = find_attackers(position, target, side_pieces & occupied, colour, occupied)
        if not attackers:
            break
        piece = PAWN
        while not attackers & get_piece_squares(position, piece):
            piece += 1
        occupied &= ~to_bitboard(lsb(attackers & get_piece_squares(position, piece)))
        is_losing = not is_losing
        # The mover's goal is an even exchange, and the opponent's is a gain of one pawn.
        balance = (100 if piece == KING else PIECE_VALUES[piece]) - balance + 1
    return is_losing
