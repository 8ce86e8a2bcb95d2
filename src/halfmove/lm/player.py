"""Choosing a move with a move model: as a person of some level would, or by a search that it guides."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import chess
import numpy as np

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import Lines
from halfmove.board.position import TURN_FIELD
from halfmove.formats.schema import BLACK_WINS, DRAW, WHITE_WINS
from halfmove.formats.sites import CHESS_COM
from halfmove.live import model as live
from halfmove.live.best_move import build_state_and_scorer
from halfmove.live.game.lookup import open_typed_game
from halfmove.live.model_scorer import ModelScorer
from halfmove.lm.levels import Level
from halfmove.lm.model import SHIPPED_BOARD, Model, load_model_or_default
from halfmove.lm.notation import encode_game, encode_move
from halfmove.lm.strength import add_search_scores, interpolate_strength
from halfmove.lm.turns import Turns, has_standard_start
from halfmove.runtime.arrays import Array, FloatArray, compute_offsets
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath
from halfmove.search.batched_alpha_beta import MAX_DEPTH, SearchResult, search_best_line
from halfmove.search.tree import CHECKMATE, ONGOING, REPETITION, GameState, Nodes, expand_nodes
from halfmove.stats.metrics import MIN_PROBABILITY

_SEARCH_RATING = 2500  # The leaves are scored by the expected score between players of this rating.


class _SearchStoppedError(Exception):
    """Unwinds a search that must stop."""

    pass


@dataclass(frozen=True)
class Player:
    """A move model at a level, with a temperature and a search depth."""

    model: Model
    level: Level
    temperature: float | None = None  # given, the policy plays alone. Otherwise the rating sets the strength
    depth: int = 0  # of the search, in plies; 0 is none

    def __post_init__(self) -> None:
        """Raise HalfmoveError if the temperature or the depth is out of range."""
        temperature = self.temperature or 0
        if not 0 <= temperature < np.inf:
            raise HalfmoveError(f"`temperature` must be finite and at least 0, got {temperature}.")
        if not 0 <= self.depth <= MAX_DEPTH:
            raise HalfmoveError(f"`depth` must be from 0 (no search) to {MAX_DEPTH}, got {self.depth}.")

    def __call__(self, game_state: GameState, rng: np.random.Generator) -> int:
        """Return a move for `game_state`: the search's best or, at depth 0, one sampled with `rng`."""
        result = self.search_iteratively(game_state, self.depth)
        return result.move if result else self.sample_move(game_state, rng)

    @classmethod
    def load(
        cls,
        model: StrPath | Model | None,
        level: Level,
        temperature: float | None = None,
        depth: int = 0,
        *,
        default: Path = SHIPPED_BOARD,
    ) -> Self:
        """Return a player of `model`, or else the shipped `default`, at `level`, `temperature` and `depth`.

        A level outside the model's training range logs a warning.
        """
        player = cls(load_model_or_default(model, default), level, temperature, depth)
        level.warn_if_unseen(player.model.card)
        return player

    @property
    def rating(self) -> int | None:
        """The imitated rating, or None for a text model, which reads no ratings."""
        return self.level.rating if self.model.policy.reads_positions else None

    def replace_level(self, **changes: Any) -> Self:
        """Return a copy whose level has these `changes` to its fields."""
        return replace(self, level=replace(self.level, **changes))

    def build_turn(self, start: PositionArray, moves: MoveArray) -> Turns:
        """Return the turn after the move codes `moves` from `start`, [1, field]. The game must not be over."""
        lines = Lines(np.array(moves, np.uint16), np.array([0, len(moves)]), start, np.zeros(1, np.int64))
        if not (self.model.policy.reads_positions or has_standard_start(lines)[0]):
            raise HalfmoveError("A text model cannot start from a set-up position. Pass `model='board'`.")
        return Turns(lines, np.zeros(1, np.int64), np.array([len(moves)]), self.level.to_movers())

    def predict_moves(self, board: chess.Board) -> dict[chess.Move, float]:
        """Return the probability of every legal move on `board`, in descending order."""
        moves = {encode_move(board, move): move for move in board.legal_moves}
        if not moves:
            return {}
        legal, probabilities, *_ = self.model.policy.predict(self.build_turn(*encode_game(board)))
        return {
            moves[legal.moves[index]]: float(probabilities[index])
            for index in np.argsort(-probabilities, kind="stable")
        }

    def sample_index(self, log_probs: FloatArray, rng: np.random.Generator) -> int:
        """Sample an index of `log_probs` with `rng` by the Gumbel-max trick. Temperature 0 gives the argmax."""
        temperature = (
            interpolate_strength(self.level.rating).temperature if self.temperature is None else self.temperature
        )
        return int(np.argmax(log_probs + temperature * rng.gumbel(size=len(log_probs))))

    def sample_move(
        self,
        game_state: GameState,
        rng: np.random.Generator,
        allowed_moves: Collection[int] = (),
        max_depth: int = MAX_DEPTH,
    ) -> int:
        """Sample a move for `game_state` with `rng`, from `allowed_moves` if there are any.

        Without a fixed temperature, a search of at most `max_depth` plies adjusts the policy to the rating's strength.
        """
        legal, probabilities, *_ = self.model.policy.predict(self.build_turn(game_state.start, game_state.moves))
        allowed = np.isin(legal.moves, list(allowed_moves)) if allowed_moves else slice(None)
        log_probs = np.log(probabilities[allowed].clip(MIN_PROBABILITY))
        if self.temperature is None and (strength := interpolate_strength(self.level.rating)).weight:
            depth = min(int(strength.depth + rng.random()), max_depth)
            log_probs = add_search_scores(game_state, legal.moves[allowed], log_probs, strength.weight, depth)
        return int(legal.moves[allowed][self.sample_index(log_probs, rng)])

    def search_iteratively(
        self,
        game_state: GameState,
        depth: int,
        should_stop: Callable[[int], bool] = lambda leaves: False,
        on_depth: Callable[[int, SearchResult], None] = lambda depth, found: None,
        *,
        mate_only: bool = False,
    ) -> SearchResult | None:
        """Search `game_state` by iterative deepening up to `depth`, and return the deepest finished result.

        `should_stop` receives the number of leaves so far, and `on_depth` each finished depth and result. With
        `mate_only`, no model is used, and every line without a mate scores 0.5.
        """
        result = None
        leaf_count = 0

        def check_stop() -> None:
            if should_stop(leaf_count):
                raise _SearchStoppedError

        def score_nodes(game_state: GameState, nodes: Nodes) -> Array:
            nonlocal leaf_count
            leaf_count += len(nodes.endings)
            check_stop()
            return np.full(len(nodes.endings), 0.5) if mate_only else _load_leaf_scorer()(game_state, nodes)

        def order_nodes(game_state: GameState, nodes: Nodes) -> Array:
            check_stop()
            return nodes.capture_priorities if mate_only else self.compute_move_priorities(game_state, nodes)

        for plies in range(1, 1 + depth * (game_state.ending in (ONGOING, REPETITION))):
            try:
                result = search_best_line(game_state, plies, score_nodes, order_nodes)
            except _SearchStoppedError:
                break
            on_depth(plies, result._replace(leaf_count=leaf_count))
            if result.mate_in is not None:
                break
        return result

    def compute_move_priorities(self, game_state: GameState, nodes: Nodes) -> FloatArray:
        """Return the policy's probability of the last move to each of `nodes`, which descend from `game_state`."""
        parent_lines, parent = np.unique(nodes.moves[:, :-1], axis=0, return_inverse=True)
        moves = np.hstack([np.tile(game_state.moves, (len(parent_lines), 1)), parent_lines])
        plies = np.full(len(parent_lines), moves.shape[1])
        lines = Lines(moves.ravel(), compute_offsets(plies), game_state.start, np.zeros(len(parent_lines), np.int64))
        prediction = self.model.policy.predict(
            Turns(lines, np.arange(len(parent_lines)), plies, self.level.to_movers(len(parent_lines)))
        )
        keys = prediction.legal.turn << 16 | prediction.legal.moves
        order = np.argsort(keys)
        return prediction.probabilities[order[np.searchsorted(keys[order], parent.ravel() << 16 | nodes.moves[:, -1])]]


