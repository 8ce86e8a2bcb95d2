"""Alpha-beta search that scores its leaves in batches, with any scorer.

Values are from the mover's viewpoint: -1 to 1 for an expected score of 0 to 1, and beyond that range for a mate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.search.tree import (
    CHECKMATE,
    ENDINGS,
    INSUFFICIENT_MATERIAL,
    ONGOING,
    STALEMATE,
    GameState,
    Nodes,
    expand_nodes,
)

MAX_DEPTH = 6
_MATE_VALUE = 100  # Reduced by 1 for each ply to the mate.
# The width is the number of replies to each move.
_INITIAL_BATCH_WIDTH = 3
_BATCH_WIDTH_GROWTH = 4


class Scorer(Protocol):
    """A function that scores a batch of leaves."""

    def __call__(self, game_state: GameState, nodes: Nodes, /) -> FloatArray:
        """Return the mover's expected score, from 0 to 1, in each of the non-terminal `nodes` after `game_state`."""


class MoveOrdering(Protocol):
    """A function that assigns search priorities to moves."""

    def __call__(self, game_state: GameState, nodes: Nodes, /) -> Array:
        """Return a priority for the last move to each of `nodes` after `game_state`. The highest is searched first."""


class SearchResult(NamedTuple):
    """The principal variation of a search, and its score."""

    score: float  # The expected score of the side to move at the root.
    leaf: Nodes  # The single node at the end of the principal variation.
    leaf_count: int  # The number of positions scored.

    @property
    def move(self) -> int:
        """The move code of the best move."""
        return int(self.leaf.moves[0, 0])

    @property
    def mate_in(self) -> int | None:
        """The distance to mate in moves, negative if the mover is mated, or None without a mate."""
        if self.leaf.endings[0] != CHECKMATE:
            return None
        return (self.leaf.plies + 1) // 2 if self.leaf.plies % 2 else -(self.leaf.plies // 2)


def search_best_line(
    game_state: GameState,
    depth: int,
    scorer: Scorer,
    ordering: MoveOrdering | None = None,
    report_progress: Callable[[float], None] = lambda share: None,
) -> SearchResult:
    """Return a line from `game_state` that has the minimax value at `depth` plies under `scorer`.

    `ordering` affects only the speed and the choice among equal lines. `report_progress` receives the completed
    fraction of a search deeper than two plies.
    """
    check_depth(depth)
    check_not_over(game_state)
    searcher = _Searcher(game_state, scorer, ordering, report_progress)
    value, leaf = searcher.search_node(game_state.make_root_node(), depth, -math.inf, math.inf)
    assert leaf is not None  # Every move's value exceeds minus infinity.
    return SearchResult(min(max((value + 1) / 2, 0.0), 1.0), leaf, searcher.leaf_count)


def check_depth(depth: int) -> None:
    """Raise HalfmoveError unless `depth` is an integer from 1 to MAX_DEPTH."""
    if not isinstance(depth, int | np.integer) or not 1 <= depth <= MAX_DEPTH:
        raise HalfmoveError(f"`depth` must be an integer from 1 to {MAX_DEPTH}, got {depth!r}.")


def check_not_over(game_state: GameState) -> None:
    """Raise HalfmoveError if `game_state` is terminal. A draw that must be claimed is not terminal."""
    if game_state.ending in (CHECKMATE, STALEMATE, INSUFFICIENT_MATERIAL):
        raise HalfmoveError(
            f"The game has ended in {ENDINGS[game_state.ending]}. Select an earlier position with `ply`."
        )


