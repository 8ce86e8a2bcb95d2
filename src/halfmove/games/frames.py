"""Games that are given as a frame: of Polars or pandas, an Arrow table, or a DuckDB relation."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from halfmove.formats.schema import GAME, PER_PLY, RESULTS
from halfmove.formats.sites import fill_game_id
from halfmove.runtime.cache import create_temporary_directory
from halfmove.runtime.errors import HalfmoveError


def is_frame(games: object) -> bool:
    """Return whether `games` is a Polars lazy frame or a table with the Arrow stream interface."""
    return isinstance(games, pl.LazyFrame) or (hasattr(games, "__arrow_c_stream__") and hasattr(games, "columns"))


def to_polars(games: Any) -> Any:
    """Convert `games` to a Polars frame if it is any kind of frame, and return it unchanged otherwise."""
    if isinstance(games, pl.DataFrame | pl.LazyFrame) or not is_frame(games):
        return games
    try:
        return pl.DataFrame(games)
    except (ValueError, TypeError, pl.exceptions.PolarsError) as error:
        raise HalfmoveError(
            f"The frame cannot be read ({str(error).splitlines()[0]}). Give each column one type."
        ) from error


def has_store_schema(games: pl.LazyFrame) -> bool:
    """Return whether `games` has a store's player and result columns, and no typed store column as text."""
    schema = games.collect_schema()
    if "white_skill_over_rating" in schema:
        raise HalfmoveError("This frame holds a forecast's features. Give the games first, and it as features=.")
    if not {"white", "black", "result"} <= set(schema):
        return False
    if any(schema.get(name) == pl.String != dtype for name, dtype in GAME.items()):
        return False
    return games.select(pl.col("result").cast(pl.String).is_in([*RESULTS, "*"]).all()).collect().item()


def conform_to_schema(games: pl.LazyFrame) -> pl.LazyFrame:
    """Return `games` cast to schema.GAME, with null for each missing column."""
    schema = games.collect_schema()
    if schema.get("moves", pl.Null) not in (GAME["moves"], pl.Null, pl.List(pl.Null)):
        raise HalfmoveError("The frame's moves are not move codes. Give them as text, or as halfmove.load does.")
    columns = {name: (pl.col(name) if name in schema else pl.lit(None)).cast(dtype) for name, dtype in GAME.items()}
    if "plies" not in schema:
        columns["plies"] = columns[PER_PLY[0]].list.len().cast(GAME["plies"])
    return games.select(**columns).with_columns(fill_game_id())


def read_game_numbers(games: pl.LazyFrame) -> pl.Series | None:
    """Return the `game` column that `load` gave `games`, or None if it is absent or does not identify every row."""
    dtype = games.collect_schema().get("game")
    if dtype is None or not dtype.is_integer():
        return None
    numbers = games.select(pl.col("game").cast(pl.UInt32, strict=False)).collect().to_series()
    return None if numbers.has_nulls() or numbers.n_unique() < len(numbers) else numbers


@contextmanager
def write_temporary_table(games: pl.LazyFrame) -> Iterator[Path]:
    """Yield the path of a temporary Parquet copy of `games`, so that the table reader can interpret its columns."""
    with create_temporary_directory() as directory:
        path = directory / "the frame"
        games.sink_parquet(path)
        yield path
