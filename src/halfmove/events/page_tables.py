"""An event's tables: the leaders, the full standings, the crosstable and a knockout's ties."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl

from halfmove.events.pairings import BYE, FORFEIT, PLAYED
from halfmove.events.performances import MIN_PERFORMANCE_GAMES
from halfmove.events.tiebreaks import TIEBREAKS
from halfmove.events.tournament import Event
from halfmove.render.blocks import Section
from halfmove.render.phrases import format_percent
from halfmove.render.tables import Cell, FormattedNumber, Header, Table
from halfmove.runtime.text import format_count

type ColumnFormats = dict[str, tuple[str, str]]  # column name -> (title, format spec)

LEADER_COUNT = 10
_MAX_UNABRIDGED_ROWS = 16
_MAX_CROSSTABLE_COLUMNS = 30
_MAX_CROSSTABLE_CELLS = 12_000  # above this, the cards alone list the games


def get_entrant_standings(event: Event) -> pl.DataFrame:
    """Return the standings of the teams if `event` is a team event, and of the players otherwise."""
    return event.standings if event.teams is None else event.teams


def has_forecast(event: Event) -> bool:
    """Return whether the remaining games of `event` were simulated."""
    return not event.finished and event.runs > 0


def format_points(points: float) -> str:
    """Return `points` as '6½', or in decimals if it is not a multiple of a half."""
    text = f"{points:g}".replace("-", "−")
    return "½" if points == 0.5 else text.removesuffix(".5") + "½" * text.endswith(".5")


def format_ranks(standings: pl.DataFrame) -> list[str]:
    """Return the rank of each row of `standings`, as a range such as '3–5' where it is shared."""
    counts = Counter(standings["rank"])
    return [f"{rank}–{rank + counts[rank] - 1}" if counts[rank] > 1 else str(rank) for rank in standings["rank"]]


def format_result(game: dict[str, Any]) -> str:
    """Return the result of `game`, a row of `Event.crosstable`: a score, + or − for a forfeit, or a bye's points."""
    if game["kind"] == PLAYED:
        return format_points(game["score"])
    if game["kind"] == FORFEIT:
        return "+" if game["score"] else "−"
    return f"bye {format_points(game['points'])}" if game["kind"] == BYE else "–"


def get_tiebreak_formats(event: Event) -> ColumnFormats:
    """Return the tie-break columns of `event`, in the order in which they apply."""
    return {name: (TIEBREAKS[name], "g") for name in event.tiebreaks if name != "points"}


def _build_table(name: str, title: str, standings: pl.DataFrame, formats: ColumnFormats, **options: Any) -> Table:
    """Return the table `name`, with `title`, of the non-empty columns of `standings` that are in `formats`.

    Rows are numbered by position, as opponents are in the crosstable. If a rank is shared, a column gives the ranks.
    `options` are passed to the table's constructor.
    """
    formatters = {"points": format_points, "board_points": format_points, "p_first": format_percent}

    def format_cell(column: str, value: Any) -> Cell:
        """Return the cell for `value` in `column`."""
        return (
            FormattedNumber(value, formatters[column](value)) if column in formatters and value is not None else value
        )

    formats = {column: pair for column, pair in formats.items() if column in standings and standings[column].count()}
    has_shared_rank = standings["rank_range"].str.contains("–").any()
    header: Header = [("", "", "player"), *[("Rank", "", "rank")] * has_shared_rank]
    header = [*header, *((*pair, column) for column, pair in formats.items())]
    rows = [
        (
            " ".join(filter(None, (f"{number}.", row.get("title"), row["player"]))),
            *[FormattedNumber(row["rank"], row["rank_range"])] * has_shared_rank,
            *(format_cell(column, row[column]) for column in formats),
        )
        for number, row in enumerate(standings.iter_rows(named=True), 1)
    ]
    return Table(name, title, header, rows, **options)


def _add_rank_ranges(standings: pl.DataFrame) -> pl.DataFrame:
    """Return `standings` with `format_ranks` as the column `rank_range`."""
    return standings.with_columns(rank_range=pl.Series(format_ranks(standings)))


def _get_score_formats(event: Event) -> ColumnFormats:
    """Return the formats of the rating and points columns of `event`. A knockout has no points column."""
    points_title = "Points" if event.teams is None else "Match points"
    return {"rating": ("Rating", "d")} | ({} if event.format == "knockout" else {"points": (points_title, "g")})


def build_leaders_table(event: Event) -> Table:
    """Return a table of the top of the standings of `event`, or of all rows if there are at most 16."""
    standings = _add_rank_ranges(get_entrant_standings(event))
    formats = _get_score_formats(event)
    if has_forecast(event):
        formats["p_first"] = ("Chance to win", "")
    else:
        formats |= dict(list(get_tiebreak_formats(event).items())[:1])
        if event.teams is not None:
            del formats["rating"]  # the table must fit a phone
    if len(standings) <= _MAX_UNABRIDGED_ROWS:
        return _build_table("leaders", "Standings", standings, formats, first_card_index=0, is_scrollable=True)
    leaders = standings.head(LEADER_COUNT)
    return _build_table("leaders", "The leaders", leaders, formats, first_card_index=0, is_scrollable=True)


