"""The results of `ingest`, `info` and `cache`."""

import datetime
from dataclasses import dataclass
from pathlib import Path

from halfmove.render.result import Result


@dataclass(frozen=True)
class Ingested(Result):
    """What a store holds from the named sources, whether they were read by this call or an earlier one.

    Attributes:
        store: The directory of the store.
        games: The number of stored games from these sources.
        rejected: The number of games that were unreadable or unsupported.
        reasons: The number of rejected games for each reason.
        added: The number of games that this call added.
        unselected: The number of games that were read but did not pass the selection.
        total_games: The number of games in the store, from all its sources.
        warnings: Messages about the sources, such as a truncated file.
        byes: The number of byes in tournament reports and crosstables. They are stored for the standings, and excluded
            from the counts of games.
    """

    store: Path
    games: int
    rejected: int
    reasons: dict[str, int]
    added: int
    unselected: int
    total_games: int
    warnings: tuple[str, ...]
    byes: int = 0


@dataclass(frozen=True)
class Info(Result):
    """Counts that summarize the selected games.

    Attributes:
        games: The number of games.
        players: The number of distinct players.
        first_date: The date of the earliest game, or None without dates.
        last_date: The date of the latest game, or None without dates.
        median_rating: The median recorded rating over both sides of all games, or None without ratings.
        with_moves: The number of games with at least one move.
        with_clocks: The number of games with clock times.
        with_evals: The number of games with engine evaluations.
        speeds: The number of games at each speed.
        results: The number of games with each result.
        most_active: The number of games of each of the 10 most active players.
        duplicates: The number of duplicate games, which are excluded from every other count.
        rejected: The number of games that were unreadable or unsupported.
        reasons: The number of rejected games for each reason.
        sources: The names of the files that were read.
        unfinished_sources: The names of the files whose ingest was interrupted. A warning gives the command that
            finishes them; until then only `info` accepts the store.
        simulated: Whether any game comes from the simulator.
        unplayed: The number of byes and unplayed pairings, which are excluded from every other count.
    """

    games: int
    players: int
    first_date: datetime.date | None
    last_date: datetime.date | None
    median_rating: float | None
    with_moves: int
    with_clocks: int
    with_evals: int
    speeds: dict[str, int]
    results: dict[str, int]
    most_active: dict[str, int]
    duplicates: int
    rejected: int
    reasons: dict[str, int]
    sources: tuple[str, ...]
    unfinished_sources: tuple[str, ...]
    simulated: bool
    unplayed: int


@dataclass(frozen=True)
class CacheEntry:
    """One entry of the cache, or all entries of one kind.

    Attributes:
        kind: The kind of content, such as "games", "download" or "evals".
        name: The names of its sources, its file name, or a description.
        bytes: Its size on disk, in bytes.
    """

    kind: str
    name: str
    bytes: int


@dataclass(frozen=True)
class Cache(Result):
    """The contents of the cache.

    Attributes:
        folder: The cache directory.
        entries: The entries, before any deletion.
        bytes: The total size of `entries`, in bytes.
        cleared: Whether the entries were deleted.
    """

    folder: Path
    entries: tuple[CacheEntry, ...]
    bytes: int
    cleared: bool
