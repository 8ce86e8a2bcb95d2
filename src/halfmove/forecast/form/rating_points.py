"""Express a feature's effect in rating points: its regression weight divided by the weight of the rating gap.

Standard errors of that ratio come from each game's influence on it, by the delta method.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from halfmove.formats.schema import BLACK_WINS, DRAW, WHITE_WINS
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.davidson import Design, fit_logit
from halfmove.stats.intervals import Estimate, compute_normal_interval
from halfmove.stats.standard_errors import compute_dyadic_standard_errors

MIN_GAMES = 300
# the prior only keeps a feature that never varies from breaking the fit
_GAP_UNIT = 400.0
_PRIOR_SD = 10.0
# the slope and ln k of most pools, from which Newton's method needs half the steps
_INITIAL_SLOPE_AND_LOG_K = 0.9, -1.7
_MIN_GAP_Z_SCORE = 4.0  # standard errors; a ratio with a less certain divisor has no useful interval


@dataclass(frozen=True)
class EffectFit:
    """A regression of outcomes on features and the rating gap, with the effects in rating points."""

    points: FloatArray  # [feature]
    probabilities: FloatArray  # [game, outcome], as fitted
    design: Design
    jacobian: FloatArray  # [weight, feature]: turns a gradient of the log likelihood into a change of `points`
    is_gap_significant: bool

    def apply_contrasts(self, contrasts: FloatArray) -> EffectFit:
        """Return the fit for weighted sums of the features, given `contrasts` of shape [feature, sum]."""
        return replace(self, points=self.points @ contrasts, jacobian=self.jacobian @ contrasts)

    def compute_influences(self, residuals: FloatArray) -> FloatArray:
        """Return each game's influence on `points`, [game, feature], given its `residuals`, [game, outcome]."""
        win_jacobian, draw_jacobian = np.split(self.jacobian, [self.design.log_odds.shape[1]])
        win_residuals = residuals[:, [WHITE_WINS]] - residuals[:, [BLACK_WINS]]
        return win_residuals * (self.design.log_odds @ win_jacobian) + residuals[:, [DRAW]] * (
            self.design.draw @ draw_jacobian
        )


def fit_effects(features: FloatArray, ratings: FloatArray, counts: FloatArray) -> EffectFit:
    """Regress `counts` on `features` and the gap between `ratings`, and return the effects in rating points.

    `features` are White's minus Black's, [game, feature]. `ratings` is [game, side]. `counts` are one-hot outcomes or
    their probabilities, [game, outcome].
    """
    intercept = np.ones(len(ratings))
    mean_ratings = ratings.mean(axis=1)
    design = Design(
        np.column_stack([features, (ratings[:, 0] - ratings[:, 1]) / _GAP_UNIT, intercept]),
        np.column_stack([intercept, (mean_ratings - mean_ratings.mean()) / _GAP_UNIT]),
    )
    gap_index = features.shape[1]
    weight_count = design.log_odds.shape[1] + design.draw.shape[1]
    initial_weights = np.zeros(weight_count)
    initial_weights[[gap_index, design.log_odds.shape[1]]] = _INITIAL_SLOPE_AND_LOG_K
    fit = fit_logit(design, counts, np.zeros(weight_count), np.full(weight_count, _PRIOR_SD), initial_weights)
    covariance = np.linalg.inv(fit.information)
    slope = fit.weights[gap_index] or np.finfo(float).eps
    ratios = fit.weights[:gap_index] / slope
    jacobian = (covariance[:, :gap_index] - np.outer(covariance[:, gap_index], ratios)) * _GAP_UNIT / slope
    is_significant = bool(slope > _MIN_GAP_Z_SCORE * np.sqrt(covariance[gap_index, gap_index]))
    return EffectFit(ratios * _GAP_UNIT, design.compute_probabilities(fit.weights), design, jacobian, is_significant)


def check_gap_significance(fit: EffectFit, subject: str) -> None:
    """Raise TooFewGamesError, naming `subject`, unless the rating gap's weight in `fit` is clearly positive."""
    if not fit.is_gap_significant:
        raise TooFewGamesError(f"Ratings say too little about these results to put {subject} in rating points.")


def build_clustered_estimates(points: FloatArray, influences: FloatArray, games: pl.DataFrame) -> list[Estimate]:
    """Return each of `points` with an interval computed from `influences`, clustered by the players of `games`.

    An interval is never narrower than it would be for independent games.
    """
    independent_variances = np.square(influences).sum(axis=0).clip(np.finfo(float).eps)
    errors = compute_dyadic_standard_errors(
        np.diag(1 / independent_variances), influences / independent_variances, games["white"], games["black"]
    )
    return list(map(compute_normal_interval, points, errors, strict=True))
