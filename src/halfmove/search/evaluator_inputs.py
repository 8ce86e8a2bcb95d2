"""The evaluator's input: the indices of the active binary features, from the viewpoint of the side to move.

Saved models depend on their order and meaning.
"""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import Bitboard
from halfmove.board.attack_maps import (
    AttackMaps,
    add_piece_attacks,
    compute_pawn_and_king_attack_maps,
    compute_pawn_attack_map,
    find_attacked_by_lower_value,
)
from halfmove.board.attacks import compute_bishop_attacks, compute_rook_attacks, get_king_attacks, get_knight_attacks
from halfmove.board.bits import (
    FILES,
    LIGHT_SQUARES,
    clear_lsb,
    compute_king_distance,
    get_square_file,
    get_square_rank,
    lsb,
    popcount,
    to_bitboard,
)
from halfmove.board.moves import compute_piece_attacks
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import KING, KNIGHT, PAWN, ROOK, Position, get_pawn_step, get_piece_at
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline, inner
from halfmove.search.position_features import ADJACENT_FILES, ATTACK_WEIGHTS, FRONT_SPANS

# The offset of each feature group within one side's features, computed from the group sizes.
(
    _PIECE_SQUARE,
    _MOBILITY,
    _OPEN_FILE,
    _PASSED_PAWN,
    _PASSED_PAWN_KING_DISTANCE,
    _WEAK_PAWNS,
    _KING_ATTACK,
    _SHELTER,
    _CHECK,
    _ATTACKED,
    *_REMAINING_OFFSETS,
) = map(int, np.cumsum([0, 6 * 64, 4 * 28, 2, 2 * 64, 8 * 9, 8, 24, 5, 2, 5 * 4, 40, 9, 2, 1, 8, 1]))
_MATERIAL, _PAWN_COUNT, _BISHOP_PAIR, _CASTLING, _KING_DISTANCE, _OPPOSITE_BISHOPS, _FEATURES_PER_SIDE = (
    _REMAINING_OFFSETS
)
INPUT_SIZE = 2 * _FEATURES_PER_SIDE
MAX_ACTIVE_FEATURES = 192


class _Side(NamedTuple):
    """One side's pieces and colour, and the mapping of its features to input indices."""

    pieces: int
    colour: int
    feature_offset: int  # the index of this side's first feature
    orientation_mask: int  # XOR with a square, so that the mover plays up with the king on the right


@inner
def write_active_features(position: Position, out: IntArray) -> int:
    """Write the indices of the active features of `position` to `out`, and return their number."""
    orientation_mask = 56 * position.turn + 7 * (get_square_file(lsb(position.kings & position.mover_pieces)) < 4)
    mover = _Side(position.mover_pieces, position.turn, 0, orientation_mask)
    opponent = _Side(position.opponent_pieces, 1 - position.turn, _FEATURES_PER_SIDE, orientation_mask)
    feature_count, mover_attacks, mover_checks = _write_piece_features(position, mover, opponent.pieces, out, 0)
    feature_count, opponent_attacks, opponent_checks = _write_piece_features(
        position, opponent, mover.pieces, out, feature_count
    )
    feature_count = _write_threat_features(
        position,
        mover,
        mover_checks,
        mover_attacks,
        opponent_attacks,
        out,
        _write_pawn_features(position, mover, opponent.pieces, out, feature_count),
    )
    feature_count = _write_threat_features(
        position,
        opponent,
        opponent_checks,
        opponent_attacks,
        mover_attacks,
        out,
        _write_pawn_features(position, opponent, mover.pieces, out, feature_count),
    )
    out[feature_count] = _KING_DISTANCE + compute_king_distance(lsb(position.kings), lsb(clear_lsb(position.kings)))
    out[feature_count + 1] = _OPPOSITE_BISHOPS
    bishops = position.bishops
    return (
        feature_count
        + 1
        + (popcount(bishops) == 2 and popcount(bishops & mover.pieces) == popcount(bishops & LIGHT_SQUARES) == 1)
    )