def build_standings_section(event: Event) -> Section:
    """Return the section with a row for every team and every player of `event`."""
    formats = _get_score_formats(event) | ({"p_first": ("Chance to win", "")} if has_forecast(event) else {})
    if event.teams is not None:
        formats["board_points"] = ("Board points", "g")
    formats |= get_tiebreak_formats(event)
    rating_formats = {
        "games": ("Games", "d"),
        "performance": ("Performance", "d"),
        "rating_change": ("Rating change", "+.1f"),
    }
    caption = (
        f"Performance and rating change are FIDE’s, from rated opponents. A performance takes {MIN_PERFORMANCE_GAMES} "
        "such games. K is 20, or 10 from 2400."
    )
    tables = []
    if event.teams is not None:
        teams = _add_rank_ranges(event.teams)
        tables.append(_build_table("teams", "Every team", teams, formats, is_scrollable=True, first_card_index=0))
        formats = {"team": ("Team", ""), "rating": ("Rating", "d"), "points": ("Points", "g")}
    options = {"caption": caption, "is_scrollable": True}
    options["first_card_index"] = 0 if event.teams is None else len(event.teams)
    tables.append(
        _build_table("players", "Every player", _add_rank_ranges(event.standings), formats | rating_formats, **options)
    )
    order = ", ".join(TIEBREAKS.get(name, name) for name in event.tiebreaks)
    finding = f"Ties are broken in this order: {order}." if order else "Equals share a place."
    if event.format == "knockout":
        finding = "Entrants are ranked by the round that they reached."
    return Section("standings", "Full standings", finding, tables)


def build_ties_section(event: Event) -> Iterator[Section]:
    """Yield a section with a table of ties for each round of the knockout `event`, last round first."""
    if event.ties is None or event.ties.is_empty():
        return
    is_first_side = pl.col("won") | ~pl.col("lost") & (pl.col("player") < pl.col("opponent"))
    numbers = get_entrant_standings(event).select("player").with_row_index("number")
    ties = event.ties.filter(is_first_side).join(numbers, "player")
    ties = ties.sort("round", "is_third_place", "number", descending=[True, False, False])
    header: Header = [("Player" if event.teams is None else "Team", "", "player"), "Score", "Opponent"]
    tables = []
    for (round_number,), round_ties in ties.group_by("round", maintain_order=True):
        rows = [(tie["player"], _format_tie_score(tie), tie["opponent"]) for tie in round_ties.iter_rows(named=True)]
        title = f"Round {round_number}: {format_count(len(rows), 'tie')}"
        tables.append(Table(f"round_{round_number}", title, header, rows, is_half_width=True, is_scrollable=True))
    yield Section(
        "ties", "Ties by round", "The winner of each decided tie is named first. Scores include play-offs.", tables
    )


def _format_tie_score(tie: dict[str, Any]) -> str:
    """Return the score of `tie`, a row of `Event.ties`, with a second line if that score did not decide it."""
    score = f"{format_points(tie['score'] or 0)}–{format_points(tie['opponent_score'] or 0)}"
    if tie["is_third_place"]:
        return f"{score}\nfor third place"
    if not tie["won"]:
        return f"{score}\nundecided"
    return score if (tie["score"] or 0) > (tie["opponent_score"] or 0) else f"{score}\non tie-break"


def build_crosstable_section(event: Event) -> Iterator[Section]:
    """Yield the crosstable of `event`, unless it is too large: by opponent for a round robin, or else by round."""
    numbers = {name: number for number, name in enumerate(get_entrant_standings(event)["player"], 1)}
    is_grid = event.format == "round-robin" and len(numbers) <= _MAX_CROSSTABLE_COLUMNS
    games = event.crosstable.drop_nulls("opponent") if is_grid else event.crosstable
    columns = list(numbers.values()) if is_grid else games["round"].unique().sort().to_list()
    if games.is_empty() or len(columns) > _MAX_CROSSTABLE_COLUMNS or len(games) > _MAX_CROSSTABLE_CELLS:
        return
    cells: dict[tuple[str, int], list[str]] = {(name, number): ["×"] for name, number in numbers.items() if is_grid}
    for game in games.iter_rows(named=True):
        text = format_result(game)
        if game["opponent"] is not None and not is_grid:
            text = f"{numbers[game['opponent']]}{(game['colour'] or ':')[0]}{text}"
        cells.setdefault((game["player"], numbers[game["opponent"]] if is_grid else game["round"]), []).append(text)
    rows = [
        (f"{number}. {name}", *(" ".join(cells.get((name, column), ())) for column in columns))
        for name, number in numbers.items()
    ]
    finding = "In each round: the opponent’s number, the colour and the score."
    if is_grid:
        finding = "Each row’s results against the opponents of those numbers."
    elif event.teams is not None:
        finding = "In each round: the opponent’s number and the board points."
    header: Header = [("", "", "player"), *(str(column) if is_grid else f"R{column}" for column in columns)]
    caption = "The numbers are those of the standings. A forfeit is + or −."
    table = Table("rounds", "", header, rows, caption, is_scrollable=True, first_card_index=0)
    yield Section("crosstable", "Crosstable", finding, [table])
