"""Baseline forecasts that use only the rating gap or the outcome frequencies."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from halfmove.forecast.result import CURVE_LABEL, ELO_LABEL, SHARES_LABEL
from halfmove.formats.schema import DRAW
from halfmove.odds.curve import Curve
from halfmove.runtime.arrays import FloatArray
from halfmove.stats.davidson import Design, encode_outcomes, fit_logit
from halfmove.stats.elo import compute_elo_score

# A weak prior on the curve's slope and ln k, which only matters with a few dozen games, or none drawn.
DEFAULT_SLOPE = math.log(10) / 800
SLOPE_PRIOR_SD = math.log(10) / 1200
DEFAULT_LOG_K = math.log(0.3)
LOG_K_PRIOR_SD = 1.5
# How far one pool's curve is from another's. A refit on few games stays near the curve that it started from.
_REFIT_PRIOR_SDS = SLOPE_PRIOR_SD / 4, LOG_K_PRIOR_SD / 2


@dataclass(frozen=True)
class Baselines:
    """The fitted parameters of the baseline forecasts. The field names are keys in model cards.

    Attributes:
        s: Scale of the rating curve, in rating points.
        k: Draw parameter of the rating curve.
        shares: Smoothed frequencies of White wins, draws and Black wins.
    """

    s: float
    k: float
    shares: tuple[float, ...]

    @classmethod
    def fit(cls, games: pl.DataFrame, prior_baselines: Baselines | None = None) -> Self:
        """Fit the curve and outcome frequencies to `games`, with the prior centred on `prior_baselines` if given."""
        gaps = compute_rating_gaps(games)
        counts = encode_outcomes(games["outcome"].to_numpy())
        design = Design(gaps[:, None], np.ones((len(gaps), 1)))
        prior = np.array([DEFAULT_SLOPE, DEFAULT_LOG_K]), np.array([SLOPE_PRIOR_SD, LOG_K_PRIOR_SD])
        if prior_baselines:
            prior = (
                np.array([math.log(10) / prior_baselines.s, math.log(prior_baselines.k)]),
                np.array(_REFIT_PRIOR_SDS),
            )
        slope, log_k = map(float, fit_logit(design, counts, *prior).weights)
        shares = (counts.sum(axis=0) + 1) / (len(gaps) + 3)
        return cls(math.log(10) / (slope or DEFAULT_SLOPE), math.exp(log_k), tuple(shares.tolist()))

    def predict(self, games: pl.DataFrame, curve_label: str = CURVE_LABEL) -> dict[str, FloatArray]:
        """Return each baseline's [game, outcome] probabilities for `games`, with the curve's under `curve_label`."""
        gaps = compute_rating_gaps(games)
        draw_probability = self.shares[DRAW]
        # Elo gives only an expected score, so it divides the decisive games, and draws keep their usual share.
        white_win_probability = (1 - draw_probability) * compute_elo_score(gaps)
        return {
            curve_label: Curve(self.s, self.k).probabilities(gaps),
            ELO_LABEL: np.column_stack(
                [
                    white_win_probability,
                    np.full(len(gaps), draw_probability),
                    np.maximum(1 - draw_probability - white_win_probability, 0),
                ]
            ),
            SHARES_LABEL: np.tile(self.shares, (len(gaps), 1)),
        }


def compute_rating_gaps(games: pl.DataFrame) -> FloatArray:
    """Return White's rating minus Black's for each of `games`, or 0 where a rating is missing."""
    return (games["white_rating"].cast(pl.Float64) - games["black_rating"]).fill_null(0).to_numpy()
