"""Downloading a chess.com player's games by month. New games go into a new file, so files are immutable."""

import json
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx

from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.sources.accounts import Game, fall_back_to_cache, read_json_object, write_json_lines
from halfmove.sources.web import (
    CHESSCOM,
    Backoff,
    Client,
    NotFoundError,
    RetryError,
    UnavailableError,
    open_client,
    parse_json_object,
)

_MONTH_URL = re.compile(r".*/games/([0-9]{4})/([0-9]{2})/?")
_MUTABLE_MONTH_COUNT = 2  # the latest listed, and the one before, whose last games can show up late
_RETRIES_AFTER_404 = 3
_READABLE_RULES = ("chess", "chess960", "oddschess")  # only these count towards a limit
_log = logging.getLogger("halfmove")


def download_chesscom_games(name: str, limit: int | None) -> list[Path]:
    """Return files with all games of the user `name`, or one with the latest `limit`, oldest first."""
    directory = get_cache_path(CacheKind.DOWNLOADS, f"chesscom-{name}")
    latest_path = directory / f"latest-{limit}.json"
    completion_marker = directory / "_caught-up.json"
    with open_client(CHESSCOM) as client:
        with fall_back_to_cache(name, has_cached_download=completion_marker.exists() or latest_path.exists()):
            _update_months(client, name, directory, limit)
            if not limit and _list_month_files(directory):
                write_json_lines(completion_marker, [{}])
        files = _list_month_files(directory)
        if not files:
            raise HalfmoveError(f"{name} has no games on chess.com. Name another player.")
        if not limit:
            return files
        games: list[Game] = []
        while files and len(games) < limit:
            games = [*filter(_is_readable, read_json_object(files.pop())["games"]), *games]
        write_json_lines(latest_path, [{"games": games[-limit:]}])
    return [latest_path]


def _update_months(client: Client, name: str, directory: Path, limit: int | None) -> None:
    """Fetch with `client` the months of `name` into `directory`, newest first, until it has `limit` games."""
    months = _fetch_months(client, name)
    cached_count = 0
    states = {month: read_json_object(directory / f"_{month}.json") for month in months}
    if not limit and (new_month_count := sum(not state for state in states.values())):
        _log.info(f"Downloading {format_count(new_month_count, 'month')} of {name}'s games from chess.com.")
    with show_progress("Downloading", len(months)) as advance:
        for age, month in enumerate(reversed(months)):
            if not states[month].get("settled"):
                _update_month(
                    client, name, directory, month, states[month].get("etag"), is_final=age >= _MUTABLE_MONTH_COUNT
                )
            advance(age + 1)
            if (
                limit
                and (cached_count := cached_count + sum(map(_is_readable, _read_cached_games(directory, month))))
                >= limit
            ):
                return


def _fetch_months(client: Client, name: str) -> list[str]:
    """Fetch with `client` the months in which `name` played, as YYYY-MM, oldest first.

    Only the month is taken from a listed URL, so a response cannot redirect the client to another host.
    """
    player_path = f"/pub/player/{name}"

    def check_player() -> None:
        try:
            client.fetch_parsed(player_path, lambda reply: None)
        except NotFoundError as error:
            if not (error.is_html or error.is_permanent):
                raise HalfmoveError(f"chess.com has no user {name}. Check the spelling.") from None
            raise

    def fetch_listing() -> Game:
        return client.fetch_parsed(f"{player_path}/games/archives", lambda reply: parse_json_object(reply.content))

    try:
        listing = _retry_on_404(client, f"the list of {name}'s games", fetch_listing, check_player)
    except NotFoundError as error:
        if error.is_permanent:
            cause = f"chess.com has removed the games of {name} for good (410)"
            raise UnavailableError(cause, "Name another player.") from None
        if error.is_html:
            cause = "chess.com answered with a web page (404)"
            raise UnavailableError(cause, "Check the name, or try later.") from None
        raise UnavailableError(f"chess.com knows {name}, but will not list the games (404)", "Try later.") from None
    urls = listing.get("archives")
    if not isinstance(urls, list) or not all(matches := [_MONTH_URL.fullmatch(str(url)) for url in urls]):
        raise client.create_format_error()
    return sorted({f"{match[1]}-{match[2]}" for match in matches if match})


def _update_month(client: Client, name: str, directory: Path, month: str, etag: str | None, *, is_final: bool) -> None:
    """Fetch with `client` the games of `name` in `month` unless `etag` matches, and add new ones to `directory`.

    If `is_final` is true, the month is never requested again.
    """

    def parse_response(response: httpx.Response) -> tuple[list[Game], str | None]:
        if response.status_code == 304:
            return [], etag
        games = parse_json_object(response.content).get("games")
        if not isinstance(games, list) or not all(isinstance(game, dict) for game in games):
            raise client.create_format_error()
        return games, response.headers.get("ETag")

    path = f"/pub/player/{name}/games/{month.replace('-', '/')}"
    fetch_month = partial(
        client.fetch_parsed, path, parse_response, {"If-None-Match": etag} if etag and etag.isascii() else {}
    )
    try:
        games, new_etag = _retry_on_404(client, f"{name}'s games of {month}", fetch_month)
    except NotFoundError as error:
        status_text = (
            "are gone for good (410)" if error.is_permanent else "are not served (404), and will be asked for next time"
        )
        _log.warning(f"The games of {name} in {month} are listed by chess.com, but {status_text}.")
        if error.is_permanent:
            write_json_lines(directory / f"_{month}.json", [{"settled": True}])
        return
    cached_keys = set(map(_get_game_key, _read_cached_games(directory, month))) if games else set()
    new_games = [game for game in games if _get_game_key(game) not in cached_keys]
    if new_games:
        write_json_lines(
            directory / f"{month}.{len(_list_month_files(directory, month)) + 1:04}.json", [{"games": new_games}]
        )
    # After the games, so that a kill between the two loses nothing.
    write_json_lines(directory / f"_{month}.json", [{"etag": new_etag, "settled": is_final}])


def _retry_on_404[Result](
    client: Client,
    description: str,
    request: Callable[[], Result],
    check_recoverable: Callable[[], None] = lambda: None,
) -> Result:
    """Call `request`, retrying with the backoff of `client` on a 404, which chess.com sometimes sends in error.

    `description` names the resource in messages. `check_recoverable` raises if a retry cannot succeed.
    """
    backoff = Backoff(client.service)
    for _ in range(_RETRIES_AFTER_404):
        try:
            return request()
        except NotFoundError as error:
            if error.is_permanent:
                raise
        check_recoverable()
        backoff.wait(RetryError(f"did not serve {description} (404)"))
    return request()


def _is_readable(game: Game) -> bool:
    """Return whether `game` is of a variant that the readers support."""
    return game.get("rules", "chess") in _READABLE_RULES


def _get_game_key(game: Game) -> str:
    """Return a key that identifies `game`: its URL, or else its JSON."""
    return str(game.get("url") or json.dumps(game, sort_keys=True))


def _list_month_files(directory: Path, month: str = "[0-9]*") -> list[Path]:
    """Return the sorted files of `month` in `directory`, by default of all months."""
    return sorted(directory.glob(f"{month}.*.json"))


def _read_cached_games(directory: Path, month: str) -> list[Game]:
    """Return the games of `month` that are cached in `directory`."""
    return [game for file in _list_month_files(directory, month) for game in read_json_object(file)["games"]]
