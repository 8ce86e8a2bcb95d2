"""Views of a fitted rating-gap curve, of one game's odds, and of a comparison of two sources."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from halfmove.odds.rating_gap.calibration import FIT_NAMES, MIN_BAND_GAMES, RESULTS
from halfmove.odds.rating_gap.comparison import SameGames, Statistics
from halfmove.odds.rating_gap.extended_models import ExtendedFits
from halfmove.odds.rating_gap.model import OddsFit, SourceComparison
from halfmove.odds.rating_gap.prediction import GameOdds
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Figure, Heading, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field, Plot
from halfmove.render.phrases import describe_gain, describe_period, describe_resampling, format_estimate
from halfmove.render.result import build_view
from halfmove.render.scores import build_probability_plot
from halfmove.render.tables import Cell, Gain, Header, Number, Table
from halfmove.runtime.text import SCALE_NAMES, format_count
from halfmove.stats.elo import compute_elo_score
from halfmove.stats.intervals import Estimate

HEADLINE_GAP = 200
TABLE_GAPS = (50, 100, 200, 400)
_TERMS = {
    "white_edge": ("White’s edge, in rating points", ".1f"),
    "draw_level": ("Factor on k per 100 points of level", ".3f"),
    "tail": ("Change of slope far out (below 0: heavier tails)", "+.0%"),
    "draw_tail": ("Change in ln k per 400 points, far out", "+.2f"),
}
RESULT_NAMES = ("Higher-rated wins", "Draw", "Lower-rated wins")


@build_view.register
def _build_game_view(odds: GameOdds) -> View:
    """Return the view of one game's `odds`."""
    finding = f"At a rating gap of {odds.gap:+g}, the expected score is {odds.expected_score:.1%}, with either colour."
    header: Header = [("Gap", "+g"), *((title, ".6f") for title in ("Win", "Draw", "Loss", "Expected score"))]
    rows = [(odds.gap, odds.p_win, odds.p_draw, odds.p_loss, odds.expected_score), *odds.table.rows()]
    table = Table("chances", f"With s = {odds.s:.6g} and k = {odds.k:.4g}", header, rows, odds.origin)
    plot = build_probability_plot({"Win": odds.p_win, "Draw": odds.p_draw, "Loss": odds.p_loss})
    return View(f"A rating gap of {odds.gap:+g}", finding, [Chart("outcomes", "The chances", "", plot), table])


@build_view.register
def _build_fit_view(odds: OddsFit) -> View:
    """Return the view of the fit `odds`, or of its comparison if it has one."""
    if odds.comparison:
        return build_comparison_view(odds, odds.comparison)
    wide_gap_count = odds.by_gap.filter(pl.col("gap") >= 0.9 * HEADLINE_GAP, result="win")["games"].sum()
    finding = (
        f"A player rated {HEADLINE_GAP} points higher can expect to score "
        f"{format_estimate(odds.expected_score(HEADLINE_GAP), '.1%')}, where Elo’s formula says "
        f"{compute_elo_score(HEADLINE_GAP):.0%}"
        f"{', though few of these games had so wide a gap' * (wide_gap_count < MIN_BAND_GAMES)}."
    )
    extended_blocks = (
        [*_iter_extended_fit_blocks(odds.richer), *_iter_calibration_blocks(odds.richer)] if odds.richer else []
    )
    blocks = [*_iter_plain_fit_blocks(odds), *extended_blocks, *_iter_notes(odds)]
    return View(f"What a rating gap is worth in {odds.data}", finding, blocks, odds.simulated)


