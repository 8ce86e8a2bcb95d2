"""Reading of a PGN repertoire with variations, and detection of where each game left it."""

import io
import logging
from collections import Counter
from pathlib import Path

import chess
import chess.pgn
import polars as pl

from halfmove.board.lines import compute_positions_before, extract_main_lines, format_fens, parse_fens
from halfmove.board.position_keys import compute_position_keys
from halfmove.formats.containers.encoding import decode_text
from halfmove.formats.schema import SIDES
from halfmove.personal.openings.tree import build_opening_plies, select_opening_games
from halfmove.personal.record import PlayerRecord
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_REPERTOIRE_BYTES
from halfmove.runtime.text import format_size

_MAX_REPERTOIRE_PLIES = 80


class _ChapterVisitor(chess.pgn.BaseVisitor["_ChapterVisitor"]):
    """A PGN visitor that collects every move of one game of the file, including its variations."""

    def __init__(self) -> None:
        """Start with no tags and no moves."""
        self.tags = chess.pgn.Headers({})
        self.moves: dict[tuple[str, str], str] = {}  # maps (EPD, SAN) to the EPD after the move

    def begin_headers(self) -> chess.pgn.Headers:
        """Return the headers that the parser reads the start position from."""
        return self.tags

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        """Store the tag `tagname` with `tagvalue`."""
        self.tags[tagname] = tagvalue

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        """Record `move` from the position on `board`, and leave `board` unchanged."""
        epd = board.epd()
        san = board.san_and_push(move)
        self.moves[epd, san] = board.epd()
        board.pop()

    def result(self) -> _ChapterVisitor:
        """Return this visitor, as the parsed game."""
        return self

    def infer_side(self) -> str:
        """Return the colour that this chapter is prepared for.

        It is the Orientation tag of a Lichess study, or else the side with fewer alternatives, or else the side that
        moves last in more lines.
        """
        orientation = self.tags.get("Orientation", "").lower()
        if orientation in SIDES:
            return orientation
        move_counts = Counter(epd for epd, _ in self.moves)
        alternative_counts = [
            sum(count - 1 for epd, count in move_counts.items() if f" {turn} " in epd) for turn in "wb"
        ]
        leaf_counts = [
            sum(f" {turn} " in epd and epd not in move_counts for epd in self.moves.values()) for turn in "wb"
        ]
        return SIDES[(alternative_counts[0], leaf_counts[0]) > (alternative_counts[1], leaf_counts[1])]


def read_repertoire(path: Path) -> pl.DataFrame:
    """Read the PGN file `path` as the columns colour, key (of a position) and prepared (its moves in SAN).

    The list of prepared moves is empty at the end of a line.
    """
    if not path.is_file():
        raise HalfmoveError(f"There is no file {str(path)!r}. Give your repertoire as PGN, such as a Lichess study's.")
    if path.stat().st_size > MAX_REPERTOIRE_BYTES:
        raise HalfmoveError(f"A repertoire may take {format_size(MAX_REPERTOIRE_BYTES)}. Split {path.name} by opening.")
    logging.getLogger("chess.pgn").setLevel(logging.CRITICAL)
    text = io.StringIO(decode_text(path.read_bytes()), None)
    rows = list[tuple[str, str, str | None]]()
    chapter_number = 1
    try:
        while chapter := chess.pgn.read_game(text, Visitor=_ChapterVisitor):
            side = chapter.infer_side()
            chapter_number = chapter_number + 1
            rows += [
                row
                for (epd, san), next_epd in chapter.moves.items()
                for row in ((side, epd, san), (side, next_epd, None))
            ]
    except ValueError as error:
        raise HalfmoveError(
            f"Chapter {chapter_number} of {path.name} cannot be read: {error}. Correct the file."
        ) from None
    if not rows:
        raise HalfmoveError(f"{path.name} has no moves. Give your repertoire as plain PGN, in English notation.")
    moves = pl.DataFrame(rows, {"colour": pl.String, "epd": pl.String, "san": pl.String}, orient="row")
    moves = moves.with_columns(key=compute_position_keys(parse_fens(moves["epd"] + " 0 1")))
    return moves.group_by("colour", "key").agg(prepared=pl.col("san").drop_nulls().unique(maintain_order=True))


def find_departures(record: PlayerRecord, repertoire: pl.DataFrame) -> pl.DataFrame:
    """Return where each game of `record` left `repertoire`, as in `Openings.departures`.

    The game's last position in the repertoire is used, so a transposition is not a departure.
    """
    games = select_opening_games(record, _MAX_REPERTOIRE_PLIES)
    plies = build_opening_plies(games).join(repertoire, on=["colour", "key"], maintain_order="left")
    last_known_plies = plies.unique("row", keep="last", maintain_order=True)
    is_player_move = (pl.col("ply") % 2 == 0) == (pl.col("colour") == "white")
    follows_repertoire = (pl.col("prepared").list.len() == 0) | pl.col("prepared").list.contains(pl.col("san"))
    departing_side = (
        pl.when(follows_repertoire)
        .then(pl.lit("nobody"))
        .when(is_player_move)
        .then(pl.lit("you"))
        .otherwise(pl.lit("opponent"))
    )
    fens = format_fens(compute_positions_before(extract_main_lines(games))[last_known_plies["at"].to_numpy()])
    departure_rows = last_known_plies.select(
        "row", "colour", left_by=departing_side, ply="ply", fen=fens, played="san", prepared="prepared", score="score"
    )
    return record.add_game_details(departure_rows).drop("row", "index")
