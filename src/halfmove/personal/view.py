"""The view of a player's page: their ratings, their priorities, and each finding with its games."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from halfmove.live.advantages import MIN_ADVANTAGE_CP
from halfmove.personal.boards import build_game_link, build_position_boards
from halfmove.personal.contrasts import GAMES_PER_UNIT
from halfmove.personal.finding import Finding
from halfmove.personal.measures.view import render_priority_sections, render_strength_sections, render_table_section
from halfmove.personal.openings.view import render_opening_sections
from halfmove.personal.positions import MAX_POSITION_PLIES
from halfmove.personal.result import PlayerPage
from halfmove.personal.turnarounds import MAX_TURNAROUND_GAMES
from halfmove.rating.glicko import PROVISIONAL_DEVIATION
from halfmove.rating.history_by_speed import format_pool
from halfmove.rating.view import build_rating_plots, format_rating_caption
from halfmove.render import charts
from halfmove.render.blocks import Block, Board, Boards, Chart, Figure, GameLists, Headlines, Note, Section, View
from halfmove.render.charts import Field, downsample_series
from halfmove.render.phrases import format_date
from halfmove.render.result import build_view
from halfmove.render.tables import FormattedNumber, Header, Table
from halfmove.runtime.text import truncate_text
from halfmove.stats.intervals import Estimate

TOPIC_TITLES = {
    "rating": "Rating",
    "colour": "White and Black",
    "opening": "Results by opening",
    "positions": "Where your openings go wrong",
    "time-control": "Time controls",
    "opponents": "Stronger and weaker opponents",
    "hour": "Time of day",
    "in-a-row": "Games in a row",
    "tilt": "Do you tilt?",
    "other-speed": "Does your other speed tell?",
    "runs": "Best and worst runs",
    "clock": "How you use the clock",
    "time-trouble": "What time trouble costs",
    "turnarounds": "Comebacks and collapses",
    "level": "Whose moves yours resemble",
}
_FOLD_TITLES = {
    "stands out": "",
    "measured": "More",
    "within chance": "No clear difference",
    "too few games": "Too few games",
}
_BASELINE_CAPTION = "Expected is what the usual player scores, and the intervals allow for its uncertainty too."
_CAPTIONS = {
    "colour": _BASELINE_CAPTION,
    "opening": "The commonest with each colour.",
    "time-control": "Minutes, and seconds added a move.",
    "opponents": f"By the opponent’s rating beside yours. {_BASELINE_CAPTION}",
    "in-a-row": "In one session, each game starts within an hour of the last, or is a later round of its tournament.",
    "tilt": "Within one session. A bad day looks a little like tilt, and counts here too.",
    "other-speed": "Your rating at this speed is already allowed for.",
}
_MAX_LINKS_PER_LIST = 10
_MAX_CHART_POINTS = 500
_MAX_RATING_CHARTS = 4
_MAX_RATING_LINES = 3
_MAX_TITLE_LENGTH = 60
_PROVISIONAL_GAME_COUNT = 10  # a new account's first ratings are excluded from its peak
_SURPLUS_FIELD = Field("surplus", f"Extra points per {GAMES_PER_UNIT} games", "+.1f")


@build_view.register
def _render_page(page: PlayerPage) -> View:
    """Return the view of `page`."""
    puzzle_view = build_view(page.puzzles)
    finding_sections = [_render_section(finding) for finding in page.findings.values()]
    sections = [
        *render_priority_sections(page.measures, page.priorities),
        *render_strength_sections(page.measures),
        *(section for section in finding_sections if section.badge),
        *([Section("puzzles", "Puzzles", puzzle_view.finding, puzzle_view.blocks[:1])] if puzzle_view.blocks else []),
        *render_opening_sections(page.openings),
        *render_table_section(page.measures, page.judged_by),
        *(section for section in finding_sections if not section.badge),
        Section(
            "about", "About these games", "", [Note(f"{page.judged_by}{page.summary.removeprefix(page.headline)}")]
        ),
    ]
    title = f"The games of {truncate_text(page.player, _MAX_TITLE_LENGTH)}"
    return View(title, page.headline, list(_render_overview(page)), page.simulated, page.subtitle, sections)


def _render_overview(page: PlayerPage) -> Iterator[Block]:
    """Yield the headline figures of `page`, and a chart of the ratings at the most played speeds."""
    results = Figure(f"{page.wins:,}", "Won", f"{page.draws:,} drawn, {page.losses:,} lost")
    ratings = page.findings["rating"].table
    if ratings.is_empty():
        yield Headlines([results])
        return
    speed_histories = sorted(ratings.partition_by("speed"), key=len, reverse=True)[:_MAX_RATING_LINES]
    main_history = speed_histories[0]
    established_ratings = main_history.filter(
        pl.col("deviation").fill_null(0) <= PROVISIONAL_DEVIATION, pl.col("game") > _PROVISIONAL_GAME_COUNT
    )
    peak = (
        (established_ratings if len(established_ratings) else main_history)
        .sort("rating", maintain_order=True)
        .row(-1, named=True)
    )
    speed = format_pool(main_history["speed"][0])
    peak_date = format_date(peak["time"].date()) if peak["time"] else ""
    yield Headlines(
        [
            Figure(str(main_history["rating"][-1]), "Rating", speed),
            Figure(str(peak["rating"]), "Peak", peak_date),
            results,
        ]
    )
    lines = pl.concat(
        downsample_series(speed_history, "rating", _MAX_CHART_POINTS)
        for speed_history in speed_histories
        if len(speed_history) >= len(main_history) / 10
    )
    x = Field("time", "") if not lines["time"].has_nulls() and lines["time"].n_unique() > 1 else Field("game", "Game")
    plot = charts.build_line_plot(lines.drop("low", "high"), x, Field("rating", "Rating", "d"), "speed", 170)
    yield Chart("rating", "Your rating", "", plot)


@build_view.register
def _render_finding(finding: Finding) -> View:
    """Return the standalone view of `finding`."""
    return View(TOPIC_TITLES[finding.topic], finding.text, _render_section(finding).blocks)


def _render_section(finding: Finding) -> Section:
    """Return the page section of `finding`, folded according to its verdict."""
    blocks: list[Block] = []
    if len(finding.table):
        blocks = [*_TOPIC_RENDERERS.get(finding.topic, _render_contrasts)(finding), _render_game_lists(finding.games)]
    is_available = finding.estimate is not None
    badge = "Stands out" * (finding.verdict == "stands out")
    return Section(
        finding.topic,
        TOPIC_TITLES[finding.topic],
        finding.text,
        blocks,
        is_available,
        badge,
        _FOLD_TITLES[finding.verdict],
    )


def _render_contrasts(finding: Finding) -> Iterator[Block]:
    """Yield the chart and table of `finding`, a comparison of groups of games."""
    table = finding.table.select("group", "games", "score", "expected", "surplus", "low", "high")
    caption = f"With 95% intervals; a draw is half a point. {_CAPTIONS.get(finding.topic, '')}"
    plot = charts.build_interval_plot(table, Field("group", "Games"), _SURPLUS_FIELD, 0)
    yield Chart("surplus", "Against expectation", caption, plot, is_half_width=True)
    header: Header = [("", "", "group"), "Games", ("Score", ".0%"), ("Expected", ".0%")]
    yield Table("scores", "Your score", header, table.drop("surplus", "low", "high").rows(), is_half_width=True)


def _render_ratings(finding: Finding) -> Iterator[Block]:
    """Yield a rating chart for each of the most played speeds in `finding`."""
    plots = list(build_rating_plots(finding.table, _MAX_CHART_POINTS).items())[:_MAX_RATING_CHARTS]
    for index, (title, plot) in enumerate(plots, 1):
        yield Chart(f"speed_{index}", title, format_rating_caption(plot.data), plot, is_half_width=True)


def _render_positions(finding: Finding) -> Iterator[Block]:
    """Yield the boards of the worst positions in `finding`, and a note on selection bias."""
    yield build_position_boards(finding.table)
    yield Note(
        f"Positions up to move {MAX_POSITION_PLIES // 2}, by any order of moves. "
        "These were picked for being your worst, so they "
        "will probably look better in your next games."
    )


def _render_runs(finding: Finding) -> Iterator[Block]:
    """Yield the tables of the best and worst runs in `finding`, and a note on the method."""
    caption = "Chance is that of a run as surprising, anywhere in your games; ± is the simulation’s standard error."
    header: Header = ["Dates", ("Score", "g"), "Games", ("Expected", ".1f"), "Chance", ("±", ".0%", "relative_error")]
    for (kind,), runs in finding.table.group_by("kind", maintain_order=True):
        rows = [
            (name.partition(", ")[2], *counts, FormattedNumber(p, "> 0.99" if p > 0.99 else f"{p:#.2g}"), error / p)
            for name, *counts, p, error in runs.select("group", "score", "games", "expected", "p", "p_error").rows()
        ]
        yield Table(kind, f"Your {kind} runs", header, rows, caption, is_half_width=True)
    yield Note(
        "Every long record has striking runs. So your games were replayed by chance, with the same opponents and with "
        "good and bad days and a rating that may lag, and each replay was searched as your games were. A rare run "
        "says nothing about its cause."
    )


def _render_clock_use(finding: Finding) -> Iterator[Block]:
    """Yield the chart of the remaining time by move in `finding`."""
    plot = charts.build_line_plot(
        finding.table, Field("move", "Move"), Field("left", "Starting time left", ".0%"), "who"
    )
    caption = "The mean in games that got so far, with 95% bands. Berserk games are left out."
    yield Chart("time_left", "Time left", caption, plot)


def _render_time_trouble(finding: Finding) -> Iterator[Block]:
    """Yield the table of the scores after time trouble in `finding`."""
    percent_columns = [(title, ".0%") for title in ("Share", "Your score", "Promised")]
    header: Header = [("", "", "group"), "Games", *percent_columns, (f"Per {GAMES_PER_UNIT} games", "+.1f", "surplus")]
    rows = [(*row, Estimate(surplus, low, high)) for *row, surplus, low, high in finding.table.rows()]
    caption = "Promised is the live model’s expected score for you at that moment, with the clocks hidden from it."
    yield Table("scores", "From the first time trouble on", header, rows, caption)


def _render_turnarounds(finding: Finding) -> Iterator[Block]:
    """Yield the boards of the comebacks and collapses in `finding`, and a note on the method."""
    games = {row["group"]: row for row in _iter_rows(finding.games)}

    def build_board(row: dict[str, Any]) -> Board:
        possessive = "Your" if row["kind"] == "comeback" else "Their"
        probability_text = "under 0.1%" if row["chance"] < 0.001 else f"{row['chance']:.1%}"
        text = f"{possessive} chance of winning was {probability_text} at move {row['fen'].split()[-1]}."
        link = build_game_link(games[row["group"]], row["ply"])
        return Board(row["fen"], row["colour"] == "black", row["group"], text, link)

    yield Boards([build_board(row) for row in _iter_rows(finding.table)])
    yield Note(
        f"The chances are the live model’s, in up to {MAX_TURNAROUND_GAMES:,} of your latest games. "
        "Of so many, some are "
        f"bound to turn. A game is shown only where a search confirms a lead of "
        f"{MIN_ADVANTAGE_CP / 100:g} pawns or more."
    )


def _render_level(finding: Finding) -> Iterator[Block]:
    """Yield the chart that compares the estimated rating in `finding` with the actual rating."""
    caption = "No rating was read. Players of one rating differ in how their moves look, so the interval stays wide."
    plot = charts.build_interval_plot(finding.table, Field("what", "From"), Field("rating", "Rating", ".0f"))
    yield Chart("level", "The level of your moves", caption, plot)


def _render_game_lists(games: pl.DataFrame) -> GameLists:
    """Return links to the latest games of each group in `games`."""
    lists = {}
    for (group,), group_games in games.group_by("group", maintain_order=True):
        truncation_note = (
            f": the latest {_MAX_LINKS_PER_LIST} of {len(group_games):,}"
            if len(group_games) > _MAX_LINKS_PER_LIST
            else ""
        )
        lists[f"{group}{truncation_note}"] = [
            build_game_link(row) for row in _iter_rows(group_games.head(_MAX_LINKS_PER_LIST))
        ]
    return GameLists("The games behind this", lists)


def _iter_rows(table: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """Iterate over the rows of `table` as dictionaries."""
    return table.iter_rows(named=True)


_TOPIC_RENDERERS: dict[str, Callable[[Finding], Iterator[Block]]] = {
    "rating": _render_ratings,
    "positions": _render_positions,
    "runs": _render_runs,
    "clock": _render_clock_use,
    "time-trouble": _render_time_trouble,
    "turnarounds": _render_turnarounds,
    "level": _render_level,
}
