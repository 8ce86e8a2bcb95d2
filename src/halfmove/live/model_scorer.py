"""A leaf scorer for the batched search that uses a live model."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import polars as pl

from halfmove.board.aliases import PositionArray
from halfmove.board.position import MOVE_NUMBER_FIELD, START_POSITION, TURN_FIELD
from halfmove.formats.schema import DRAW, WHITE_WINS
from halfmove.live.model import InGamePredictor
from halfmove.position.position_batch import PositionBatch
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.search.tree import GameState, Nodes


@runtime_checkable
class _SequencePredictor(Protocol):
    """The interface of the LSTM, whose class cannot be imported without PyTorch."""

    def predict_white_win(self, sequences: list[list[str]]) -> Array:
        """Return the probability that White wins a decisive game after each of the SAN `sequences`."""

    def add_draw_probability(self, white_win_probabilities: Array) -> Array:
        """Return [row, outcome] probabilities from the decisive-game `white_win_probabilities`."""


@dataclass(frozen=True)
class ModelScorer:
    """A scorer of the continuations of one position, with the ratings and clocks fixed at their root values."""

    predictor: InGamePredictor
    game: pl.DataFrame
    root_position: PositionBatch

    def __call__(self, game_state: GameState, nodes: Nodes) -> FloatArray:
        """Return the mover's expected score in each of `nodes` after `game_state`."""
        probabilities = self.predict_probabilities(game_state, nodes)
        white_scores = probabilities[:, WHITE_WINS] + probabilities[:, DRAW] / 2
        return np.where(nodes.positions[:, TURN_FIELD] == 0, white_scores, 1 - white_scores)

    def predict_probabilities(self, game_state: GameState, nodes: Nodes) -> FloatArray:
        """Return [node, outcome] probabilities for `nodes` after `game_state`."""
        if isinstance(self.predictor, _SequencePredictor):
            if tuple(game_state.start[0, : TURN_FIELD + 1]) != START_POSITION[: TURN_FIELD + 1]:
                raise HalfmoveError("The LSTM reads moves, not a set-up position. Pass `moves` without `fen`.")
            game_sans = game_state.format_moves()
            lines = [game_sans + line for line in game_state.format_paths(nodes)]
            return self.predictor.add_draw_probability(self.predictor.predict_white_win(lines))
        plies = (
            self.root_position.ply
            + _compute_ply_numbers(nodes.positions)
            - _compute_ply_numbers(self.root_position.positions)
        )
        return self.predictor.predict_probabilities(
            self.game, self.root_position.replace_positions(nodes.positions, plies)
        )


def _compute_ply_numbers(positions: PositionArray) -> IntArray:
    """Return the ply number of each of `positions`, up to a constant offset."""
    return 2 * positions[:, MOVE_NUMBER_FIELD] + positions[:, TURN_FIELD]
