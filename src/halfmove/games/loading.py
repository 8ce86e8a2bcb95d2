"""Opening of stores, files, downloads and frames as `Games`, ingesting into the cache where necessary."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from halfmove.formats.schema import GAME
from halfmove.games.collection import Games
from halfmove.games.frames import (
    conform_to_schema,
    has_store_schema,
    read_game_numbers,
    to_polars,
    write_temporary_table,
)
from halfmove.games.ingest.cache import ingest_cached
from halfmove.games.ingest.inputs import list_sources, sanitize_name
from halfmove.games.ingest.plan import IngestPlan
from halfmove.games.ingest.update import log_ingest_warnings
from halfmove.games.input_files import InputFiles
from halfmove.games.provenance import ORIGIN, Origin, has_origin, register_origin, trace_origin
from halfmove.games.selected_players import check_selected_players
from halfmove.games.selection import (
    parse_read_options,
    parse_selection,
    parse_where,
)
from halfmove.games.store import Store, is_store
from halfmove.games.table import GameTable, Part, scan_stores
from halfmove.games.unfinished import check_finished
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Source
from halfmove.runtime.text import format_count

_log = logging.getLogger("halfmove")


def load(games: Source, **options: Unpack[Options]) -> pl.LazyFrame:
    """Return the selected games as a lazy frame, one row each, with the store's columns.

    Any input but a store or a frame is first ingested into the cache.

    Args:
        games: A file, directory, store, download source or frame, or a list of paths.
        **options: Selection and reading options, such as `player`, `speed` and `since`.

    Returns:
        The store's columns, then `game` and `origin`. `game` is the row in the store, whatever the selection, and joins
        to `positions`, `sides`, `plies` and every CSV. `origin` lets a study of this frame, or of any of its rows, find
        the other games as history.

    Raises:
        HalfmoveError: The input cannot be read, or an option is invalid.

    Example:
        >>> halfmove.load("games.pgn").select(pl.len()).collect().item()
        1500
    """
    games = to_polars(games)
    collection = open_games(games, **options)
    if collection.inputs.stores or not isinstance(games, pl.DataFrame | pl.LazyFrame):
        stores = [replace(store, directory=store.directory.absolute()) for store in collection.inputs.stores]
        keep_duplicates = bool(options.get("keep_duplicates"))
        same_person = collection.selection.same_person
        origin = register_origin(Origin(stores, keep_duplicates, collection.ratings_are, same_person))
    elif has_origin(games.lazy()):
        origin = pl.lit(games.lazy().select(ORIGIN).collect().to_series()).gather(pl.col("row"))
    else:
        origin = pl.lit(None, pl.UInt64)
    return collection.scan().select(
        *GAME.names(), collection.table.get_game_number(pl.col("row")), origin.alias(ORIGIN)
    )


def open_games(games: Source | Games, **options: Unpack[Options]) -> Games:
    """Open `games` with the selection and reading `options`, reporting any unfinished store.

    A `Games` instance is returned unchanged.
    """
    if isinstance(games, Games):
        return games
    collection = open_games_unchecked(games, **options)
    for store in collection.inputs.stores:
        check_finished(store)
    return collection


def open_games_unchecked(games: Source, **options: Unpack[Options]) -> Games:
    """Open `games` with `options` as `open_games` does, but leave unfinished stores to the caller."""
    selection = parse_selection(options)
    ratings_are = options.get("ratings_are")
    scheduler = options.get("scheduler")
    where = parse_where(options.get("where"))
    games = to_polars(games)
    if isinstance(games, pl.DataFrame | pl.LazyFrame):
        if options.get("columns") or not has_store_schema(games.lazy()):
            with write_temporary_table(games.lazy()) as table_path:
                return replace(open_games_unchecked(table_path, **options), label="the games")
        all_games = conform_to_schema(games.lazy()).with_row_index("row")
        table = GameTable([Part(all_games)], all_games, game_numbers=read_game_numbers(games.lazy()))
        collection = Games(table, "the games", InputFiles(), selection, where, ratings_are, scheduler)
        origin = trace_origin(games.lazy())
        return check_selected_players(_append_store_history(collection, *origin) if origin else collection)

    sources = list_sources(games)
    plan = IngestPlan(parse_read_options(options), limit=options.get("limit"))
    ingests = {
        index: ingest_cached(source, plan, scheduler)
        for index, source in enumerate(sources)
        if not is_store(expand_path(source))
    }
    log_ingest_warnings(list(ingests.values()))
    stores = [
        Store.open(ingests[index].store if index in ingests else expand_path(source))
        for index, source in enumerate(sources)
    ]
    if plan.limit and len(ingests) < len(sources):
        raise HalfmoveError("`limit` applies to reading a file, not to a store. Choose by `until` or `sample_players`.")
    table = scan_stores(stores, bool(options.get("keep_duplicates")))
    if table.duplicate_count:
        _log.warning(f"Left out {format_count(table.duplicate_count, 'duplicate game')}. `keep_duplicates` keeps them.")
    paths = [expand_path(source) for source in sources]
    collection = Games(table, _format_label(paths), InputFiles(paths, stores), selection, where, ratings_are, scheduler)
    return check_selected_players(collection)


def _append_store_history(frame: Games, source: Origin, rows: pl.Series) -> Games:
    """Return `frame` followed by the games in the stores of `source` that are not among its store `rows`."""
    context_parts = scan_stores(source.stores, source.keep_duplicates, rows).parts
    all_games = pl.concat([frame.table.all_games, *(part.games for part in context_parts)])
    return replace(
        frame,
        table=replace(frame.table, parts=[*frame.table.parts, *context_parts], all_games=all_games, source_rows=rows),
        selection=replace(frame.selection, same_person=source.same_person + frame.selection.same_person),
        ratings_are=frame.ratings_are or source.ratings_are,
    )


def _format_label(paths: list[Path]) -> str:
    """Return a short name for the inputs at `paths`, for use in messages."""
    names = ["standard input" if str(path) == "-" else path.resolve().name or str(path) for path in paths]
    return sanitize_name(", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more")
