"""A material-only capture search, so that an unfinished exchange is not counted as an advantage."""

import numpy as np

from halfmove.board.aliases import MoveCode, PositionArray
from halfmove.board.bits import BACK_RANKS, clear_lsb, lsb, to_bitboard
from halfmove.board.moves import is_king_safe_after
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import (
    KING,
    NO_PIECE,
    NULL_MOVE,
    PAWN,
    POSITION_FIELD_COUNT,
    QUEEN,
    Position,
    encode_move,
    find_attackers,
    get_captured_piece,
    get_promotion_piece,
    play_move,
    read_position,
    write_position,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inner, kernel

_MAX_DEPTH = 8
_INFINITE_SCORE = 1_000
_BALANCE, _ALPHA, _BETA, _VICTIMS = range(POSITION_FIELD_COUNT, POSITION_FIELD_COUNT + 4)


def allocate_capture_stack() -> PositionArray:
    """Return a scratch stack for `compute_capture_gain`, with a position and a search state for each depth."""
    return np.empty((_MAX_DEPTH + 1, _VICTIMS + 1), np.int64)


def compute_capture_gains(positions: PositionArray) -> IntArray:
    """Return the material, in pawns, that the side to move can win by captures alone in each of `positions`."""
    gains = np.empty(len(positions), np.int64)
    _fill_gains(np.ascontiguousarray(positions), allocate_capture_stack(), gains)
    return gains


@kernel
def _fill_gains(positions: PositionArray, frames: PositionArray, gains: IntArray) -> None:
    """Fill `gains` with the capture gain of each of `positions`. `frames` is the capture stack."""
    for index in range(len(gains)):
        gains[index] = compute_capture_gain(read_position(positions[index]), frames)


@inner
def compute_capture_gain(position: Position, frames: PositionArray) -> int:
    """Return the material, in pawns, that the side to move in `position` can force with captures alone.

    Either side may stop capturing at any time, and each victim is taken by its least valuable attacker. The search is
    alpha-beta, with `frames` from `allocate_capture_stack` as its explicit stack.
    """
    depth = 0
    _initialise_frame(frames[0], position, 0, -_INFINITE_SCORE, _INFINITE_SCORE)
    while True:
        frame = frames[depth]
        node_position = read_position(frame)
        move = (
            _pop_next_capture(node_position, frame)
            if frame[_ALPHA] < frame[_BETA] and depth < _MAX_DEPTH
            else NULL_MOVE
        )
        if move != NULL_MOVE:
            gain = PIECE_VALUES[get_captured_piece(node_position, move)] + max(
                0, PIECE_VALUES[get_promotion_piece(move)] - 1
            )
            depth += 1
            _initialise_frame(
                frames[depth], play_move(node_position, move), -(frame[_BALANCE] + gain), -frame[_BETA], -frame[_ALPHA]
            )
        elif depth:
            depth -= 1
            frames[depth, _ALPHA] = max(frames[depth, _ALPHA], -frame[_ALPHA])
        else:
            return frame[_ALPHA]


@inner
def _initialise_frame(frame: PositionArray, position: Position, balance: int, alpha: int, beta: int) -> None:
    """Write `position`, its material `balance` and the window `alpha` to `beta` into the stack `frame`."""
    write_position(frame, position)
    frame[_BALANCE] = balance
    frame[_ALPHA] = max(alpha, balance)
    frame[_BETA] = beta
    frame[_VICTIMS] = position.opponent_pieces & ~position.kings


@inner
def _pop_next_capture(position: Position, frame: PositionArray) -> MoveCode:
    """Return a capture in `position` of the most valuable victim left in `frame` and remove it, or NULL_MOVE."""
    for victim in range(QUEEN, NO_PIECE, -1):
        while frame[_VICTIMS] & get_piece_squares(position, victim):
            target = lsb(frame[_VICTIMS] & get_piece_squares(position, victim))
            frame[_VICTIMS] &= ~to_bitboard(target)
            on_back_rank = to_bitboard(target) & BACK_RANKS != 0
            if frame[_BALANCE] + PIECE_VALUES[victim] <= frame[_ALPHA] and not on_back_rank:
                continue
            attacker_mask = find_attackers(
                position, target, position.mover_pieces, position.turn, position.mover_pieces | position.opponent_pieces
            )
            for piece in range(PAWN, KING + 1 if attacker_mask else PAWN):
                candidates = attacker_mask & get_piece_squares(position, piece)
                while candidates:
                    if is_king_safe_after(position, lsb(candidates), target):
                        return encode_move(
                            lsb(candidates), target, QUEEN if piece == PAWN and on_back_rank else NO_PIECE
                        )
                    candidates = clear_lsb(candidates)
    return NULL_MOVE
