"""Selection of one game from typed moves, a file or a store."""

import logging
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl

from halfmove.formats.containers.archives import unpack_file
from halfmove.formats.detection import detect_reader
from halfmove.formats.movetext import iter_movetext_tasks
from halfmove.formats.pgn.reader import iter_pgn_tasks
from halfmove.games.collection import Games
from halfmove.games.duplicates import compute_duplicate_keys, find_duplicate_rows
from halfmove.games.frames import is_frame
from halfmove.games.ingest.inputs import list_inputs, list_sources
from halfmove.games.loading import open_games
from halfmove.games.predictions import find_selected_indices
from halfmove.games.scales import DEFAULT_SCALE, check_scale
from halfmove.games.selection import parse_read_options
from halfmove.games.table import Part
from halfmove.live.game.movetext import ParseDefect, parse_partial_games, parse_typed_game
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.limits import MAX_RATING
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.text import format_count

MAX_PGN_BYTES = 16 << 20  # A PGN file up to this size is parsed in memory, and its defective games are retained.
TYPED_GAME_LABEL = "the typed moves"
_FIRST_MOVE_PATTERN = re.compile(
    r"\s*(\d+\s*\.[\s.]*)?([NBRQK]?[a-h]?[1-8]?[-x]?[a-h][1-8](=?[NBRQ])?|O-O(-O)?)[+#!?]*(\s|$)"
)
_log = logging.getLogger("halfmove")


def extract_movetext(games: Source | Games | None) -> str | None:
    """Return `games` as movetext if it consists of moves and names no file, or else None."""
    tokens = [games] if isinstance(games, str) else games if isinstance(games, list | tuple) else []
    if not tokens or not all(isinstance(token, str) for token in tokens) or os.path.lexists(tokens[0]):
        return None
    text = " ".join(map(str, tokens))
    return text if _FIRST_MOVE_PATTERN.match(text) or text.startswith("[Event ") else None


def open_single_game(
    games: Source | Games | None,
    moves: str | None,
    fen: str | None,
    ratings: Sequence[int] | None,
    game: str | int | None,
    options: Options,
) -> tuple[Games, int, ParseDefect]:
    """Return a collection, the `row` of the selected game in it, and that game's parse defect.

    The source is either `games` or a typed game of `moves`, `fen` and `ratings`. `game` is an id or a number among the
    games that `options` select.
    """
    if moves is None and (moves := extract_movetext(games)) is not None:
        games = None
    defects: dict[int, ParseDefect] = {}
    if games is None:
        if moves is None and fen is None:
            raise HalfmoveError("No game was given. Name a file or a store, or pass `moves` or `fen`.")
        collection = open_typed_game(moves or "", fen, ratings, options)
    elif moves is not None or fen is not None or ratings is not None:
        raise HalfmoveError("`moves`, `fen` and `ratings` are for a typed game. Omit them, or name no file.")
    else:
        collection, defects = open_games_with_defects(games, options)
    row = select_game_row(collection, game, pl.col("plies") > 0)
    defect = defects.get(row, ParseDefect())
    if defect.error and (defect.has_illegal_move or not defect.is_partial_write):
        raise HalfmoveError(f"{defect.error}, in {collection.label}. Correct the file.")
    return collection, row, defect


def resolve_rating_scale(games: Games, row: int, scale: str | None) -> str:
    """Return `scale`, or else the scale of the site of `row` in `games`, or the default for a typed game."""
    check_scale(scale)
    if scale is not None:
        return scale
    if games.label == TYPED_GAME_LABEL and games.table.all_games.select("site").collect().item() is None:
        return DEFAULT_SCALE
    return str(games.history.filter(row=row)["scale"].item())


def open_typed_game(moves: str, fen: str | None, ratings: Sequence[int] | None, options: Options) -> Games:
    """Return a collection of the one game of `moves` from `fen`, with `ratings`, opened with `options`."""
    game = parse_typed_game(moves, fen)
    if ratings is not None:
        if len(ratings) != 2 or not all(0 < rating <= MAX_RATING for rating in ratings):
            raise HalfmoveError(f"`ratings` must be White's and Black's, from 1 to {MAX_RATING:,}, got {ratings}.")
        game = game.with_columns(white_elo=pl.lit(ratings[0], pl.Int16), black_elo=pl.lit(ratings[1], pl.Int16))
    return replace(open_games(game, **options), label=TYPED_GAME_LABEL)


