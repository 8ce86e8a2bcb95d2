"""Views of opening trees, repeated mistakes, repertoire departures, and preparation against an opponent."""

from collections.abc import Iterator
from typing import Any

import chess
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.live.game.movetext import format_numbered_move
from halfmove.personal.boards import build_game_link, build_move_board, build_position_boards
from halfmove.personal.contrasts import GAMES_PER_UNIT
from halfmove.personal.openings.preparation import Preparation
from halfmove.personal.openings.tree import Openings
from halfmove.render.blocks import Block, Board, Boards, Branch, GameLists, Heading, Section, Tree, View
from halfmove.render.phrases import format_number, format_range
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.text import format_count

_MERGE_FRACTION = 0.85  # a move with this fraction of a line's games is merged into that line's branch
_MAX_BOARDS = 4
_MAX_LISTED_GAMES = 200
_TREE_CAPTION = (
    f"In brackets: the points per {GAMES_PER_UNIT} games beyond what the ratings expected, as a 95% interval."
)
_DEPARTURE_LABELS = {"you": "You left it", "opponent": "Your opponent left it", "nobody": "The line ran out"}


@build_view.register
def _render_openings(openings: Openings) -> View:
    """Return the view of `openings`."""
    return View("Openings", "", sections=list(render_opening_sections(openings)))


def render_opening_sections(openings: Openings) -> Iterator[Section]:
    """Yield the sections for the tree and the repertoire departures of `openings`, where they exist."""
    if len(openings.tree):
        finding = (
            f"{_describe_main_lines(openings.tree, 'you')} {_describe_worst_mistake(openings.mistakes, 'You keep')}"
        )
        yield Section(
            "openings", "Your openings", finding.strip(), [*_render_mistakes(openings), *_render_trees(openings.tree)]
        )
    if openings.departures is not None:
        yield _render_repertoire(openings.departures)


@build_view.register
def _render_preparation(preparation: Preparation) -> View:
    """Return the view of `preparation`."""
    tree = preparation.openings.tree
    sections = []
    if len(preparation.lines):
        header: Header = [
            "Line",
            "Opening",
            ("Chance", ".0%"),
            ("Their games", "", "games"),
            ("Their score", ".0%", "score"),
        ]
        caption = "By how often each of you has chosen each move, and recent games count most."
        tables = [
            Table(side, f"They have {side.title()}", header, side_lines.drop("colour").rows(), caption)
            for side in SIDES
            if len(side_lines := preparation.lines.filter(colour=side))
        ]
        top_lines = preparation.lines.unique("colour", keep="first", maintain_order=True).select(
            "colour", "line", "chance"
        )
        sentences = [
            f"If they have {side.title()}, expect {line} ({probability:.0%})."
            for side, line, probability in top_lines.rows()
        ]
        sections.append(Section("meeting", "Where you will meet", " ".join(sentences), tables))
    weakness_blocks: list[Block] = [*_render_mistakes(preparation.openings)]
    sentences = [
        _describe_worst_mistake(preparation.openings.mistakes, "They keep")
        or "They repeat no clear mistake in the opening."
    ]
    if len(preparation.worst.table):
        verdict = "clearly poor" if preparation.worst.verdict == "stands out" else "worst, perhaps by chance,"
        sentences.append(f"Their results are {verdict} after {preparation.worst.table['group'][0]}.")
        weakness_blocks += [Heading("Where they score least"), build_position_boards(preparation.worst.table)]
    sections.append(Section("weak", "Where they go wrong", " ".join(sentences), weakness_blocks))
    fallback_text = f"No line comes up often in {format_count(preparation.games, 'game')}."
    sections.append(
        Section(
            "openings", "What they play", _describe_main_lines(tree, "they") or fallback_text, list(_render_trees(tree))
        )
    )
    subtitle = f"From their latest {format_count(preparation.games, 'game')}. {preparation.judged_by}"
    return View(f"Preparing for {preparation.opponent}", "", (), preparation.simulated, subtitle, sections)


def _describe_main_lines(tree: pl.DataFrame, pronoun: str) -> str:
    """Describe each colour's longest line in `tree` that has a fifth of its games, with `pronoun` as the subject."""
    common_lines = tree.filter(pl.col("games") >= pl.col("games").filter(plies=1).sum().over("colour") / 5)
    deepest_lines = common_lines.sort("colour", "plies", "games", descending=True).unique(
        "colour", keep="first", maintain_order=True
    )
    return " ".join(
        f"With {side.title()} {pronoun} most often reach {line}{f' ({name})' if name else ''}."
        for side, line, name in deepest_lines.select("colour", "line", "opening").rows()
    )


def _describe_worst_mistake(mistakes: pl.DataFrame, prefix: str) -> str:
    """Describe the first of `mistakes` in a sentence that starts with `prefix`, or return "" if there is none."""
    if mistakes.is_empty():
        return ""
    mistake = mistakes.row(0, named=True)
    move = format_numbered_move(mistake["played"], 1, mistake["fen"])
    line_phrase = f" after {mistake['line']}" * bool(mistake["line"])
    return (
        f"{prefix} going wrong{line_phrase}: {move}, in {format_count(mistake['times'], 'game')}, "
        f"where {mistake['best']} is better."
    )


