"""Shared by the downloads of a player's games: JSON state files, and falling back to the cache when offline."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.errors import HalfmoveError
from halfmove.sources.web import UnavailableError

Game = dict[str, Any]
_log = logging.getLogger("halfmove")


@contextmanager
def fall_back_to_cache(name: str, *, has_cached_download: bool) -> Iterator[None]:
    """Turn an UnavailableError into a warning about the account `name`, if `has_cached_download` is true."""
    try:
        yield
    except UnavailableError as error:
        if not has_cached_download:
            raise
        _log.warning(f"{error.cause}. Using the games of {name} downloaded earlier: newer ones may be missing.")


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Return the objects in the JSON Lines file at `path`, or [] if it does not exist."""
    try:
        return list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []
    except ValueError:
        raise HalfmoveError(f"{path} is damaged. Remove its folder to download the games again.") from None


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the first object in the JSON Lines file at `path`, or {} if it does not exist."""
    return next(iter(read_json_lines(path)), {})


def write_json_lines(path: Path, objects: Iterable[dict[str, Any]]) -> None:
    """Atomically write `objects` to `path` as JSON Lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(json.dumps(item, separators=(",", ":")) + "\n" for item in objects)
