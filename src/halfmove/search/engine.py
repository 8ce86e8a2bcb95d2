"""The built-in engine: iterative deepening within a node limit, over batches of positions."""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.moves import generate_legal_moves
from halfmove.board.position import NULL_MOVE, play_move, read_position
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inner, kernel
from halfmove.search.evaluator import MAX_CP, load_shipped_evaluator
from halfmove.search.principal_variation import (
    ABORTED,
    MATE_SCORE,
    MAX_PLY,
    SearchContext,
    create_search_context,
    search_to_depth,
)

_MAX_DEPTH = 32
_MATE_DEPTH_MARGIN = 4  # deepening stops this many plies beyond a mate, since reductions can hide a shorter one
_UNLIMITED_NODES = 1 << 62


class SearchedLines(NamedTuple):
    """The search results for a batch of positions, from the viewpoint of the side to move.

    Attributes:
        cp: Centipawns, or NaN where there is a mate. A finished draw has 0. They need no scaling for Lichess's Win%.
        mate: Moves to mate, or NaN. It is negative if the side to move gets mated, and 0 if it is already checkmated.
            A mate is proved, but a shorter one may exist.
        moves: The principal variations as move codes, [position, ply], padded with 0.
        lengths: The number of plies in each principal variation. It is 0 for checkmate, stalemate and insufficient
            material.
        depths: The depth of the last complete iteration, in plies.
    """

    cp: FloatArray
    mate: FloatArray
    moves: MoveArray
    lengths: IntArray
    depths: IntArray


def search_lines(positions: PositionArray, nodes: int | IntArray, groups: IntArray | None = None) -> SearchedLines:
    """Search each of `positions`, and return its score and principal variation.

    Positions are searched from last to first, with a shared transposition table. If a position follows from the
    previous one by a legal move, its result is reused for that move, so pass a game's positions in playing order.
    The search is deterministic and releases the GIL. It knows of no repetition before the given position.

    Args:
        positions: The positions, as [position, field].
        nodes: The node limit, for all positions or for each. The search to depth 1 always completes.
        groups: A label for each position, such as its game's index. Each run of equal labels is searched independently,
            so its results do not depend on the rest of the batch. By default, all positions form one run.

    Returns:
        One result for each position.
    """
    position_count = len(positions)
    scores = np.zeros(position_count, np.int64)
    moves = np.zeros((position_count, MAX_PLY), np.uint16)
    lengths = np.zeros(position_count, np.int64)
    depths = np.zeros(position_count, np.int64)
    _fill_lines(
        np.array(positions, np.int64, order="C"),
        np.full(position_count, nodes, np.int64),
        np.full(position_count, 0 if groups is None else groups, np.int64),
        create_search_context(load_shipped_evaluator()),
        scores,
        moves,
        lengths,
        depths,
    )
    is_mate = np.abs(scores) > MAX_CP
    mate = np.sign(scores) * ((MATE_SCORE - np.abs(scores) + 1) // 2)
    return SearchedLines(np.where(is_mate, np.nan, scores), np.where(is_mate, mate, np.nan), moves, lengths, depths)


@kernel
def _fill_lines(
    positions: PositionArray,
    node_limits: IntArray,
    groups: IntArray,
    context: SearchContext,
    scores: IntArray,
    moves: MoveArray,
    lengths: IntArray,
    depths: IntArray,
) -> None:
    """Fill `scores`, `moves`, `lengths` and `depths` by searching `positions` within `node_limits`, last to first.

    The heuristics in `context` are reset wherever the label in `groups` changes.
    """
    state = context.state[0]
    root = context.frames[0]
    for index in range(len(positions) - 1, -1, -1):
        state["node_count"] = 0
        state["known_move"] = NULL_MOVE
        if index + 1 == len(positions) or groups[index] != groups[index + 1]:
            _reset_heuristics(context)
        else:
            state["known_move"] = _find_connecting_move(positions[index], positions[index + 1], root["moves"])
            state["known_score"] = scores[index + 1]
            state["known_length"] = lengths[index + 1]
            for ply in range(lengths[index + 1]):
                state["known_line"][ply] = moves[index + 1, ply]
        for depth in range(1, _MAX_DEPTH + 1):
            state["node_limit"] = node_limits[index] if depth > 1 else _UNLIMITED_NODES
            root["line_length"] = 0
            score = search_to_depth(context, read_position(positions[index]), depth)
            is_aborted = score == ABORTED
            if is_aborted:
                # A partial iteration gives only a lower bound, which is informative if it exceeds the last score.
                score = root["best_score"]
                if root["line_length"] == 0 or score <= scores[index]:
                    break
            scores[index] = score
            lengths[index] = root["line_length"]
            depths[index] = depth - is_aborted
            for ply in range(MAX_PLY):
                moves[index, ply] = root["line"][ply] if ply < lengths[index] else NULL_MOVE
            if is_aborted or lengths[index] == 0 or depth >= MATE_SCORE - abs(score) + _MATE_DEPTH_MARGIN:
                break


@inner
def _reset_heuristics(context: SearchContext) -> None:
    """Invalidate the transposition table of `context`, and clear its history scores and killer moves."""
    context.state[0]["salt"] += 1
    for colour, piece, target in np.ndindex(context.history.shape):
        context.history[colour, piece, target] = 0
    for ply in range(len(context.frames)):
        context.frames[ply]["killer"] = NULL_MOVE


@inner
def _find_connecting_move(first_row: PositionArray, second_row: PositionArray, move_buffer: MoveArray) -> int:
    """Return the legal move from the position in `first_row` to that in `second_row`, or NULL_MOVE if there is none."""
    position = read_position(first_row)
    for index in range(generate_legal_moves(position, move_buffer)):
        if play_move(position, move_buffer[index]) == read_position(second_row):
            return move_buffer[index]
    return NULL_MOVE
