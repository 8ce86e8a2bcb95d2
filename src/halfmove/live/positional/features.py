"""Features of the default model, from the mover's viewpoint. Saved models depend on their order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from halfmove.board.position import TURN_FIELD
from halfmove.live.positional.piece_squares import compute_placement_values
from halfmove.position.position_batch import PositionBatch, to_mover_viewpoint
from halfmove.runtime.arrays import Array, FloatArray
from halfmove.search.alpha_beta import compute_null_move_scores, search_positions
from halfmove.search.evaluator import MAX_CP, Evaluator
from halfmove.search.position_features import SIDE_FEATURES_DTYPE, compute_position_features
from halfmove.stats.davidson import Design

# This model's own weights, in pawns. They differ from board.pieces.PIECE_VALUES, and saved models depend on them.
_MATERIAL_FEATURE_WEIGHTS = {"pawns": 1, "knights": 3, "bishops": 3.2, "rooks": 5, "queens": 9.5}
_INITIAL_PIECE_MATERIAL = 64.0
_SCORE_CLIP_CP = 1_500
_INCREMENT_HORIZON_MOVES = 25  # The number of future moves whose increments count as available time.
# The size of a large difference between the sides. It is 4 for the other features, which are counts.
_CUSTOM_FEATURE_SCALES = {"minor_mobility": 20, "heavy_mobility": 25, "space": 20}
_CUSTOM_FEATURE_SCALES |= {"king_attack": 30, "passer_advance": 50, "passer_escort": 40}
_FEATURE_SCALES = np.array(
    [_CUSTOM_FEATURE_SCALES.get(name, 4) for name in SIDE_FEATURES_DTYPE.names or ()], np.float32
)


class ModelInputs(NamedTuple):
    """The inputs of the linear stage and of the network."""

    design: Design  # The linear stage's inputs, without NaN.
    network_features: FloatArray  # [position, feature], with NaN for unknown values.


def build_inputs(moments: PositionBatch, piece_square_table: FloatArray, search_scores: Array) -> ModelInputs:
    """Return the inputs for `moments`, given `piece_square_table` and their `search_scores` [position, 2]."""
    side_features, shared_features = compute_position_features(moments.positions)
    side_matrix = structured_to_unstructured(side_features)
    pre_game_logs = np.log(to_mover_viewpoint(moments.pre_game_probabilities, moments))
    pre_game_log_odds = (pre_game_logs[:, 0] - pre_game_logs[:, 2]) / 2
    pre_game_draw_logit = pre_game_logs[:, 1] - (pre_game_logs[:, 0] + pre_game_logs[:, 2]) / 2
    material = np.asarray(sum(value * side_features[name] for name, value in _MATERIAL_FEATURE_WEIGHTS.items()))
    # 1 at the start, 0 in a pawn ending
    phase = (material.sum(axis=1) - side_features["pawns"].sum(axis=1)) / _INITIAL_PIECE_MATERIAL
    material_difference = material[:, 0] - material[:, 1] + side_features["gain"][:, 0]
    endgame_weight = 1 - phase
    threat = np.minimum(side_features["gain"][:, 1], 5)
    placement = compute_placement_values(moments.positions, piece_square_table)
    material_advantage = np.tanh(material_difference / 4)
    log_ply = np.log1p(moments.ply / 40)
    white_sign = 1.0 - 2 * moments.positions[:, TURN_FIELD]

    has_clocks = ~np.isnan(moments.clock_seconds).any(axis=1)
    log_available_time = np.log(
        moments.clock_seconds + 1 + _INCREMENT_HORIZON_MOVES * np.nan_to_num(moments.increment_seconds)[:, None] / 10
    )
    log_time_ratio = np.nan_to_num(log_available_time[:, 0] - log_available_time[:, 1])
    time_pressure = np.nan_to_num(4 - log_available_time.min(axis=1)).clip(0)
    clock_fraction_difference = np.nan_to_num(
        (moments.clock_seconds[:, 0] - moments.clock_seconds[:, 1]) / (moments.base_seconds + 1)
    ).clip(-1, 1)
    drain_difference = np.nan_to_num(
        np.arcsinh(moments.last_drop_seconds[:, 0]) - np.arcsinh(moments.last_drop_seconds[:, 1])
    )
    pace_difference = np.nan_to_num(
        np.arcsinh(moments.mean_drop_seconds[:, 0]) - np.arcsinh(moments.mean_drop_seconds[:, 1])
    )

    differences = side_matrix[:, 0] - side_matrix[:, 1]
    intercept = np.ones(len(material_difference))
    leader_cannot_win = np.where(
        material_difference > 0, side_features["cannot_win"][:, 0], side_features["cannot_win"][:, 1]
    )
    advantage_terms = [
        intercept,
        white_sign,
        pre_game_log_odds,
        pre_game_log_odds * log_ply,
        pre_game_log_odds * has_clocks,
        pre_game_log_odds * endgame_weight,
    ]
    advantage_terms += [
        material_advantage,
        material_advantage * endgame_weight,
        material_advantage * leader_cannot_win,
        material_advantage * time_pressure,
    ]
    advantage_terms += [
        np.tanh(material_difference),
        placement,
        placement * endgame_weight,
        threat,
        shared_features["in_check"],
    ]
    advantage_terms += [
        log_time_ratio,
        log_time_ratio * endgame_weight,
        clock_fraction_difference,
        clock_fraction_difference * endgame_weight,
        drain_difference,
        pace_difference,
    ]
    advantage_terms += [
        np.tanh(differences / _FEATURE_SCALES),
        np.tanh(differences / _FEATURE_SCALES) * endgame_weight[:, None],
    ]
    draw_terms = [
        intercept,
        pre_game_draw_logit,
        log_ply,
        endgame_weight,
        endgame_weight**2,
        np.abs(material_advantage),
        np.abs(material_advantage) * endgame_weight,
        leader_cannot_win,
        time_pressure,
        has_clocks,
    ]
    draw_terms += [
        side_features["pawns"].sum(axis=1),
        side_features["queens"].sum(axis=1),
        side_features["cannot_win"].sum(axis=1),
        moments.repetition_count,
    ]
    draw_terms += [
        shared_features["opposite_bishops"] * endgame_weight,
        shared_features["pawn_span"] * endgame_weight,
        np.log1p(shared_features["quiet_plies"]) * endgame_weight,
    ]

    network_terms = [pre_game_log_odds, pre_game_draw_logit, material_difference, phase, placement, white_sign]
    network_terms += [has_clocks, log_time_ratio, clock_fraction_difference, drain_difference, pace_difference]
    network_terms += [
        moments.repetition_count,
        moments.ply,
        moments.mean_rating / 1000,
        moments.scale == 0,
        moments.scale == 1,
    ]
    network_terms += [
        moments.base_seconds,
        moments.increment_seconds,
        moments.clock_seconds,
        moments.last_drop_seconds,
        moments.mean_drop_seconds,
    ]
    network_terms += [structured_to_unstructured(shared_features), side_matrix.reshape(len(side_matrix), -1)]
    for terms, search_terms in zip(
        (advantage_terms, draw_terms, network_terms),
        _build_search_terms(moments, search_scores, endgame_weight, time_pressure),
        strict=True,
    ):
        terms += search_terms
    return ModelInputs(
        Design(_stack_columns(advantage_terms), _stack_columns(draw_terms)), np.arcsinh(_stack_columns(network_terms))
    )


def compute_search_scores(moments: PositionBatch, depth: int, evaluator: Evaluator) -> Array:
    """Return [position, 2] centipawn scores of `moments`, by `evaluator`.

    Column 0 is the mover's score at `depth` plies. Column 1 is the opponent's score after a null move.
    """
    return np.column_stack(
        [search_positions(moments.positions, depth, evaluator), compute_null_move_scores(moments.positions, evaluator)]
    )


def _build_search_terms(
    moments: PositionBatch, search_scores: Array, endgame_weight: FloatArray, time_pressure: FloatArray
) -> tuple[list[Array], ...]:
    """Return the advantage, draw and network terms that derive from the `search_scores` of `moments`.

    The terms interact with `endgame_weight`, `time_pressure`, rating and time control, because stronger players and
    those with more time convert an advantage more often.
    """
    score_cp, threat_cp = search_scores.clip(-_SCORE_CLIP_CP, _SCORE_CLIP_CP).T
    is_mating = search_scores[:, 0] > MAX_CP
    is_mated = search_scores[:, 0] < -MAX_CP
    mate_threat = search_scores[:, 1] > MAX_CP
    small_advantage = np.tanh(score_cp / 150)
    large_advantage = np.tanh(score_cp / 450)
    threat_size = np.tanh((score_cp + threat_cp).clip(0) / 400)
    rating_level = np.nan_to_num(moments.mean_rating - 1800).clip(-1000, 1000) / 1000
    log_duration = np.nan_to_num(np.log((moments.base_seconds + 40 * moments.increment_seconds + 15) / 300)).clip(-2, 2)
    advantage_terms = [
        small_advantage,
        large_advantage,
        score_cp / _SCORE_CLIP_CP,
        large_advantage * endgame_weight,
        large_advantage * time_pressure,
        large_advantage * rating_level,
        large_advantage * log_duration,
    ]
    advantage_terms += [is_mating, is_mating * rating_level, is_mated, threat_size, mate_threat]
    draw_terms = [
        np.abs(small_advantage),
        np.abs(large_advantage),
        np.abs(large_advantage) * endgame_weight,
        np.abs(large_advantage) * rating_level,
        is_mating | is_mated,
    ]
    return advantage_terms, draw_terms, [score_cp / 100, threat_size, is_mating, is_mated, mate_threat]


def _stack_columns(columns: list[Any]) -> FloatArray:
    """Return the vectors and matrices in `columns` side by side, as float32 [position, feature]."""
    return np.concatenate([column.reshape(len(column), -1).T for column in columns], dtype=np.float32).T
