"""Views of the most surprising runs, with p-values corrected for the search."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from halfmove.odds.runs import phrases as words
from halfmove.odds.runs.null_model import NullModel
from halfmove.odds.runs.result import MAX_DISCONTINUITY_RATE, MIN_GAMES, SIGNIFICANCE_LEVEL, FieldRuns, PlayerRuns, Run
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Figure, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.result import build_view
from halfmove.render.tables import Cell, FormattedNumber, Header, Table
from halfmove.runtime.text import format_count

MIN_PLAYERS_FOR_PLOT = 20
MAX_POINTS = 400
MIN_PLOTTED_P = 1e-8
_COLUMN_EXPLANATION = (
    "“These games” is the exact chance of so extreme a score in those very games. “Anywhere” is the chance of a run "
    "as surprising, of any length, anywhere in that player’s games. “Realistic” allows for form and rating error "
    "too. ± is the simulation’s standard error, * marks importance sampling, and < an upper bound."
)
_METHOD_EXPLANATION = (
    "Anyone who searches every stretch of a long record will find something striking. So each player’s games are "
    "replayed by chance many times, with the same opponents, ratings and colours, and each replay is searched in the "
    "same way. The share of replays with a run as surprising is the player’s p."
)


def _describe_missing_games(discontinuity_rate: float) -> str:
    """Return why the odds are invalid if `discontinuity_rate` exceeds MAX_DISCONTINUITY_RATE, and else nothing."""
    if discontinuity_rate <= MAX_DISCONTINUITY_RATE:
        return ""
    return (
        f"Games are missing: the rating jumps before {discontinuity_rate:.0%} of these. A run may span missing "
        "losses, so its odds do not hold."
    )


@build_view.register
def _build_player_view(result: PlayerRuns) -> View:
    """Return the view of one player's runs in `result`."""
    games_text = format_count(result.games, "game")
    model = result.assumptions
    summary = (
        f"{result.player} scored {result.score:,.1f} in {games_text}, where the ratings expected "
        f"{result.expected:,.1f}."
    )
    if result.left_out:
        summary += f" Left out {format_count(result.left_out, 'game')} without a result or both ratings."
    finding = f"{result.player} has no run above what the ratings expected."
    blocks: list[Block] = []
    if result.best:
        run = result.best[0]
        finding = (
            f"The most surprising run of {result.player} is {words.format_score(run)} "
            f"({words.format_dates(run)}), where "
            f"{run.expected:.1f} was expected. "
        )
        finding += _describe_missing_games(result.discontinuity_rate) or (
            "Allowing for form and rating error, chance gives one as surprising "
            f"{words.format_frequency(run.anywhere_with_form)} of the same {games_text}."
        )
        estimated_note = f" A pre-game rating is estimated in {run.estimated:,} of its games." * bool(run.estimated)
        blocks += [
            Paragraph(words.describe_rating_change(run) + estimated_note),
            _build_run_chart(result.player, run, result.schedule),
        ]
    blocks += [Paragraph(summary), _build_surplus_chart(result.schedule)]
    for name, title, runs, caption in (
        ("best", "The best runs", result.best, ""),
        ("short", "The best short runs", result.short, "These may lie inside the long runs above."),
        ("worst", "The worst runs", result.worst, ""),
    ):
        if runs:
            rows = [(words.format_dates(run), *_build_run_cells(run, model)) for run in runs]
            blocks.append(Table(name, title, ["Dates", *_build_run_header(model)], rows, caption))
    blocks += _iter_explanation_blocks(model, result.best)
    return View(f"The runs of {result.player}", finding, blocks, result.simulated)


@build_view.register
def _build_field_view(result: FieldRuns) -> View:
    """Return the view of the field's ranking and leaders in `result`."""
    model = result.assumptions
    players = format_count(result.players, "player")
    sample_clause = f", drawn at random from {result.eligible:,}," if result.players < result.eligible else ","
    form_clause = f", and {result.below_with_form:,} allowing for form and rating error" * (not model.independent)
    expected = f"about {result.expected_below:,.{0 if result.expected_below >= 10 else 1}f}"
    finding = (
        f"Of {players} with {MIN_GAMES} games or more{sample_clause} {result.below:,} had a run rare enough for "
        f"p < {SIGNIFICANCE_LEVEL}{form_clause}, where chance alone would give {expected}."
    )
    finding = f"{finding} {_describe_missing_games(result.discontinuity_rate)}".rstrip()
    counts = {f"Below p = {SIGNIFICANCE_LEVEL}": result.below, "With form and rating error": result.below_with_form}
    figures = [
        Figure(f"{leader / result.players:.1%}", label, f"{leader:,} of {players}") for label, leader in counts.items()
    ]
    blocks: list[Block] = [Headlines([*figures, Figure(f"{SIGNIFICANCE_LEVEL:.0%}", "Expected by chance", expected)])]
    if result.players >= MIN_PLAYERS_FOR_PLOT:
        blocks.append(_build_quantile_chart(result))
    leaders = result.leaders
    if leaders:
        field_titles = ["In the field", "Field, realistic"][: 2 - model.independent]
        header: Header = ["Player", "Dates", *_build_run_header(model), *field_titles]
        rows = []
        for count in leaders:
            adjusted = (_build_probability_cell(math.log10(p)) for p in (count.p_field, count.p_field_with_form))
            rows.append(
                (count.player, words.format_dates(count.run), *_build_run_cells(count.run, model), *adjusted)[
                    : len(header)
                ]
            )
        caption = "“In the field” is the chance that any player examined has a run so rare."
        blocks.append(_build_run_chart(leaders[0].player, leaders[0].run, result.leader_schedule))
        blocks.append(Table("leaders", "The most surprising runs", header, rows, caption))
    blocks += _iter_explanation_blocks(model, [leader.run for leader in leaders])
    return View("The most surprising runs", finding, blocks, result.simulated)


