"""Views of a score's probability, and of its sensitivity to the assumptions."""

import math
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from halfmove.odds.persistent_error import ERROR_BLOCK_GAMES
from halfmove.odds.runs.null_model import NullModel
from halfmove.odds.streaks.calculator import Streak
from halfmove.odds.streaks.sensitivity import (
    EXAMPLE_CAREER_GAMES,
    EXAMPLE_DROPPED,
    EXAMPLE_GAMES,
    EXAMPLE_GAP,
    StreakStudy,
)
from halfmove.odds.variance_components import Variation
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Heading, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_estimate
from halfmove.render.result import build_view
from halfmove.render.tables import FormattedNumber, Table
from halfmove.runtime.text import SCALE_NAMES, format_count

_EXAMPLE_SCORE = f"{EXAMPLE_GAMES - EXAMPLE_DROPPED / 2:g}/{EXAMPLE_GAMES}"


@build_view.register
def _build_streak_view(streak: Streak) -> View:
    """Return the view of the probabilities in `streak`."""
    log10_values = streak.log10
    with_form = streak.with_form
    score = f"{streak.score:g}"
    questions = (
        f"In these very {format_count(streak.games, 'game')}",
        f"Somewhere in a career of {format_count(streak.within, 'game')}",
        f"For anyone in a field of {format_count(streak.field, 'such player')}",
    )
    columns = (
        {"Realistic": (with_form.log10_at_least, with_form.log10_anywhere, with_form.log10_anyone)} if with_form else {}
    )
    columns["Plain"] = log10_values["p_at_least"], log10_values["p_anywhere"], log10_values["p_anyone"]
    rows = [
        (question, *map(_build_odds_cell, log10_probabilities))
        for question, *log10_probabilities in zip(questions, *columns.values(), strict=True)
    ]
    window_cell, career_cell, _ = map(_build_odds_cell, next(iter(columns.values())))
    pool = f"{SCALE_NAMES[streak.scale]} ratings" + (f", {streak.speed}" if streak.speed else "")
    exact_score_text = _build_odds_cell(log10_values["p_exactly"]).text
    finding = (
        f"For a {streak.ratings[0]:g} against {streak.ratings[1]:g}s ({pool}), the "
        f"chance of {score}/{streak.games} or more is {window_cell.text} in these very games, and "
        f"{career_cell.text} somewhere "
        f"in {format_count(streak.within, 'game')}."
    )
    blocks: list[Block] = [
        Table(
            "chances",
            f"The chance of {score} or more",
            ["Where", *columns],
            rows,
            " ".join(_iter_assumption_sentences(streak)),
        ),
        Paragraph(
            f"With s = {streak.s:.4g} and k = {streak.k:.3g}, each game is won "
            f"{streak.p_win:.1%}, drawn {streak.p_draw:.1%} and lost {streak.p_loss:.1%} of the time. By the plain "
            f"figures, exactly {score} has a chance of {exact_score_text}, and a 95% chance of the streak "
            f"takes {_format_large_number(log10_values['games_for_95_sliding'])} games if every window counts, or "
            f"{_format_large_number(log10_values['games_for_95_blocks'])} if only separate blocks of {streak.games} do."
        ),
        Note("This says how rare the result is under those assumptions, and nothing about why it happened."),
    ]
    return View(f"How rare is {score}/{streak.games}?", finding, blocks)


def _iter_assumption_sentences(streak: Streak) -> Iterator[str]:
    """Yield a sentence on the assumptions behind each column of the table for `streak`."""

    def format_simulation_suffix(error: float) -> str:
        return f" (the career is simulated, with a standard error of {error:.1g})." if error > 1e-300 else "."

    if streak.with_form:
        error = f"a rating is typically off by {streak.rating_error:.0f} points for the whole streak"
        day = format_count(streak.games_a_day, "game")
        form = f"strength varies by {streak.form:.0f} points from one day of {day} to the next"
        causes = " and ".join([error] * bool(streak.rating_error) + [form] * bool(streak.form))
        yield f"Realistically, {causes}{format_simulation_suffix(streak.with_form.p_anywhere_error)}"
    yield (
        "The plain figures take the rating as exact and games as "
        f"independent{format_simulation_suffix(streak.p_anywhere_error)}"
    )


@build_view.register
def _build_study_view(study: StreakStudy) -> View:
    """Return the view of the runs in `study`, followed by its form, scenarios and sensitivity charts."""
    runs_view = build_view(study.runs)
    variation_blocks = _describe_variation(study.variation, study.runs.assumptions) if study.variation else ()
    blocks = [
        *runs_view.blocks,
        *variation_blocks,
        *_iter_scenario_blocks(study),
        *map(Note, study.notes),
        *_iter_sensitivity_charts(study.sensitivity),
    ]
    return replace(runs_view, blocks=blocks)


