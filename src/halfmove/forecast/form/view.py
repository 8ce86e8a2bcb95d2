"""The view of streak and other-speed effects."""

from collections.abc import Iterator
from dataclasses import astuple

import polars as pl

from halfmove.forecast.form.result import (
    MAX_STREAK_LENGTH,
    REFERENCE_RATING_GAP,
    FormEffects,
    SpeedEffect,
    StreakEffect,
    Streaks,
)
from halfmove.render import charts, sampling
from halfmove.render.blocks import Block, Chart, Figure, Heading, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_estimate
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.text import format_count

ASSUMPTION_NOTE = (
    "The league without form keeps every game’s real pairing, ratings and past, and replaces its result with the "
    "chances that lasting skill alone gives. It assumes that skill drifts at random, at a pace fitted to these games, "
    "and that form fades within about a day. A slump of weeks counts as skill, and so does a little of true form. The "
    "excess does not say why: confidence, tilt and a good night’s sleep all look alike."
)


@build_view.register
def _build_form_view(form_effects: FormEffects) -> View:
    """Build the view of `form_effects`."""
    findings = [_format_streak_finding(form_effects.streaks)] if form_effects.streaks else []
    findings += _format_warm_up_finding(form_effects.streaks.warm_up if form_effects.streaks else None)
    findings += [_format_speed_finding(effect) for effect in _list_speed_effects(form_effects)[:1]]
    blocks = [_build_headlines(form_effects), *_iter_streak_blocks(form_effects), *_iter_speed_blocks(form_effects)]
    return View("Streaks and the other speed", " ".join(findings), blocks)


def _list_speed_effects(form_effects: FormEffects) -> list[SpeedEffect]:
    """Return the speed effects that `form_effects` has, blitz first."""
    return [effect for effect in (form_effects.blitz, form_effects.bullet) if effect]


def _format_streak_finding(streaks: Streaks) -> str:
    """Return a sentence that says whether `streaks` shows form, and its size in rating points."""
    per_game = streaks.per_game.excess
    per_point = streaks.per_point.excess
    if per_game.low > 0:
        verdict = "Streaks matter"
        points = per_game
        unit = "each game of a streak"
    else:
        verdict = "Form matters, though streaks do not show it" if per_point.low > 0 else "No clear sign of form"
        points = per_point
        unit = "each point scored above expectation in a session"
    formatted_points = format_estimate(points, "+.1f")
    return (
        f"{verdict}: beyond what lagging ratings and warming up explain, {unit} is worth {formatted_points} "
        "rating points."
    )


def _format_warm_up_finding(effect: StreakEffect | None) -> list[str]:
    """Return a list with one sentence on the warm-up `effect`, or an empty list if it is not significant."""
    if effect is None or effect.excess.low <= 0 <= effect.excess.high:
        return []
    verdict = "Players warm up" if effect.excess.low > 0 else "Players are best at the start"
    formatted_points = format_estimate(effect.excess, "+.1f")
    return [f"{verdict}: against a session’s first game, its later ones are worth {formatted_points} rating points."]


def _format_speed_finding(effect: SpeedEffect) -> str:
    """Return a sentence that gives the direction and size of `effect`."""
    points = effect.points
    verb = "helps" if points.low > 0 else "hurts" if points.high < 0 else "makes no clear difference"
    return (
        f"A better {effect.other} rating {verb} at {effect.speed}: a lead of {REFERENCE_RATING_GAP} is worth "
        f"{format_estimate(points, '+.0f')} {effect.speed} points."
    )


def _build_headlines(form_effects: FormEffects) -> Headlines:
    """Build the headline figures of `form_effects`."""
    figures = []
    if form_effects.streaks:
        figures.append(
            Figure.from_estimate("Excess for a game of streak", form_effects.streaks.per_game.excess, "+.1f")
        )
        figures.append(
            Figure.from_estimate("Excess for a point above expectation", form_effects.streaks.per_point.excess, "+.1f")
        )
    for effect in _list_speed_effects(form_effects):
        figures.append(
            Figure.from_estimate(
                f"{effect.speed.title()} points for {REFERENCE_RATING_GAP} at {effect.other}", effect.points, "+.0f"
            )
        )
    return Headlines(figures)


