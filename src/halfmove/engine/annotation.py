"""Annotation of the games in a store with an engine's evaluations."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.board.lines import compute_positions_after, extract_main_lines
from halfmove.engine.eval_cache import CachingEvaluator, open_caching_evaluator
from halfmove.engine.pool import EnginePool, find_engine, open_engine_pool
from halfmove.engine.remote import RemoteEnginePool
from halfmove.formats.schema import GAME
from halfmove.games.collection import Games
from halfmove.games.ingest import ingest
from halfmove.games.ingest.inputs import list_sources
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.games.store import Store, is_store, open_store_for_writing, scan_parts
from halfmove.render.result import Result
from halfmove.runtime.arrays import build_arrow_lists
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import SERIAL_EXECUTOR, get_core_count, get_executor
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count

EVALUATED_BY_TAG = "EvaluatedBy"  # distinguishes evals added here from those that came with a game
_GAMES_PER_WORKER_BATCH = 10
_SAVE_INTERVAL_SECONDS = 120
_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Annotated(Result):
    """A summary of one call of `annotate`.

    Attributes:
        store: The directory of the store that holds the evals.
        engine: The name that the engine reports.
        nodes: The node limit of each search.
        games: The number of games that received evals.
        skipped: The number of selected games that already had evals, or have no moves.
        positions: The number of positions in the annotated games, one per ply.
        searched: The number of positions that the engine searched. The others were cached, repeated or unsearchable.
    """

    store: Path
    engine: str
    nodes: int
    games: int
    skipped: int
    positions: int
    searched: int


def annotate(
    games: Source,
    output: StrPath | None = None,
    *,
    engine: StrPath | None = None,
    nodes: int = 20_000,
    threads: int | None = None,
    each: int | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> Annotated:
    """Evaluate every position of the selected games with a UCI engine, and save the evals in a store.

    Finished work is saved periodically and searched positions are cached, so an interrupted call can be repeated.

    Args:
        games: One store, which is modified in place, or any source of games if `output` is given.
        output: The store into which `games` are ingested first.
        engine: The engine's executable. By default HALFMOVE_ENGINE, STOCKFISH or an installed `stockfish`.
        nodes: The node limit of each search.
        threads: The number of single-threaded engine processes. By default one per core.
        each: Annotate only this many games of each `player`: the latest, preferring those with clocks.
        overwrite: Whether to replace the evals of games that already have them.
        **options: The options that select games and control how they are read.

    Returns:
        The store's path, and the counts of annotated games and searched positions.

    Raises:
        HalfmoveError: If a count is below 1, `each` is given without `player`, `games` is not one store and there is no
            `output`, the store has no moves, or the engine is missing or fails.

    Example:
        >>> result = halfmove.annotate("games.pgn", "store", nodes=1000, limit=2)  # doctest: +SKIP
        >>> result.games + result.skipped  # doctest: +SKIP
        2
    """
    for name, value in ("nodes", nodes), ("threads", threads), ("each", each):
        if value is not None and value < 1:
            raise HalfmoveError(f"`{name}` must be at least 1, got {value}.")
    if each and not options.get("player"):
        raise HalfmoveError("`each` limits the games per player, but no player is named. Pass `player`.")
    source_paths = list_sources(games)
    executor = get_executor(options.get("scheduler"))
    pool_context: AbstractContextManager[EnginePool | RemoteEnginePool] = (
        open_engine_pool(find_engine(engine), threads or get_core_count())
        if executor is SERIAL_EXECUTOR
        else nullcontext(RemoteEnginePool.from_executor(executor, engine))
    )
    if output is not None:
        ingest(games, output, **options)
        options["limit"] = None
    elif len(source_paths) > 1 or not is_store(expand_path(source_paths[0])):
        raise HalfmoveError("Evals are kept in a store. Name one store, or pass `output` to create one from the games.")
    store_directory = expand_path(source_paths[0] if output is None else output)

    with open_store_for_writing(store_directory) as store:
        if store.manifest.headers_only:
            raise HalfmoveError(f"{store_directory} holds headers only. Ingest the games again, with their moves.")
        selected_games = _select_games(open_games(store_directory, **options), each)
        pending_games = selected_games.filter(pl.col("plies") > 0, pl.lit(overwrite) | ~pl.col("has_evals"))
        position_count = int(pending_games["plies"].cast(pl.Int64).sum())
        with (
            pool_context as pool,
            open_caching_evaluator(pool, nodes) as evaluator,
            show_progress("Evaluating", len(pending_games)) as set_progress,
        ):
            _annotate_store(
                store,
                pending_games["row"].sort(),
                evaluator,
                _GAMES_PER_WORKER_BATCH * executor.worker_count,
                set_progress,
            )
    if evaluator.unsearchable_count:
        _logger.warning(
            f"Left {format_count(evaluator.unsearchable_count, 'position')} without an eval: an engine cannot "
            "search one with "
            "impossible material, or with a king that can be taken."
        )
    return Annotated(
        store_directory,
        pool.name,
        nodes,
        len(pending_games),
        len(selected_games) - len(pending_games),
        position_count,
        evaluator.searched_count,
    )


def _select_games(games: Games, games_per_player: int | None) -> pl.DataFrame:
    """Return row, plies, has_evals and has_clocks for the selected `games`.

    With `games_per_player`, keep only that many of each selected player: the latest, preferring those with clocks.
    """
    flag_columns = {
        f"has_{name}": pl.col(column).is_not_null() for name, column in (("evals", "evals_cp"), ("clocks", "clocks"))
    }
    selected = games.scan().select("row", "plies", **flag_columns).collect()
    if games_per_player is None:
        return selected
    players = list(map(games.get_player_id, games.selection.players))
    player_rows = (
        scan_player_games(games.history, "row", "player", players=players).collect().unique(maintain_order=True)
    )
    player_rows = player_rows.join(selected, on="row", maintain_order="left").filter(pl.col("plies") > 0)
    return player_rows.sort("has_clocks", maintain_order=True).group_by("player").tail(games_per_player).unique("row")


def _annotate_store(
    store: Store, rows: pl.Series, evaluator: CachingEvaluator, batch_size: int, set_progress: Callable[[float], None]
) -> None:
    """Add the scores of `evaluator` to the sorted `rows` of `store`, `batch_size` games at a time.

    Each part is saved periodically, and also after an error. `set_progress` receives the number of games finished.
    """
    first_row = annotated_count = 0
    for part, row_count in zip(store.parts, store.manifest.parts.values(), strict=True):
        part_rows = rows.filter(rows.is_between(first_row, first_row + row_count - 1)) - first_row
        first_row = first_row + row_count
        if part_rows.is_empty():
            continue
        games = scan_parts([part]).with_row_index("index").collect()
        annotated_batches = []
        save_deadline = time.monotonic() + _SAVE_INTERVAL_SECONDS
        try:
            for batch in games[part_rows].iter_slices(batch_size):
                annotated_batches.append(_add_evals(batch, evaluator))
                annotated_count += len(batch)
                set_progress(annotated_count)
                if time.monotonic() > save_deadline:
                    _save_part(store, part, games, annotated_batches)
                    save_deadline = time.monotonic() + _SAVE_INTERVAL_SECONDS
        finally:
            _save_part(store, part, games, annotated_batches)


def _save_part(store: Store, part: Path, games: pl.DataFrame, annotated_batches: list[pl.DataFrame]) -> None:
    """Rewrite `part` of `store` as `games` with the rows of `annotated_batches` substituted, if there are any."""
    if annotated_batches:
        annotated_games = pl.concat(annotated_batches)
        merged_games = pl.concat([games.join(annotated_games, on="index", how="anti"), annotated_games]).sort("index")
        store.rewrite_part(part, merged_games.drop("index"))


def _add_evals(games: pl.DataFrame, evaluator: CachingEvaluator) -> pl.DataFrame:
    """Return `games` with the scores of `evaluator` after each ply, and a tag that names the engine."""
    lines = extract_main_lines(games)
    chess960_mask = np.repeat((games["variant"] == "chess960").fill_null(False).to_numpy(), np.diff(lines.offsets))
    scores = evaluator.evaluate_positions(compute_positions_after(lines), chess960_mask)
    scores = scores.with_columns(mate=pl.when(pl.col("mate") != 0).then("mate"))  # as on Lichess, mate itself has none
    provenance_tag = pl.struct(
        name=pl.lit(EVALUATED_BY_TAG), value=pl.lit(f"{evaluator.pool.name}, {evaluator.nodes} nodes")
    )
    other_tags = pl.col("tags").fill_null([]).list.filter(pl.element().struct["name"] != EVALUATED_BY_TAG)
    return games.with_columns(
        *(
            pl.Series(f"evals_{name}", build_arrow_lists(scores[name].rechunk().to_arrow(), lines.offsets))
            for name in ("cp", "mate")
        ),
        tags=other_tags.list.concat(pl.concat_list(provenance_tag)).cast(GAME["tags"]),
    )