def _iter_explanation_blocks(model: NullModel, runs: Sequence[Run]) -> Iterator[Block]:
    """Yield the explanation of the columns, the assumptions of `model`, and the caveat for `runs`."""
    yield Paragraph(_COLUMN_EXPLANATION)
    yield Paragraph(f"{_METHOD_EXPLANATION} {words.describe_assumptions(model)}")
    yield Note(words.format_caution(runs))


def _build_run_header(model: NullModel) -> Header:
    """Return the header of a table of runs. It omits the realistic column if `model` has independent games."""
    probability_titles = ["These games", "Anywhere", "Realistic"][: 3 - model.independent]
    return ["Score", ("Expected", ".1f"), ("Rated", "d"), ("Against", ".0f"), *probability_titles]


def _build_run_cells(run: Run, model: NullModel) -> tuple[Cell, ...]:
    """Return the table cells of `run`, matching the header for `model`."""
    rarities = (run.anywhere, run.anywhere_with_form)[: 2 - model.independent]
    probability_cells = (
        _build_probability_cell(run.log10_p_exact),
        *(FormattedNumber(rarity.p, words.format_rarity(rarity)) for rarity in rarities),
    )
    return (
        FormattedNumber(run.score, words.format_score(run)),
        run.expected,
        run.first_rating,
        run.mean_opponent,
        *probability_cells,
    )


def _build_probability_cell(log10_probability: float) -> FormattedNumber:
    """Return the table cell for the probability 10^`log10_probability`."""
    return FormattedNumber(10**log10_probability, words.format_probability(log10_probability))


def _build_quantile_chart(result: FieldRuns) -> Chart:
    """Return a Q-Q plot of the p-values in `result` against the uniform distribution."""
    ranks = np.unique(np.geomspace(1, result.players, 80).round().astype(int))
    expected = ranks / (result.players + 1)
    points = pl.concat(
        pl.DataFrame({"expected": expected, "p": np.sort(result.ranking[column].to_numpy())[ranks - 1], "model": name})
        for column, name in (("p", "Independent games"), ("p_with_form", "With form and rating error"))
        if column == "p" or not result.assumptions.independent
    ).with_columns(pl.col("p").clip(MIN_PLOTTED_P))
    reference_line = pl.DataFrame({"expected": expected[[0, -1]], "p": expected[[0, -1]]})
    x = Field("expected", "p expected by chance, at that rank", ".1r", log=True)
    plot = charts.build_fit_plot(points, reference_line, x, Field("p", "p found", ".1r", log=True), "model")
    clipping_note = (
        f" Values under {MIN_PLOTTED_P:.8f} are drawn there." if (points["p"] == MIN_PLOTTED_P).any() else ""
    )
    caption = (
        "Players are ranked by p. If the assumptions held, the points would follow the dashed line; below it, runs are "
        f"rarer than chance gives.{clipping_note}"
    )
    return Chart("p_values", "The players’ p-values against chance", caption, plot)


def _build_surplus_chart(schedule: pl.DataFrame) -> Chart:
    """Return the chart of the cumulative score minus expectation over `schedule`."""
    points = (pl.col("score") - pl.col("expected")).cum_sum()
    surplus = charts.downsample_series(schedule.select(game=pl.int_range(1, pl.len() + 1), points=points), "points")
    plot = charts.build_line_plot(surplus, Field("game", "Game"), Field("points", "Points", "+.1f"))
    return Chart("surplus", "Points above expectation so far", "", plot)


def _build_run_chart(player: str, run: Run, schedule: pl.DataFrame) -> Chart:
    """Return the chart of the cumulative and expected scores of `player` during `run`, a part of `schedule`."""
    run_games = schedule.filter(pl.col("row").is_in(run.rows))
    scored, expected, variance = (np.r_[0, run_games[name].cum_sum()] for name in ("score", "expected", "variance"))
    game = np.arange(run.games + 1)
    plotted_indices = np.unique(np.linspace(0, run.games, MAX_POINTS).round().astype(int))
    lines = []
    for name, points, margin in ("Scored", scored, 0), ("Expected", expected, 2 * np.sqrt(variance)):
        band = {"low": (points - margin).clip(0), "high": np.minimum(points + margin, game)}
        lines.append(pl.DataFrame({"game": game, "points": points, **band, "line": name})[plotted_indices])
    plot = charts.build_line_plot(
        pl.concat(lines), Field("game", "Game of the run"), Field("points", "Points", ",.1f"), "line"
    )
    caption = "The band is two standard deviations, for games chosen in advance; these were picked for being extreme."
    return Chart(
        "run",
        f"{player}: {words.format_score(run)}, {words.format_dates(run)}",
        f"{caption} {words.describe_rating_change(run)}",
        plot,
    )