def _iter_plain_fit_blocks(odds: OddsFit) -> Iterator[Block]:
    """Yield the headline figures, chart and table of the two-parameter curve in `odds`."""
    figures = [
        Figure.from_estimate(f"Score at +{HEADLINE_GAP}", odds.expected_score(HEADLINE_GAP), ".1%"),
        Figure.from_estimate(
            "Draws between equals", Estimate(*(k / (k + 2) for k in (odds.k, *odds.k_interval))), ".1%"
        ),
        Figure.from_estimate("Curve’s width, s", Estimate(odds.s, *odds.s_interval), ",.0f"),
        Figure.from_estimate("Draw weight, k", Estimate(odds.k, *odds.k_interval), ".3f"),
    ]
    yield Headlines(figures)
    plot = build_curves_plot(
        {name: (odds, result) for name, result in zip(RESULT_NAMES, RESULTS, strict=True)}, "result"
    )
    if plot:
        caption = (
            "Points are what happened, with 95% intervals; lines are the fit to these games. Both count the "
            "higher-rated player’s games with either colour. Bands with very few games are not drawn."
        )
        yield Chart("curve", "Win, draw and loss by rating gap", caption, plot)
    yield Paragraph(
        f"Two numbers describe the results of {format_count(odds.games, 'game')} with "
        f"{SCALE_NAMES[odds.scale]} ratings. "
        "With x = 10^(gap ÷ s), the chances of a win, a draw and a loss stand as x : k : 1/x. The larger s is, the "
        "less a gap matters; the larger k is, the more games are drawn. Both are fitted by maximum likelihood, and "
        "their 95% intervals allow for the same players appearing in many games."
    )
    header: Header = [("Gap", "+"), *((title, ".1%") for title in ("Win", "Draw", "Loss", "Score", "Elo"))]
    rows = [
        (gap, *odds.curve.probabilities(gap), odds.expected_score(gap), compute_elo_score(gap)) for gap in TABLE_GAPS
    ]
    caption = "From the fitted curve. A gap wider than those in the games is an extrapolation."
    yield Table("chances", "The higher-rated player’s chances", header, rows, caption)


def _iter_extended_fit_blocks(fits: ExtendedFits) -> Iterator[Block]:
    """Yield the test scores and the terms of the extended `fits`."""
    yield Heading("Does a richer curve do better?")
    yield Paragraph(
        f"Each curve learnt from {describe_period(fits.earlier)}, and was scored on {describe_period(fits.later)}. "
        f"With every term, it is {describe_gain(fits.gains['all'], 'the plain curve', '.4f')}."
    )
    gains = {FIT_NAMES[name]: gain for name, gain in fits.gains.items()}
    plot = charts.build_estimate_plot(
        gains, Field("fit", "Fit"), Field("gain", "Log loss: worse ← 0 → better", ".4f"), 0
    )
    yield Chart("gains", "Against the plain curve, on later games", "To the right of the dashed line is better.", plot)
    header: Header = ["Fit", ("Log loss", ".4f"), ("Against plain", ".4f", "gain")]
    rows = [
        (FIT_NAMES[name], loss, Gain(fits.gains[name]) if name in fits.gains else None)
        for name, loss in fits.log_loss.items()
    ]
    caption = f"Free tails let the curve flatten or steepen at large gaps. {describe_resampling(fits.resampled_by)}"
    yield Table("scores", "On the later games", header, rows, caption)
    terms = [(title, Number(fits.terms[name], spec)) for name, (title, spec) in _TERMS.items()]
    yield Table("terms", "With all the terms together", ["Term", "Size"], terms)


