"""New ratings, a rating over time, rating deviations, and ratings from the moves or the results."""

import polars as pl

from halfmove.rating.calculator import RatingChange
from halfmove.rating.history_by_speed import RatingHistory, format_pool
from halfmove.rating.lists import RatingList
from halfmove.rating.recovery import DeviationRange, LatestDeviations
from halfmove.rating.strength.estimation import MAX_GAMES_PER_PLAYER, Estimates
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Note, View
from halfmove.render.charts import Field, Plot, downsample_series
from halfmove.render.phrases import format_estimate, format_number, format_range
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.text import SCALE_NAMES, format_count
from halfmove.stats.intervals import Estimate

_MAX_PLOTTED_PLAYERS = 20
_MAX_PROVISIONAL_ROWS = 10
_LIST_HEADERS: dict[str, str | tuple[str, str]] = {
    "player": "Player",
    "rating": ("Rating", ".0f"),
    "games": "Games",
    "score": ("Score", ".0%"),
    "p_above_next": ("Above the next", ".0%"),
    "last_date": "Last game",
    "group": "Group",
}


@build_view.register
def _build_change_view(change: RatingChange) -> View:
    """Return the view of the rating updates in `change`."""
    player_update = change.player
    header: Header = ["", ("Before", "g"), ("Score", "g"), ("Expected", ".3f"), ("Change", "+.2f"), ("After", ".2f")]
    header = header if player_update.deviation is None else [*header, ("RD", ".2f"), ("Volatility", ".6f")]
    rows = [
        (
            name,
            update.before,
            update.score,
            update.expected_score,
            update.change,
            update.after,
            update.deviation,
            update.volatility,
        )
        for name, update in (("Player", player_update), *(("Opponent", update) for update in change.opponents))
    ]
    table = Table("ratings", f"By the {change.system} system", header, [row[: len(header)] for row in rows])
    finding = f"The rating goes from {player_update.before:g} to {player_update.after:.2f}."
    if change.unrated_games:
        finding += (
            f" FIDE leaves {format_count(change.unrated_games, 'game')} unrated: rapid or blitz at a gap of "
            "600 or more, "
            "with a player above 2600."
        )
    return View("New ratings", finding, [table])


@build_view.register
def _build_deviation_range_view(result: DeviationRange) -> View:
    """Return the view of one game's deviation range in `result`."""
    finding = "A draw between equals changes no rating, so it says nothing about the deviation."
    if result.deviation is not None:
        finding = (
            f"RD about {result.deviation:.1f} before the game: likely {format_range(*result.likely, '.1f')}, "
            "and possibly "
            f"{format_range(*result.possible, '.1f')}. That takes the opponent's RD as "
            f"{result.opponent_deviation:.0f}. "
            "Lichess keeps every RD from 45 to 500."
        )
    return View("A rating deviation", finding)


@build_view.register
def _build_latest_deviations_view(result: LatestDeviations) -> View:
    """Return the view of the players' latest deviations in `result`."""
    players = result.players.filter(pl.col("player").is_in(result.chosen)) if result.chosen else result.players
    header: Header = ["Player", "Speed", "Games", "Last game", ("Rating", "d"), ("RD", ".1f"), "Provisional"]
    rows = [
        (account or name, speed, games, time and time.date(), rating, Estimate(*deviation), provisional)
        for name, speed, games, time, rating, *deviation, provisional, account in players.head(result.top).rows()
    ]
    truncation_note = f" --top shows more of the {len(players):,} rows." * (len(players) > result.top)
    table = Table("players", "After each player's last game", header, rows, f"Intervals are 95%.{truncation_note}")
    finding = (
        f"Rating deviations from {format_count(result.games, 'game')}; {result.left_out:,} more have no "
        "rating change that "
        "can be used."
    )
    return View("Rating deviations", finding, [table])


@build_view.register
def _build_estimates_view(result: Estimates) -> View:
    """Return the view of the ratings estimated from moves in `result`."""
    rows = [(name, games, Estimate(**rating)) for name, games, rating in result.players.head(result.top).rows()]
    (name, games, rating) = rows[0]
    player_count = len(result.players)
    finding = (
        f"By the moves of {format_count(games, 'game')}, {name} plays like a {SCALE_NAMES[result.scale]} rating of "
        f"{format_estimate(rating, '.0f')}."
    )
    caption = (
        f"Intervals are 95%. They come from each player’s latest {MAX_GAMES_PER_PLAYER} games at most; no rating "
        "was read."
    )
    caption += f" Left out {format_count(result.left_out, 'game')}: too short, or from another start." * bool(
        result.left_out
    )
    caption += f" --top shows more of the {player_count:,} players." * (player_count > result.top)
    table = Table("players", "Ratings from the moves", ["Player", "Games", ("Rating", ".0f")], rows, caption)
    return View("Ratings from the moves", finding, [table])


