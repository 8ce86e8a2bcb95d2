"""The public history table: games in time order, with player names."""

from collections.abc import Iterator
from typing import Literal, Unpack, overload

import polars as pl
from polars.io.plugins import register_io_source

from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.filters import is_provisional
from halfmove.games.loading import open_games
from halfmove.runtime.options import Options, Source

_BATCH_GAME_COUNT = 100_000


@overload
def history(games: Source, *, lazy: Literal[False] = False, **options: Unpack[Options]) -> pl.DataFrame: ...
@overload
def history(games: Source, *, lazy: Literal[True], **options: Unpack[Options]) -> pl.LazyFrame: ...
def history(games: Source, *, lazy: bool = False, **options: Unpack[Options]) -> pl.DataFrame | pl.LazyFrame:
    """Return the selected games in time order, with pre-game ratings and one name for each person.

    Games that are not selected still supply ratings. Byes and unplayed pairings are excluded.

    Args:
        games: A file, directory, store, download source or frame, or a list of paths.
        lazy: Whether to return a lazy frame, which is produced in batches.
        **options: Selection and reading options, such as `player`, `speed` and `since`.

    Returns:
        The columns `game_id`, `event`, `round`, `white`, `black`, `result`, `speed`, `date`, `time`, `white_rating`,
        `black_rating`, `estimated` (a rating could only be estimated) and `provisional` (the source marks one so).

    Raises:
        HalfmoveError: The input cannot be read, or an option is invalid.

    Example:
        >>> table = halfmove.history(games)
        >>> len(table), table["time"].is_sorted()
        (1500, True)
    """
    collection = open_games(games, **options)

    def iter_batches(
        columns: list[str] | None, predicate: pl.Expr | None, max_rows: int | None, size_hint: int | None
    ) -> Iterator[pl.DataFrame]:
        """Yield `columns` of the rows that pass `predicate` among the first `max_rows`. `size_hint` is unused."""
        remaining_count = len(collection.history) if max_rows is None else max_rows
        for history_rows in collection.history.iter_slices(_BATCH_GAME_COUNT):
            batch = _add_names(collection, history_rows.filter("selected").head(remaining_count))
            yield batch.filter(True if predicate is None else predicate).select(columns or pl.all())
            remaining_count -= len(batch)
            if not remaining_count:
                return

    schema = _add_names(collection, collection.history.clear()).schema
    table = register_io_source(iter_batches, schema=schema, is_pure=True)
    return table if lazy else table.collect()


def _add_names(games: Games, history_rows: pl.DataFrame) -> pl.DataFrame:
    """Return the public columns for `history_rows`, with names and text columns read from `games`."""
    store_columns = games.table.fetch_rows(history_rows["row"], ("game_id", "event", "round", "result", "speed"))
    names = [games.players.gather(history_rows[side]).alias(side) for side in SIDES]
    history_columns = history_rows.select(
        "date", "time", "white_rating", "black_rating", "estimated", provisional=is_provisional()
    )
    return store_columns.select("game_id", "event", "round", *names, "result", "speed", *history_columns)
