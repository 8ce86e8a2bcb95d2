"""Alpha-beta search with quiescence over the evaluator. Scores are in centipawns for the side to move.

The stack is explicit, because Numba cannot cache a recursive kernel. A score depends only on the position and the
depth: no state carries over between searches, and repetitions are left to the caller.
"""

from typing import Any, NamedTuple

import numpy as np

from halfmove.board.aliases import MoveArray, MoveCode, PositionArray, Square
from halfmove.board.bits import ALL_SQUARES, BACK_RANKS, clear_lsb, lsb, popcount, to_bitboard
from halfmove.board.lines import apply_moves, compute_check_mask
from halfmove.board.moves import (
    MAX_MOVES,
    compute_pseudo_legal_targets,
    generate_legal_moves,
    has_legal_move,
    is_insufficient_material,
    is_king_safe_after,
)
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import (
    KING,
    NULL_MOVE,
    PAWN,
    POSITION_FIELD_COUNT,
    QUEEN,
    Position,
    encode_move,
    find_attackers,
    get_captured_piece,
    get_move_origin,
    get_move_target,
    get_piece_at,
    get_promotion_piece,
    is_in_check,
    play_move,
    read_position,
    write_position,
)
from halfmove.runtime.arrays import Array, FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, inner, kernel
from halfmove.search.evaluator import MAX_CP, Evaluator, evaluate_position
from halfmove.search.evaluator_inputs import MAX_ACTIVE_FEATURES
from halfmove.search.move_ordering import find_checking_squares

MATE_SCORE = 10_000  # reduced by 1 for each ply to the mate
_UNRESOLVED = 2 * MATE_SCORE  # sentinel score of a node that still has moves to search
_MAX_PLY = 32
STATIC_DEPTH = -8  # the depth at which quiescence ends, and no move is tried
_PAWN_CP = 160  # a generous upper estimate of the gain from one pawn
_FUTILITY_MARGIN_CP = 130  # a generous upper estimate of the gain from one quiet ply
# Move ordering priorities. Below these, the history heuristic decides.
_CAPTURE_PRIORITY = 1 << 20
_KILLER_PRIORITY = 1 << 19
_CHECK_PRIORITY = 1 << 18
_FRAME_DTYPE = np.dtype(
    [("position", np.int64, POSITION_FIELD_COUNT), ("moves", np.int64, MAX_MOVES)]
    + [(name, np.int64) for name in ("depth", "alpha", "beta", "best", "static", "check")]
    + [(name, np.int64) for name in ("count", "tried", "reduction", "killer")]
)


class Searcher(NamedTuple):
    """An evaluator, and the scratch buffers for one thread's searches."""

    evaluator: Evaluator
    frames: RecordArray
    history: IntArray  # [side, piece, target]: how often a quiet move caused a cut-off
    feature_buffer: IntArray


def create_searcher(evaluator: Evaluator) -> Searcher:
    """Return a Searcher with `evaluator` and newly allocated buffers."""
    scratch_buffers = np.zeros((2, KING + 1, 64), np.int32), np.empty(MAX_ACTIVE_FEATURES, np.int32)
    return Searcher(evaluator, np.zeros(_MAX_PLY + 1, _FRAME_DTYPE), *scratch_buffers)


def search_positions(
    positions: PositionArray,
    depth: int,
    evaluator: Evaluator,
    alpha: IntArray | int = -MATE_SCORE,
    beta: IntArray | int = MATE_SCORE,
) -> IntArray:
    """Return the score of each of `positions` at `depth` plies under `evaluator`, in centipawns for the mover.

    Depth 0 searches only captures and safe checks. A score outside the window `alpha` to `beta` is only a bound, and is
    faster to compute.
    """
    scores = np.empty(len(positions), np.int64)
    windows = np.empty((len(positions), 2), np.int64)
    windows.T[0] = alpha
    windows.T[1] = beta
    _fill_search_scores(np.ascontiguousarray(positions), depth, windows, create_searcher(evaluator), scores)
    return scores


def compute_null_move_scores(positions: PositionArray, evaluator: Evaluator) -> IntArray:
    """Return the quiescence score under `evaluator` of each of `positions` after a null move.

    Scores are in centipawns for the side that just moved. A position in check scores -MAX_CP.
    """
    scores = np.full(len(positions), -MAX_CP)
    can_pass = ~compute_check_mask(positions)
    scores[can_pass] = search_positions(
        apply_moves(positions[can_pass], np.zeros(can_pass.sum(), np.int64)), 0, evaluator
    )
    return scores


