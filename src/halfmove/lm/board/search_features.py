"""Features of each legal move and turn from a quiescence search. Saved models depend on their order."""

import numpy as np

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import apply_moves, compute_check_mask
from halfmove.lm.turns import LegalMoves
from halfmove.runtime.arrays import Array, FloatArray
from halfmove.search.alpha_beta import STATIC_DEPTH, compute_null_move_scores, search_positions
from halfmove.search.evaluator import MAX_CP, Evaluator

MOVE_VALUES = 16
TURN_VALUES = 7
_MAX_SCORE_CP = 1_500  # Scores are clipped to this.
_REFUTATION_MARGIN_CP = 300  # A move that loses more than this needs only a bound on its score.
# the moves whose threats are sought
_PLAYABLE_CP = 100
_MAX_PLAYABLE_MOVES = 8


def put_search_features(
    positions: PositionArray,
    legal: LegalMoves,
    evaluator: Evaluator,
    move_features: FloatArray,
    turn_features: FloatArray,
) -> None:
    """Search the `legal` moves of `positions` with `evaluator`, and fill both feature arrays.

    `move_features` is [legal move, MOVE_VALUES], and `turn_features` is [turn, TURN_VALUES].
    """
    turn = legal.turn
    turn_offsets = legal.offsets[:-1]
    next_positions = apply_moves(positions[turn], legal.moves)
    static_scores = np.where(
        compute_check_mask(positions), 0, _clip_scores(search_positions(positions, STATIC_DEPTH, evaluator))
    )
    raw_scores = -search_positions(next_positions, 0, evaluator, beta=(_REFUTATION_MARGIN_CP - static_scores)[turn])
    needs_full_window = (np.maximum.reduceat(raw_scores, turn_offsets) < static_scores - _REFUTATION_MARGIN_CP / 2)[
        turn
    ]
    raw_scores[needs_full_window] = -search_positions(next_positions[needs_full_window], 0, evaluator)
    values = _clip_scores(raw_scores)
    best_scores = np.maximum.reduceat(values, turn_offsets)
    loss = best_scores[turn] - values
    rank = legal.compute_ranks(values)
    is_playable = (loss < _PLAYABLE_CP) & (rank < _MAX_PLAYABLE_MOVES)
    threat = np.full(len(turn), -MAX_CP)
    opponent_threat = compute_null_move_scores(positions, evaluator)
    threat[is_playable] = compute_null_move_scores(next_positions[is_playable], evaluator)
    gain = (_clip_scores(threat) - values).clip(0)

    move_features.T[:] = (
        *(np.exp(-loss / scale) for scale in (20, 60, 180, 500)),
        2 * (np.tanh(values / 500) - np.tanh(best_scores / 500)[turn]),
        rank == 0,
        2 / (2 + rank),
        *(np.tanh((values - static_scores[turn]) / scale) for scale in (60, 300)),
        is_playable,
        rank < 3,
        raw_scores < -MAX_CP,
        raw_scores > MAX_CP,
        *(np.tanh(gain / scale) for scale in (100, 400)),
        threat > MAX_CP,
    )
    turn_features.T[:] = (
        *(np.tanh(best_scores / scale) for scale in (150, 600)),
        np.tanh((best_scores - static_scores) / 300),
        np.log(np.add.reduceat(move_features[:, 1], turn_offsets)) / 2,  # how many moves are good
        np.tanh((_clip_scores(opponent_threat) + best_scores).clip(0) / 300),
        opponent_threat > MAX_CP,
        np.maximum.reduceat(raw_scores, turn_offsets) > MAX_CP,
    )


def _clip_scores(values: Array) -> FloatArray:
    """Return `values` as float32, clipped to _MAX_SCORE_CP in either direction."""
    return values.clip(-_MAX_SCORE_CP, _MAX_SCORE_CP).astype(np.float32)
