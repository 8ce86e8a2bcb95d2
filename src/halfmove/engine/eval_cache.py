"""The cache of evaluated positions: one SQLite file for each engine and node budget."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import polars as pl
import xxhash

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import format_fens
from halfmove.board.position import Position
from halfmove.board.position_keys import compute_position_keys
from halfmove.engine.pool import EnginePool, Score
from halfmove.engine.remote import RemoteEnginePool
from halfmove.runtime.arrays import BoolArray
from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError

SCORES_SCHEMA = pl.Schema({"key": pl.Int64(), "cp": pl.Int32(), "mate": pl.Int16()})
_COMMIT_INTERVAL_SECONDS = 1.0
_ADVICE_BY_ERROR_CODE = {
    sqlite3.SQLITE_FULL: "Free some space there, or set HALFMOVE_CACHE to a larger disk.",
    sqlite3.SQLITE_BUSY: "Wait for the other halfmove to finish.",
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), "Remove that file."),
}


class CachingEvaluator:
    """A source of engine scores that searches only the positions that are missing from the cache."""

    def __init__(self, pool: EnginePool | RemoteEnginePool, nodes: int, database: sqlite3.Connection) -> None:
        """Search with `pool` for `nodes` nodes per position, and cache the scores in `database`."""
        self.pool = pool
        self.nodes = nodes
        self._database = database
        self.searched_count = self.unsearchable_count = 0

    def evaluate_positions(self, positions: PositionArray, chess960_mask: BoolArray) -> pl.DataFrame:
        """Return key, cp and mate, from White's viewpoint, for each of `positions` in order.

        `chess960_mask` marks the positions from Chess960 games.
        """
        keys, first_indices, inverse_indices = np.unique(
            compute_position_keys(positions), return_index=True, return_inverse=True
        )
        distinct_keys = pl.Series("key", keys)
        is_missing = ~distinct_keys.is_in(self._read_cached_scores(distinct_keys)["key"].implode())
        missing_keys = distinct_keys.filter(is_missing)
        first_indices = first_indices[is_missing.to_numpy()]
        # The cache key ignores the move counters, so the engine must not see them either.
        normalised_positions = positions[first_indices]
        normalised_positions[:, [Position._fields.index("quiet_plies"), Position._fields.index("move_number")]] = 0, 1
        pending_rows: list[tuple[int, int | None, int | None]] = []
        commit_deadline = time.monotonic() + _COMMIT_INTERVAL_SECONDS

        def record_score(index: int, score: Score) -> None:
            nonlocal commit_deadline
            pending_rows.append((missing_keys[index], *score))
            if time.monotonic() > commit_deadline:
                commit_deadline = self._commit_scores(pending_rows)

        try:
            self.pool.evaluate_positions(
                list(zip(format_fens(normalised_positions), chess960_mask[first_indices].tolist(), strict=True)),
                self.nodes,
                record_score,
            )
        finally:
            self._commit_scores(pending_rows)
        scores = self._read_cached_scores(distinct_keys).sort("key")
        self.unsearchable_count += len(scores.filter(pl.col("cp").is_null(), pl.col("mate").is_null()))
        return scores[inverse_indices]

    def _read_cached_scores(self, keys: pl.Series) -> pl.DataFrame:
        """Return the cached rows for `keys`, in no particular order."""
        query = "select key, cp, mate from scores where key in (select value from json_each(?))"
        return pl.DataFrame(
            self._database.execute(query, [json.dumps(keys.to_list())]).fetchall(), SCORES_SCHEMA, orient="row"
        )

    def _commit_scores(self, pending_rows: list[tuple[int, int | None, int | None]]) -> float:
        """Write `pending_rows` to the database and clear the list. Return the monotonic time of the next commit."""
        with self._database:
            self._database.executemany("insert or replace into scores values (?, ?, ?)", pending_rows)
        self.searched_count += sum(cp is not None or mate is not None for _, cp, mate in pending_rows)
        pending_rows.clear()
        return time.monotonic() + _COMMIT_INTERVAL_SECONDS


@contextmanager
def open_caching_evaluator(pool: EnginePool | RemoteEnginePool, nodes: int) -> Iterator[CachingEvaluator]:
    """Yield an evaluator that uses `pool` and the cache file for its engine and the node limit `nodes`."""
    engine_hash = xxhash.xxh3_64_hexdigest(pool.name.encode())
    # a file without "-exact" holds bounds
    with open_eval_database(f"{engine_hash}-{nodes}-nodes-exact.sqlite") as database:
        database.execute("create table if not exists scores (key integer primary key, cp integer, mate integer)")
        yield CachingEvaluator(pool, nodes, database)


@contextmanager
def open_eval_database(file_name: str) -> Iterator[sqlite3.Connection]:
    """Yield the cache's SQLite file `file_name`, and convert a database error in the block to a HalfmoveError."""
    path = get_cache_path(CacheKind.EVALS, file_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.Error as error:
        next_step = _ADVICE_BY_ERROR_CODE.get(
            getattr(error, "sqlite_errorcode", 0), "Set HALFMOVE_CACHE to another directory."
        )
        raise HalfmoveError(f"The cache {path} cannot be used: {error}. {next_step}") from error
