"""The types that every reader yields: read tasks, each of which returns a batch of games."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

REJECTED_SCHEMA = pl.Schema(
    {"line": pl.Int64, "games_before": pl.Int64, "reason": pl.String, "detail": pl.String, "text": pl.String}
)


@dataclass(frozen=True)
class ReadOptions:
    """Settings for reading a file, where the file itself does not specify them."""

    headers_only: bool = False
    engine_evals: str = "mover"
    columns: Mapping[str, str] = field(default_factory=dict)
    date_order: str | None = None


class GameBatch(NamedTuple):
    """The accepted and rejected games of one part of a file."""

    games: pl.DataFrame  # in schema.GAME
    rejected: pl.DataFrame  # in REJECTED_SCHEMA. `line` and `games_before` count from the start of this batch
    line_count: int = 0  # the number of input lines that this batch consumed


class ReadTask(NamedTuple):
    """A unit of reading that any thread can run.

    A reader splits the same file into the same tasks every time, so that ingest can resume.
    """

    size: int  # in bytes or rows
    read: Callable[[], GameBatch]
