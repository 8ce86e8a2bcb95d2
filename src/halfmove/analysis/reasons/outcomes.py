"""What a line proves: a mate, a draw, a gain of material, or a threat that existed before its first move.

In each line, move 0 is the defender's and may be the null move. The attacker plays the odd moves.
"""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import Bitboard, MoveArray, MoveCode, PositionArray, Square
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.moves import (
    MAX_MOVES,
    compute_piece_attacks,
    generate_legal_moves,
    has_legal_move,
    is_checkmate,
    is_insufficient_material,
)
from halfmove.board.pieces import count_material
from halfmove.board.position import (
    NO_PIECE,
    NULL_MOVE,
    Position,
    compute_position_key,
    get_captured_piece,
    get_move_target,
    get_moved_piece,
    get_piece_at,
    get_promotion_piece,
    is_in_check,
    play_move,
)
from halfmove.runtime.arrays import BoolArray, IntArray
from halfmove.runtime.jit import inline, inner, kernel
from halfmove.search.captures import allocate_capture_stack, compute_capture_gain

NO_ENDING, MATE, STALEMATE, INSUFFICIENT_MATERIAL, PERPETUAL_CHECK, REPETITION, FIFTY_MOVES = range(7)
_MAX_CLAIM_PLIES = 9  # an engine's later moves come from too shallow a search
_CONFIRMATION_PLIES = 4  # a gain must last for this many further plies, if the line has them
_MAX_QUIET_MOVES = 2  # of the attacker, before a gain; only 1 before the gain of a pawn
_MAX_QUIET_THREAT_PLIES = 4  # a longer line after a quiet move leaves too many untested defences
_FIFTY_MOVE_PLIES = 100
_NOT_QUIET = -1_000


class Outcomes(NamedTuple):
    """The outcome of each line in a batch."""

    gain: IntArray  # in pawns, for the attacker, from before move 0 to a quiet point; 0 if there is none
    gain_length: IntArray  # the number of plies through the last capture or promotion of `gain`
    ending: IntArray  # how the line ends the game, or NO_ENDING
    ending_length: IntArray  # the number of plies up to `ending`


def compute_outcomes(lines: Lines, baselines: IntArray) -> Outcomes:
    """Return the outcome of each of `lines`, with its entry of `baselines`, in pawns, added to the attacker's gain."""
    outcomes = Outcomes(*np.zeros((len(Outcomes._fields), len(baselines)), np.int64))
    ply_buffers = np.empty((3, np.diff(lines.offsets).max(initial=0) + 1), np.int64)
    _fill_outcomes(lines, baselines, allocate_capture_stack(), ply_buffers, outcomes)
    return outcomes


def compute_threat_mask(lines: Lines, lengths: IntArray) -> BoolArray:
    """Return whether the first `lengths` plies of each of `lines` work as well with the null move as move 0."""
    threat_mask = np.empty(len(lengths), np.bool_)
    _fill_threat_mask(lines, lengths, allocate_capture_stack(), np.empty(MAX_MOVES, np.int64), threat_mask)
    return threat_mask


@kernel
def _fill_outcomes(
    lines: Lines, baselines: IntArray, frames: PositionArray, ply_buffers: IntArray, outcomes: Outcomes
) -> None:
    """Fill `outcomes` for `lines` and `baselines`. The capture stack `frames` and `ply_buffers` are scratch space."""
    for line in range(len(baselines)):
        start_position = get_start_position(lines, line)
        moves = lines.moves[lines.offsets[line] : lines.offsets[line + 1]]
        outcomes.ending[line], outcomes.ending_length[line] = _find_ending(start_position, moves, ply_buffers[0])
        gains = ply_buffers[1, : min(len(moves), _MAX_CLAIM_PLIES + _CONFIRMATION_PLIES) + 1]
        claim_lengths = ply_buffers[2]
        _fill_quiet_gains(start_position, moves, baselines[line], frames, gains, claim_lengths)
        outcomes.gain[line], outcomes.gain_length[line] = _select_gain(gains, claim_lengths)


@inner
def _find_ending(position: Position, moves: MoveArray, keys: IntArray) -> tuple[int, int]:
    """Return how `moves` from `position` end the game, and after how many plies. `keys` is scratch space."""
    last_non_check = -1
    for ply in range(len(moves)):
        position = play_move(position, np.int64(moves[ply]))  # type: ignore[arg-type]
        keys[ply] = compute_position_key(position)
        if ply % 2 and not is_in_check(position):
            last_non_check = ply
        if not has_legal_move(position):
            if not is_in_check(position):
                return STALEMATE, ply + 1
            return MATE if ply % 2 else NO_ENDING, ply + 1
        if is_insufficient_material(position):
            return INSUFFICIENT_MATERIAL, ply + 1
        if position.quiet_plies >= _FIFTY_MOVE_PLIES:
            return FIFTY_MOVES, ply + 1
        for earlier_ply in range(ply):
            if keys[earlier_ply] == keys[ply]:
                return PERPETUAL_CHECK if last_non_check < earlier_ply else REPETITION, ply + 1
    return NO_ENDING, 0


@inline
def _changes_material(position: Position, move: MoveCode) -> bool:
    """Return whether `move` is a capture or a promotion in `position`."""
    return get_captured_piece(position, move) != NO_PIECE or get_promotion_piece(move) != NO_PIECE


@inner
def _compute_material_lead(position: Position) -> int:
    """Return the material of the side to move in `position` minus its opponent's, in pawns."""
    return count_material(position, position.mover_pieces) - count_material(position, position.opponent_pieces)