def compute_mate_plies(scores: Array) -> FloatArray:
    """Return the plies to mate for each of `scores`: negative if the side to move is mated, NaN if there is no mate."""
    return np.where(np.abs(scores) > MAX_CP, np.sign(scores) * MATE_SCORE - scores, np.nan)


@kernel
def _fill_search_scores(
    positions: PositionArray, depth: int, windows: IntArray, searcher: Searcher, scores: IntArray
) -> None:
    """Fill `scores` by searching `positions` to `depth` with `searcher`, within the (alpha, beta) `windows`."""
    for index in range(len(scores)):
        if depth > 0:
            searcher.history[:] = 0
        scores[index] = _search_position(
            read_position(positions[index]), depth, windows[index, 0], windows[index, 1], searcher
        )


@inline
def _search_position(position: Position, depth: int, alpha: int, beta: int, searcher: Searcher) -> int:
    """Return the fail-soft score of `position` at `depth` within `alpha` to `beta`, using the stack of `searcher`."""
    frames = searcher.frames
    ply = 0
    frames[0]["killer"] = NULL_MOVE
    while True:
        score = _enter_node(searcher, ply, position, depth, alpha, beta)
        while True:  # unwind until a node has a move to search
            if score != _UNRESOLVED:
                if not ply:
                    return score
                ply -= 1
                if frames[ply]["reduction"] and -score > frames[ply]["alpha"]:
                    frames[ply]["reduction"] = 0  # the reduced move raised alpha, so search it again at full depth
                    break
                score = _back_up_score(searcher, frames[ply], -score)
            elif _select_next_move(frames[ply]):
                break
            else:
                score = frames[ply]["best"]
        frame = frames[ply]
        position = play_move(read_position(frame["position"]), _get_current_move(frame))
        depth = frame["depth"] - 1 - frame["reduction"]
        beta = -frame["alpha"]
        ply = ply + 1
        alpha = beta - 1 if frame["reduction"] else -frame["beta"]


@inline
def _enter_node(searcher: Searcher, ply: int, position: Position, depth: int, alpha: int, beta: int) -> int:
    """Return the score of `position` if it needs no search, or else set up its frame and return _UNRESOLVED.

    The frame is at index `ply` in the stack of `searcher`, with the remaining `depth` and the window `alpha` to `beta`.
    """
    is_check = is_in_check(position)
    frame = searcher.frames[ply]
    if (is_check or depth > 0 or popcount(position.mover_pieces & ~position.pawns) == 1) and not has_legal_move(
        position
    ):
        return ply - MATE_SCORE if is_check else 0
    if is_insufficient_material(position):
        return 0
    is_leaf = ply == _MAX_PLY or depth <= STATIC_DEPTH
    best_score = static_score = -MATE_SCORE
    if not is_check or is_leaf:
        static_score = evaluate_position(position, searcher.evaluator, searcher.feature_buffer)
        if is_leaf or (
            depth <= 3 and static_score - _FUTILITY_MARGIN_CP * max(depth, 0) >= beta and (depth <= 0 or beta > -MAX_CP)
        ):
            return static_score
        best_score = static_score if depth <= 0 else best_score
    depth += is_check and depth > 0 and 0 < ply < _MAX_PLY // 2
    write_position(frame["position"], position)
    frame["depth"] = depth
    frame["alpha"] = max(alpha, best_score)
    frame["beta"] = beta
    frame["best"] = best_score
    frame["static"] = static_score
    frame["check"] = is_check
    frame["tried"] = 0
    searcher.frames[ply + 1]["killer"] = NULL_MOVE
    moves = frame["moves"]
    frame["count"] = (
        generate_legal_moves(position, moves)
        if is_check or depth > 0
        else _generate_forcing_moves(position, depth == 0, moves)
    )
    for index in range(frame["count"]):
        moves[index] |= _compute_move_priority(searcher, position, frame, moves[index]) << 16
    return _UNRESOLVED


@inner
def _is_losing_move(position: Position, origin: Square, target: Square) -> bool:
    """Return whether moving from `origin` to `target` in `position` loses material, judged by two captures."""
    occupied = (position.mover_pieces | position.opponent_pieces) & ~to_bitboard(origin)
    piece_value = PIECE_VALUES[get_piece_at(position, origin)]
    if PIECE_VALUES[get_piece_at(position, target)] >= piece_value:
        return False
    attacker_mask = find_attackers(position, target, position.opponent_pieces, 1 - position.turn, occupied)
    if attacker_mask & ~position.kings & ~position.queens and piece_value > 1:
        return True
    return attacker_mask != 0 and not find_attackers(
        position, target, position.mover_pieces & ~to_bitboard(origin), position.turn, occupied
    )