def _render_mistakes(openings: Openings) -> Iterator[Block]:
    """Yield the boards of the repeated mistakes in `openings`, if there are any."""
    rows = list(openings.mistakes.iter_rows(named=True))
    if rows:
        yield Boards(
            [build_move_board(mistake, f"Played in {format_count(mistake['times'], 'game')}.") for mistake in rows]
        )


def _render_trees(tree: pl.DataFrame) -> Iterator[Tree]:
    """Yield a tree block for each colour in the table `tree`."""
    for side in SIDES:
        children: dict[str, list[dict[str, Any]]] = {}
        for row in tree.filter(colour=side).iter_rows(named=True):
            children.setdefault(row["line"].rpartition(" ")[0], []).append(row)
        if children:
            yield Tree(f"With {side.title()}", _build_branches(children, "", None), _TREE_CAPTION)


def _build_branches(children: dict[str, list[dict[str, Any]]], line: str, parent_opening: str | None) -> list[Branch]:
    """Return the branches below `line`, recursively. `children` maps each line to the rows that extend it.

    A branch shows its opening only if that differs from `parent_opening`.
    """
    branches = []
    for first_row in children.get(line, []):
        last_row = first_row
        while (
            (child_rows := children.get(last_row["line"]))
            and child_rows[0]["games"] >= _MERGE_FRACTION * first_row["games"]
            and not child_rows[1:]
        ):
            last_row = child_rows[0]
        label = ("" if first_row["plies"] % 2 else f"{first_row['plies'] // 2}...") + last_row["line"].removeprefix(
            line
        ).strip()
        detail = format_count(last_row["games"], "game") + (
            "" if last_row["score"] is None else f", score {last_row['score']:.0%}"
        )
        if last_row["surplus"] is not None:
            detail += (
                f" for {format_number(last_row['expected'], '.0%')} expected "
                f"({format_range(last_row['low'], last_row['high'], '+z.0f')})"
            )
        new_name = last_row["opening"] if last_row["opening"] != parent_opening else None
        branches.append(
            Branch(label, new_name or "", detail, _build_branches(children, last_row["line"], last_row["opening"]))
        )
    return branches


def _render_repertoire(departures: pl.DataFrame) -> Section:
    """Return the section that summarizes the repertoire `departures`."""
    if departures.is_empty():
        return Section(
            "repertoire", "Your repertoire", "No game reached a position of this repertoire.", available=False
        )
    median_move = (pl.col("ply") // 2 + 1).median()
    counts = departures.group_by("left_by").agg(games=pl.len(), move=median_move, score=pl.mean("score"))
    rows = [
        (title, *row[1:])
        for left_by, title in _DEPARTURE_LABELS.items()
        for row in counts.filter(left_by=left_by).rows()
    ]
    header: Header = [("", "", "left_by"), "Games", ("Usually at move", ".0f", "move"), ("Your score", ".0%", "score")]
    blocks: list[Block] = [Table("departures", "Who left it first", header, rows)]
    for left_by, title in ("you", "Moves to learn"), ("opponent", "Replies to prepare for"):
        side_departures = departures.filter(left_by=left_by).with_columns(times=pl.len().over("fen", "played"))
        unique_departures = side_departures.unique(["fen", "played"], keep="last", maintain_order=True).sort(
            "times", maintain_order=True
        )
        boards = [
            _render_departure(departure)
            for departure in unique_departures.reverse().head(_MAX_BOARDS).iter_rows(named=True)
        ]
        if boards:
            blocks += [Heading(title), Boards(boards)]
    links_by_title = {
        title: [
            (link := build_game_link(departure, departure["ply"]))._replace(
                text=f"{format_numbered_move(departure['played'], 1, departure['fen'])}: {link.text}"
            )
            for departure in departures.reverse().head(_MAX_LISTED_GAMES).filter(left_by=left_by).iter_rows(named=True)
        ]
        for left_by, title in _DEPARTURE_LABELS.items()
    }
    blocks.append(
        GameLists(
            "Where each of the latest games left it", {title: links for title, links in links_by_title.items() if links}
        )
    )
    player_count, opponent_count = ((departures["left_by"] == left_by).sum() for left_by in ("you", "opponent"))
    finding = (
        f"Of {format_count(len(departures), 'game')}, you left it first in {player_count:,}, "
        f"and your opponent in {opponent_count:,}."
    )
    return Section("repertoire", "Your repertoire", finding, blocks)


def _render_departure(departure: dict[str, Any]) -> Board:
    """Return the board of `departure`, a row of `Openings.departures` with its count in the column times."""
    board = chess.Board(departure["fen"])
    is_player_move = departure["left_by"] == "you"
    played_uci, prepared_uci = (board.parse_san(san).uci() for san in (departure["played"], departure["prepared"][0]))
    title = (
        f"{format_numbered_move(departure['played'], 1, departure['fen'])}, "
        f"in {format_count(departure['times'], 'game')}"
    )
    text = f"The repertoire has {', '.join(departure['prepared'])}."
    link = build_game_link(departure, departure["ply"])
    return Board(
        departure["fen"],
        departure["colour"] == "black",
        title,
        text,
        link,
        played=played_uci,
        better=prepared_uci if is_player_move else None,
    )
