"""The board model's bitboards: the flip that makes White the mover, pawn spans, hanging pieces and safe checks."""

import numpy as np

from halfmove.board.aliases import BitboardArray
from halfmove.board.attack_maps import AttackMaps, find_attacked_by_lower_value
from halfmove.board.attacks import compute_bishop_attacks, compute_rook_attacks, get_knight_attacks
from halfmove.board.bits import build_bitboard, clear_lsb, lsb
from halfmove.board.position import NULL_MOVE, Position
from halfmove.runtime.jit import inline, inner

FLIP_RANK = 56  # XOR with it reflects a square's rank.


def _compute_forward_span(square: int, file_distance: int) -> int:
    """Return the squares on higher ranks than `square`, within `file_distance` files of it."""
    return build_bitboard(
        target for target in range(square // 8 * 8 + 8, 64) if abs(target % 8 - square % 8) <= file_distance
    )


FILE_AHEAD: BitboardArray = np.array([_compute_forward_span(square, 0) for square in range(64)])
SPAN_AHEAD: BitboardArray = np.array(
    [_compute_forward_span(square, 1) for square in range(64)]
)  # its own file and the two beside it


@inline
def flip_bitboard(bits: int) -> int:
    """Return `bits` with the order of the ranks reversed."""
    x = np.uint64(bits)
    for shift, mask in (8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0x00000000FFFFFFFF):
        x = ((x >> np.uint64(shift)) & np.uint64(mask)) | ((x & np.uint64(mask)) << np.uint64(shift))
    return np.int64(x)  # type: ignore[return-value]


@inner
def flip_position(position: Position) -> Position:
    """Return `position` with the ranks reversed and the colours swapped."""
    return Position(
        flip_bitboard(position.pawns),
        flip_bitboard(position.knights),
        flip_bitboard(position.bishops),
        flip_bitboard(position.rooks),
        flip_bitboard(position.queens),
        flip_bitboard(position.kings),
        flip_bitboard(position.mover_pieces),
        flip_bitboard(position.opponent_pieces),
        flip_bitboard(position.castling),
        flip_bitboard(position.en_passant),
        1 - position.turn,
        position.quiet_plies,
        position.move_number,
    )


@inline
def flip_move(move: int) -> int:
    """Return `move` on the flipped board. A null move is unchanged."""
    return NULL_MOVE if move == NULL_MOVE else move ^ (FLIP_RANK | FLIP_RANK << 6)


@inline
def find_hanging_pieces(position: Position, pieces: int, attacker_maps: AttackMaps, defender_maps: AttackMaps) -> int:
    """Return those of `pieces` in `position` that are undefended, outnumbered or attacked by a cheaper piece.

    `attacker_maps` are the other side's attacks, and `defender_maps` are those of the side that owns `pieces`.
    """
    attacked_by_cheaper = find_attacked_by_lower_value(position, attacker_maps)
    outnumbered = attacker_maps.twice & ~defender_maps.twice & ~defender_maps.pawns
    return (
        pieces
        & ~position.kings
        & (attacked_by_cheaper | outnumbered | (attacker_maps.all_pieces & ~defender_maps.all_pieces))
    )


@inline
def find_safe_checks(
    position: Position, king: int, pieces: int, attacker_maps: AttackMaps, defender_maps: AttackMaps
) -> int:
    """Return the squares of `position` from which `pieces` could check `king` without losing material.

    `attacker_maps` are the attacks of `pieces`, and `defender_maps` are those of the king's side.
    """
    occupied = position.mover_pieces | position.opponent_pieces
    straight = compute_rook_attacks(king, occupied)
    diagonal = compute_bishop_attacks(king, occupied)
    knights = position.knights & pieces
    knight_targets = 0
    while knights:
        knight_targets = knight_targets | get_knight_attacks(lsb(knights))
        knights = clear_lsb(knights)
    checks = (
        (straight & (attacker_maps.rooks | attacker_maps.queens))
        | (diagonal & attacker_maps.queens)
        | (get_knight_attacks(king) & knight_targets)
    )
    guarded = (
        defender_maps.pawns
        | defender_maps.minors
        | defender_maps.rooks
        | defender_maps.queens
        | (defender_maps.king & ~attacker_maps.twice)
    )
    return checks & ~pieces & ~guarded
