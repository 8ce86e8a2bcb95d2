"""Davidson's curve: with x = 10^(gap / s), win : draw : loss = x : k : 1/x.

It is fitted in the parameters (slope, ln k), where slope = ln(10) * GAP_UNIT / s. In those it is a multinomial logit,
so the loss is convex, and ratings that tell nothing are slope 0 and not an infinite s.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import softmax

from halfmove.formats.schema import POINTS
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.davidson import Design, LogitFit, fit_logit, stack_logits

GAP_UNIT = 400  # rating points; it gives both parameters about the same size


@dataclass(frozen=True)
class Curve:
    """Davidson's curve: with x = 10^(gap / s), win : draw : loss = x : k : 1/x.

    Attributes:
        s: The width of the curve, in rating points. The larger it is, the less a gap matters.
        k: The draw weight. Equally rated players draw k / (k + 2) of their games.
        parameters: The logit parameters (slope, ln k), where slope = ln(10) * 400 / s.
    """

    s: float
    k: float

    @classmethod
    def from_parameters(cls, parameters: FloatArray) -> Curve:
        """Return the curve with the logit `parameters` (slope, ln k). A slope of 0 gives an infinite s."""
        slope, log_k = map(float, parameters)
        return cls(math.log(10) * GAP_UNIT / slope if slope else math.inf, math.exp(log_k))

    @property
    def parameters(self) -> FloatArray:
        """The logit parameters (slope, ln k)."""
        return np.array([math.log(10) * GAP_UNIT / self.s, math.log(self.k) if self.k else -math.inf])

    def probabilities(self, gaps: ArrayLike) -> FloatArray:
        """Return the probabilities [..., (win, draw, loss)] of a player rated `gaps` points above the opponent."""
        slope, log_k = self.parameters
        return softmax(stack_logits(slope * np.asarray(gaps, float) / GAP_UNIT, log_k), axis=-1)

    def expected_score(self, gaps: ArrayLike) -> FloatArray:
        """Return the expected score, from 0 to 1, of a player rated `gaps` points above the opponent."""
        return self.probabilities(gaps) @ POINTS


class GapCounts(NamedTuple):
    """Outcome counts for each distinct rating gap, from White's viewpoint."""

    gaps: IntArray  # the distinct gaps, ascending
    counts: IntArray  # [gap, outcome]


def compute_rating_gaps(games: pl.DataFrame) -> IntArray:
    """Return White's rating minus Black's for each of `games`."""
    return (games["white_rating"].cast(pl.Int32) - games["black_rating"]).to_numpy()


def count_by_gap(games: pl.DataFrame) -> GapCounts:
    """Count the outcomes of `games` for each rating gap, which are the curve's sufficient statistics."""
    gaps = compute_rating_gaps(games)
    outcomes = games["outcome"].to_numpy()
    min_gap = int(gaps.min(initial=0))
    max_gap = int(gaps.max(initial=0))
    cell_indices = (gaps - min_gap) * 3 + outcomes
    counts = np.bincount(cell_indices, minlength=(max_gap - min_gap + 1) * 3).reshape(-1, 3)
    occupied_rows = np.flatnonzero(counts.any(axis=1))
    return GapCounts(occupied_rows + min_gap, counts[occupied_rows])


def build_curve_design(gaps: IntArray) -> Design:
    """Return the logit design matrices of the two-parameter curve at `gaps`, in rating points."""
    return Design(gaps[:, None] / GAP_UNIT, np.ones((len(gaps), 1)))


def fit_curve(gap_counts: GapCounts) -> Curve:
    """Return the maximum-likelihood curve for `gap_counts`."""
    return Curve.from_parameters(fit_parameters(gap_counts).weights)


def fit_parameters(gap_counts: GapCounts) -> LogitFit:
    """Fit `Curve.parameters` to `gap_counts` by maximum likelihood.

    Raises:
        TooFewGamesError: The likelihood has no finite maximum, for lack of draws, upsets or favourite wins.
    """
    wins, draws, losses = gap_counts.counts.T
    favourite_wins = wins[gap_counts.gaps > 0].sum() + losses[gap_counts.gaps < 0].sum()
    upsets = wins[gap_counts.gaps < 0].sum() + losses[gap_counts.gaps > 0].sum()
    if not draws.any():
        raise TooFewGamesError("No game was drawn, so the chance of a draw cannot be fitted. Give more games.")
    if not (favourite_wins and upsets):
        raise TooFewGamesError("The fit needs wins by both higher-rated and lower-rated players. Give more games.")
    return fit_logit(build_curve_design(gap_counts.gaps), gap_counts.counts, np.zeros(2), np.full(2, np.inf))
