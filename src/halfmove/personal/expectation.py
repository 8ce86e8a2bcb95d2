"""Expected scores from ratings, by the default curve and by a curve fitted to one player."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from halfmove.formats.schema import DRAW, POINTS
from halfmove.models.speed_curves import get_default_curve
from halfmove.odds.curve import GAP_UNIT
from halfmove.odds.runs.null_model import NullModel, compute_schedule_probabilities
from halfmove.runtime.arrays import FloatArray
from halfmove.stats.davidson import Design, encode_outcomes, fit_logit

# Standard deviations between pools of players, which are no individual's habit. The first is relative.
_STEEPNESS_SD = 0.2
_EDGE_SD = 10.0
_DEFAULT_FORM_SD = 40.0  # day-to-day standard deviation, in rating points
_PLAYER_PRIOR_SCALE = 3  # the prior of a player's curve is this many times as wide as the variation between pools


def build_baseline_curve(schedule: pl.DataFrame, scale: str) -> NullModel:
    """Return the default curve for `scale` and the main speed and mean level of `schedule`, with its draw rate.

    The slope of the expected score at an even game, which is proportional to slope / (2 + k), stays the default one.
    """
    draw_rate = (int((schedule["outcome"] == DRAW).sum()) + 1) / (len(schedule) + 10)
    k = 2 * draw_rate / (1 - draw_rate)
    speed, level = schedule.select(
        pl.col("speed").mode().sort().first(),
        ((pl.col("rating").cast(pl.Float64) + pl.col("opponent_rating")) / 2).mean().fill_null(math.nan),
    ).row(0)
    default = get_default_curve(scale, speed, level)
    s = math.log(10) / default.slope * (2 + math.exp(default.compute_logits(0, level)[1])) / (2 + k)
    return NullModel(s, k, default.edge / default.slope, 0.0, 0.0, "default", _DEFAULT_FORM_SD, "given")


def fit_player_curve(schedule: pl.DataFrame, baseline: NullModel) -> NullModel:
    """Fit a curve to the games of `schedule`, with a prior centred on the curve `baseline`."""
    gaps = (schedule["rating"].cast(pl.Float64) - schedule["opponent_rating"]).to_numpy()
    features = np.column_stack([gaps / GAP_UNIT, np.where(schedule["is_white"].to_numpy(), 1.0, -1.0)])
    slope = math.log(10) * GAP_UNIT / baseline.s
    prior_mean = np.array([slope, slope * baseline.white_edge / GAP_UNIT, math.log(baseline.k)])
    prior_standard_deviation = np.array(
        [*(_PLAYER_PRIOR_SCALE * slope * np.array([_STEEPNESS_SD, _EDGE_SD / GAP_UNIT])), 1.0]
    )
    results = encode_outcomes(schedule["outcome"].to_numpy())
    fitted_slope, edge, log_k = map(
        float,
        fit_logit(Design(features, np.ones((len(features), 1))), results, prior_mean, prior_standard_deviation).weights,
    )
    fitted_slope = max(fitted_slope, slope / 10)
    s = math.log(10) * GAP_UNIT / fitted_slope
    white_edge = edge / fitted_slope * GAP_UNIT
    return replace(baseline, s=s, k=math.exp(log_k), white_edge=white_edge, curve_from="fitted")


def compute_expected_scores(schedule: pl.DataFrame, curve: NullModel) -> FloatArray:
    """Return the player's expected score in each game of `schedule` under `curve`."""
    return compute_schedule_probabilities(schedule, curve) @ POINTS


def compute_curve_errors(schedule: pl.DataFrame, baseline: NullModel) -> FloatArray:
    """Return how the expected scores in `schedule` change when `baseline` is perturbed, with shape [game, 2].

    The columns are for one standard deviation of steepness and of White's advantage.
    """
    perturbed_curves = (
        replace(baseline, s=baseline.s / (1 + _STEEPNESS_SD)),
        replace(baseline, white_edge=baseline.white_edge + _EDGE_SD),
    )
    return np.column_stack(
        [
            compute_expected_scores(schedule, curve) - compute_expected_scores(schedule, baseline)
            for curve in perturbed_curves
        ]
    )
