"""Curves with more than s and k, fitted to earlier games and scored on later ones.

With g = gap / 400 and bend = g^2 / (1 + |g|), win : draw : loss = e^lead : e^draw : e^-lead, where

    lead = slope * (g + white_edge / 400 + tail * sign(g) * bend)
    draw = ln k + ln(draw_level) * (level - the mean level) / 100 + draw_tail * bend

The bend is nothing between equals and straight far out, so it changes the tails without running away beyond the data.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.filters import is_studied, select_studied_games
from halfmove.odds.curve import GAP_UNIT
from halfmove.odds.rating_gap.calibration import LargeGaps, evaluate_large_gaps, tabulate_by_band
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.davidson import Design, LogitFit, compute_outcome_influences, fit_logit
from halfmove.stats.intervals import Z95, Estimate
from halfmove.stats.splits import Period, compute_period, split_by_time
from halfmove.stats.standard_errors import compute_dyadic_standard_errors

MIN_GAMES = 1000
TRAIN_FRACTION = 0.7
# rating points: levels are counted in steps, and their effect is given per unit
LEVEL_STEP = 50
LEVEL_UNIT = 100
PRIOR_STANDARD_DEVIATION = 10.0  # weak: it only keeps an unidentified term finite
_LEVEL_COUNT = 2**16 // LEVEL_STEP + 2  # ratings are 16-bit

# The terms that each fit adds to the win logit and to the draw logit.
FIT_TERMS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "plain": ((), ()),
    "white_edge": (("white_edge",), ()),
    "draw_level": ((), ("draw_level",)),
    "tails": (("tail",), ("draw_tail",)),
    "all": (("white_edge", "tail"), ("draw_level", "draw_tail")),
}


@dataclass(frozen=True)
class ExtendedFits:
    """Curves with extra terms, fitted to the earlier games and scored on the later ones.

    The fits are named plain, white_edge, draw_level, tails and all.

    Attributes:
        earlier: The training games.
        later: The test games.
        log_loss: Each fit's log loss on the test games.
        gains: The plain fit's log loss minus each other fit's.
        resampled_by: The unit that the bootstrap intervals resample.
        terms: The terms of the fit named all: white_edge (rating points), draw_level (the factor on k for 100 points of
            the players' mean rating), tail (the relative change of slope at large gaps; below 0 means heavier tails)
            and draw_tail (the change in ln k for each 400 points of gap, at large gaps).
        by_band: The favourite's results in the test games. The columns are band, gap, games, result, observed, low,
            high, and one for each fit.
        large_gaps: The calibration at large gaps, or None if too few games have one.
    """

    earlier: Period
    later: Period
    log_loss: dict[str, Estimate]  # on the later games
    gains: dict[str, Estimate]  # how much lower than the plain fit's
    resampled_by: str
    terms: dict[str, Estimate]
    by_band: pl.DataFrame
    large_gaps: LargeGaps | None  # None where too few games have one


class CellCounts(NamedTuple):
    """Outcome counts for each cell, which is a distinct pair of rating gap and mean rating."""

    gaps: IntArray
    levels: IntArray
    counts: IntArray  # [cell, outcome]
    game_cells: IntArray  # each game's cell


def fit_extended_models(history: pl.DataFrame) -> ExtendedFits:
    """Fit each model of FIT_TERMS to the earlier games of `history`, and score it on the later ones.

    Raises:
        TooFewGamesError: The games cannot be split by time.
    """
    train_games, test_games = split_usable_games(history)
    train_cells = count_cells(train_games)
    test_cells = count_cells(test_games)
    mean_level = float(np.average(train_cells.levels, weights=train_cells.counts.sum(axis=1)))
    fits = {
        name: _fit_weights(build_model_design(name, train_cells, mean_level), train_cells.counts) for name in FIT_TERMS
    }
    probabilities = {
        name: build_model_design(name, test_cells, mean_level).compute_probabilities(fit.weights)
        for name, fit in fits.items()
    }
    clusters = choose_clusters(test_games)
    outcomes = test_games["outcome"].to_numpy()

    def bootstrap_cell_mean(cell_values: FloatArray) -> Estimate:
        return bootstrap_mean(cell_values[test_cells.game_cells, outcomes], clusters)

    losses = {
        name: -np.log(fit_probabilities.clip(np.finfo(float).tiny)) for name, fit_probabilities in probabilities.items()
    }
    bands = tabulate_by_band(test_games, test_cells.gaps, test_cells.counts, probabilities)
    return ExtendedFits(
        earlier=compute_period(train_games["date"]),
        later=compute_period(test_games["date"]),
        log_loss={name: bootstrap_cell_mean(loss) for name, loss in losses.items()},
        gains={name: bootstrap_cell_mean(losses["plain"] - loss) for name, loss in losses.items() if name != "plain"},
        resampled_by=clusters.unit,
        terms=_estimate_terms(
            fits["all"], build_model_design("all", train_cells, mean_level), train_cells.game_cells, train_games
        ),
        by_band=bands,
        large_gaps=evaluate_large_gaps(test_games, test_cells.game_cells, probabilities, bands),
    )


def split_usable_games(history: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split the usable dated games of `history` by time into training and test games.

    Raises:
        TooFewGamesError: There are fewer than MIN_GAMES, or they have no order in time.
    """
    history = history.with_columns(pl.col("selected") & pl.col("date").is_not_null())
    dated_games = select_studied_games(history, "date", "event")
    if dated_games.height < MIN_GAMES:
        raise TooFewGamesError(
            f"A test on later games needs {MIN_GAMES:,} rated games with a date, and found {dated_games.height:,}. "
            "Give more dated games."
        )
    timestamps = history.lazy().filter(is_studied()).select("time", pl.col("round").fill_null(-1))
    if timestamps.select(pl.all().min() == pl.all().max()).collect(engine="streaming").row(0) == (True, True):
        raise TooFewGamesError("No game here is known to be later than another. Give games from more than one day.")
    split_index = len(split_by_time(dated_games, np.arange(dated_games.height), TRAIN_FRACTION)[0])
    return dated_games[:split_index], dated_games[split_index:]


def count_cells(games: pl.DataFrame) -> CellCounts:
    """Count the outcomes of `games` for each rating gap and rounded mean rating."""
    white, black = (pl.col(f"{side}_rating").cast(pl.Int32) for side in SIDES)
    level_index = ((white + black) / (2 * LEVEL_STEP)).round().cast(pl.Int32) + _LEVEL_COUNT // 2
    keys = games.lazy().select((white - black) * _LEVEL_COUNT + level_index).collect(engine="streaming").to_series()
    unique_keys = keys.unique().sort()
    game_cells = unique_keys.search_sorted(keys).to_numpy()
    cell_keys = unique_keys.to_numpy().astype(np.int64)
    counts = np.bincount(3 * game_cells + games["outcome"].cast(pl.UInt8).to_numpy(), minlength=3 * len(cell_keys))
    return CellCounts(
        cell_keys // _LEVEL_COUNT,
        (cell_keys % _LEVEL_COUNT - _LEVEL_COUNT // 2) * LEVEL_STEP,
        counts.reshape(-1, 3),
        game_cells,
    )


def build_model_design(fit_name: str, cells: CellCounts, mean_level: float) -> Design:
    """Return the design matrices of the fit `fit_name` for `cells`, with levels centred on `mean_level`."""
    gaps = cells.gaps / GAP_UNIT
    ones = np.ones(len(cells.gaps))
    bend = np.square(gaps) / (1 + np.abs(gaps))
    features = {
        "white_edge": ones,
        "tail": np.sign(gaps) * bend,
        "draw_level": (cells.levels - mean_level) / LEVEL_UNIT,
        "draw_tail": bend,
    }
    win_features, draw_features = ([features[term] for term in terms] for terms in FIT_TERMS[fit_name])
    return Design(np.column_stack([gaps, *win_features]), np.column_stack([ones, *draw_features]))


def _fit_weights(design: Design, counts: IntArray) -> LogitFit:
    """Fit the weights of `design` to the outcome `counts` [cell, outcome], under a weak zero-mean prior."""
    weight_count = design.log_odds.shape[1] + design.draw.shape[1]
    return fit_logit(design, counts, np.zeros(weight_count), np.full(weight_count, PRIOR_STANDARD_DEVIATION))


def _estimate_terms(fit: LogitFit, design: Design, game_cells: IntArray, games: pl.DataFrame) -> dict[str, Estimate]:
    """Convert the weights of `fit` to interpretable units, with delta-method intervals.

    `game_cells` is the row of `design` for each of the training `games`.
    """
    slope, edge, tail, _, draw_level, draw_tail = fit.weights
    values = np.array([slope, edge / slope, tail / slope, 0, draw_level, draw_tail])
    jacobian = np.diag([1, slope, slope, 1, 1, 1])  # of the weights in these values
    jacobian[1:3, 0] = values[1:3]
    influences = compute_outcome_influences(design, fit.weights) @ jacobian
    information = jacobian.T @ fit.information @ jacobian
    categories = 3 * game_cells
    categories += games["outcome"].cast(pl.UInt8).to_numpy()
    margins = Z95 * compute_dyadic_standard_errors(information, influences, games["white"], games["black"], categories)
    intervals = np.column_stack([values, values - margins, values + margins])
    _, edge, tail, _, draw_level, draw_tail = intervals
    terms = {"white_edge": GAP_UNIT * edge, "draw_level": np.exp(draw_level), "tail": tail, "draw_tail": draw_tail}
    return {name: Estimate(*interval.tolist()) for name, interval in terms.items()}
