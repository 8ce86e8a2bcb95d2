"""Handcrafted position features: material, threats, mobility, king safety, pawn structure and drawn endings."""

from typing import Any

import numpy as np

from halfmove.board.aliases import PositionArray
from halfmove.board.attack_maps import AttackMaps, compute_attack_maps
from halfmove.board.attacks import compute_bishop_attacks, compute_rook_attacks, get_king_attacks, get_knight_attacks
from halfmove.board.bits import (
    FILES,
    LIGHT_SQUARES,
    RANKS,
    build_bitboard,
    clear_lsb,
    compute_king_distance,
    get_square_file,
    get_square_rank,
    lsb,
    popcount,
    to_bitboard,
)
from halfmove.board.moves import compute_piece_attacks
from halfmove.board.pieces import get_piece_squares
from halfmove.board.position import (
    BISHOP,
    KNIGHT,
    NULL_MOVE,
    QUEEN,
    ROOK,
    Position,
    get_pawn_step,
    is_in_check,
    play_move,
    read_position,
)
from halfmove.runtime.arrays import RecordArray
from halfmove.runtime.jit import inner, kernel
from halfmove.search.captures import allocate_capture_stack, compute_capture_gain

SIDE_FEATURES_DTYPE = np.dtype(
    [
        (name, np.float32)
        for name in (
            *("pawns", "knights", "bishops", "rooks", "queens", "gain", "minor_mobility", "heavy_mobility"),
            *("king_attack", "safe_checks", "shelter", "passers", "passer_advance", "passer_escort", "runner"),
            *("weak_pawns", "space", "loose_pieces", "may_castle", "cannot_win"),
        )
    ]
)
SHARED_FEATURES_DTYPE = np.dtype(
    [(name, np.float32) for name in ("in_check", "opposite_bishops", "blocked_pawns", "pawn_span", "quiet_plies")]
)