@build_view.register
def _build_list_view(result: RatingList) -> View:
    """Return the ranked players of `result`, then the provisional ones in a table without ranks."""
    ranked = result.players.filter(provisional=False)
    provisional = result.players.filter(provisional=True)
    has_groups = result.groups > 1
    first = ranked.row(0, named=True)
    scope = (
        f"with {result.min_games:,} games or more" if len(provisional) else f"in {format_count(result.games, 'game')}"
    )
    finding = f"Of {format_count(len(ranked), 'player')} {scope}, {first['player']} is rated highest"
    if ranked["group"].n_unique() > 1:
        finding += " in the largest group" if first["group"] == 1 else f" in group {first['group']}"
    finding += f", at {format_estimate(Estimate(**first['rating']), '.0f')}."
    caption = (
        f"Intervals are 95%, against the anchor: {result.anchor or 'the mean'} is {result.anchor_rating:g}. "
        f"White’s edge is {format_number(result.white_edge, '.0f')} points."
    )
    caption += f" Left out {format_count(result.left_out, 'game')} with no result or no name." * bool(result.left_out)
    caption += " --top shows more players." * (len(ranked) > result.top)
    numbered = ranked.head(result.top).with_columns(
        player=pl.format("{}. {}", pl.int_range(1, pl.len() + 1).over("group"), "player")
    )
    blocks: list[Block] = [_build_list_table("players", "Ratings from the results", numbered, has_groups, caption)]
    if len(provisional):
        displayed = provisional.head(min(result.top, _MAX_PROVISIONAL_ROWS)).drop("p_above_next")
        caption = (
            f"{format_count(len(provisional), 'player')} with fewer than {result.min_games:,} games (--min-games)."
        )
        caption += " These are the highest rated, and --json has them all." * (len(provisional) > len(displayed))
        blocks.append(_build_list_table("provisional", "Too few games to rank", displayed, has_groups, caption))
    if has_groups:
        outside = len(result.players.filter(pl.col("group") > 1))
        text = f"The players fall into {result.groups:,} groups that never met, with {outside:,} outside the largest."
        blocks.append(Note(f"{text} Ratings compare only within a group, and one without an anchor has that mean."))
    plotted = ranked.filter(group=first["group"]).head(min(result.top, _MAX_PLOTTED_PLAYERS))
    plotted = plotted.select("player", pl.col("rating").struct.unnest())
    plot = charts.build_interval_plot(plotted, Field("player", "Player"), Field("value", "Rating", ".0f"))
    blocks.append(Chart("ratings", "The highest rated", "With 95% intervals.", plot))
    return View("A rating list", finding, blocks, result.simulated)


def _build_list_table(name: str, title: str, players: pl.DataFrame, has_groups: bool, caption: str) -> Table:
    """Return the table `name` of `players`, with `title` and `caption`, and a group column if `has_groups`."""
    columns = [column for column in _LIST_HEADERS if column in players and (has_groups or column != "group")]
    rows = [(player, Estimate(**rating), *cells) for player, rating, *cells in players.select(columns).rows()]
    return Table(name, title, [_LIST_HEADERS[column] for column in columns], rows, caption)


@build_view.register
def _build_history_view(history: RatingHistory) -> View:
    """Return the view of `history`, with a chart for each speed."""
    rating_header: Header = [(title, "d") for title in ("First", "Lowest", "Highest", "Latest")]
    rows = [(format_pool(speed) or speed, *cells) for speed, *cells in history.speeds.rows()]
    table = Table("speeds", "By speed", ["Speed", "Games", "From", "To", *rating_header, ("RD", ".1f")], rows)
    plots = build_rating_plots(history.ratings).items()
    rating_charts = [
        Chart(title.rpartition(":")[0].lower(), title, format_rating_caption(plot.data), plot) for title, plot in plots
    ]
    speed, latest = history.speeds.select("speed", "latest").row(0)
    pool = format_pool(speed)
    finding = f"{history.player} has {format_count(len(history.ratings), 'rated game')}, and ends on {latest}"
    finding += f" ({pool})." if pool else "."
    return View(f"Ratings of {history.player}", finding, [table, *rating_charts], history.simulated)


def build_rating_plots(ratings: pl.DataFrame, max_points: int = charts.MAX_ROWS) -> dict[str, Plot]:
    """Plot each speed in a RatingHistory's `ratings` with at most `max_points`, by title, most played first."""
    plots = {}
    for games in sorted(ratings.partition_by("speed"), key=len, reverse=True):
        series = downsample_series(games, "rating", max_points)
        if series["deviation"].is_null().all():
            series = series.drop("low", "high")
        has_dates = not series["time"].has_nulls() and series["time"].n_unique() > 1
        x = Field("time", "") if has_dates else Field("game", "Game")
        build_plot = charts.build_line_plot if len(games) > 1 else charts.build_scatter_plot
        speed = format_pool(games["speed"][0]) or "rating"  # it may hold an account's name, whose case stays
        title = f"{speed[0].upper()}{speed[1:]}: {games['rating'][-1]} after {format_count(len(games), 'game')}"
        plots[title] = build_plot(series, x, Field("rating", "Rating", "d"))
    return plots


def format_rating_caption(ratings: pl.DataFrame) -> str:
    """Return the caption for a plot of `ratings`, which explains the band if they have deviations."""
    band = " The band is 1.96 rating deviations either side, recovered from the rating changes."
    return "The rating after each game." + (band if ratings["deviation"].count() else "")