def _iter_calibration_blocks(fits: ExtendedFits) -> Iterator[Block]:
    """Yield the residual charts and calibration tables of `fits`."""
    yield Heading("Is the curve right at large gaps?")
    large_gap_result = fits.large_gaps
    yield Paragraph(
        large_gap_result.finding() if large_gap_result else "Too few of the later games have a large gap to tell."
    )
    for result, name in ("win", "wins"), ("loss", "losses"):
        plot = build_residual_plot(fits, result)
        if plot:
            caption = "Above the dashed line, there were more than the curve says."
            yield Chart(name, f"The favourite’s {name}", caption, plot, is_half_width=True)
    header: Header = ["Gap", "Result", "Games", *((title, ".1%") for title in ("Observed", *FIT_NAMES.values()))]
    rows = fits.by_band.sort("gap", maintain_order=True).select("band", "result", "games", "observed", *FIT_NAMES)
    yield Table("bands", "The favourite’s results in the later games", header, rows.rows())
    if large_gap_result:
        header = ["Fit", *((result.capitalize(), "+.1%") for result in RESULTS)]
        errors: list[list[Cell]] = [
            [FIT_NAMES[name], *excess.values()] for name, excess in large_gap_result.excess.items()
        ]
        caption = "Observed less fitted, with 95% intervals that allow for repeated players."
        yield Table(
            "large_gaps", f"Each curve’s error at gaps of {large_gap_result.at_least} or more", header, errors, caption
        )


def _iter_notes(odds: OddsFit) -> Iterator[Block]:
    """Yield a note for each limitation of the data behind `odds`."""
    if odds.why_no_richer:
        yield Note(f"No richer curve was tried. {odds.why_no_richer}")
    if odds.left_out:
        yield Note(
            f"Left out, for lack of a result or of true pre-game ratings: {format_count(odds.left_out, 'game')}."
        )
    if odds.mixed_scales:
        yield Note("These games mix ratings from different sites, and one curve is fitted to them all.")


def build_comparison_view(odds: OddsFit, comparison: SourceComparison) -> View:
    """Return the view of `comparison`, in which `odds` is the first source's fit."""
    first, second = comparison.statistics
    fits = {f"First: {first.label}": odds, f"Second: {second.label}": comparison.other}
    first_cells = _build_source_cells(odds, first)
    second_cells = _build_source_cells(comparison.other, second)
    caption = " ".join(
        f"{name} has {describe_period(source.period)}{', simulated' * source.simulated}, with "
        f"{SCALE_NAMES[fit.scale]} ratings."
        for name, fit, source in (("The first", odds, first), ("The second", comparison.other, second))
    )
    rows = [(name, first_cells[name], second_cells[name]) for name in first_cells]
    blocks: list[Block] = [
        Table("sources", "The two sources", ["", *((name, ".4f") for name in fits)], rows, caption),
        _build_band_table(first, second),
    ]
    for result, title in zip(RESULTS, RESULT_NAMES, strict=True):
        plot = build_curves_plot({name: (fit, result) for name, fit in fits.items()}, "source", 240)
        if plot:
            blocks.append(Chart(result, title, "Points are what happened, with 95% intervals; lines are fitted.", plot))
    shared_scores = comparison.stand_in.same_games
    if shared_scores:
        blocks += _iter_shared_game_blocks(shared_scores, list(fits))
    question = f"Are the ratings in {first.label} a good stand-in for those in {second.label}?"
    title = f"{first.label} and {second.label}"
    simulated = first.simulated or second.simulated
    return View(title, f"{question} {comparison.stand_in.finding}", blocks, simulated)


def _build_source_cells(odds: OddsFit, source: Statistics) -> dict[str, Cell]:
    """Return the comparison table's cells, by row label, for the fit `odds` and the statistics of its `source`."""
    return {
        "Games": Number(odds.games, ","),
        "Left out": Number(odds.left_out, ","),
        "Players": Number(source.players, ","),
        "Mean rating": Number(source.mean_rating, ".0f"),
        "Mean gap": Number(source.mean_gap, ".0f"),
        "White wins": Number(source.white_wins, ".1%"),
        "Draws": Number(source.draws, ".1%"),
        "Black wins": Number(source.black_wins, ".1%"),
        "s": Number(Estimate(odds.s, *odds.s_interval), ".0f"),
        "k": Number(Estimate(odds.k, *odds.k_interval), ".3f"),
        **{f"Score at +{gap}": Number(odds.expected_score(gap), ".1%") for gap in (200, 400)},
        "Against result shares, later games": Gain(source.gain) if source.gain else None,
    }


