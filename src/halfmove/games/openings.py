"""Opening names: a game is named after its last named position, by any move order.

The names in openings.tsv are those of github.com/lichess-org/chess-openings, which are in the public domain (CC0).
"""

from functools import cache
from importlib import resources

import numpy as np
import polars as pl

from halfmove.board.lines import (
    compute_move_facts,
    compute_positions_after,
    enumerate_plies,
    extract_main_lines,
    format_fens,
)
from halfmove.formats.batches import ReadOptions
from halfmove.formats.pgn.reader import read_records
from halfmove.games.collection import Games
from halfmove.runtime.arrays import IntArray, flatten_strings

OPENING_COLUMNS = ("moves", "fen", "eco", "opening")
_MAX_OPENING_PLIES = 40
_BATCH_GAME_COUNT = 5_000


def add_opening_names(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games`, which has OPENING_COLUMNS, with each `eco` and `opening` named by position.

    A game that reaches no named position keeps the `eco` and `opening` it had.

    A game of 1 ply has neither: it is a no-show, whose result says nothing about the opening.
    """
    opening_indices = [
        _find_last_named_positions(batch) for batch in games.select("moves", "fen").iter_slices(_BATCH_GAME_COUNT)
    ]
    openings = _load_named_positions().select(
        pl.col("eco", "opening").gather(pl.concat([_create_null_indices(0), *opening_indices]))
    )
    has_opening = pl.col("moves").list.len().ne_missing(1)
    return games.with_columns(pl.when(has_opening).then(column.fill_null(games[column.name])) for column in openings)


def find_position_name(fen: str) -> str | None:
    """Return the opening name of `fen`, which needs at least the pieces and the side to move, or None."""
    matches = _load_named_positions().filter(
        pl.col("fen").str.starts_with(" ".join(fen.replace("_", " ").split()[:2]) + " ")
    )
    return next(iter(matches["opening"]), None)


def get_named_position_keys() -> pl.Series:
    """Return the sorted keys of the positions that have an opening name."""
    return _load_named_positions()["key"]


def find_line_names(lines: pl.Series) -> pl.Series:
    """Return the opening name, or null, of each of `lines`, which are written as in `1.e4 e5`."""
    return _load_named_positions()["opening"].gather(
        _find_last_named_positions(_parse_lines(lines)) if len(lines) else _create_null_indices(0)
    )


def _parse_lines(lines: pl.Series) -> pl.DataFrame:
    """Parse `lines` of movetext into a frame of games."""
    return read_records(*flatten_strings(lines + " *"), ReadOptions())[0]


def fetch_opening_families(games: Games, rows: pl.Series) -> pl.Series:
    """Return the opening family of each of `rows` of `games`."""
    return add_opening_names(games.table.fetch_rows(rows, OPENING_COLUMNS)).select(extract_opening_family()).to_series()


def extract_opening_family() -> pl.Expr:
    """Return an expression for the opening name without its variation, or else the ECO code."""
    family = pl.col("opening").str.extract(r"^([^:,#]{1,60})").str.strip_chars()
    return pl.when(~family.is_in(["", "?"])).then(family).fill_null(pl.col("eco").str.extract(r"^([A-E]\d\d)"))


@cache
def _load_named_positions() -> pl.DataFrame:
    """Return `eco`, `opening`, `fen` and `key` of each named position, sorted by `key`."""
    names = pl.read_csv((resources.files(__package__) / "openings.tsv").read_bytes(), separator="\t", quote_char=None)
    lines = extract_main_lines(_parse_lines(names["pgn"]))
    last_ply_indices = lines.offsets[1:] - 1
    keys = compute_move_facts(lines).key[last_ply_indices]
    fens = format_fens(compute_positions_after(lines)[last_ply_indices])
    openings = names.select("eco", opening="name", fen=fens, key=keys)
    return openings.unique("key", keep="first", maintain_order=True).sort("key")


def _find_last_named_positions(games: pl.DataFrame) -> pl.Series:
    """Return for each of `games` the row of its last named position in `_load_named_positions`, or null."""
    lines = extract_main_lines(games.with_columns(pl.col("moves").list.head(_MAX_OPENING_PLIES)))
    game_indices, _ = enumerate_plies(np.diff(lines.offsets))
    keys = pl.Series(compute_move_facts(lines).key)
    named_keys = _load_named_positions()["key"]
    named_ply_indices: IntArray = keys.is_in(named_keys.implode()).arg_true().to_numpy()
    last_ply_indices = named_ply_indices[np.diff(game_indices[named_ply_indices], append=-1) != 0]
    return _create_null_indices(len(games)).scatter(
        game_indices[last_ply_indices], named_keys.search_sorted(keys.gather(last_ply_indices))
    )


def _create_null_indices(count: int) -> pl.Series:
    """Return a series of `count` null indices."""
    return pl.repeat(None, count, dtype=pl.UInt32, eager=True)
