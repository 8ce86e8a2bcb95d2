"""Downloading a Lichess player's games into numbered, immutable files.

Games are requested oldest first, so the cached games have no gap and the next request starts where they end.
"""

import json
import logging
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.sources.accounts import Game, fall_back_to_cache, read_json_lines, read_json_object, write_json_lines
from halfmove.sources.analyses import update_analyses
from halfmove.sources.web import (
    LICHESS,
    Client,
    NotFoundError,
    RetryError,
    UnavailableError,
    open_client,
    parse_json_object,
)

_ONGOING_STATUSES = ("created", "started")
_UNPLAYED_STATUSES = ("aborted", "noStart")
_READABLE_VARIANTS = ("standard", "chess960", "fromPosition")
_EXPORT_PARAMETERS = {"clocks": "true", "evals": "true", "opening": "true", "ongoing": "true"}
_GAMES_PER_SECOND = 20
_GAMES_PER_SECOND_WITH_TOKEN = 30
_MAX_LINE_BYTES = 4 << 20
# The JSON key of each field of `_ArchiveState`, in order. Existing caches use these keys.
_STATE_KEYS = ("files", "games", "newest", "at_newest", "going_on", "caught_up")
_log = logging.getLogger("halfmove")


@dataclass
class _ArchiveState:
    """The contents of the numbered files. Saving this state is what commits a file."""

    file_count: int = 0
    game_count: int = 0
    latest_start_ms: int = 0  # the latest start seen, in ms
    ids_at_latest_start: list[str] = field(default_factory=list)  # ids of the games that started then
    ongoing_starts: dict[str, int] = field(default_factory=dict)  # id: start, of games to ask for again
    is_complete: bool = False  # some fetch has run to its end

    def is_missing(self, game: Game) -> bool:
        """Return whether `game` is not yet in the files as a finished game."""
        if game["id"] in self.ongoing_starts or game["createdAt"] > self.latest_start_ms:
            return True
        return game["createdAt"] == self.latest_start_ms and game["id"] not in self.ids_at_latest_start

    def record_game(self, game: Game) -> None:
        """Update the latest start time, the ongoing games and the game count with `game`."""
        if game["createdAt"] > self.latest_start_ms:
            self.latest_start_ms = game["createdAt"]
            self.ids_at_latest_start = []
        if game["createdAt"] == self.latest_start_ms and game["id"] not in self.ids_at_latest_start:
            self.ids_at_latest_start.append(game["id"])
        if game.get("status") in _ONGOING_STATUSES:
            self.ongoing_starts[game["id"]] = game["createdAt"]
        else:
            self.ongoing_starts.pop(game["id"], None)
            self.game_count += 1


