"""One iteration of principal variation search with quiescence. Scores are in centipawns for the side to move.

The stack is explicit, because Numba cannot cache a recursive kernel. A mate score is always proved: no move is pruned
at a node until one move has avoided mate.
"""

from typing import Any, NamedTuple

import numpy as np

from halfmove.board.bits import popcount
from halfmove.board.moves import MAX_MOVES, has_legal_move, is_insufficient_material, is_king_safe_after
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import (
    KING,
    NULL_MOVE,
    POSITION_FIELD_COUNT,
    Position,
    compute_position_key,
    get_move_origin,
    get_move_target,
    get_piece_at,
    get_promotion_piece,
    is_castling,
    is_in_check,
    play_move,
    read_position,
    write_position,
)
from halfmove.runtime.arrays import IntArray, RecordArray
from halfmove.runtime.jit import inline_at_source, inner
from halfmove.search.evaluator import MAX_CP, Evaluator, evaluate_position
from halfmove.search.evaluator_inputs import MAX_ACTIVE_FEATURES
from halfmove.search.move_ordering import (
    CAPTURE_PRIORITY,
    CHECK_PRIORITY,
    HASH_MOVE_PRIORITY,
    KILLER_PRIORITY,
    MAX_HISTORY,
    MOVE_MASK,
    PRIORITY_SHIFT,
    generate_scored_moves,
    is_losing_exchange,
)

MATE_SCORE = 10_000  # reduced by 1 for each ply to the mate
MAX_PLY = 48
ABORTED = 2 * MATE_SCORE  # the result of an iteration that reached the node limit
_UNRESOLVED = ABORTED + 1  # the node has more moves to search
_SEARCH_AGAIN = ABORTED + 2  # the node's current move needs a deeper search or a wider window
_INFINITY = MATE_SCORE + 1
_FIFTY_MOVES_IN_PLIES = 100
_MIN_DEPTH = -10  # quiescence ends at this depth
_RECAPTURE_DEPTH = -4  # at or below this depth, quiescence searches only recaptures
_PAWN_CP = 150  # an upper estimate of the gain from one pawn
_MARGIN_CP = 90  # an upper estimate of the gain from one quiet ply
_TABLE_SIZE = 1 << 17
_LOWER_BOUND = 1
_UPPER_BOUND = 2
_LOGARITHMS = np.log(np.arange(64).clip(1))
_REDUCTIONS = (0.8 + np.outer(_LOGARITHMS, _LOGARITHMS) / 2).astype(np.int64)  # [depth, number of moves searched]
_ENTRY_DTYPE = np.dtype(
    {
        "names": ["key", "move", "score", "static", "depth", "bound"],
        "formats": [np.int64, np.int16, np.int16, np.int16, np.int8, np.int8],
    }
)
_FRAME_DTYPE = np.dtype(
    [("position", np.int64, POSITION_FIELD_COUNT)]
    + [(name, np.int64) for name in ("key", "depth", "alpha", "beta", "static", "is_check", "is_pv", "killer")]
    + [(name, np.int64) for name in ("best_score", "best_move", "hash_move", "bound", "can_pass")]
    + [(name, np.int64) for name in ("move_count", "next_index", "searched_count")]
    + [(name, np.int64) for name in ("move", "reduction", "is_null_window", "line_length")]
    + [("line", np.int64, MAX_PLY), ("moves", np.int64, MAX_MOVES)]
)
_STATE_DTYPE = np.dtype(
    [(name, np.int64) for name in ("node_count", "node_limit", "salt", "known_move", "known_score", "known_length")]
    + [("known_line", np.int64, MAX_PLY)]
)


class SearchContext(NamedTuple):
    """An evaluator, and the buffers for one thread's searches.

    Attributes:
        evaluator: The static evaluator.
        frames: The stack, with one record for each ply.
        table: The transposition table.
        history: The history heuristic's scores, as [colour, piece, target].
        feature_buffer: Scratch space for the evaluator.
        state: One record. `salt` is added to the keys in `table`, so changing it invalidates every entry.
            `known_move` is NULL_MOVE, or a root move whose resulting position has `known_score` and `known_line`.
    """

    evaluator: Evaluator
    frames: RecordArray
    table: RecordArray
    history: IntArray
    feature_buffer: IntArray
    state: RecordArray


