"""The view of an overview."""

from collections.abc import Iterator

import polars as pl

from halfmove.games.overview.census import Overview
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Figure, Heading, Headlines, Note, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_date_range
from halfmove.render.result import build_view
from halfmove.render.theme import RESULT_NAMES
from halfmove.runtime.text import format_count

_GAMES = Field("games", "Games")
_SHARE = Field("share", "Share of games", ".1%")
_MIN_BARS = 3  # a histogram of fewer bars shows no shape


@build_view.register
def _build_overview_view(overview: Overview) -> View:
    """Return the view of `overview`."""
    period = overview.period
    finished_count = sum(overview.outcomes)
    finding = format_count(period.games, "game")
    figures = [Figure(f"{period.games:,}", "Simulated games" if overview.simulated else "Games")]
    if overview.players:
        finding += f" by {format_count(overview.players, 'player')}"
        figures.append(Figure(f"{overview.players:,}", "Players"))
    if period.first and period.last:
        finding += f", played {format_date_range(period.first, period.last)}"
    if overview.rating_quartiles:
        low, median, high = overview.rating_quartiles
        figures.append(Figure(str(median), "Median rating", f"half are {low} to {high}"))
    if finished_count:
        white, draw, black = (count / finished_count for count in overview.outcomes)
        finding += f": White won {white:.0%}, Black won {black:.0%} and {draw:.0%} were drawn"
        figures.append(Figure(f"{white + draw / 2:.1%}", "White’s score", "a draw is half"))
    blocks = [
        Headlines(figures),
        *_iter_game_blocks(overview),
        *_iter_player_blocks(overview),
        *_iter_opening_and_length_blocks(overview),
        *map(Note, _iter_notes(overview)),
    ]
    return View("The games", f"{finding}.", blocks, overview.simulated)


def _iter_game_blocks(overview: Overview) -> Iterator[Block]:
    """Yield the charts of dates, results and speeds in `overview`."""
    if len(overview.over_time) >= _MIN_BARS:
        zone = "" if overview.over_time["start"].dtype == pl.Date else " Times are UTC."
        plot = charts.build_histogram(overview.over_time, Field("start", ""), _GAMES)
        yield Chart("over_time", "Games over time", f"Each bar is one {overview.time_unit}.{zone}", plot)
    share = pl.col("games") / pl.sum("games")
    finished_count = sum(overview.outcomes)
    if finished_count:
        table = pl.DataFrame({"result": RESULT_NAMES, "games": overview.outcomes}).with_columns(share=share)
        plot = charts.build_bar_plot(table, Field("result", "Result"), _SHARE, coloured=True)
        yield Chart(
            "results", "Results", f"Of {format_count(finished_count, 'game')} with a result.", plot, is_half_width=True
        )
    if overview.speeds["speed"].count():
        names = pl.col("speed").cast(pl.String).fill_null("unknown").str.to_titlecase()
        plot = charts.build_bar_plot(overview.speeds.with_columns(names, share=share), Field("speed", ""), _SHARE)
        yield Chart("speeds", "Speeds", "From the time control, as Lichess classes it.", plot, is_half_width=True)


def _iter_player_blocks(overview: Overview) -> Iterator[Block]:
    """Yield the charts of ratings and pairings in `overview`."""
    if overview.ratings.is_empty():
        return
    yield Heading("The players")
    plot = charts.build_histogram(overview.ratings, Field("start", "Rating", "d"), Field("count", "Appearances"))
    caption = "A player counts once for every game. The highest and lowest one in a thousand are not drawn."
    yield Chart("ratings", "Ratings before the game", caption, plot, is_half_width=True)
    if len(overview.pairings):
        white = Field("white_rating", "White’s rating", "d")
        black = Field("black_rating", "Black’s rating", "d")
        plot = charts.build_heatmap(overview.pairings, white, black, _GAMES, height=185)
        caption = "Darker is more games. Equals meet on the rising diagonal."
        yield Chart("pairings", "Who meets whom", caption, plot, is_half_width=True)


def _iter_opening_and_length_blocks(overview: Overview) -> Iterator[Block]:
    """Yield the charts of openings and game lengths in `overview`."""
    opening = Field("opening", "Opening")
    scored_openings = overview.openings.filter(pl.col("finished") > 0)
    if len(overview.openings) or len(overview.lengths):
        yield Heading("On the board")
    if len(overview.openings):
        plot = charts.build_bar_plot(overview.openings.select("opening", "games", "share"), opening, _SHARE)
        caption = f"Named by the positions reached, in any order of moves, in {overview.opening_games:,} of the games."
        yield Chart("openings", "The commonest openings", caption, plot, is_half_width=True)
    if len(scored_openings):
        scores = scored_openings.select("opening", "score", "low", "high", games="finished")
        plot = charts.build_interval_plot(scores, opening, Field("score", "White’s score", ".1%"), reference=0.5)
        caption = "With 95% intervals. It also reflects who chooses each opening."
        yield Chart("opening_scores", "How White scores in them", caption, plot, is_half_width=True)
    if len(overview.lengths):
        plot = charts.build_histogram(overview.lengths, Field("start", "Moves"), Field("count", "Games"))
        yield Chart("lengths", "How long games last", "Games with moves, without the longest one in a thousand.", plot)


def _iter_notes(overview: Overview) -> Iterator[str]:
    """Yield the notes on excluded games and inexact ratings in `overview`."""
    if any(overview.flaws.values()):
        yield (
            "; ".join(f"{format_count(count, 'game')} {reason}" for reason, count in overview.flaws.items() if count)
            + "."
        )
    if overview.post_game:
        yield (
            f"In {format_count(overview.post_game, 'game')} the file gives ratings from after the game, which "
            "would give the "
            "result away. This page uses the rating that each player left their previous game with."
        )
    count = overview.estimated
    if count:
        yield (
            "Kept out of the odds and the forecasts, since a rating is only an estimate: "
            f"{format_count(count, 'game')}."
        )
    count = overview.provisional
    if count:
        yield f"Kept out of fits and scores, since a rating is provisional: {format_count(count, 'game')}."