def open_games_with_defects(games: Source | Games, options: Options) -> tuple[Games, dict[int, ParseDefect]]:
    """Open `games` with `options`, and return the collection and its parse defects by `row`.

    A single PGN file of at most MAX_PGN_BYTES retains its unfinished and invalid games. Other sources have no defects.
    """
    if isinstance(games, Games) or is_frame(games) or options.get("limit") or len(list_sources(games)) > 1:
        return open_games(games, **options), {}
    path = list_sources(games)[0]
    if path != "-" and not expand_path(path).is_file():
        return open_games(path, **options), {}
    with ExitStack() as cleanup:
        input_file = list_inputs(path, cleanup)[0]
        text = _read_small_pgn(input_file.path, options)
        if text is None:
            return open_games(input_file.path, **options), {}
    collection, defects = open_pgn_bytes(text, input_file.name, options)
    if duplicate_count := collection.table.duplicate_count:
        _log.warning(f"Left out {format_count(duplicate_count, 'duplicate game')}. `keep_duplicates` keeps them.")
    return collection, defects


def open_pgn_bytes(text: bytes, label: str, options: Options) -> tuple[Games, dict[int, ParseDefect]]:
    """Parse the PGN `text` with `options`, and return a collection named `label` and its defects by `row`."""
    games, defects = parse_partial_games(text, parse_read_options(options))
    collection = replace(open_games(games, **options), label=label)
    if len(games) > 1 and not options.get("keep_duplicates"):
        duplicate_rows = find_duplicate_rows(compute_duplicate_keys(games))
        unique_games = collection.table.all_games.filter(~pl.col("row").is_in(duplicate_rows.implode()))
        collection = replace(
            collection,
            table=replace(
                collection.table,
                parts=[Part(unique_games)],
                all_games=unique_games,
                duplicate_count=len(duplicate_rows),
            ),
        )
    return collection, defects


def select_game_row(games: Games, game: str | int | None, preferred: pl.Expr) -> int:
    """Return the `row` of the selected game that `game` names.

    Args:
        games: The games to choose from.
        game: An id, or a number in time order: 1 is the earliest and -1 the latest. Byes and forfeits have no number.
        preferred: If `game` is None, the first game in file order for which this holds is chosen, with a notice.
    """
    selected = games.scan().select("row", preferred=preferred.fill_null(False)).collect()
    if selected.is_empty():
        for name in games.selection.players:
            games.get_player_id(name)
        find_selected_indices(games)  # Raises an error that gives the available date range.
    ordered_rows = games.history["row"].filter(games.history["selected"]).to_frame()
    if len(ordered_rows):
        selected = ordered_rows.join(selected, on="row", maintain_order="left")
    if game is None:
        index = selected.select(pl.arg_sort_by(~pl.col("preferred"), "row").first()).item()
        if len(selected) > 1:
            white, black = (
                games.table.fetch_rows(selected["row"].slice(index, 1), ["white", "black"]).drop("row").row(0)
            )
            _log.info(
                f"Showing game {index + 1:,} of {len(selected):,}, {white or '?'} - {black or '?'}. "
                "Choose another with `game` (a number or an id) or `player`."
            )
        return int(selected["row"][index])
    if isinstance(game, str) and (row := _find_row_by_id(games, game)) is not None:
        return row
    if not re.fullmatch(r"-?[0-9]{1,18}", str(game)):
        raise HalfmoveError(f"No selected game in {games.label} has the id {game!r}. Give an id, or a number from 1.")
    number = int(game)
    if not 0 < abs(number) <= len(selected):
        raise HalfmoveError(
            f"There is no game {number} among the {format_count(len(selected), 'game')} selected. "
            f"Give a number from 1 to {len(selected)}, or -1 for the latest."
        )
    return int(selected["row"][number - (number > 0)])


def _find_row_by_id(games: Games, game_id: str) -> int | None:
    """Return the `row` of `games` with `game_id`, which may be a URL or a bare chess.com number, or None."""
    last_segment = re.sub(r"(/white|/black)?/?([?#].*)?$", "", game_id).rpartition("/")[2]
    matches = pl.col("game_id").is_in([game_id, last_segment, f"live/{last_segment}", f"daily/{last_segment}"])
    rows = games.scan().filter(matches).select("row").head(1).collect()["row"]
    return int(rows[0]) if len(rows) else None


def _read_small_pgn(path: StrPath, options: Options) -> bytes | None:
    """Return the decompressed bytes of `path` if, under `options`, it is intact PGN within MAX_PGN_BYTES."""
    if Path(path).stat().st_size > MAX_PGN_BYTES:
        return None
    with Path(path).open("rb") as file, create_thread_executor(1) as workers:
        for stream, in_archive in unpack_file(file, Path(path).name, workers):
            reader = None if in_archive else detect_reader(stream.peek_head(), parse_read_options(options))
            text = stream.read(MAX_PGN_BYTES + 1) if reader else b""
            is_pgn = reader is iter_pgn_tasks or (reader is iter_movetext_tasks and len(text.strip().splitlines()) == 1)
            return text if is_pgn and len(text) <= MAX_PGN_BYTES and not stream.damage else None
    return None