@dataclass
class _Searcher:
    """The state of one search."""

    game_state: GameState
    scorer: Scorer
    ordering: MoveOrdering | None
    report_progress: Callable[[float], None]
    leaf_count: int = 0

    def search_node(self, node: Nodes, depth: int, alpha: float, beta: float) -> tuple[float, Nodes | None]:
        """Return the value of `node` at `depth` plies and its line's leaf, stopping once the value reaches `beta`.

        If no move exceeds `alpha`, the result is `alpha` and None.
        """
        beta = min(beta, _MATE_VALUE - node.plies - 1)  # No value exceeds that of mate in one.
        if alpha >= beta:
            return alpha, None
        children, _ = self._expand_ordered(node)
        if depth == 2:
            return self._search_in_batches(children, alpha, beta)
        if depth == 1:
            values = -self._evaluate_nodes(children)
            best_index = int(values.argmax())
            return (
                (float(values[best_index]), children.get_node(best_index))
                if values[best_index] > alpha
                else (alpha, None)
            )
        if self.ordering is None:  # One extra batch costs less than the subtrees that good ordering prunes.
            children = children.take(np.argsort(self._evaluate_nodes(children), kind="stable"))
        return self._search_sequentially(children, depth, alpha, beta)

    def _search_sequentially(
        self, children: Nodes, depth: int, alpha: float, beta: float
    ) -> tuple[float, Nodes | None]:
        """Return the best value and leaf of `children` within (`alpha`, `beta`); `depth` is their parent's."""
        best_leaf = None
        terminal_values = _compute_terminal_values(children)
        for row, ending in enumerate(children.endings):
            if ending == ONGOING:
                value, leaf = self.search_node(children.get_node(row), depth - 1, -beta, -alpha)
            else:
                value = float(terminal_values[row])
                leaf = children.get_node(row)
            if -value > alpha:
                alpha = -value
                best_leaf = leaf
            if alpha >= beta:
                break
            if children.plies == 1:
                self.report_progress((row + 1) / len(terminal_values))
        return alpha, best_leaf

    def _search_in_batches(self, children: Nodes, alpha: float, beta: float) -> tuple[float, Nodes | None]:
        """Return the best value and leaf of `children` within (`alpha`, `beta`), searching the last two plies.

        Each scorer call covers more replies to every remaining candidate, and all replies to the one with the highest
        upper bound. A candidate is pruned once a reply bounds it by `alpha`.
        """
        replies, parents = self._expand_ordered(children)
        reply_counts = np.bincount(parents, minlength=len(children.endings))
        reply_offsets = reply_counts.cumsum() - reply_counts
        ranks = np.arange(len(parents)) - reply_offsets[parents]
        values = np.full(len(parents), np.inf)
        upper_bounds = np.where(reply_counts > 0, np.inf, -_compute_terminal_values(children))
        best_leaf = None
        scored_counts = np.zeros_like(reply_counts)
        width = _INITIAL_BATCH_WIDTH
        while True:
            exact_values = np.where(scored_counts == reply_counts, upper_bounds, -np.inf)
            row = int(exact_values.argmax())
            if exact_values[row] > alpha:
                alpha = float(exact_values[row])
                reply_values = values[reply_offsets[row] : reply_offsets[row] + reply_counts[row]]
                best_leaf = (
                    replies.get_node(reply_offsets[row] + reply_values.argmin())
                    if len(reply_values)
                    else children.get_node(row)
                )
            is_candidate = upper_bounds > alpha
            if alpha >= beta or not is_candidate.any():
                return alpha, best_leaf
            target_counts = np.minimum(scored_counts + width * is_candidate, reply_counts)
            best_candidate = upper_bounds.argmax()
            target_counts[best_candidate] = reply_counts[best_candidate]
            batch_indices = np.flatnonzero((ranks >= scored_counts[parents]) & (ranks < target_counts[parents]))
            values[batch_indices] = self._evaluate_nodes(replies.take(batch_indices))
            np.minimum.at(upper_bounds, parents[batch_indices], values[batch_indices])
            scored_counts = target_counts
            width = width * _BATCH_WIDTH_GROWTH

    def _expand_ordered(self, nodes: Nodes) -> tuple[Nodes, IntArray]:
        """Return the children of `nodes`, sorted by parent and then by priority, and their parent indices."""
        children, parents = expand_nodes(self.game_state, nodes)
        priority = (
            self.ordering(self.game_state, children) if self.ordering and len(parents) else children.capture_priorities
        )
        return children.take(np.lexsort((-np.asarray(priority, float), parents))), parents

    def _evaluate_nodes(self, nodes: Nodes) -> FloatArray:
        """Return the mover's value in each of `nodes`, calling the scorer on the non-terminal ones."""
        values = _compute_terminal_values(nodes)
        is_ongoing = nodes.endings == ONGOING
        if is_ongoing.any():
            values[is_ongoing] = 2 * self.scorer(self.game_state, nodes.take(is_ongoing)) - 1
            self.leaf_count += int(is_ongoing.sum())
        if np.isnan(values).any():
            raise HalfmoveError("`model` returned NaN probabilities for some positions. Train it again.")
        return values


def _compute_terminal_values(nodes: Nodes) -> FloatArray:
    """Return the mover's value in each of `nodes`, valid only for the terminal ones."""
    return np.where(nodes.endings == CHECKMATE, float(nodes.plies - _MATE_VALUE), 0.0)