@inline
def _write_piece_features(
    position: Position, side: _Side, opponent_pieces: Bitboard, out: IntArray, feature_count: int
) -> tuple[int, AttackMaps, Bitboard]:
    """Append the placement, mobility and king attack features of `side` in `position` to `out`.

    `opponent_pieces` is the other side's bitboard. Writing starts at `feature_count`. Return the new count, the
    side's attack maps, and the reachable squares from which one of its pieces would give check.
    """
    occupied = side.pieces | opponent_pieces
    king = lsb(position.kings & side.pieces)
    opponent_king = lsb(position.kings & opponent_pieces)
    safe_squares = ~side.pieces & ~compute_pawn_attack_map(position.pawns & opponent_pieces, 1 - side.colour)
    diagonal_attacks = compute_bishop_attacks(opponent_king, occupied)
    orthogonal_attacks = compute_rook_attacks(opponent_king, occupied)
    attack_maps = compute_pawn_and_king_attack_maps(position, side.pieces, side.colour)
    checks = king_attack_score = material = 0
    for piece in range(KNIGHT, KING):
        pieces = get_piece_squares(position, piece) & side.pieces
        checking_squares = (
            get_knight_attacks(opponent_king)
            if piece == KNIGHT
            else diagonal_attacks * (piece != ROOK) | orthogonal_attacks * (piece >= ROOK)
        )
        while pieces:
            square = lsb(pieces)
            pieces = clear_lsb(pieces)
            attacks = compute_piece_attacks(piece, side.colour, square, occupied)
            file_pawns = FILES[get_square_file(square)] & position.pawns
            out[feature_count] = (
                side.feature_offset + _PIECE_SQUARE + 64 * (piece - PAWN) + (square ^ side.orientation_mask)
            )
            out[feature_count + 1] = (
                side.feature_offset + _MOBILITY + 28 * (piece - KNIGHT) + popcount(attacks & safe_squares)
            )
            out[feature_count + 2] = side.feature_offset + _OPEN_FILE + (file_pawns == 0)
            feature_count += 2 + ((piece == ROOK) & (file_pawns & side.pieces == 0))
            king_attack_score += ATTACK_WEIGHTS[piece] * popcount(attacks & get_king_attacks(opponent_king))
            attack_maps = add_piece_attacks(attack_maps, piece, attacks)
            checks = checks | attacks & checking_squares
            material = material + PIECE_VALUES[piece]
    out[feature_count] = side.feature_offset + _PIECE_SQUARE + 64 * (KING - PAWN) + (king ^ side.orientation_mask)
    out[feature_count + 1] = side.feature_offset + _KING_ATTACK + min(king_attack_score // 2, 23)
    out[feature_count + 2] = side.feature_offset + _MATERIAL + min(material, 39)
    out[feature_count + 3] = side.feature_offset + _BISHOP_PAIR
    feature_count = feature_count + 3 + (popcount(position.bishops & side.pieces) > 1)
    out[feature_count] = side.feature_offset + _CASTLING
    feature_count = feature_count + (position.castling & side.pieces != 0)
    return feature_count, attack_maps, checks & ~side.pieces


@inline
def _write_pawn_features(
    position: Position, side: _Side, opponent_pieces: Bitboard, out: IntArray, feature_count: int
) -> int:
    """Append the pawn structure features of `side` in `position` to `out`, and return the new `feature_count`.

    `opponent_pieces` is the other side's bitboard.
    """
    side_pawns = position.pawns & side.pieces
    opponent_pawns = position.pawns & opponent_pieces
    king = lsb(position.kings & side.pieces)
    opponent_king = lsb(position.kings & opponent_pieces)
    weak_pawn_count = 0
    pawns = side_pawns
    while pawns:
        square = lsb(pawns)
        pawns = clear_lsb(pawns)
        file = get_square_file(square)
        front_span = FRONT_SPANS[side.colour, square]
        stop_square = square + get_pawn_step(side.colour)
        out[feature_count] = side.feature_offset + _PIECE_SQUARE + (square ^ side.orientation_mask)
        feature_count = feature_count + 1
        weak_pawn_count += int(side_pawns & ADJACENT_FILES[file] == 0) + int(side_pawns & front_span & FILES[file] != 0)
        if opponent_pawns & front_span == 0:
            king_distance_difference = max(
                -4, min(compute_king_distance(opponent_king, stop_square) - compute_king_distance(king, stop_square), 4)
            )
            out[feature_count] = (
                side.feature_offset
                + _PASSED_PAWN
                + 64 * (to_bitboard(stop_square) & opponent_pieces != 0)
                + (square ^ side.orientation_mask)
            )
            out[feature_count + 1] = (
                side.feature_offset
                + _PASSED_PAWN_KING_DISTANCE
                + 9 * get_square_rank(square ^ side.orientation_mask)
                + king_distance_difference
                + 4
            )
            feature_count = feature_count + 2
    king_zone = get_king_attacks(king) | get_king_attacks(king + get_pawn_step(side.colour))
    out[feature_count] = side.feature_offset + _WEAK_PAWNS + min(weak_pawn_count, 7)
    out[feature_count + 1] = side.feature_offset + _PAWN_COUNT + min(popcount(side_pawns), 8)
    out[feature_count + 2] = (
        side.feature_offset + _SHELTER + min(popcount(side_pawns & king_zone & FRONT_SPANS[side.colour, king]), 4)
    )
    return feature_count + 3


@inline
def _write_threat_features(
    position: Position,
    side: _Side,
    checks: Bitboard,
    side_attacks: AttackMaps,
    opponent_attacks: AttackMaps,
    out: IntArray,
    feature_count: int,
) -> int:
    """Append the safe checks and attacked pieces of `side` in `position` to `out`; return the new `feature_count`.

    An attacked piece's feature records whether a less valuable piece attacks it (`opponent_attacks`) and whether it is
    defended (`side_attacks`). `checks` holds the squares from which the side can give check.
    """
    safe_check_count = popcount(checks & ~opponent_attacks.all_pieces)
    out[feature_count] = side.feature_offset + _CHECK + (safe_check_count > 1)
    feature_count = feature_count + (safe_check_count > 0)
    attacked_by_lower_value = find_attacked_by_lower_value(position, opponent_attacks)
    pieces = side.pieces & opponent_attacks.all_pieces & ~position.kings
    while pieces:
        piece = get_piece_at(position, lsb(pieces))
        square_mask = to_bitboard(lsb(pieces))
        pieces = clear_lsb(pieces)
        out[feature_count] = (
            side.feature_offset
            + _ATTACKED
            + 4 * (piece - PAWN)
            + 2 * (square_mask & attacked_by_lower_value != 0)
            + (square_mask & side_attacks.all_pieces != 0)
        )
        feature_count += 1
    return feature_count
