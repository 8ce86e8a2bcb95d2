"""The options of every function that takes games. It imports nothing heavy, because `--help` needs it."""

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

lazy from polars import DataFrame, Expr, LazyFrame

type StrPath = str | os.PathLike[str]
Scale = Literal["lichess", "chesscom", "other"]  # the pool that a rating belongs to


class ArrowStream(Protocol):
    """A pandas frame, an Arrow table, a DuckDB relation and the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        """Return an Arrow C stream capsule of the rows, cast to `requested_schema` if possible."""


type Source = StrPath | Sequence[StrPath] | DataFrame | LazyFrame | ArrowStream
# A TypedDict evaluates its annotations, so naming Expr directly in Options would import Polars.
type Condition = Expr | str


class Options(TypedDict, total=False):
    """Keyword options that select games and control how they are read. Each is also a command-line option.

    Attributes:
        since: The first date to select, inclusive. On the command line it is `--from`.
        until: The date at which the selection ends, exclusive.
        speed: The speed or speeds to select, such as "blitz".
        player: Select games in which one of these players has either colour. Any spelling of a name, or a FIDE id.
        same_person: The names or accounts of one person, or several such lists.
        event: A substring of the event's name, in any letter case.
        min_rating: The minimum rating of both players.
        max_rating: The maximum rating of both players.
        sample_players: Keep every game of this fraction of the players.
        where: A condition on the columns of `load`, as a Polars expression or in SQL.
        keep_duplicates: Whether to keep repeated copies of a game.
        ratings_are: Whether the recorded ratings are from before ("pre") or after ("post") each game.
        limit: Read only this many games from the start of each source.
        engine_evals: The viewpoint of an engine comment such as {+0.41/17}: "mover" or "white".
        columns: For a table, a mapping from halfmove's column names to those in the file.
        date_order: For a table, the order of day and month in dates: "dmy" or "mdy".
        scheduler: The address of a Dask scheduler, whose workers then read, count, score and annotate.
    """

    since: str | datetime.date | None
    until: str | datetime.date | None
    speed: str | Sequence[str] | None
    player: str | Sequence[str] | None
    same_person: Sequence[str] | Sequence[Sequence[str]] | None
    event: str | None
    min_rating: int | None
    max_rating: int | None
    sample_players: float | None
    where: Condition | None
    keep_duplicates: bool
    ratings_are: Literal["pre", "post"] | None
    limit: int | None
    engine_evals: Literal["mover", "white"] | None
    columns: Mapping[str, str] | None
    date_order: Literal["dmy", "mdy"] | None
    scheduler: str | None


def has_any_option(options: Options) -> bool:
    """Return whether any of `options` has a value other than None or False."""
    return any(value is not None and value is not False for value in options.values())