def evaluate_move(game_state: GameState, move: int) -> SearchResult:
    """Return the score of the position after `move` in `game_state`, as a leaf of a search."""
    children, _ = expand_nodes(game_state, game_state.make_root_node())
    leaf = children.take(children.moves[:, 0] == move)
    if leaf.endings[0] != ONGOING:
        return SearchResult(1.0 if leaf.endings[0] == CHECKMATE else 0.5, leaf, 1)
    return SearchResult(1 - float(_load_leaf_scorer()(game_state, leaf)[0]), leaf, 1)


def compute_win_draw_loss(game_state: GameState, result: SearchResult) -> FloatArray:
    """Return the win, draw and loss probabilities at the leaf of `result`, for the mover in `game_state`."""
    if result.leaf.endings[0] != ONGOING:
        return np.array([result.score > 0.5, result.score == 0.5, result.score < 0.5], float)
    white_probabilities = _load_leaf_scorer().predict_probabilities(game_state, result.leaf)[
        0, [WHITE_WINS, DRAW, BLACK_WINS]
    ]
    return white_probabilities[::-1] if game_state.position[0, TURN_FIELD] else white_probabilities


@lru_cache(1)
def _load_leaf_scorer() -> ModelScorer:
    """Return the shipped live model as a scorer of leaves, for two players of _SEARCH_RATING."""
    game = open_typed_game(f'[Site "{CHESS_COM}"]\n\n*', None, (_SEARCH_RATING, _SEARCH_RATING), {"ratings_are": "pre"})
    return build_state_and_scorer(live.load_model(live.KIND), game)[1]
