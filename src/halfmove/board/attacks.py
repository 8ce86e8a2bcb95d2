"""Attack tables and attack bitboards for each piece type."""

import numpy as np

from halfmove.board.aliases import Bitboard, BitboardArray, Square
from halfmove.board.bits import ALL_SQUARES, build_bitboard, mask_through_lsb, msb
from halfmove.runtime.jit import inline


def _build_attack_table(steps: list[tuple[int, int]], max_distance: int = 1) -> BitboardArray:
    """Return, for each square, the squares within `max_distance` repeats of one of the (file, rank) `steps`."""

    def compute_attacks(file: int, rank: int) -> int:
        coordinates = [
            (file + step_count * file_step, rank + step_count * rank_step)
            for file_step, rank_step in steps
            for step_count in range(1, max_distance + 1)
        ]
        return build_bitboard(
            8 * target_rank + target_file
            for target_file, target_rank in coordinates
            if 0 <= target_file < 8 and 0 <= target_rank < 8
        )

    return np.array([compute_attacks(square % 8, square // 8) for square in range(64)])


_RANK, _FILE, _DIAGONAL, _ANTIDIAGONAL = range(4)
_POSITIVE_DIRECTIONS = [(1, 0), (0, 1), (1, 1), (-1, 1)]
_POSITIVE_RAYS = np.array([_build_attack_table([step], 7) for step in _POSITIVE_DIRECTIONS])  # [line, square]
_NEGATIVE_RAYS = np.array(
    [_build_attack_table([(-file_step, -rank_step)], 7) for file_step, rank_step in _POSITIVE_DIRECTIONS]
)
ORTHOGONAL_RAYS = np.bitwise_or.reduce((_POSITIVE_RAYS | _NEGATIVE_RAYS)[:_DIAGONAL])
DIAGONAL_RAYS = np.bitwise_or.reduce((_POSITIVE_RAYS | _NEGATIVE_RAYS)[_DIAGONAL:])
KNIGHT_ATTACKS = _build_attack_table([(a, b) for a in (-2, -1, 1, 2) for b in (-2, -1, 1, 2) if abs(a) != abs(b)])
KING_ATTACKS = _build_attack_table([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b])
# [colour, square]
PAWN_ATTACKS = np.array([_build_attack_table([(-1, rank_step), (1, rank_step)]) for rank_step in (1, -1)])
_BETWEEN_SQUARES = np.bitwise_or.reduce(
    _POSITIVE_RAYS[:, :, None] & _NEGATIVE_RAYS[:, None] | _NEGATIVE_RAYS[:, :, None] & _POSITIVE_RAYS[:, None]
)


@inline
def get_squares_between(first_square: Square, second_square: Square) -> Bitboard:
    """Return the squares strictly between `first_square` and `second_square`, or 0 if they share no line."""
    return _BETWEEN_SQUARES[first_square & 63, second_square & 63]


@inline
def get_pawn_attacks(colour: int, square: Square) -> Bitboard:
    """Return the squares that a pawn of `colour` attacks from `square`."""
    return PAWN_ATTACKS[colour & 1, square & 63]


@inline
def get_knight_attacks(square: Square) -> Bitboard:
    """Return the squares that a knight attacks from `square`."""
    return KNIGHT_ATTACKS[square & 63]


@inline
def get_king_attacks(square: Square) -> Bitboard:
    """Return the squares that a king attacks from `square`."""
    return KING_ATTACKS[square & 63]


@inline
def _compute_line_attacks(line: int, square: Square, occupied: Bitboard) -> Bitboard:
    """Return the squares along `line` from `square`, up to and including the first `occupied` one each way."""
    positive_ray = _POSITIVE_RAYS[line, square & 63]
    negative_ray = _NEGATIVE_RAYS[line, square & 63]
    return (positive_ray & mask_through_lsb(positive_ray & occupied)) | (
        negative_ray & (ALL_SQUARES << msb((negative_ray & occupied) | 1))
    )


@inline
def compute_bishop_attacks(square: Square, occupied: Bitboard) -> Bitboard:
    """Return the squares that a bishop attacks from `square`, with blockers on `occupied`."""
    return _compute_line_attacks(_DIAGONAL, square, occupied) | _compute_line_attacks(_ANTIDIAGONAL, square, occupied)


@inline
def compute_rook_attacks(square: Square, occupied: Bitboard) -> Bitboard:
    """Return the squares that a rook attacks from `square`, with blockers on `occupied`."""
    return _compute_line_attacks(_RANK, square, occupied) | _compute_line_attacks(_FILE, square, occupied)


@inline
def find_sliding_attackers(
    square: Square, occupied: Bitboard, orthogonal_sliders: Bitboard, diagonal_sliders: Bitboard
) -> Bitboard:
    """Return the `orthogonal_sliders` and `diagonal_sliders` that attack `square`, with blockers on `occupied`."""
    attacker_mask = 0
    if orthogonal_sliders & ORTHOGONAL_RAYS[square & 63]:
        attacker_mask |= orthogonal_sliders & compute_rook_attacks(square, occupied)
    if diagonal_sliders & DIAGONAL_RAYS[square & 63]:
        attacker_mask |= diagonal_sliders & compute_bishop_attacks(square, occupied)
    return attacker_mask