def create_search_context(evaluator: Evaluator) -> SearchContext:
    """Return a SearchContext with `evaluator` and newly allocated buffers."""
    return SearchContext(
        evaluator,
        np.zeros(MAX_PLY + 1, _FRAME_DTYPE),
        np.zeros(_TABLE_SIZE, _ENTRY_DTYPE),
        np.zeros((2, KING + 1, 64), np.int64),
        np.empty(MAX_ACTIVE_FEATURES, np.int32),
        np.zeros(1, _STATE_DTYPE),
    )


@inline_at_source
def search_to_depth(context: SearchContext, position: Position, depth: int) -> int:
    """Return the score of `position` at `depth`, or ABORTED at the node limit of `context`.

    The first frame holds the best line and score so far, also after an abort.
    """
    frames = context.frames
    ply = 0
    alpha = -_INFINITY
    beta = _INFINITY
    while context.state[0]["node_count"] < context.state[0]["node_limit"]:
        score = _enter_node(context, ply, position, depth, alpha, beta)
        while score != _SEARCH_AGAIN:  # unwind until a node has a move to search
            if score != _UNRESOLVED:
                if not ply:
                    return score
                ply -= 1
                score = _back_up_score(frames[ply], frames[ply + 1], -score)
            elif _select_next_move(frames, ply, context.history, context.state[0]["known_move"]):
                break
            else:
                score = _leave_node(frames[ply], ply, context.table, context.history, context.state[0]["salt"])
        frame = frames[ply]
        position = play_move(read_position(frame["position"]), frame["move"])
        depth = frame["depth"] - 1 - frame["reduction"]
        beta = -frame["alpha"]
        alpha = beta - 1 if frame["is_null_window"] else -frame["beta"]
        ply += 1
    return ABORTED


@inline_at_source
def _enter_node(context: SearchContext, ply: int, position: Position, depth: int, alpha: int, beta: int) -> int:
    """Return the score of `position` if it needs no search, or else set up its frame and return _UNRESOLVED.

    The frame is at index `ply` in the stack of `context`, with the remaining `depth` and the window `alpha` to `beta`.
    """
    frames = context.frames
    frame = frames[ply]
    state = context.state[0]
    state["node_count"] += 1
    frame["line_length"] = 0
    if ply == 1 and frames[0]["move"] == state["known_move"]:
        frame["line_length"] = state["known_length"]
        for index in range(state["known_length"]):
            frame["line"][index] = state["known_line"][index]
        return shift_mate_score(state["known_score"], -1)
    is_check = is_in_check(position)
    is_fifty_moves = position.quiet_plies >= _FIFTY_MOVES_IN_PLIES
    may_have_no_move = is_check or is_fifty_moves or popcount(position.mover_pieces & ~position.pawns) <= 2
    if may_have_no_move and not has_legal_move(position):
        return ply - MATE_SCORE if is_check else 0
    key = compute_position_key(position)
    frame["key"] = key
    # A game continues past fifty moves unless a player claims the draw, so the root is still searched.
    if is_insufficient_material(position) or (ply > 0 and (is_fifty_moves or _is_repetition(frames, ply, position))):
        return 0
    depth = max(depth, 0) if ply and frames[ply - 1]["depth"] > 0 else depth
    is_pv = beta - alpha > 1
    entry = context.table[key & (_TABLE_SIZE - 1)]
    is_hit = entry["key"] == key + state["salt"]
    if not is_hit:
        entry["key"] = key + state["salt"]
        entry["move"] = NULL_MOVE
        entry["bound"] = 0
        entry["depth"] = _MIN_DEPTH
        entry["static"] = evaluate_position(position, context.evaluator, context.feature_buffer)
    # np.int64 widens the table's fields, which int() does not do in Numba.
    static_score: int = np.int64(entry["static"])  # type: ignore[assignment]
    stored_score = shift_mate_score(np.int64(entry["score"]), -ply)  # type: ignore[arg-type]
    if not is_pv and entry["depth"] >= depth and entry["bound"] & (_UPPER_BOUND - (stored_score >= beta)):
        return stored_score
    if ply == MAX_PLY or depth <= _MIN_DEPTH:
        return static_score
    if abs(stored_score) <= MAX_CP and entry["bound"] & (_UPPER_BOUND - (stored_score > static_score)):
        static_score = stored_score
    can_prune = not is_pv and not is_check and abs(beta) <= MAX_CP
    if depth <= 0 and not is_check and static_score >= beta:
        return static_score
    if can_prune and 0 < depth <= 5 and static_score - _MARGIN_CP * depth >= beta:  # reverse futility pruning
        return static_score
    write_position(frame["position"], position)
    frame["best_score"] = static_score if depth <= 0 and not is_check else -_INFINITY
    frame["can_pass"] = (
        can_prune
        and depth >= 2
        and static_score >= beta
        and frames[ply - 1]["move"] != NULL_MOVE
        and position.mover_pieces & ~position.pawns & ~position.kings != 0  # zugzwang is common with pawns alone
    )
    frame["depth"] = depth
    frame["alpha"] = max(alpha, frame["best_score"])
    frame["beta"] = beta
    frame["static"] = static_score
    frame["is_check"] = is_check
    frame["is_pv"] = is_pv
    frame["hash_move"] = entry["move"]
    frame["best_move"] = NULL_MOVE
    frame["bound"] = _UPPER_BOUND
    frame["move_count"] = -1
    frame["next_index"] = 0
    frame["searched_count"] = 0
    return _UNRESOLVED


