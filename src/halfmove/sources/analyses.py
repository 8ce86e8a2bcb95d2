"""Games that Lichess analysed after they were downloaded, stored in one file in the account's directory.

The API cannot filter by time of analysis. It lists analysed games only by start time, at 20 per second, so each run
checks the latest games, and once a month all of them.
"""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from time import time

import polars as pl

from halfmove.sources.accounts import Game, read_json_lines, read_json_object, write_json_lines
from halfmove.sources.names import LATE_ANALYSES_FILE_NAME
from halfmove.sources.web import Client

MAX_CONSECUTIVE_KNOWN = 40
FULL_SCAN_INTERVAL_SECONDS = 30 * 24 * 3600
MAX_REPLY_GAMES = 10_000  # where Lichess truncates a reply to a request with `analysed`
_UNTIL_MARGIN_MS = 60_000
_CACHED_GAME_SCHEMA = pl.Schema(
    {
        "id": pl.String(),
        "createdAt": pl.Int64(),
        "lastMoveAt": pl.Int64(),
        "analysis": pl.List(pl.Struct({"eval": pl.Int64()})),
    }
)
_log = logging.getLogger("halfmove")


def update_analyses(
    client: Client, export_games: Callable[..., Generator[Game]], directory: Path, files: list[Path], label: str
) -> None:
    """Fetch with `client` and `export_games` the new analyses of the games in `files`, into `directory`.

    `label` identifies that set of files across runs.
    """
    analyses_path = directory / LATE_ANALYSES_FILE_NAME
    state_path = directory / f"_swept-{label}.json"
    if not files:  # games downloaded from now on include their analysis
        write_json_lines(state_path, [{"at": time()}])
        return
    cached_analyses = read_json_lines(analyses_path)
    cached_games = pl.concat(
        pl.read_ndjson(file.read_bytes(), schema=_CACHED_GAME_SCHEMA, ignore_errors=True) for file in files
    )
    unanalysed = dict(cached_games.filter(pl.col("analysis").is_null()).select("id", "createdAt").iter_rows())
    last_move_times = dict(cached_games.select("id", pl.max_horizontal("createdAt", "lastMoveAt")).iter_rows())
    for game in cached_analyses:
        unanalysed.pop(game["id"], None)
    is_full_scan = time() - read_json_object(state_path).get("at", 0) > FULL_SCAN_INTERVAL_SECONDS
    new_analyses = list[Game]()
    if is_full_scan and unanalysed:
        _log.info("Looking for older games that Lichess has analysed since. This happens once a month.")

    def scan_analysed_games() -> None:
        consecutive_known = 0
        while unanalysed:
            # With `analysed`, Lichess applies `since` to a game's start, but `until` to its last move.
            since = min(unanalysed.values()) - 1
            until = max(last_move_times[game_id] for game_id in unanalysed) + _UNTIL_MARGIN_MS
            unanalysed_count = len(unanalysed)
            start_times = []
            with closing(export_games(analysed="true", sort="dateDesc", since=since, until=until)) as games:
                for game in games:
                    start_times.append(game["createdAt"])
                    consecutive_known += 1
                    if game["id"] in unanalysed and game.get("analysis"):
                        new_analyses.append(game)
                        del unanalysed[game["id"]]
                        consecutive_known = 0
                    elif consecutive_known >= MAX_CONSECUTIVE_KNOWN and not is_full_scan:
                        return
            if len(start_times) < MAX_REPLY_GAMES:
                return
            for game_id in [game_id for game_id, start in unanalysed.items() if start > start_times[-1]]:
                del unanalysed[game_id]  # the reply was truncated, so the next request is for the older games
            if len(unanalysed) == unanalysed_count:
                return

    try:
        client.call_with_retries(scan_analysed_games, new_analyses.__len__)
    finally:
        if new_analyses:
            write_json_lines(analyses_path, cached_analyses + new_analyses)
    if is_full_scan:
        write_json_lines(state_path, [{"at": time()}])
