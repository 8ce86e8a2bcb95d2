"""Posterior strength of each entrant, from their rating, its uncertainty and the event's results."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from halfmove.events.pairings import PLAYED
from halfmove.events.schedule import Schedule
from halfmove.models.speed_curves import SpeedCurve, get_default_curve
from halfmove.rating.paired_comparisons import Prior, build_difference_matrix, fit_strengths
from halfmove.runtime.arrays import FloatArray, IntArray

# The standard deviation of event strength about the rating, which is lowest for the highest ratings.
_RATING_KNOTS = (1500, 2300, 2750)
_RATING_ERRORS = (170, 110, 50)
_UNRATED_DEFICIT = 150
_UNRATED_ERROR = 260
_DEFAULT_RATING = 1700
_UNRATED_OFFSET_SD = 300  # a file may lack the ratings of its strongest entrants as well as of its weakest
# between events, in log odds
_DRAW_SHIFT_SD = 0.5
_WHITE_ADVANTAGE_SD = 0.03


class Strengths(NamedTuple):
    """The posterior of the entrants' strengths, White's advantage and the draw parameter, in log odds."""

    means: FloatArray
    standard_errors: FloatArray
    white_advantage: float
    log_k: FloatArray  # Each entrant's half of a game's log draw parameter.

    def compute_log_k(self, white: IntArray, black: IntArray) -> FloatArray:
        """Return the log draw parameter of games between the entrants `white` and `black`."""
        return np.asarray(self.log_k[white] + self.log_k[black])


def estimate_strengths(schedule: Schedule) -> Strengths:
    """Return each entrant's posterior strength, given the ratings and the results in `schedule`.

    The level of the unrated entrants as a group is estimated from the results too. The default curve includes the
    ratings' errors. The simulation samples those, so the curve is made steeper by as much.
    """
    curve = get_event_curve(schedule)
    listed_ratings = schedule.ratings.to_numpy()
    is_rated = ~np.isnan(listed_ratings)
    ratings = np.where(
        is_rated,
        listed_ratings,
        np.median(listed_ratings[is_rated]) - _UNRATED_DEFICIT if is_rated.any() else _DEFAULT_RATING,
    )
    errors = np.interp(ratings, _RATING_KNOTS, _RATING_ERRORS)
    slope = curve.slope / math.sqrt(1 - min(0.5, math.pi * curve.slope**2 * np.square(errors).mean()))
    # Two parameters follow the entrants'. The last is an offset shared by all unrated entrants. The one before is
    # unused, and keeps that offset out of the tridiagonal preconditioner.
    deviations = np.append(np.where(is_rated, errors, _UNRATED_ERROR), [_UNRATED_OFFSET_SD] * 2)
    precision = sparse.diags_array((slope * deviations) ** -2, format="csr")
    log_k = curve.compute_logits(np.zeros(len(ratings)), ratings)[:, 1] / 2
    played_games = schedule.games.filter(kind=PLAYED)
    white, black, score = (played_games[name].to_numpy() for name in ("white", "black", "white_score"))
    prior = Prior(
        np.append(slope * (ratings - ratings.mean()), [0, 0]),
        precision,
        curve.edge,
        _WHITE_ADVANTAGE_SD,
        log_k[white] + log_k[black],
        _DRAW_SHIFT_SD,
    )
    # [entrant, parameter]
    loadings = sparse.hstack([sparse.eye_array(len(is_rated), len(is_rated) + 1), sparse.csr_array(~is_rated[:, None])])
    fitted = fit_strengths(
        (build_difference_matrix(white, black, len(ratings)) @ loadings).tocsr(), 2 - 2 * score, prior
    )
    posterior_errors = fitted.precision.diagonal()[: len(is_rated)] ** -0.5
    return Strengths(loadings @ fitted.strengths, posterior_errors, fitted.edge, log_k + fitted.draw_shift / 2)


def get_event_curve(schedule: Schedule) -> SpeedCurve:
    """Return the default curve for the first round's scale and speed in `schedule`, at the entrants' mean rating."""
    scale, speed = schedule.games.select(pl.col("scale", "speed").cast(pl.String)).row(0)
    level = schedule.ratings.cast(pl.Float64).to_frame("rating").select(pl.mean("rating").fill_null(math.nan)).item()
    return get_default_curve(scale, speed, level)