def _describe_variation(variation: Variation, model: NullModel) -> Iterator[Block]:
    """Yield the form and the fixed-rating error of `variation`, and relate the latter to the error in `model`."""
    form = variation.form
    lags = variation.correlations
    between_days = variation.between_days
    finding = "A player’s strength varies" if form.low > 0 else "These games show no clear change of strength"
    yield Heading("Good days and bad days")
    yield Paragraph(
        f"{finding} from day to day: its standard deviation, in rating points, is {format_estimate(form, '.0f')}. That "
        "is apart from the error of a rating that is held fixed from one playing day through the next, which is "
        f"{format_estimate(variation.rating_error, '.0f')}. Both come from "
        f"{format_count(variation.days, 'playing day')} of "
        f"{'a sample of ' * variation.sampled}{format_count(variation.players, 'player')}."
    )
    yield Paragraph(
        f"The example below holds the rating fixed, so it allows for {variation.rating_error.value:.0f} points of "
        "error. The runs above use the rating before each game, so they allow only for the error that rating changes "
        f"leave uncorrected over {ERROR_BLOCK_GAMES} games: {model.rating_error:.0f} points."
    )
    if lags.height < 2:
        yield Note("Correlations are not drawn, because too few days have three games or more.")
        return
    lag_range = (0.5, lags["lag"][-1] + 0.5)
    bounds = [*lags["low"], *lags["high"], between_days.value, 0]
    x = Field("lag", "Games apart", "d", lag_range)
    y = Field("correlation", "Correlation", ".3f", (1.1 * min(bounds), 1.1 * max(bounds)))
    reference_line = pl.DataFrame({"lag": lag_range, "correlation": between_days.value})
    caption = (
        "Results against different opponents, less what the rating at the start of the day expects. The dashed line "
        f"is the correlation between successive playing days, {format_estimate(between_days, '.3f')}: only "
        "what lies above "
        f"it belongs to the day. The 95% intervals resample {variation.resampled_by}s."
    )
    plot = charts.build_fit_plot(lags, reference_line, x, y, height=charts.HEIGHT)
    yield Chart("autocorrelation", "How one day’s results go together", caption, plot)


def _iter_scenario_blocks(study: StreakStudy) -> Iterator[Block]:
    """Yield the table of the example's odds in each scenario of `study`, with its introduction."""
    yield Heading("How much the assumptions matter")
    yield Paragraph(
        f"Suppose that a player scores {_EXAMPLE_SCORE} against opponents rated {EXAMPLE_GAP} points lower. "
        "How rare that is depends "
        "on what a gap is taken to be worth, on how far the rating may be off, and on how many games there were to "
        "find it in. Each figure is the rarity of the result under those assumptions, and says nothing of its cause."
    )
    caption = "The chance of that score or better. A curve alone takes the rating as exact and games as independent."
    error = max(scenario.relative_error for scenario in study.scenarios)
    if error:
        form = f", and form for {format_count(study.games_a_day, 'game')}" if study.variation else ""
        caption += (
            f" The rows with rating error are the realistic ones: the rating is held fixed, so its error lasts for the "
            f"whole streak{form}. Their last column is simulated, with a standard error of {error:.1%} of its "
            "value."
        )
    header = (
        "Assuming",
        (f"In {EXAMPLE_GAMES} given games", "", "at_least"),
        (f"Somewhere in {EXAMPLE_CAREER_GAMES:,}", "", "anywhere"),
    )
    rows = [
        (scenario.assuming, _build_odds_cell(scenario.log10_at_least), _build_odds_cell(scenario.log10_anywhere))
        for scenario in study.scenarios
    ]
    yield Table("scenarios", f"The odds of {_EXAMPLE_SCORE}", header, rows, caption)


def _iter_sensitivity_charts(sensitivity: pl.DataFrame) -> Iterator[Block]:
    """Yield a chart of the example's probability for each parameter varied in `sensitivity`."""
    caption = (
        f"{_EXAMPLE_SCORE} or better somewhere in {EXAMPLE_CAREER_GAMES:,} independent games, on a log scale. "
        "Each curve keeps its own"
    )
    for setting, name, axis, fixed_parameters in (
        ("s", "s", "Curve’s width, s", "k"),
        ("k", "k", "Draw weight, k", "s"),
        ("gap", "the gap", "Rating gap", "s and k"),
    ):
        data = sensitivity.filter(setting=setting).select("curve", pl.col("value").alias(setting), "chance")
        y = Field("chance", f"Chance in {EXAMPLE_CAREER_GAMES:,} games", ".1e", (min(data["chance"]) / 2, 2), log=True)
        plot = charts.build_line_plot(data, Field(setting, axis), y, "curve")
        yield Chart(
            f"by_{setting}",
            f"As {name} changes",
            f"{caption} {fixed_parameters}.",
            plot,
            is_half_width=setting != "gap",
        )


def _build_odds_cell(log10_probability: float) -> FormattedNumber:
    """Return the cell for 10^`log10_probability`, shown as "98.2%", "1 in 7,560" or "1 in 1.3 x 10^477"."""
    probability = 10**log10_probability
    if probability > 0.5:
        return FormattedNumber(probability, "over 99.9%" if probability > 0.999 else f"{probability:.1%}")
    if log10_probability > -9:
        return FormattedNumber(probability, f"1 in {float(f'{1 / probability:.3g}'):,.12g}")
    return FormattedNumber(
        probability, "0" if log10_probability == -math.inf else f"1 in {_format_large_number(-log10_probability)}"
    )


def _format_large_number(log10_value: float) -> str:
    """Format 10^`log10_value`, in scientific notation from a billion."""
    if log10_value == math.inf:
        return "endless"
    return (
        f"{10**log10_value:,.0f}"
        if log10_value < 9
        else f"{10 ** (log10_value % 1):.1f} x 10^{math.floor(log10_value)}"
    )
