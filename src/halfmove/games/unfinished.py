"""Detecting a store whose ingest was interrupted, and formatting the command that finishes it."""

import json
import shlex
from collections.abc import Iterator

from halfmove.games.store import Store
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import format_count

# the others keep their names
_FLAG_BY_OPTION = {"since": "from", "speeds": "speed", "players": "player", "columns": "column"}


def check_finished(store: Store) -> None:
    """Raise HalfmoveError if the ingest of `store` is unfinished."""
    notice = format_unfinished_notice(store)
    if notice is not None:
        raise HalfmoveError(notice)


def format_unfinished_notice(store: Store) -> str | None:
    """Return a message with the command that finishes `store`, or None if it is complete.

    A store that `limit` truncated is complete, since it holds what was requested.
    """
    sources = store.manifest.sources
    if sources and all(source.complete for source in sources):
        return None
    locations_by_options: dict[str, dict[str, None]] = {} if sources else {"{}": {"GAMES": None}}
    for source in sources:
        if not source.complete:
            locations_by_options.setdefault(source.options, {})[source.place or source.name] = None
    commands = [
        shlex.join(["halfmove", "ingest", *locations, "-o", str(store.directory), *_iter_flags(options)])
        for options, locations in locations_by_options.items()
    ]
    return (
        f"{store.directory} is unfinished: its ingest was stopped, or is still running, after "
        f"{format_count(sum(store.manifest.parts.values()), 'game')}. Finish it with: {' && '.join(commands)}"
    )


def _iter_flags(signature: str) -> Iterator[str]:
    """Yield the command-line arguments that reproduce an ingest plan's `signature`."""
    for name, value in json.loads(signature).items():
        flag = "--" + _FLAG_BY_OPTION.get(name, name).replace("_", "-")
        if value is True:
            yield flag
            continue
        for item in value.items() if isinstance(value, dict) else value if isinstance(value, list) else [value]:
            yield from (flag, "=".join(item) if isinstance(item, list | tuple) else str(item))
