"""A fast path to the typed columns, for games with the tags of a Lichess dump.

It gives the same result as columns.py, and declines any batch that is tagged differently.
"""

from functools import cache

import numpy as np
import polars as pl

from halfmove.board.text import DIGIT_0
from halfmove.formats.headers.columns import (
    MISSING_NAME_PATTERN,
    TEXT_COLUMN_TAGS,
    compute_clock_speed,
    get_known_value,
    infer_rated,
    parse_event_names,
    parse_time_controls,
)
from halfmove.formats.headers.dates import parse_pgn_date
from halfmove.formats.headers.values import MAX_STATED_RATING, map_distinct
from halfmove.formats.schema import GAME, SIDES, TIMESTAMP_DTYPE
from halfmove.runtime.arrays import IntArray, flatten_strings

_ABSENT_TAGS = ("FEN", "EndDate", "EndTime", "Link", "Tournament", "Rated", "TimeClass")
_GAME_URL_PATTERN = r"^https://lichess\.org/(?:game/)?[A-Za-z0-9]{8}$"
_DAY_MS = 86_400_000
_DIGIT_WEIGHTS_MS = 1000 * np.array([36_000, 3_600, 0, 600, 60, 0, 10, 1])  # one weight for each character of 23:59:59
_MIN_TIME_BYTES, _MAX_TIME_BYTES = (np.frombuffer(time, np.uint8) for time in (b"00:00:00", b"29:59:59"))


def convert_dump_tags(raw_games: pl.DataFrame) -> pl.DataFrame | None:
    """Return `raw_games`, which has no bare clock times, in schema.GAME; None if it is not a dump's."""
    null_counts = dict(zip(raw_games.columns, raw_games.null_count().row(0), strict=True))
    if (
        not len(raw_games)
        or any(null_counts[tag] < len(raw_games) for tag in _ABSENT_TAGS)
        or null_counts["Site"]
        or null_counts["UTCDate"]
    ):
        return None
    times = _parse_milliseconds(raw_games["UTCTime"])
    if times is None:
        return None
    parsed_columns = [
        *parse_time_controls(raw_games["TimeControl"]),
        *parse_event_names(raw_games["Event"]),
        pl.Series("time", times),
    ]
    dates = map_distinct(raw_games["UTCDate"], parse_pgn_date, pl.Date).alias("date")
    games = (
        raw_games.hstack([*parsed_columns, dates])
        .lazy()
        .with_columns(**_build_tag_columns())
        .select(_build_output_columns())
        .collect(engine="in-memory")
    )
    return games.drop("is_plain") if games["is_plain"].all(ignore_nulls=False) else None


def _parse_milliseconds(times: pl.Series) -> IntArray | None:
    """Return the milliseconds from midnight of `times`, or None unless all have the form 23:59:59."""
    characters, offsets = flatten_strings(times)
    if (np.diff(offsets) != len(_MIN_TIME_BYTES)).any():
        return None
    characters = characters.reshape(len(times), -1)
    milliseconds = (characters - DIGIT_0) @ _DIGIT_WEIGHTS_MS
    is_valid = (
        (characters >= _MIN_TIME_BYTES) & (characters <= _MAX_TIME_BYTES)
    ).all() and milliseconds.max() < _DAY_MS
    return milliseconds if is_valid else None


@cache
def _build_tag_columns() -> dict[str, pl.Expr]:
    """Return the expression for each column that comes directly from one tag."""
    columns = {column: get_known_value(tag) for column, tag in TEXT_COLUMN_TAGS.items()} | {
        "on_chess_com": pl.lit(False)
    }
    for side in SIDES:
        name = pl.col(side.title())
        rating = pl.col(f"{side.title()}Elo").cast(pl.Int16, strict=False)
        columns[side] = pl.when(~name.str.contains(MISSING_NAME_PATTERN)).then(name)
        columns[f"{side}_elo"] = rating
        columns[f"{side}_rating_diff"] = pl.col(f"{side.title()}RatingDiff").cast(pl.Int16, strict=False)
    return columns


@cache
def _build_output_columns() -> list[pl.Expr]:
    """Return expressions for schema.GAME and for `is_plain`, whether the fast path is valid for a row."""
    dump_conditions = [
        pl.col("Site").str.contains(_GAME_URL_PATTERN),
        pl.col("tags").list.len() == 0,
        pl.col("date").is_not_null() & (pl.col("Date").is_null() | (pl.col("Date") == pl.col("UTCDate"))),
        ~pl.col("inexact").fill_null(False),
        pl.col("result").is_not_null() | (pl.col("Result") == "*") & ~pl.col("forfeit"),
    ]
    for side in SIDES:
        rating = pl.col(f"{side}_elo").is_between(1, MAX_STATED_RATING).fill_null(False)
        dump_conditions.append(rating | (pl.col(f"{side.title()}Elo") == "?"))
        dump_conditions.append(
            pl.col(f"{side}_rating_diff").is_not_null() | pl.col(f"{side.title()}RatingDiff").is_null()
        )
    is_named = pl.col("round").is_not_null() | pl.col("event").is_not_null()
    columns = {
        "game_id": pl.col("Site").str.tail(8),
        "site": pl.col("Site"),
        "started_at": (pl.col("date").cast(pl.Int64) * _DAY_MS + pl.col("time")).cast(TIMESTAMP_DTYPE),
        "ended_at": pl.lit(None, TIMESTAMP_DTYPE),
        "speed": compute_clock_speed(),
        "rated": infer_rated(),
        "tournament": pl.coalesce("tournament", pl.when(is_named).then(True)),
        "fen": pl.col("FEN"),
    }
    return [
        *(columns.get(name, pl.col(name)).alias(name) for name in GAME),
        pl.all_horizontal(dump_conditions).alias("is_plain"),
    ]