@inner
def _generate_forcing_moves(position: Position, with_checks: bool, moves: MoveArray) -> int:
    """Write the captures, queen promotions and, if `with_checks`, checks of `position` to `moves`.

    Moves that lose material are skipped. Return the number written.
    """
    move_count = 0
    pieces = position.mover_pieces
    while pieces:
        origin = lsb(pieces)
        pieces = clear_lsb(pieces)
        piece = get_piece_at(position, origin)
        forcing_targets = position.opponent_pieces | (BACK_RANKS | position.en_passant) & (
            ALL_SQUARES * (piece == PAWN)
        )
        target_mask = compute_pseudo_legal_targets(position, origin) & (
            forcing_targets | (find_checking_squares(position, piece) if with_checks else 0)
        )
        while target_mask:
            target = lsb(target_mask)
            target_mask = clear_lsb(target_mask)
            if not _is_losing_move(position, origin, target) and is_king_safe_after(position, origin, target):
                moves[move_count] = encode_move(
                    origin, target, QUEEN * (piece == PAWN and to_bitboard(target) & BACK_RANKS != 0)
                )
                move_count += 1
    return move_count


@inline
def _compute_move_priority(searcher: Searcher, position: Position, frame: Any, move: MoveCode) -> int:
    """Return the ordering priority of `move` in `position`, whose stack entry is `frame`. Higher is searched first.

    Captures come first (most valuable victim, least valuable attacker), then the killer move, checks, and the other
    moves by the history table of `searcher`.
    """
    piece = get_piece_at(position, get_move_origin(move))
    target = get_move_target(move)
    gain = _compute_material_gain(position, move)
    if gain and (frame["depth"] <= 0 or not _is_losing_move(position, get_move_origin(move), target)):
        return _CAPTURE_PRIORITY + 8 * gain - piece + KING
    if frame["depth"] <= 0:
        return 0
    if move == frame["killer"]:
        return _KILLER_PRIORITY
    is_forcing = gain or to_bitboard(target) & find_checking_squares(position, piece)
    return _CHECK_PRIORITY if is_forcing else min(searcher.history[position.turn, piece, target], _CHECK_PRIORITY - 1)


@inline
def _compute_material_gain(position: Position, move: MoveCode) -> int:
    """Return the value in pawns of the piece that `move` captures in `position`, plus that of any promotion."""
    return PIECE_VALUES[get_captured_piece(position, move)] + PIECE_VALUES[get_promotion_piece(move)]


@inline
def _get_current_move(frame: Any) -> MoveCode:
    """Return the move that `frame` is searching, without its priority bits."""
    return frame["moves"][frame["tried"] - 1] & 0xFFFF


@inner
def _select_next_move(frame: Any) -> bool:
    """Make the best remaining move of `frame` its current move, and return whether there was one.

    Futile moves are skipped, and late quiet moves get a depth reduction.
    """
    moves = frame["moves"]
    position = read_position(frame["position"])
    depth = frame["depth"]
    while frame["tried"] < frame["count"]:
        next_index = best_index = frame["tried"]
        for index in range(next_index + 1, frame["count"]):
            best_index = index if moves[index] > moves[best_index] else best_index
        moves[next_index], moves[best_index], frame["tried"] = moves[best_index], moves[next_index], next_index + 1
        move = _get_current_move(frame)
        is_quiet = moves[next_index] >> 16 < _CHECK_PRIORITY
        futility_bound = (
            frame["static"] + _FUTILITY_MARGIN_CP * max(depth, 1) + _PAWN_CP * _compute_material_gain(position, move)
        )
        is_futile = depth <= 2 and futility_bound <= frame["alpha"] and frame["best"] > -MAX_CP and not frame["check"]
        if not is_futile or is_in_check(play_move(position, move)):
            is_late = depth >= 3 and is_quiet and next_index >= 3 and not frame["check"]
            frame["reduction"] = is_late * (1 + (depth >= 4 and next_index >= 8))
            return True
    return False


@inline
def _back_up_score(searcher: Searcher, frame: Any, score: int) -> int:
    """Record the current move's `score` in `frame`. Return it on a beta cutoff, and otherwise _UNRESOLVED.

    A quiet move that causes a cutoff updates the killer move and the history table of `searcher`.
    """
    frame["best"], frame["alpha"] = max(frame["best"], score), max(frame["alpha"], score)
    if score < frame["beta"]:
        return _UNRESOLVED
    move = _get_current_move(frame)
    position = read_position(frame["position"])
    if frame["depth"] > 0 and not _compute_material_gain(position, move):
        frame["killer"] = move
        searcher.history[position.turn, get_piece_at(position, get_move_origin(move)), get_move_target(move)] += (
            frame["depth"] ** 2
        )
    return score
