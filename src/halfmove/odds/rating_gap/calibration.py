"""Calibration: the favourite's results by the size of the gap, observed and fitted.

Few games have a large gap, so a curve can fit well overall and still be wrong there, which is where streaks are made.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from halfmove.odds.curve import compute_rating_gaps
from halfmove.render.phrases import format_range
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.stats.intervals import Estimate
from halfmove.stats.standard_errors import compute_proportion_intervals, estimate_mean_by_player_pair

RESULTS = ("win", "draw", "loss")
FIT_NAMES = {
    "plain": "Plain",
    "white_edge": "White's edge",
    "draw_level": "Draws by level",
    "tails": "Free tails",
    "all": "All together",
}
# the last is open: 600 points and more
BAND_WIDTH = 100
LAST_BAND_INDEX = 6
LARGE_GAPS = (400, 300, 200)  # the first that enough games reach counts as large
MIN_LARGE_GAMES = 200
MIN_BAND_GAMES = 20  # a band with fewer is neither drawn nor judged
_VERBS = {"win": "won", "draw": "drew", "loss": "lost"}
# The favourite's win, draw and loss, for each outcome of a game in which White is the lower, equal or higher rated.
_FAVOURITE_RESULT_INDICATORS = np.vstack([np.eye(3)[::-1], (np.eye(3) + np.eye(3)[::-1]) / 2, np.eye(3)])


@dataclass(frozen=True)
class LargeGaps:
    """The calibration of each fit on games with a large rating gap.

    Attributes:
        at_least: The minimum gap of these games, in rating points.
        games: The number of games.
        observed: The favourite's share of each result: win, draw and loss.
        excess: For each fit and result, the observed share minus the fitted one. The 95% intervals allow for repeated
            players.
        missed_bands: For each fit, the gap bands, large or small, in which it lies outside a 95% interval.
    """

    at_least: int
    games: int
    observed: dict[str, float]
    excess: dict[str, dict[str, Estimate]]
    missed_bands: dict[str, tuple[str, ...]]  # for each fit, the bands of any size in which it is outside an interval

    def finding(self, name: str = "plain") -> str:
        """Describe each result that the fit `name` clearly mispredicts, and the effect on streak odds."""
        excess = self.excess[name]
        results = [
            f"{_VERBS[result]} {_format_share_with_excess(self.observed[result], excess[result])}" for result in RESULTS
        ]
        errors = [
            f"{_VERBS[result]} {'more' if _get_significant_sign(excess[result]) > 0 else 'less'} often"
            for result in RESULTS
            if _get_significant_sign(excess[result])
        ]
        verdict = f"The {name} curve is clearly off there: big favourites {' and '.join(errors)} than it says."
        direction = {_get_significant_sign(excess["win"]), -_get_significant_sign(excess["loss"])} - {0}
        if direction == {-1}:
            verdict += " It overrates them, so it makes their streaks look likelier than they are."
        elif direction == {1}:
            verdict += " It underrates them, so it makes their streaks look rarer than they are."
        elif not errors:
            verdict = self._format_verdict_without_pooled_error(name)
        return (
            f"In {self.games:,} later games with a gap of {self.at_least} or more, the favourite {results[0]}, "
            f"{results[1]} and {results[2]}. Brackets have the {name} curve's share, and the 95% interval of the "
            f"difference. {verdict}"
        )

    def _format_verdict_without_pooled_error(self, fit_name: str) -> str:
        """Return the verdict for `fit_name` when its pooled errors are not significant.

        The other fits and the single bands are shown beside this verdict, so it must not deny their errors.
        """
        miscalibrated_fits = [
            other_name for other_name, excess in self.excess.items() if any(map(_get_significant_sign, excess.values()))
        ]
        if not miscalibrated_fits and not any(self.missed_bands.values()):
            return "These games show no clear error there."
        verdict = f"Taken together, those games are within chance of the {fit_name} curve."
        missed = self.missed_bands[fit_name]
        if missed:
            verdict += f" Band by band, it is off at {', '.join(missed)}."
        return verdict + (
            f" These fits are clearly off: {', '.join(FIT_NAMES[other_name] for other_name in miscalibrated_fits)}."
            * bool(miscalibrated_fits)
        )


def _get_significant_sign(estimate: Estimate) -> int:
    """Return 1 or -1 if the interval of `estimate` lies above or below zero, and otherwise 0."""
    return (estimate.low > 0) - (estimate.high < 0)


def _format_share_with_excess(observed: float, excess: Estimate) -> str:
    """Format the `observed` share, followed in brackets by the fitted share and the interval of `excess`."""
    return f"{observed:.1%} ({observed - excess.value:.1%}; {format_range(excess.low, excess.high, '+.1%')})"


def tabulate_by_band(
    games: pl.DataFrame, gaps: IntArray, counts: IntArray, fitted_probabilities: Mapping[str, FloatArray]
) -> pl.DataFrame:
    """Tabulate the favourite's results in 100-point gap bands, which the column `band` labels.

    `games`, `gaps`, `counts` and `fitted_probabilities` are as in `tabulate_favourite_results`.
    """
    table = tabulate_favourite_results(games, gaps, counts, fitted_probabilities, BAND_WIDTH, LAST_BAND_INDEX)
    return table.with_columns(band=pl.Series([_format_band(index) for index in table["band"]]))


def tabulate_favourite_results(
    games: pl.DataFrame,
    gaps: IntArray,
    counts: IntArray,
    fitted_probabilities: Mapping[str, FloatArray],
    band_width: int,
    last_band: int,
) -> pl.DataFrame:
    """Return a row for each occupied gap band and each result of the favourite, with either colour.

    Bands are `band_width` points wide, and `last_band` is open-ended. `counts` and each of `fitted_probabilities` are
    [gap, outcome] at `gaps`, for `games`, from White's viewpoint. The columns are band, gap (the mean), games, result,
    observed, low, high (allowing for repeated players), and one for each fit.
    """
    occupied_bands, band_indices = np.unique(np.minimum(np.abs(gaps) // band_width, last_band), return_inverse=True)
    gap_game_counts = counts.sum(axis=1)
    band_game_counts = np.bincount(band_indices, gap_game_counts)
    low, high = _compute_band_intervals(games, occupied_bands, band_width, last_band)
    frames = []
    for outcome, result in enumerate(RESULTS):
        columns = {
            "band": occupied_bands,
            "gap": np.bincount(band_indices, gap_game_counts * np.abs(gaps)) / band_game_counts,
            "games": band_game_counts.astype(np.int64),
            "result": result,
            "observed": np.bincount(band_indices, _to_favourite_viewpoint(gaps, counts)[:, outcome]) / band_game_counts,
            "low": low[:, outcome],
            "high": high[:, outcome],
        }
        for name, probabilities in fitted_probabilities.items():
            columns[name] = (
                np.bincount(band_indices, gap_game_counts * _to_favourite_viewpoint(gaps, probabilities)[:, outcome])
                / band_game_counts
            )
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def _compute_band_intervals(
    games: pl.DataFrame, occupied_bands: IntArray, band_width: int, last_band: int
) -> FloatArray:
    """Return 95% intervals [(low, high), band, result] of the favourite's result shares in `games`.

    There is one for each of `occupied_bands`. Bands are `band_width` points wide, and `last_band` is open-ended.
    """
    gaps = compute_rating_gaps(games)
    bands = np.minimum(np.abs(gaps) // band_width, last_band).astype(np.int16)
    categories = 3 * (np.sign(gaps).astype(np.int8) + 1) + games["outcome"].to_numpy()
    intervals = []
    for band in occupied_bands:
        rows = np.flatnonzero(bands == band)
        intervals.append(
            compute_proportion_intervals(
                _FAVOURITE_RESULT_INDICATORS, categories[rows], games["white"][rows], games["black"][rows]
            )
        )
    return np.stack(intervals, axis=1)


def evaluate_large_gaps(
    games: pl.DataFrame, game_cells: IntArray, fitted_probabilities: Mapping[str, FloatArray], bands: pl.DataFrame
) -> LargeGaps | None:
    """Measure each fit's calibration on the `games` with a large gap, or return None if there are too few.

    `game_cells` is each game's row in each of `fitted_probabilities`, and `bands` comes from `tabulate_by_band`.
    """
    gaps = compute_rating_gaps(games)
    min_gap = next((gap for gap in LARGE_GAPS if (np.abs(gaps) >= gap).sum() >= MIN_LARGE_GAMES), None)
    if min_gap is None:
        return None
    rows = np.flatnonzero(np.abs(gaps) >= min_gap)
    large_gap_games = games.select("white", "black", "outcome")[rows]
    gaps = gaps[rows]
    indicators = _to_favourite_viewpoint(gaps, np.eye(3)[large_gap_games["outcome"].to_numpy()])
    excess = {}
    for name, probabilities in fitted_probabilities.items():
        residuals = indicators - _to_favourite_viewpoint(gaps, probabilities[game_cells[rows]])
        excess[name] = {
            result: estimate_mean_by_player_pair(result_residuals, large_gap_games)
            for result, result_residuals in zip(RESULTS, residuals.T, strict=True)
        }
    eligible_bands = bands.filter(pl.col("games") >= MIN_BAND_GAMES)
    missed = {
        name: tuple(eligible_bands.filter(~pl.col(name).is_between("low", "high"))["band"].unique().sort())
        for name in fitted_probabilities
    }
    observed = dict(zip(RESULTS, indicators.mean(axis=0).tolist(), strict=True))
    return LargeGaps(min_gap, len(rows), observed, excess, missed)


def _to_favourite_viewpoint(gaps: IntArray, white_values: Array) -> FloatArray:
    """Convert `white_values` [row, outcome] to the favourite's viewpoint. Where `gaps` is 0, average both sides."""
    white_weight = (1 + np.sign(gaps[:, None])) / 2
    return white_weight * white_values + (1 - white_weight) * white_values[:, ::-1]


def _format_band(index: int) -> str:
    """Return the label of the gap band `index`, such as "100-199" or "600+"."""
    return (
        f"{index * BAND_WIDTH}+" if index == LAST_BAND_INDEX else f"{index * BAND_WIDTH}-{(index + 1) * BAND_WIDTH - 1}"
    )
