"""Fit the rating-gap curve to games, and tabulate observed against fitted results."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl
from scipy.special import xlogy

from halfmove.games.collection import Games
from halfmove.games.filters import format_too_few_advice, select_studied_games
from halfmove.games.loading import open_games
from halfmove.odds.curve import Curve, GapCounts, build_curve_design, compute_rating_gaps, count_by_gap, fit_parameters
from halfmove.odds.defaults import find_main_scale
from halfmove.odds.rating_gap.calibration import tabulate_favourite_results
from halfmove.odds.rating_gap.comparison import StandIn, Statistics, compute_source_statistics, evaluate_substitution
from halfmove.odds.rating_gap.extended_models import ExtendedFits, fit_extended_models
from halfmove.render.result import Result
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.options import Options, Scale, Source
from halfmove.stats.davidson import compute_outcome_influences
from halfmove.stats.intervals import Z95, Estimate
from halfmove.stats.standard_errors import compute_dyadic_standard_errors

MIN_GAMES = 100
BAND_WIDTHS = (10, 25, 50, 100, 200, 400)  # rating points
GAMES_PER_BAND = 150  # on average
MAX_BANDS = 16


@dataclass(frozen=True)
class OddsFit(Result):
    """The curve fitted to games: with x = 10^(gap / s), win : draw : loss = x : k : 1/x.

    Intervals are 95%, and allow for repeated players.

    Attributes:
        s: The width of the curve, in rating points.
        k: The draw weight.
        s_interval: The interval of `s`.
        k_interval: The interval of `k`.
        games: The number of games fitted.
        left_out: The number of selected games without a result, two players or both true pre-game ratings.
        log_loss: The mean log loss on the fitted games themselves.
        by_gap: A row for each gap band and each result (win, draw, loss) of the higher-rated player, with either
            colour. The columns are gap (the band's mean), games, result, observed, low, high and fitted.
        scale: The rating scale of most games: lichess, chesscom or other.
        richer: The extended fits, or None if the games cannot be split by time.
        why_no_richer: The reason why `richer` is None.
        comparison: The comparison with a second source, if one was given.
        data: The name of the games.
        simulated: Whether the games are simulated.
        mixed_scales: Whether the games have ratings from several sites.
        curve: The Curve with `s` and `k`.
    """

    s: float
    k: float
    s_interval: tuple[float, float]
    k_interval: tuple[float, float]
    games: int
    left_out: int  # selected games without a result, two players or both true pre-game ratings
    log_loss: float  # on the fitted games themselves
    by_gap: pl.DataFrame
    scale: Scale  # whose ratings most of the games have: lichess, chesscom or other
    richer: ExtendedFits | None = None
    why_no_richer: str | None = None
    comparison: SourceComparison | None = None
    data: str = "the games"  # their name
    simulated: bool = False
    mixed_scales: bool = False  # whether the games have ratings from several sites

    @property
    def curve(self) -> Curve:
        """The fitted curve."""
        return Curve(self.s, self.k)

    def expected_score(self, gap: float) -> Estimate:
        """Return the expected score of a player rated `gap` points higher.

        The interval spans those of s and k, so it is conservative.
        """
        corner_scores = [float(Curve(s, k).expected_score(gap)) for s in self.s_interval for k in self.k_interval]
        return Estimate(float(self.curve.expected_score(gap)), min(corner_scores), max(corner_scores))


@dataclass(frozen=True)
class SourceComparison:
    """A comparison of the fitted games with a second source.

    Attributes:
        other: The fit to the second source.
        statistics: The summary statistics of the first and of the second source.
        stand_in: Whether the first source's ratings can substitute for the second's.
    """

    other: OddsFit
    statistics: tuple[Statistics, Statistics]
    stand_in: StandIn


def fit(games: Source | Games, *, compare: Source | Games | None = None, **options: Unpack[Options]) -> OddsFit:
    """Fit the curve's s and k to the pre-game ratings of `games`, by maximum likelihood.

    Extended curves are fitted too, if there are enough dated games.

    Args:
        games: The games to fit.
        compare: A second source. The result then also says whether the ratings in `games` can substitute for those in
            `compare`.
        **options: The game selection and reading options. They apply to both sources.

    Returns:
        The fitted curve, with intervals and calibration tables.

    Raises:
        TooFewGamesError: There are fewer than 100 usable games, or they do not determine s and k.

    Example:
        >>> fit = halfmove.odds.fit(games)
        >>> fit.expected_score(200).value > 0.5
        True
    """
    first = open_games(games, **options)
    if compare is None:
        return evaluate(first)
    second = open_games(compare, **options)
    first_fit = _evaluate_with_labelled_errors(first)
    second_fit = _evaluate_with_labelled_errors(second)
    statistics = compute_source_statistics(first, first_fit.curve), compute_source_statistics(second, second_fit.curve)
    return replace(first_fit, comparison=SourceComparison(second_fit, statistics, evaluate_substitution(first, second)))


def evaluate(games: Games) -> OddsFit:
    """Fit the plain curve to `games`, and the extended curves if the games can be split by time."""
    has_mixed_scales = games.history.select(pl.col("scale").filter("selected").n_unique()).item() > 1
    plain_fit = replace(
        fit_plain_odds(games.history), data=games.label, simulated=games.simulated, mixed_scales=has_mixed_scales
    )
    try:
        return replace(plain_fit, richer=fit_extended_models(games.history))
    except TooFewGamesError as error:
        return replace(plain_fit, why_no_richer=str(error))


def _evaluate_with_labelled_errors(games: Games) -> OddsFit:
    """Return `evaluate` of `games`, prefixing any TooFewGamesError with their label."""
    try:
        return evaluate(games)
    except TooFewGamesError as error:
        raise TooFewGamesError(f"{games.label}: {error}") from None


def fit_plain_odds(history: pl.DataFrame) -> OddsFit:
    """Fit the two-parameter curve to the usable games of `history`, with intervals and the table by gap."""
    usable_games = select_studied_games(history)
    gap_counts, parameters, margins = _fit_parameters_with_margins(history, usable_games)
    curve, lower, upper = (Curve.from_parameters(parameters + sign * margins) for sign in (0, -1, 1))
    return OddsFit(
        s=curve.s,
        k=curve.k,
        s_interval=(upper.s, lower.s),  # a steeper slope is a smaller s
        k_interval=(lower.k, upper.k),
        games=usable_games.height,
        left_out=int(history["selected"].sum()) - usable_games.height,
        log_loss=-float(xlogy(gap_counts.counts, curve.probabilities(gap_counts.gaps)).sum()) / usable_games.height,
        by_gap=_tabulate_by_gap(usable_games, gap_counts, curve),
        scale=find_main_scale(history),
    )


def fit_checked_curve(history: pl.DataFrame) -> Curve:
    """Return the curve that `fit_plain_odds` fits to `history`, with the same checks but no tables."""
    return Curve.from_parameters(_fit_parameters_with_margins(history, select_studied_games(history))[1])


def _fit_parameters_with_margins(
    history: pl.DataFrame, usable_games: pl.DataFrame
) -> tuple[GapCounts, FloatArray, FloatArray]:
    """Return the gap counts of `usable_games`, the curve's parameters, and their 95% margins of error.

    Raises:
        TooFewGamesError: There are too few games, or the slope is not significant. `history` determines the advice in
            the message.
    """
    if usable_games.height < MIN_GAMES:
        raise TooFewGamesError(
            f"The odds need {MIN_GAMES} games with a result and both pre-game ratings, and found "
            f"{usable_games.height}. " + format_too_few_advice(history, "Give more rated games.")
        )
    gap_counts = count_by_gap(usable_games)
    logit_fit = fit_parameters(gap_counts)
    parameters = logit_fit.weights
    influences = compute_outcome_influences(
        build_curve_design(np.arange(gap_counts.gaps[0], gap_counts.gaps[-1] + 1)), parameters
    )
    categories = 3 * (compute_rating_gaps(usable_games) - int(gap_counts.gaps[0])) + usable_games["outcome"].to_numpy()
    margins = Z95 * compute_dyadic_standard_errors(
        logit_fit.information, influences, usable_games["white"], usable_games["black"], categories
    )
    if parameters[0] <= margins[0]:
        raise TooFewGamesError(
            f"In these {usable_games.height:,} games the higher-rated player does not clearly score more. "
            "Give more games, or games with wider rating gaps."
        )
    return gap_counts, parameters, margins


def _tabulate_by_gap(games: pl.DataFrame, gap_counts: GapCounts, curve: Curve) -> pl.DataFrame:
    """Tabulate the favourite's observed results in `games` and `gap_counts` against those of `curve`.

    The curve ignores colour, so the observed results pool both colours.
    """
    width = _select_band_width(gap_counts.gaps, gap_counts.counts.sum(axis=1))
    fitted = {"fitted": curve.probabilities(gap_counts.gaps)}
    return tabulate_favourite_results(games, gap_counts.gaps, gap_counts.counts, fitted, width, 2 * MAX_BANDS).drop(
        "band"
    )


def _select_band_width(gaps: IntArray, game_counts: IntArray) -> int:
    """Return the narrowest of BAND_WIDTHS with enough games per band, given the `game_counts` at `gaps`.

    The bands must span 95% of the games.
    """
    span = np.quantile(np.abs(gaps), 0.95, weights=game_counts, method="inverted_cdf")
    band_count = np.clip(game_counts.sum() / GAMES_PER_BAND, 4, MAX_BANDS)
    return next((width for width in BAND_WIDTHS if span / width <= band_count), BAND_WIDTHS[-1])