ADJACENT_FILES = np.array([build_bitboard(s for s in range(64) if abs(s % 8 - file) == 1) for file in range(8)])
FRONT_SPANS = np.array(  # [colour, square]: the squares in front, on the same file and the two beside it
    [
        [
            build_bitboard(
                s for s in range(64) if abs(s % 8 - origin % 8) <= 1 and (s // 8 - origin // 8) * rank_step > 0
            )
            for origin in range(64)
        ]
        for rank_step in (1, -1)
    ]
)
_OPPONENT_HALF = np.array([build_bitboard(range(32, 64)), build_bitboard(range(32))])
ATTACK_WEIGHTS = np.array([0, 1, 2, 2, 3, 5, 0])


def compute_position_features(positions: PositionArray) -> tuple[RecordArray, RecordArray]:
    """Return the per-side features [position, side] and the shared features [position] of `positions`.

    Side 0 is the side to move. The field `gain` is the material that a side would win if it had the move.
    """
    side_features = np.zeros((len(positions), 2), SIDE_FEATURES_DTYPE)
    shared_features = np.zeros(len(positions), SHARED_FEATURES_DTYPE)
    _fill_features(positions, side_features, shared_features, allocate_capture_stack())
    return side_features, shared_features


@kernel
def _fill_features(
    positions: PositionArray, side_features: RecordArray, shared_features: RecordArray, frames: PositionArray
) -> None:
    """Fill the zeroed `side_features` and `shared_features` for `positions`. `frames` is the capture stack."""
    for index in range(len(positions)):
        position = read_position(positions[index])
        null_move_position = play_move(position, NULL_MOVE)
        shared = shared_features[index]
        attack_maps = (
            compute_attack_maps(position, position.mover_pieces, position.turn),
            compute_attack_maps(position, position.opponent_pieces, 1 - position.turn),
        )
        for side in range(2):
            side_position = null_move_position if side else position
            features = side_features[index, side]
            features["gain"] = compute_capture_gain(side_position, frames)
            _fill_piece_features(side_position, features, attack_maps[side], attack_maps[1 - side])
            _fill_pawn_features(side_position, features, side)
        bishops = position.bishops
        pawns = position.pawns
        shared["in_check"] = is_in_check(position)
        shared["quiet_plies"] = min(position.quiet_plies, 100)
        has_one_bishop_each = (
            popcount(bishops & position.mover_pieces) == 1 and popcount(bishops & position.opponent_pieces) == 1
        )
        shared["opposite_bishops"] = has_one_bishop_each and popcount(bishops & LIGHT_SQUARES) == 1
        white_pawns = pawns & (position.opponent_pieces if position.turn else position.mover_pieces)
        shared["blocked_pawns"] = popcount((white_pawns << 8) & pawns & ~white_pawns)
        first_pawn_file = 8
        for file in range(8):
            if pawns & FILES[file]:
                first_pawn_file = min(first_pawn_file, file)
                shared["pawn_span"] = file - first_pawn_file + 1


@inner
def _fill_piece_features(
    position: Position, features: Any, mover_attacks: AttackMaps, opponent_attacks: AttackMaps
) -> None:
    """Write the material, mobility and king attack fields of `features` for the side to move in `position`.

    `mover_attacks` and `opponent_attacks` are the two sides' attack maps.
    """
    mover_pieces = position.mover_pieces
    occupied = position.mover_pieces | position.opponent_pieces
    opponent_king = lsb(position.kings & position.opponent_pieces)
    features["pawns"] = popcount(position.pawns & mover_pieces)
    features["knights"] = popcount(position.knights & mover_pieces)
    features["bishops"] = popcount(position.bishops & mover_pieces)
    features["rooks"] = popcount(position.rooks & mover_pieces)
    features["queens"] = popcount(position.queens & mover_pieces)
    features["may_castle"] = position.castling & mover_pieces != 0
    safe_squares = ~mover_pieces & ~opponent_attacks.pawns
    king_zone = get_king_attacks(opponent_king)
    diagonal_attacks = compute_bishop_attacks(opponent_king, occupied)
    orthogonal_attacks = compute_rook_attacks(opponent_king, occupied)
    for piece in range(KNIGHT, QUEEN + 1):
        pieces = get_piece_squares(position, piece) & mover_pieces
        checking_squares = (
            get_knight_attacks(opponent_king)
            if piece == KNIGHT
            else diagonal_attacks * (piece != ROOK) | orthogonal_attacks * (piece != BISHOP)
        )
        while pieces:
            attacks = compute_piece_attacks(piece, position.turn, lsb(pieces), occupied)
            pieces = clear_lsb(pieces)
            if piece < ROOK:
                features["minor_mobility"] += popcount(attacks & safe_squares)
            else:
                features["heavy_mobility"] += popcount(attacks & safe_squares)
            features["king_attack"] += ATTACK_WEIGHTS[piece] * popcount(attacks & king_zone)
            features["safe_checks"] += attacks & checking_squares & ~mover_pieces & ~opponent_attacks.all_pieces != 0
    features["space"] = popcount(mover_attacks.all_pieces & _OPPONENT_HALF[position.turn])
    features["loose_pieces"] = popcount(
        mover_pieces & ~position.kings & opponent_attacks.all_pieces & ~mover_attacks.all_pieces
    )
    minor_piece_count = popcount(mover_pieces & (position.knights | position.bishops))
    features["cannot_win"] = (
        mover_pieces & (position.pawns | position.rooks | position.queens) == 0 and minor_piece_count <= 1
    )


@inner
def _fill_pawn_features(position: Position, features: Any, tempo_deficit: int) -> None:
    """Write the pawn structure fields of `features` for the side to move in `position`.

    `tempo_deficit` is 1 if `position` follows a null move, so that this side really moves second, and otherwise 0.
    """
    colour = position.turn
    mover_pawns = position.pawns & position.mover_pieces
    opponent_pawns = position.pawns & position.opponent_pieces
    king = lsb(position.kings & position.mover_pieces)
    opponent_king = lsb(position.kings & position.opponent_pieces)
    shelter_ranks = (
        RANKS[get_square_rank(king + get_pawn_step(colour))] | RANKS[get_square_rank(king + 2 * get_pawn_step(colour))]
    )
    features["shelter"] = popcount(mover_pawns & FRONT_SPANS[colour, king] & shelter_ranks)
    pawns = mover_pawns
    while pawns:
        square = lsb(pawns)
        pawns = clear_lsb(pawns)
        file = get_square_file(square)
        front_span = FRONT_SPANS[colour, square]
        features["weak_pawns"] += int(mover_pawns & ADJACENT_FILES[file] == 0) + int(
            mover_pawns & front_span & FILES[file] != 0
        )
        if opponent_pawns & front_span == 0:
            rank = get_square_rank(square) ^ (7 * colour)
            stop_square = square + get_pawn_step(colour)
            is_blocked = to_bitboard(stop_square) & position.opponent_pieces != 0
            features["passers"] += 1
            features["passer_advance"] += rank * rank / (2 if is_blocked else 1)
            features["passer_escort"] += rank * (
                compute_king_distance(opponent_king, stop_square) - compute_king_distance(king, stop_square)
            )
            is_unstoppable = compute_king_distance(opponent_king, file + 56 * (1 - colour)) - tempo_deficit > 7 - rank
            if is_unstoppable and position.opponent_pieces & ~(position.pawns | position.kings) == 0:
                features["runner"] = max(features["runner"], rank)