@inner
def _fill_quiet_gains(
    position: Position, moves: MoveArray, baseline: int, frames: PositionArray, gains: IntArray, claim_lengths: IntArray
) -> None:
    """Fill `gains[n]` with `baseline` plus the attacker's gain after n of `moves` from `position`, or _NOT_QUIET.

    A point is quiet if the defender has replied and no exchange is in progress. `claim_lengths[n]` receives the plies
    through the last capture or promotion, or 0 if the line is not forcing enough. `frames` is the capture stack.
    """
    baseline += _compute_material_lead(position)
    claim_length = 0
    claim_quiet_move_count = 0
    quiet_move_count = 0
    for length in range(1, len(gains)):
        move: MoveCode = np.int64(moves[length - 1])  # type: ignore[assignment]
        is_attacker_to_move = length % 2 == 1
        is_exchange = _changes_material(position, move)
        position = play_move(position, move)
        if is_exchange:
            claim_length = length
            claim_quiet_move_count = quiet_move_count
        elif not is_attacker_to_move and not is_in_check(position):
            quiet_move_count += 1
        if length == len(moves):
            is_quiet = (is_attacker_to_move and not is_exchange) or compute_capture_gain(position, frames) == 0
        elif is_attacker_to_move and is_exchange:
            next_move: MoveCode = np.int64(moves[length])  # type: ignore[assignment]
            is_quiet = not _changes_material(position, next_move) and not is_in_check(play_move(position, next_move))
        else:
            is_quiet = is_attacker_to_move
        if is_attacker_to_move and is_in_check(position):
            is_quiet = False
        gain = baseline + _compute_material_lead(position) * (1 if is_attacker_to_move else -1)
        gains[length] = gain if is_quiet else _NOT_QUIET
        claim_lengths[length] = claim_length if claim_quiet_move_count <= min(gain, _MAX_QUIET_MOVES) else 0


@inner
def _select_gain(gains: IntArray, claim_lengths: IntArray) -> tuple[int, int]:
    """Return the earliest lasting one of `gains`, unless a later one is much larger, and its one of `claim_lengths`."""
    best_gain = 0
    best_length = 0
    for length in range(2, min(len(gains), _MAX_CLAIM_PLIES + 1)):
        gain = gains[length]
        is_sustained = claim_lengths[length] > 0
        for later_gain in gains[length + 1 : length + 1 + _CONFIRMATION_PLIES]:
            if later_gain != _NOT_QUIET and later_gain < max(1, gain - 1):
                is_sustained = False
        if is_sustained and gain > best_gain + min(best_gain, 2):
            best_gain = gain
            best_length = claim_lengths[length]
    return best_gain, best_length


@kernel
def _fill_threat_mask(
    lines: Lines, lengths: IntArray, frames: PositionArray, move_buffer: IntArray, threat_mask: BoolArray
) -> None:
    """Fill `threat_mask` for `lines` and `lengths`. The capture stack `frames` and `move_buffer` are scratch space."""
    for line in range(len(lengths)):
        moves = lines.moves[lines.offsets[line] : lines.offsets[line] + lengths[line]]
        position = get_start_position(lines, line)
        threat_mask[line] = (
            len(moves) > 1
            and not is_in_check(position)
            and _is_equivalent_line(
                play_move(position, get_move(lines, lines.offsets[line])),
                play_move(position, NULL_MOVE),
                moves[1:],
                frames,
                move_buffer,
            )
        )


@inner
def _find_targets(position: Position, square: Square) -> Bitboard:
    """Return the pieces of the side to move in `position` that the enemy piece on `square` attacks."""
    occupied = position.mover_pieces | position.opponent_pieces
    attacks = compute_piece_attacks(get_piece_at(position, square), 1 - position.turn, square, occupied)
    return attacks & position.mover_pieces


@inner
def _is_equivalent_line(
    position: Position, null_position: Position, moves: MoveArray, frames: PositionArray, move_buffer: IntArray
) -> bool:
    """Return whether `moves` have the same effect from `null_position` as from `position`.

    They must be legal, capture the same pieces, give the same checks and mate, and leave the defender no better capture
    and no further reply to a check. A quiet move must attack the same pieces, and be part of a short line. `frames` and
    `move_buffer` are scratch space.
    """
    for ply in range(len(moves)):
        move: MoveCode = np.int64(moves[ply])  # type: ignore[assignment]
        is_legal = False
        for index in range(generate_legal_moves(null_position, move_buffer)):
            is_legal |= move_buffer[index] == move
        if (
            not is_legal
            or get_moved_piece(position, move) != get_moved_piece(null_position, move)
            or get_captured_piece(position, move) != get_captured_piece(null_position, move)
        ):
            return False
        is_exchange = _changes_material(position, move)
        if ply == 0 and is_in_check(position) and not is_exchange:
            return False
        position = play_move(position, move)
        null_position = play_move(null_position, move)
        if is_in_check(position) != is_in_check(null_position):
            return False
        if ply % 2:
            continue
        if not is_exchange and not is_in_check(position):
            square = get_move_target(move)
            if len(moves) > _MAX_QUIET_THREAT_PLIES or _find_targets(position, square) & ~_find_targets(
                null_position, square
            ):
                return False
        if compute_capture_gain(null_position, frames) > compute_capture_gain(position, frames):
            return False
        if is_in_check(position) and (
            generate_legal_moves(null_position, move_buffer) > generate_legal_moves(position, move_buffer)
        ):
            return False
    return is_checkmate(position) == is_checkmate(null_position)
