"""Playing at the strength asked for: the human policy proposes moves, and a search corrects it, more so when strong.

The settings are calibrated in matches by benchmarks/sparring.py, on the scale of Stockfish's UCI_Elo.
"""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import MoveArray
from halfmove.runtime.arrays import FloatArray
from halfmove.search.alpha_beta import compute_mate_plies, search_positions
from halfmove.search.evaluator import load_shipped_evaluator
from halfmove.search.tree import CHECKMATE, ONGOING, GameState, expand_nodes

_CANDIDATE_COUNT = 7
_MAX_SCORE_CP = 1_500


class Strength(NamedTuple):
    """The settings that make a policy play at one rating."""

    temperature: float
    weight: float  # in nats, for each pawn that the search finds a move to be worth
    depth: float  # in plies after the move. A fraction is the chance of one more


_STRENGTH_BY_RATING = {
    100: Strength(2.5, 0, 0),
    800: Strength(1.09, 0, 0),
    1000: Strength(0.94, 0, 0),
    1200: Strength(0.77, 0, 0),
    1400: Strength(0.64, 0.06, 0),
    1600: Strength(0.56, 0.15, 0),
    1800: Strength(0.42, 1.15, 1.3),
    2000: Strength(0.33, 2.4, 2.1),
    2200: Strength(0.22, 4.4, 3.2),
    2600: Strength(0.0, 8.0, 5.0),
}


def interpolate_strength(rating: int) -> Strength:
    """Return the settings for `rating`, interpolated linearly between the calibrated ratings."""
    return Strength(
        *(
            float(np.interp(rating, list(_STRENGTH_BY_RATING), column))
            for column in zip(*_STRENGTH_BY_RATING.values(), strict=True)
        )
    )


def add_search_scores(
    game_state: GameState, moves: MoveArray, log_probs: FloatArray, weight: float, depth: int
) -> FloatArray:
    """Return `log_probs` of `moves` in `game_state`, plus `weight` times their search scores in pawns.

    Only the likeliest moves are searched, to `depth` plies. The others get the worst of those scores.
    """
    children, _ = expand_nodes(game_state, game_state.make_root_node())
    candidate_indices = np.argsort(-log_probs, kind="stable")[:_CANDIDATE_COUNT]
    order = np.argsort(children.moves[:, 0])
    children = children.take(order[np.searchsorted(children.moves[order, 0], moves[candidate_indices])])
    scores = -search_positions(children.positions, depth, load_shipped_evaluator())
    scores = np.where(np.isin(children.endings, (ONGOING, CHECKMATE)), scores, 0)
    # Scores are clipped, with a bonus that prefers a shorter mate.
    scores = scores.clip(-_MAX_SCORE_CP, _MAX_SCORE_CP) + np.nan_to_num(
        np.sign(scores) * _MAX_SCORE_CP / (1 + np.abs(compute_mate_plies(scores)))
    )
    values = np.full(len(moves), scores.min())
    values[candidate_indices] = scores
    return log_probs + weight * values / 100