@inner
def shift_mate_score(score: int, plies: int) -> int:
    """Return `score` with its mate `plies` plies nearer. A score that is not a mate is unchanged."""
    return score + plies * ((score > MAX_CP) - (score < -MAX_CP))


@inner
def _is_repetition(frames: RecordArray, ply: int, position: Position) -> bool:
    """Return whether `position`, at index `ply` of `frames`, occurs earlier in them with no null move between."""
    for index in range(ply - 1, max(ply - position.quiet_plies, 0) - 1, -1):
        if frames[index]["move"] == NULL_MOVE:
            return False
        if frames[index]["key"] == frames[ply]["key"]:
            return True
    return False


@inner
def _select_next_move(frames: RecordArray, ply: int, history: IntArray, known_move: int) -> bool:
    """Set the next move to search at index `ply` of `frames`, with its reduction, and return whether there is one.

    The order is the null move, `known_move` at the root, the hash move, captures that lose no material, the killer
    move, checks, and the other moves by `history`.
    """
    frame = frames[ply]
    depth = frame["depth"]
    if frame["alpha"] >= frame["beta"]:
        return False
    if frame["can_pass"]:
        frame["can_pass"] = False
        frame["move"] = NULL_MOVE
        frame["reduction"] = 2 + depth // 4 + min((frame["static"] - frame["beta"]) // 200, 2)
        frame["is_null_window"] = True
        return True
    position = read_position(frame["position"])
    moves = frame["moves"]
    if frame["move_count"] < 0:
        frame["move_count"] = generate_scored_moves(
            position, depth > 0 or frame["is_check"] != 0, depth >= 0, history[position.turn], moves
        )
        for index in range(frame["move_count"]):
            move = moves[index] & MOVE_MASK
            if ply == 0 and move == known_move:
                moves[index] = move | (HASH_MOVE_PRIORITY + 1) << PRIORITY_SHIFT
            elif move == frame["hash_move"]:
                moves[index] = move | HASH_MOVE_PRIORITY << PRIORITY_SHIFT
            elif move == frame["killer"]:
                moves[index] = max(moves[index], move | KILLER_PRIORITY << PRIORITY_SHIFT)
    can_prune = ply > 0 and frame["best_score"] >= -MAX_CP
    while frame["next_index"] < frame["move_count"]:
        next_index = frame["next_index"]
        best_index = next_index
        scored_move = moves[next_index]
        for index in range(next_index + 1, frame["move_count"]):
            if moves[index] > scored_move:
                best_index = index
                scored_move = moves[index]
        move = scored_move & MOVE_MASK
        priority = scored_move >> PRIORITY_SHIFT
        target = get_move_target(move)
        is_quiet = priority < CHECK_PRIORITY - MAX_HISTORY
        if can_prune and is_quiet and _are_quiet_moves_futile(frame):
            # The skipped moves might score this much, so a lower upper bound would be unsound.
            if depth > 0:
                frame["best_score"] = max(frame["best_score"], min(frame["alpha"], frame["static"] + _MARGIN_CP))
            return False
        is_losing = priority < HASH_MOVE_PRIORITY and is_losing_exchange(position, move)
        if is_losing and priority >= CAPTURE_PRIORITY and depth > 0:
            moves[best_index] = move | CHECK_PRIORITY << PRIORITY_SHIFT
            continue
        moves[best_index] = moves[next_index]
        moves[next_index] = scored_move
        frame["next_index"] += 1
        if can_prune and is_losing and depth <= (3 if is_quiet else 0):
            continue
        if not is_castling(position, move) and not is_king_safe_after(position, get_move_origin(move), target):
            continue
        gives_check = is_in_check(play_move(position, move))
        if can_prune and depth <= 0:
            gain = max(PIECE_VALUES[get_piece_at(position, target)], 1) + PIECE_VALUES[get_promotion_piece(move)]
            if not gives_check and frame["static"] + _MARGIN_CP + _PAWN_CP * gain <= frame["alpha"]:
                continue
            if depth <= _RECAPTURE_DEPTH and target != get_move_target(frames[ply - 1]["move"]):
                continue
        reduction = 0
        if gives_check and not is_losing and depth > 0 and ply < 2 * frames[0]["depth"]:
            reduction = -1  # check extension
        elif depth >= 3 and frame["searched_count"] >= 2 and (is_quiet or is_losing) and not frame["is_check"]:
            reduction = _REDUCTIONS[min(depth, 63), min(frame["searched_count"], 63)] - frame["is_pv"] - gives_check
            reduction = max(min(reduction, depth - 2), 0)
        frame["move"] = move
        frame["reduction"] = reduction
        frame["is_null_window"] = frame["searched_count"] > 0 and depth > 0 and priority < HASH_MOVE_PRIORITY
        frame["searched_count"] += 1
        return True
    return False


