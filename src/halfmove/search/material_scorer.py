"""A baseline leaf scorer for the batched search, which counts only material."""

import numpy as np

from halfmove.board.pieces import compute_material_leads
from halfmove.runtime.arrays import FloatArray
from halfmove.search.tree import GameState, Nodes

_MATERIAL_SCALE_PAWNS = 10  # Any positive value selects the same moves.


def score_material(game_state: GameState, nodes: Nodes) -> FloatArray:
    """Return a score for each of `nodes` that rises with the mover's material lead. `game_state` is unused.

    Equal material scores 0.5.
    """
    return (1 + np.tanh(compute_material_leads(nodes.positions) / _MATERIAL_SCALE_PAWNS)) / 2