def _build_band_table(*sources: Statistics) -> Table:
    """Return the table of the favourite's results by gap band for two `sources`."""
    first, second = (source.by_band.select("band", "result", "games", "observed", "plain") for source in sources)
    joined = first.join(second, on=["band", "result"], how="full", coalesce=True, maintain_order="left_right")
    header: Header = ["Gap", "Result"]
    for name in "first", "second":
        shares = (("Observed", ".1%", f"{name}_observed"), ("Fitted", ".1%", f"{name}_fitted"))
        header = [*header, f"{name.capitalize()}: games", *shares]
    return Table("bands", "The favourite’s results", header, joined.sort("band", maintain_order=True).rows())


def _iter_shared_game_blocks(scores: SameGames, source_names: list[str]) -> Iterator[Block]:
    """Yield the table and chart of `scores` on the shared games, labelled with `source_names`."""
    header: Header = ["Ratings", ("Log loss", ".4f"), ("Against result shares", ".4f", "gain")]
    rows = [
        ("Result shares", scores.baseline, None),
        *zip(source_names, scores.log_loss, map(Gain, scores.gains), strict=True),
    ]
    caption = f"Learnt from {describe_period(scores.earlier)}, and scored on {describe_period(scores.later)}."
    yield Table("same_games", "On the games in both sources", header, rows, caption)
    gain = Field("gain", "Log loss against the result shares: worse ← 0 → better", ".3f")
    plot = charts.build_estimate_plot(
        dict(zip(source_names, scores.gains, strict=True)), Field("source", "Ratings"), gain, 0
    )
    yield Chart("gains", f"What each source’s ratings tell about the same {scores.later.games:,} later games", "", plot)


def build_curves_plot(series: Mapping[str, tuple[OddsFit, str]], legend: str, height: int = 340) -> Plot | None:
    """Plot observed and fitted result shares by gap, `height` pixels high. Return None if a series has no data.

    Each of `series` is one result under one fit, and its name goes in the column `legend`.
    """
    observed = pl.concat(
        odds.by_gap.filter(pl.col("games") >= max(MIN_BAND_GAMES, odds.games / 5000), result=result)
        .with_columns(pl.lit(name).alias(legend))
        .rename({"observed": "share"})
        for name, (odds, result) in series.items()
    )
    if observed[legend].n_unique() < len(series):
        return None
    gaps = np.linspace(0, 1.05 * observed["gap"].to_numpy().max() + 10, 81)
    fitted = pl.concat(
        pl.DataFrame({"gap": gaps, legend: name, "share": odds.curve.probabilities(gaps)[:, RESULTS.index(result)]})
        for name, (odds, result) in series.items()
    )
    share = Field("share", "Share of games", ".1%", (0, 1) if legend == "result" else None)
    return charts.build_fit_plot(observed, fitted, _build_gap_axis(gaps[-1]), share, legend, height)


def build_residual_plot(fits: ExtendedFits, result: str) -> Plot | None:
    """Plot the favourite's observed minus fitted share of `result` in `fits`, or return None for under two bands."""
    bands = fits.by_band.filter(pl.col("games") >= MIN_BAND_GAMES, result=result).rename({"observed": "excess"})
    if bands.height < 2:
        return None
    data = pl.concat(
        bands.select("gap", "games", pl.col("excess", "low", "high") - pl.col(name), fit=pl.lit(FIT_NAMES[name]))
        for name in ("plain", "all")
    )
    max_gap = 1.05 * float(bands["gap"].to_numpy().max())
    zero_line = pl.DataFrame({"gap": [0.0, max_gap], "excess": 0.0})
    excess = Field("excess", "Observed less fitted", "+.1%")
    return charts.build_fit_plot(data, zero_line, _build_gap_axis(max_gap), excess, "fit", 240)


def _build_gap_axis(max_gap: float) -> Field:
    """Return the rating-gap axis from 0 to `max_gap`."""
    return Field("gap", "Rating gap", ".0f", (0, max_gap))