class _Archive:
    """An account's cached games. Responses go to a journal, whose new finished games become the next file."""

    def __init__(self, directory: Path) -> None:
        """Open the archive in `directory`, which need not exist yet."""
        self.directory = directory
        self._state_path = directory / "_held.json"
        saved = read_json_object(self._state_path)
        self.state = _ArchiveState(
            *(saved.get(key, default) for key, default in zip(_STATE_KEYS, astuple(_ArchiveState()), strict=True))
        )

    def list_files(self) -> list[Path]:
        """Return the paths of the committed files, oldest first."""
        return [self._get_file_path(number) for number in range(1, self.state.file_count + 1)]

    def append_games(self, games: Iterator[Game]) -> None:
        """Overwrite the journal with `games`, and commit it even if the iterator raises."""
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            with self._get_journal_path().open("w", encoding="ascii") as journal:
                journal.writelines(json.dumps(game) + "\n" for game in games)
        finally:
            self.commit_journal()

    def commit_journal(self) -> None:
        """Convert the journal to the next file. This is idempotent, so it is safe to repeat after a kill."""
        journal = self._get_journal_path()
        file = self._get_file_path(self.state.file_count + 1)
        if not journal.exists():
            return
        previous_state = _ArchiveState(*astuple(self.state))
        write_json_lines(file, self._iter_finished_games(journal, previous_state))
        if self.state.game_count > previous_state.game_count:
            self.state.file_count += 1
        else:
            file.unlink()
        self.save_state()
        journal.unlink()

    def save_state(self) -> None:
        """Atomically write the state file."""
        write_json_lines(self._state_path, [dict(zip(_STATE_KEYS, astuple(self.state), strict=True))])

    def _iter_finished_games(self, journal: Path, previous_state: _ArchiveState) -> Iterator[Game]:
        """Yield the finished games in `journal` that `previous_state` lacks, recording them in the current state."""
        yielded_ids: set[str] = set()
        with journal.open("rb") as lines, suppress(RetryError):  # a kill can cut the last line
            for game in map(parse_json_object, lines):
                if previous_state.is_missing(game) and game["id"] not in yielded_ids:
                    self.state.record_game(game)
                    if game["id"] not in self.state.ongoing_starts:
                        yielded_ids.add(game["id"])
                        yield game

    def _get_file_path(self, number: int) -> Path:
        """Return the path of the file with the 1-based `number`."""
        return self.directory / f"{number:05}.ndjson"

    def _get_journal_path(self) -> Path:
        """Return the path of the journal for the next file."""
        return self._get_file_path(self.state.file_count + 1).with_suffix(".part")


def download_lichess_games(name: str, limit: int | None) -> list[Path]:
    """Return files with all finished games of `name`, oldest first, or one with the latest `limit`, newest first."""
    directory = get_cache_path(CacheKind.DOWNLOADS, f"lichess-{name}")
    with open_client(LICHESS) as client:
        files = (
            _download_latest_games(client, name, directory, limit)
            if limit
            else _download_all_games(client, name, _Archive(directory))
        )
    if not files:
        raise HalfmoveError(f"{name} has no finished games on Lichess. Name another player.")
    return files


def _is_usable(game: Game) -> bool:
    """Return whether `game` counts towards a limit: it is finished, was played, and has a supported variant."""
    return (
        game.get("status") not in _ONGOING_STATUSES + _UNPLAYED_STATUSES
        and game.get("variant", "standard") in _READABLE_VARIANTS
    )


def _download_all_games(client: Client, name: str, archive: _Archive) -> list[Path]:
    """Update `archive` with the games of `name` through `client`, and return its files."""
    archive.commit_journal()
    state = archive.state
    with fall_back_to_cache(name, has_cached_download=state.is_complete and state.file_count > 0):
        expected_count = _fetch_game_count(client, name) - state.game_count
        _log_download_estimate(client, name, expected_count)
        update_analyses(client, partial(_stream_games, client, name), archive.directory, archive.list_files(), "all")

        def fetch_window(**window: int) -> None:
            with closing(_stream_games(client, name, sort="dateAsc", **window)) as games:
                archive.append_games(_iter_with_progress(games, None if "until" in window else expected_count))

        for start in sorted(set(state.ongoing_starts.values())):
            client.call_with_retries(partial(fetch_window, since=start - 1, until=start + 1))
        client.call_with_retries(
            lambda: fetch_window(**({"since": state.latest_start_ms} if state.latest_start_ms else {})),
            lambda: state.game_count,
        )
        state.is_complete = True
        archive.save_state()
    return archive.list_files()