@inner
def _are_quiet_moves_futile(frame: Any) -> bool:
    """Return whether futility pruning or move count pruning skips the remaining quiet moves of `frame`."""
    depth = frame["depth"]
    if depth <= 0 or frame["is_check"]:
        return depth <= 0
    # A side that is far below its static score faces a threat, and the defence may be any of its quiet moves.
    is_threatened = frame["best_score"] < frame["static"] - _MARGIN_CP
    is_late = frame["searched_count"] >= 3 + depth * depth and not frame["is_pv"] and not is_threatened
    return depth <= 5 and (is_late or frame["static"] + _MARGIN_CP * (depth + 1) <= frame["alpha"])


@inner
def _back_up_score(frame: Any, child_frame: Any, score: int) -> int:
    """Record the `score` of the current move of `frame`, whose line continues in `child_frame`.

    Return _SEARCH_AGAIN if the score needs a full search, the node's score after a null move cutoff, or _UNRESOLVED.
    """
    if frame["move"] == NULL_MOVE:
        return _UNRESOLVED if score < frame["beta"] else frame["beta"] if score > MAX_CP else score
    if score > frame["alpha"]:
        if frame["reduction"] > 0:
            frame["reduction"] = 0
            return _SEARCH_AGAIN
        if frame["is_null_window"] and frame["is_pv"]:
            frame["is_null_window"] = False
            return _SEARCH_AGAIN
        frame["alpha"] = score
        frame["best_move"] = frame["move"]
        frame["bound"] = _LOWER_BOUND if score >= frame["beta"] else _LOWER_BOUND | _UPPER_BOUND
        frame["line"][0] = frame["move"]
        frame["line_length"] = min(child_frame["line_length"] + 1, MAX_PLY)
        for index in range(1, frame["line_length"]):
            frame["line"][index] = child_frame["line"][index - 1]
    frame["best_score"] = max(frame["best_score"], score)
    return _UNRESOLVED


@inner
def _leave_node(frame: Any, ply: int, table: RecordArray, history: IntArray, salt: int) -> int:
    """Return the score of the finished `frame` at `ply`, and record it in `table`, under `salt`, and in `history`."""
    score = frame["best_score"]
    depth = frame["depth"]
    if score == -_INFINITY:
        return 0  # stalemate: _enter_node detects checkmate
    position = read_position(frame["position"])
    best_move = frame["best_move"]
    if depth > 0 and score >= frame["beta"] and not position.opponent_pieces >> get_move_target(best_move) & 1:
        frame["killer"] = best_move
        bonus = min(32 * depth * depth, MAX_HISTORY // 4)
        for index in range(frame["next_index"]):
            move = frame["moves"][index] & MOVE_MASK
            scores = history[position.turn, get_piece_at(position, get_move_origin(move))]
            target = get_move_target(move)
            if not position.opponent_pieces >> target & 1:
                scores[target] += (bonus if move == best_move else -bonus) - scores[target] * bonus // MAX_HISTORY
    entry = table[frame["key"] & (_TABLE_SIZE - 1)]
    if entry["key"] != frame["key"] + salt or depth + 2 >= entry["depth"] or ply == 0:
        if entry["key"] != frame["key"] + salt:  # a descendant replaced the entry
            entry["key"] = frame["key"] + salt
            entry["static"] = frame["static"]
        entry["move"] = best_move if best_move != NULL_MOVE else frame["hash_move"]
        entry["score"] = shift_mate_score(score, ply)
        entry["depth"] = depth
        entry["bound"] = frame["bound"]
    return score
