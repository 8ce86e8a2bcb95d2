"""Lazy scans of all input games, numbered by `row` and without duplicates. A table applies no selection."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import GAME
from halfmove.formats.sites import fill_game_id
from halfmove.games.duplicates import DUPLICATE_KEY, find_duplicate_rows, read_duplicate_keys
from halfmove.games.forfeits import find_forfeit_rows
from halfmove.games.store import Store, scan_parts
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError

_MAX_GAMES = 2**32 - 1  # Polars numbers rows in 32 bits


class Part(NamedTuple):
    """A lazy scan of one Parquet part, and the `row` at which it starts."""

    games: pl.LazyFrame  # with `row`, and without duplicates
    first_row: int = 0


@dataclass(frozen=True)
class GameTable:
    """All input games, both as one scan and as a scan of each part."""

    parts: list[Part]
    all_games: pl.LazyFrame  # the same games in one scan
    duplicate_count: int = 0
    # For a frame whose stores were found: each of its games' row there. The frame is the first part, the rest history.
    source_rows: pl.Series | None = None
    game_numbers: pl.Series | None = None  # for a frame from `load`: its `game` column, indexed by `row`

    @property
    def selectable_parts(self) -> list[Part]:
        """The parts that a selection applies to, which excludes those that serve only as a frame's history."""
        return self.parts if self.source_rows is None else self.parts[:1]

    @property
    def selectable_games(self) -> pl.LazyFrame:
        """The games of `selectable_parts` in one scan."""
        return self.all_games if self.source_rows is None else self.parts[0].games

    @cached_property
    def is_forfeit(self) -> pl.Expr:
        """Whether a game is a forfeit that is recorded as a win in 0 or 1 ply."""
        rows = find_forfeit_rows(self.all_games)
        return pl.col("row").is_in(rows.implode()) if len(rows) else pl.lit(False)

    def iter_row_batches(self, rows: pl.Series, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield `row` and `columns` (default: all) of the games at `rows`, part by part."""
        return collect_batches(self._iter_parts_with_rows(rows), columns)

    def fetch_rows(self, rows: pl.Series, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Return `row` and `columns` (default: all) of the games at `rows`, in that order."""
        empty = self.all_games.select("row", *(columns or GAME.names())).clear().collect()
        games = pl.concat([empty, *self.iter_row_batches(rows, columns)])
        return rows.to_frame("row").join(games, on="row", how="left", maintain_order="left")

    def get_game_number(self, row: pl.Expr | pl.Series) -> pl.Expr:
        """Return the public `game` column for values of `row`: the store's row, also in a frame from `load`."""
        rows = pl.lit(row) if isinstance(row, pl.Series) else row
        if self.game_numbers is None:
            return rows.alias("game")
        return pl.lit(self.game_numbers).gather(rows, null_on_oob=True).alias("game")

    def _iter_parts_with_rows(self, rows: pl.Series) -> Iterator[pl.LazyFrame]:
        """Yield the games at `rows` from each part that holds any of them."""
        sorted_rows = np.sort(rows.drop_nulls().to_numpy())
        split_indices = np.searchsorted(
            sorted_rows, np.array([part.first_row for part in self.parts[1:]], sorted_rows.dtype)
        )
        for part, part_rows in zip(self.parts, np.split(sorted_rows, split_indices), strict=False):
            if len(part_rows):
                yield part.games.filter(pl.col("row").is_in(pl.Series(part_rows, dtype=pl.UInt32).implode()))


def collect_batches(parts: Iterable[pl.LazyFrame], columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    """Yield `row` and `columns` (None for all) of each of `parts` that is not empty."""
    for part_games in parts:
        games = part_games.select("row", *(columns or GAME.names())).collect()
        if len(games):
            yield games


def compute_store_order(all_games: pl.LazyFrame, source_rows: pl.Series) -> IntArray:
    """Return the indices that sort `all_games`, a frame followed by its stores' other games, into store order.

    `source_rows` is the store row of each game of the frame. A game that is in no store sorts last.
    """
    frame_row_count = len(source_rows)
    context_rows = all_games.select("row").collect().to_series()[frame_row_count:] - frame_row_count
    return np.argsort(pl.concat([source_rows, context_rows]).fill_null(_MAX_GAMES).to_numpy(), kind="stable")


def scan_stores(stores: list[Store], keep_duplicates: bool, frame_rows: pl.Series | None = None) -> GameTable:
    """Return `stores` as a table, whose `duplicate_count` is the number of excluded games.

    Duplicates are excluded unless `keep_duplicates` is true. So are `frame_rows`, the store rows that a frame already
    holds; the remaining games are then numbered after that frame's.
    """
    paths = [part.absolute() for store in stores for part in store.parts]
    first_row = 0 if frame_rows is None else len(frame_rows)
    part_boundaries = np.cumsum([first_row, *(count for store in stores for count in store.manifest.parts.values())])
    if part_boundaries[-1] > _MAX_GAMES:
        raise HalfmoveError(f"One command takes up to {_MAX_GAMES:,} games. Keep each year in a store, and name fewer.")
    keys = read_duplicate_keys(scan_parts([] if keep_duplicates else paths))
    excluded_rows = find_duplicate_rows(keys)
    if frame_rows is not None:
        frame_rows = frame_rows.drop_nulls().alias("row")
        if len(excluded_rows):  # the frame may have a later copy
            excluded_rows = pl.concat(
                [excluded_rows, keys.is_in(keys.gather(frame_rows).implode()).arg_true().alias("row")]
            )
        excluded_rows = pl.concat([excluded_rows, frame_rows]).sort().unique(maintain_order=True) + first_row

    def scan_files(files: list[Path], first_row: int, excluded_rows: pl.Series) -> pl.LazyFrame:
        games = scan_parts(files).with_row_index("row", first_row).drop(DUPLICATE_KEY).with_columns(fill_game_id())
        return games.filter(~pl.col("row").is_in(excluded_rows.implode())) if len(excluded_rows) else games

    excluded_ranges = pairwise(np.searchsorted(excluded_rows.to_numpy(), part_boundaries).tolist())
    parts = [
        Part(scan_files([path], part_first_row, excluded_rows[start:end]), part_first_row)
        for path, (part_first_row, part_end_row), (start, end) in zip(
            paths, pairwise(part_boundaries.tolist()), excluded_ranges, strict=True
        )
        if frame_rows is None or end - start < part_end_row - part_first_row
    ]
    return GameTable(parts, scan_files(paths, first_row, excluded_rows), len(excluded_rows))
