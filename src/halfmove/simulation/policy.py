"""The simulator's move policy: a noisy one-ply search, biased by the player's preferences."""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import MoveArray, MoveCode
from halfmove.board.attack_maps import AttackMaps, compute_attack_maps
from halfmove.board.bits import BACK_RANKS, compute_king_distance, lsb, popcount, to_bitboard
from halfmove.board.moves import compute_piece_attacks, generate_legal_moves, has_legal_move
from halfmove.board.pieces import PIECE_VALUES, count_material
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    NO_PIECE,
    NULL_MOVE,
    PAWN,
    Position,
    get_captured_piece,
    get_move_origin,
    get_move_target,
    get_piece_at,
    get_promotion_piece,
    is_castling,
    is_in_check,
    play_move,
)
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inner
from halfmove.simulation.headers import NO_LOSER, Header, get_losing_side
from halfmove.simulation.population import Player
from halfmove.simulation.random_numbers import sample_uniform

# Scores are in pawns.
_CENTRALITY = np.array([3.5 - max(abs(square % 8 - 3.5), abs(square // 8 - 3.5)) for square in range(64)])
_NOISE = 1.5
_CASTLING_BONUS = 1.2
_DEVELOPMENT_BONUS = 0.35
_CENTRALITY_WEIGHT = 0.1
_PAWN_MOVE_BONUS = 0.1
_KING_MOVE_BONUS = -0.5
_KING_APPROACH_BONUS = 0.12  # for each step that the winner takes towards the enemy king
_MATE_SCORE = 100.0
_EXCLUDED_SCORE = -1000.0
_MIDDLEGAME_MOVE_NUMBER = 15  # the move number


class MoveBuffers(NamedTuple):
    """Scratch arrays for MAX_MOVES candidate moves and their scores."""

    moves: MoveArray
    scores: FloatArray


@inner
def compute_material_balance(position: Position) -> int:
    """Return the material balance of `position` in pawns, for the side to move."""
    return count_material(position, position.mover_pieces) - count_material(position, position.opponent_pieces)


@inner
def is_automatic_draw(position: Position) -> bool:
    """Return whether a server would declare `position` drawn, by the fifty-move rule or insufficient material."""
    is_insufficient = (
        position.pawns | position.rooks | position.queens == 0 and popcount(position.knights | position.bishops) <= 1
    )
    return is_insufficient or position.quiet_plies >= 100


@inner
def choose_move(
    position: Position,
    game: Header,
    player: Player,
    ignores_material: bool,
    candidates: MoveBuffers,
    rng_state: IntArray,
) -> int:
    """Return the best move of `player` in `position` that keeps the result of `game` possible, or NULL_MOVE.

    If `ignores_material` is true, material and mate are not scored. `candidates` is scratch, and `rng_state` supplies
    the noise.
    """
    move_count = generate_legal_moves(position, candidates.moves)
    mover_attacks = compute_attack_maps(position, position.mover_pieces, position.turn)
    opponent_attacks = compute_attack_maps(position, position.opponent_pieces, 1 - position.turn)
    is_winner = get_losing_side(game) == 1 - position.turn
    for index in range(move_count):
        move = candidates.moves[index]
        gives_check = _is_direct_check(position, move)
        score = (
            _NOISE * sample_uniform(rng_state)
            + _score_positional_preference(position, move, player, is_winner)
            + gives_check * player.check_taste
        )
        if not ignores_material:
            score += _estimate_material_gain(position, move, mover_attacks, opponent_attacks)
            if gives_check and is_winner and not has_legal_move(_apply_move(position, move)):
                score += _MATE_SCORE
        candidates.scores[index] = score
    for _ in range(move_count):
        best_index = 0
        for index in range(1, move_count):
            best_index = index if candidates.scores[index] > candidates.scores[best_index] else best_index
        if _is_consistent_with_result(_apply_move(position, candidates.moves[best_index]), game):
            return candidates.moves[best_index]
        candidates.scores[best_index] = _EXCLUDED_SCORE
    return NULL_MOVE


@inner
def _apply_move(position: Position, move: MoveCode) -> Position:
    """Return the position after `move` in `position`."""
    return play_move(position, move)  # one compiled copy, where `play` itself would be inlined at each call


@inner
def _is_consistent_with_result(position: Position, game: Header) -> bool:
    """Return whether the predetermined result of `game` is still possible in `position`."""
    loser = get_losing_side(game)
    if not has_legal_move(position):
        return position.turn == loser and not game.on_time if is_in_check(position) else loser == NO_LOSER
    if loser == NO_LOSER:
        return True
    winner_pieces = position.opponent_pieces if position.turn == loser else position.mover_pieces
    return popcount(winner_pieces) > 1 and not is_automatic_draw(position)  # a bare king cannot win, even on time


@inner
def _is_direct_check(position: Position, move: MoveCode) -> bool:
    """Return whether the piece that makes `move` in `position` then attacks the opposing king."""
    origin = get_move_origin(move)
    occupied = position.mover_pieces | position.opponent_pieces
    attacks = compute_piece_attacks(
        get_piece_at(position, origin), position.turn, get_move_target(move), occupied & ~to_bitboard(origin)
    )
    return attacks & position.kings & position.opponent_pieces != 0


@inner
def _estimate_material_gain(
    position: Position, move: MoveCode, mover_attacks: AttackMaps, opponent_attacks: AttackMaps
) -> float:
    """Return the pawns that `move` in `position` captures or rescues, less those that it leaves attacked.

    `mover_attacks` and `opponent_attacks` are the two sides' attack maps before the move.
    """
    origin = to_bitboard(get_move_origin(move))
    target = to_bitboard(get_move_target(move))
    value = PIECE_VALUES[get_piece_at(position, get_move_origin(move))]
    gain = PIECE_VALUES[get_captured_piece(position, move)] + PIECE_VALUES[get_promotion_piece(move)]
    if origin & opponent_attacks.all_pieces and (
        origin & (opponent_attacks.pawns | ~mover_attacks.all_pieces) or value > PIECE_VALUES[BISHOP]
    ):
        gain += 0.8 * value
    return gain - 0.9 * value if target & opponent_attacks.all_pieces else gain


@inner
def _score_positional_preference(position: Position, move: MoveCode, player: Player, is_winner: bool) -> float:
    """Return the score in pawns that `player` gives `move` in `position`, apart from material.

    If `is_winner` is true, approaching the opposing king earns a bonus after the opening.
    """
    if is_castling(position, move):
        return _CASTLING_BONUS
    origin = get_move_origin(move)
    target = get_move_target(move)
    piece = get_piece_at(position, origin)
    score = _CENTRALITY_WEIGHT * (_CENTRALITY[target] - _CENTRALITY[origin])
    if get_captured_piece(position, move) != NO_PIECE:
        score += player.capture_taste
    if piece == PAWN:
        return score + _PAWN_MOVE_BONUS + player.pawn_taste
    if piece == KING:
        return score + (_KING_MOVE_BONUS if position.queens else 0.0)
    if KNIGHT <= piece <= BISHOP and to_bitboard(origin) & BACK_RANKS:
        score += _DEVELOPMENT_BONUS
    if is_winner and position.move_number > _MIDDLEGAME_MOVE_NUMBER:
        king = lsb(position.kings & position.opponent_pieces)
        score += _KING_APPROACH_BONUS * (compute_king_distance(origin, king) - compute_king_distance(target, king))
    return score
