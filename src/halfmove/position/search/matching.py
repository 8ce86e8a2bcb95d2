"""Kernels that replay each game until a position matches a pattern, or no later position can."""

import numpy as np

from halfmove.board.aliases import Bitboard, MoveArray, MoveCode, PositionArray
from halfmove.board.attacks import PAWN_ATTACKS
from halfmove.board.bits import RANKS, popcount, to_bitboard
from halfmove.board.fen import find_legal_en_passant
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.moves import has_legal_move
from halfmove.board.pieces import get_piece_squares
from halfmove.board.position import (
    NULL_MOVE,
    POSITION_FIELD_COUNT,
    Position,
    get_captured_piece,
    get_castling_destinations,
    get_move_origin,
    get_move_target,
    get_moved_piece,
    get_promotion_piece,
    is_castling,
    is_in_check,
    play_move,
    write_position,
)
from halfmove.position.material import compute_material_key
from halfmove.position.search.patterns import (
    ANY,
    ANY_CHECK,
    AT_LEAST_ONE,
    EXACTLY,
    KINGSIDE,
    MATE,
    QUEENSIDE,
    MovePattern,
    Pattern,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline, inner, kernel

NO_MATCH = np.iinfo(np.int16).max
# Indexed by origin square: the squares on which a pawn could capture en passant.
_EN_PASSANT_TARGETS = PAWN_ATTACKS[0] & RANKS[5] | PAWN_ATTACKS[1] & RANKS[2]


def find_first_matches(lines: Lines, pattern: Pattern, min_duration: int) -> IntArray:
    """Return the number of plies played when each game of `lines` first matched `pattern`, or NO_MATCH.

    The pattern must hold in `min_duration` consecutive positions. Its move, if any, is played from the last of them.
    """
    plies = np.full(len(lines.start_index), NO_MATCH, np.int16)
    _fill_first_matches(lines, pattern, min_duration, plies)
    return plies


def compute_positions_at(lines: Lines, game_indices: IntArray, plies: IntArray) -> PositionArray:
    """Return the position after `plies` plies of each of `game_indices` in `lines`, with shape [match, field]."""
    positions = np.empty((len(game_indices), POSITION_FIELD_COUNT), np.int64)
    _fill_positions_at(lines, game_indices.astype(np.int64), plies.astype(np.int64), positions)
    return positions


@kernel
def _fill_first_matches(lines: Lines, pattern: Pattern, min_duration: int, match_plies: IntArray) -> None:
    """Write the result of `find_first_matches(lines, pattern, min_duration)` into `match_plies`."""
    has_move = pattern.move.target != ANY or pattern.move.castling != 0
    for game in range(len(match_plies)):
        position = get_start_position(lines, game)
        first_ply = lines.offsets[game]
        end = lines.offsets[game + 1]
        run_length = 0
        excess_piece_count = popcount(position.mover_pieces | position.opponent_pieces) - pattern.max_pieces
        if (
            excess_piece_count > 0
            and _estimate_max_captures(position.mover_pieces | position.opponent_pieces, lines.moves[first_ply:end])
            < excess_piece_count
        ):
            continue
        for ply in range(first_ply, end + 1):
            piece_count = popcount(position.mover_pieces | position.opponent_pieces)
            if piece_count < pattern.min_pieces or popcount(position.pawns) < pattern.min_pawns:
                break
            if pattern.home_pawns & ~position.pawns:
                break
            run_length = (
                run_length + 1 if piece_count <= pattern.max_pieces and _is_position_match(position, pattern) else 0
            )
            move = get_move(lines, ply) if ply < end else NULL_MOVE
            if run_length >= min_duration and (not has_move or _is_move_match(position, move, pattern.move)):
                match_plies[game] = ply - first_ply - (0 if has_move else min_duration - 1)
                break
            position = play_move(position, move)


@inline
def _estimate_max_captures(occupied: Bitboard, moves: MoveArray) -> int:
    """Return an upper bound on the captures in `moves` from the occupancy `occupied`, without a full replay.

    Castling counts as one capture, which compensates for losing track of its rook.
    """
    capture_count = 0
    for move in moves:
        origin = get_move_origin(move + 0)
        target = get_move_target(move + 0)
        capture_count += (occupied >> target | _EN_PASSANT_TARGETS[origin] >> target) & 1
        occupied = occupied & ~to_bitboard(origin) | to_bitboard(target)
    return capture_count


@inline
def _is_position_match(position: Position, pattern: Pattern) -> bool:
    """Return whether `position` meets every condition of `pattern` except its move."""
    terms = pattern.terms
    for term in range(len(terms)):
        side_pieces = position.mover_pieces if position.turn == terms[term, 0] else position.opponent_pieces
        squares = terms[term, 2]
        pieces = get_piece_squares(position, terms[term, 1]) & side_pieces
        quantifier = terms[term, 3]
        if (pieces != squares) if quantifier == EXACTLY else (pieces & squares != 0) != (quantifier == AT_LEAST_ONE):
            return False
    return (
        (pattern.material == ANY or compute_material_key(position) == pattern.material)
        and pattern.turn in (ANY, position.turn)
        and pattern.castling in (ANY, position.castling)
        and (pattern.en_passant == ANY or find_legal_en_passant(position) == pattern.en_passant)
    )


@inner
def _is_move_match(position: Position, move: MoveCode, move_pattern: MovePattern) -> bool:
    """Return whether `move`, played in `position`, matches `move_pattern`."""
    origin = get_move_origin(move)
    target = get_move_target(move)
    is_castling_move = is_castling(position, move)
    if move_pattern.castling:
        is_match = is_castling_move and move_pattern.castling == (KINGSIDE if target > origin else QUEENSIDE)
    elif is_castling_move:  # only as two squares, such as e1g1
        is_match = move_pattern.piece == ANY and move_pattern.target in (
            target,
            get_castling_destinations(origin, target)[0],
        )
    else:
        is_match = target == move_pattern.target and move_pattern.piece in (ANY, get_moved_piece(position, move))
    if not (
        is_match
        and move != NULL_MOVE
        and to_bitboard(origin) & move_pattern.origins
        and move_pattern.colour in (ANY, position.turn)
    ):
        return False
    if move_pattern.captures not in (ANY, int(get_captured_piece(position, move) != 0)):
        return False
    if move_pattern.promotion not in (ANY, get_promotion_piece(move)):
        return False
    next_position = play_move(position, move)
    return move_pattern.check == ANY_CHECK or (
        is_in_check(next_position) and has_legal_move(next_position) != (move_pattern.check == MATE)
    )


@kernel
def _fill_positions_at(lines: Lines, game_indices: IntArray, plies: IntArray, positions: PositionArray) -> None:
    """Write the position after `plies` plies of each of `game_indices` in `lines` into `positions`."""
    for index in range(len(game_indices)):
        position = get_start_position(lines, game_indices[index])
        first_ply = lines.offsets[game_indices[index]]
        for ply in range(first_ply, first_ply + plies[index]):
            position = play_move(position, get_move(lines, ply))
        write_position(positions[index], position)