def _iter_streak_blocks(form_effects: FormEffects) -> Iterator[Block]:
    """Yield the view's section on the streaks of `form_effects`, or a note on why there is none."""
    yield Heading("Do streaks matter?")
    streaks = form_effects.streaks
    if not streaks:
        yield Note(form_effects.unanswered["streaks"])
        return
    effect = streaks.per_game
    sample_phrase = " of a random sample of players" if streaks.sampled else ""
    yield Paragraph(
        f"In {format_count(streaks.games, 'game')}{sample_phrase}, with the rating gap and the games played "
        "so far in the "
        f"session held fixed, each game of a streak is worth {format_estimate(effect.observed, '+.1f')} rating points. "
        "Losses count as negative, and a streak ends with its session or tournament. But an underrated player wins in "
        "runs and goes on winning, with no form at all, while a rating that overshoots does the opposite. The same "
        f"league without form shows {format_estimate(effect.without_form, '+.1f')}. Only the excess is "
        "evidence of form."
    )
    yield Paragraph(
        "Swiss pairing matches equal scores, and the player on a streak has then met the weaker field, which can hide "
        "form or reverse its sign. So a second measure allows for the opponents: the score so far in the session, "
        f"less what Elo’s formula expected. Its excess is {format_estimate(streaks.per_point.excess, '+.1f')} rating "
        "points for each point."
    )
    if streaks.by_length:
        yield _build_streak_chart(streaks)
    yield _build_streak_table(streaks)
    yield Note(ASSUMPTION_NOTE)


def _build_streak_chart(streaks: Streaks) -> Chart:
    """Build the chart of `streaks` by length, as observed and without form."""
    rows = [
        (length, league, *astuple(getattr(effect, name)))
        for league, name in (("These games", "observed"), ("Without form", "without_form"))
        for length, effect in sorted(streaks.by_length.items())
    ]
    data = pl.DataFrame(rows, ["streak", "league", "points", "low", "high"], orient="row")
    streak_field = Field("streak", "Losses (−) or wins (+) in a row", "+.0f", (-MAX_STREAK_LENGTH, MAX_STREAK_LENGTH))
    plot = charts.build_line_plot(data, streak_field, Field("points", "Rating points", "+.1f"), "league")
    caption = (
        "How much better than their rating a player does, against the average player as far into a session, with 95% "
        "intervals. The excess is the distance between the lines. The ends include streaks longer than "
        f"{MAX_STREAK_LENGTH}."
    )
    return Chart("streaks", "What a streak is worth", caption, plot)


def _build_streak_table(streaks: Streaks) -> Table:
    """Build the table of every effect in `streaks`."""
    effects = {"Each game of a streak": streaks.per_game, "Each point above expectation": streaks.per_point}
    for length, effect in sorted(streaks.by_length.items(), reverse=True):
        effects[f"{'Won' if length > 0 else 'Lost'} {abs(length)}{' or more' * (abs(length) == MAX_STREAK_LENGTH)}"] = (
            effect
        )
    if streaks.warm_up:
        effects["Warming up: a later game against the first"] = streaks.warm_up
    header: Header = ["Streak", "Games", ("Observed", "+.1f"), ("Without form", "+.1f"), ("Excess", "+.1f")]
    rows = [
        (name, row_effect.games, row_effect.observed, row_effect.without_form, row_effect.excess)
        for name, row_effect in effects.items()
    ]
    caption = (
        "Each streak is set against the average player as far into a session. The 95% intervals allow for the same "
        "players appearing in many games. No-shows and games with a provisional Lichess rating are left out."
    )
    return Table("streaks", "Streaks in rating points", header, rows, caption)


def _iter_speed_blocks(form_effects: FormEffects) -> Iterator[Block]:
    """Yield the view's section on the other-speed effects of `form_effects`."""
    yield Heading("Does a better bullet rating help at blitz?")
    effects = _list_speed_effects(form_effects)
    if effects:
        header: Header = ["Lead", "Games", ("Rating points", "+.1f")]
        rows = [
            (f"{REFERENCE_RATING_GAP} {effect.other} points, at {effect.speed}", effect.games, effect.points)
            for effect in effects
        ]
        caption = (
            "With the gap at the speed being played held fixed, and in points of that gap. The other rating is each "
            "player’s latest before the game. It can help merely as a second reading of the same skill, so this does "
            "not show that playing one speed improves the other."
        )
        yield Table("speeds", "What a lead at the other speed is worth", header, rows, caption)
    for effect in effects:
        yield from sampling.build_sample_note(
            effect.games, effect.sampled_from, f"{effect.speed} games with both speeds known"
        )
    reasons = (reason for name, reason in form_effects.unanswered.items() if name != "streaks")
    yield from map(Note, dict.fromkeys(reasons))
