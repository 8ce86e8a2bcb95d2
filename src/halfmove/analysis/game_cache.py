"""The cache of searched games: one SQLite file for each searcher, with a row for each game."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import xxhash

from halfmove.analysis.game_search import ALGORITHM_VERSION, GameRecord, MistakeLines
from halfmove.analysis.searchers import Searcher
from halfmove.engine.eval_cache import open_eval_database


class GameCache:
    """The records of one searcher, by a key that identifies a game's start position and moves."""

    def __init__(self, database: sqlite3.Connection) -> None:
        """Keep the records in `database`."""
        self._database = database
        database.execute("pragma synchronous = off")  # a commit for each game survives a kill without an fsync
        database.execute("create table if not exists games (key text primary key, record text)")

    def read_records(self, keys: Sequence[str]) -> dict[str, GameRecord]:
        """Return the records of those `keys` that are cached."""
        query = "select key, record from games where key in (select value from json_each(?))"
        return {key: _parse_record(text) for key, text in self._database.execute(query, [json.dumps(list(keys))])}

    def write_record(self, key: str, record: GameRecord) -> None:
        """Commit `record` under `key`."""
        with self._database:
            self._database.execute("insert or replace into games values (?, ?)", [key, json.dumps(record)])


def _parse_record(text: str) -> GameRecord:
    """Return the record that the JSON `text` holds."""
    scores, mistakes = json.loads(text)
    return GameRecord(scores, [MistakeLines(*mistake) for mistake in mistakes])


@contextmanager
def open_game_cache(searcher: Searcher) -> Iterator[GameCache]:
    """Yield the cache of `searcher`."""
    digest = xxhash.xxh3_64_hexdigest(repr((searcher.fingerprint, searcher.node_limits, ALGORITHM_VERSION)).encode())
    with open_eval_database(f"{digest}-{searcher.node_limits[0]}-nodes-games.sqlite") as database:
        yield GameCache(database)