def _download_latest_games(client: Client, name: str, directory: Path, limit: int) -> list[Path]:
    """Update the file in `directory` with the latest `limit` games of `name` through `client`, and return it."""
    file = directory / f"latest-{limit}.ndjson"
    state_path = directory / f"_latest-{limit}.json"
    cached_games = read_json_lines(file)
    window = read_json_object(state_path) if cached_games and all(map(_is_usable, cached_games)) else {}

    def fetch_newest_games() -> list[Game]:
        fetched_games = []
        usable_count = 0
        with closing(_stream_games(client, name, sort="dateDesc", **window)) as games:
            for game in _iter_with_progress(games, limit):
                fetched_games.append(game)
                usable_count += _is_usable(game)
                if usable_count == limit:  # `max` would count the others too
                    break
        return fetched_games

    with fall_back_to_cache(name, has_cached_download=file.exists()):
        total_count = _fetch_game_count(client, name)
        _log_download_estimate(client, name, 0 if window else min(limit, total_count))
        update_analyses(
            client, partial(_stream_games, client, name), directory, [file] if cached_games else [], file.stem
        )
        new_games = client.call_with_retries(fetch_newest_games)
        games_by_id = {game["id"]: game for game in chain(new_games, cached_games) if _is_usable(game)}  # as first held
        latest_games = sorted(games_by_id.values(), key=lambda game: (-game["createdAt"], game["id"]))[:limit]
        if latest_games:
            write_json_lines(file, latest_games)
            ongoing_starts = [game["createdAt"] for game in new_games if game.get("status") in _ONGOING_STATUSES]
            write_json_lines(state_path, [{"since": min([latest_games[0]["createdAt"], *ongoing_starts])}])
    return [file] if file.exists() else []


def _fetch_game_count(client: Client, name: str) -> int:
    """Fetch with `client` the number of games of `name`, raising if the account is unknown or closed."""
    try:
        user = client.fetch_parsed(f"/api/user/{name}", lambda response: parse_json_object(response.content))
    except NotFoundError as error:
        if error.is_html:  # Lichess also sends this to a client that it blocks
            raise UnavailableError("Lichess answered with a web page (404)", "Check the name, or try later.") from None
        raise HalfmoveError(f"Lichess has no user {name}. Check the spelling.") from None
    if user.get("disabled"):
        raise UnavailableError(f"The Lichess account {name} is closed", "Name another player.")
    count = user["count"].get("all") if isinstance(user.get("count"), dict) else 0
    return count if isinstance(count, int) else 0


def _log_download_estimate(client: Client, name: str, count: int) -> None:
    """Log how long `count` games of `name` take at the rate limit of `client`, if at least a second."""
    seconds = count / (_GAMES_PER_SECOND_WITH_TOKEN if client.has_token else _GAMES_PER_SECOND)
    if seconds >= 1:
        duration = (
            format_count(round(seconds / 60), "minute") if seconds >= 90 else format_count(round(seconds), "second")
        )
        _log.info(
            f"Downloading up to {format_count(count, 'game')} of {name}. At Lichess's pace that takes {duration}."
        )


def _iter_with_progress(games: Iterator[Game], expected_count: int | None) -> Iterator[Game]:
    """Yield `games` while showing progress towards `expected_count`."""
    with show_progress("Downloading", expected_count if expected_count and expected_count > 0 else None) as advance:
        for count, game in enumerate(games, 1):
            advance(count)
            yield game


def _stream_games(client: Client, name: str, **query: Any) -> Generator[Game]:
    """Yield the games of `name` from one request by `client` with the parameters `query`.

    If the response is truncated, RetryError is raised after the last complete game.
    """
    try:
        with client.get(
            f"/api/games/user/{name}", {"Accept": "application/x-ndjson"}, _EXPORT_PARAMETERS | query
        ) as response:
            partial_line = b""
            for chunk in chain(response.iter_bytes(), [b"\n"]):
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                if len(partial_line) > _MAX_LINE_BYTES:
                    raise client.create_format_error()
                yield from (_parse_game(client, line) for line in lines if line.strip())
    except NotFoundError as error:
        status = 410 if error.is_permanent else 404
        raise UnavailableError(f"Lichess knows {name}, but will not give the games ({status})", "Try later.") from None


def _parse_game(client: Client, line: bytes) -> Game:
    """Parse the JSON `line` as a game, raising the error of `client` if it is not one."""
    client.reject_html(line)
    game = parse_json_object(line)
    if not isinstance(game.get("id"), str) or not isinstance(game.get("createdAt"), int):
        raise client.create_format_error()
    return game
