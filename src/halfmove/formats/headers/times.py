"""The date, start and end of a game, from the tags that different programs use for them."""

import logging
from functools import cache, partial

import polars as pl

from halfmove.formats.headers.dates import TIME_IN_DATE, ZONE_NAME_SUFFIX, parse_pgn_date, parse_utc_milliseconds
from halfmove.formats.headers.values import map_distinct
from halfmove.formats.schema import TIMESTAMP_DTYPE

TIME_TAGS = ("Time", "StartTime", "GameStartTime", "GameEndTime", "StudyName", "ChapterName", "BroadcastURL")
_TIMESTAMP_PATTERN = r"^(?<day>\d{4}[-./]\d\d[-./]\d\d)[T ](?<time>.*)$"
_DAY_MS = 86_400_000
_logger = logging.getLogger("halfmove")


def add_time_columns(raw_games: pl.DataFrame, date_order: str | None) -> pl.DataFrame:
    """Return `raw_games` with `date`, `started_at` and `ended_at`, parsing dates in `date_order`.

    The intermediate columns `local_date`, `utc_date` and `of_a_chapter` are added too. `raw_games` has the date and
    time tags, including TIME_TAGS, and `lichess_id` and `on_chess_com`.
    """
    local_dates, utc_dates, end_dates = (
        map_distinct(raw_games[tag], partial(parse_pgn_date, order=date_order), pl.Date)
        for tag in ("Date", "UTCDate", "EndDate")
    )
    _warn_of_ambiguous_dates(raw_games["Date"].filter(local_dates.is_null()))
    clock_time = raw_games["StartTime"].fill_null(raw_games["Time"])
    games = raw_games.lazy().with_columns(
        local_date=local_dates,
        utc_date=utc_dates,
        end_date=end_dates,
        utc_ms=parse_utc_milliseconds(raw_games["UTCTime"]),
        clock_ms=parse_utc_milliseconds(clock_time),
        date_tag_ms=_parse_time_in_date(raw_games["Date"]),
        end_ms=parse_utc_milliseconds(raw_games["EndTime"]),
        start_stamp=_parse_timestamps(raw_games["GameStartTime"].fill_null(clock_time)),
        end_stamp=_parse_timestamps(raw_games["GameEndTime"].fill_null(raw_games["EndTime"])),
    )
    for columns in _build_time_stages():
        games = games.with_columns(**columns)
    return games.collect()


@cache
def _build_time_stages() -> list[dict[str, pl.Expr]]:
    """Return the time columns in stages, each of which uses the columns of earlier stages."""
    # In a Lichess study, UTCDate and UTCTime say when the chapter was made, unless it holds a server's own game.
    is_server_game = pl.col("lichess_id").is_not_null() | pl.col("on_chess_com").fill_null(False)
    site = pl.when(~is_server_game).then("Site")
    local_date = pl.col("local_date")
    utc_day = pl.col("utc_date")
    is_broadcast = pl.col("BroadcastURL").is_not_null() | site.str.contains("lichess.org/broadcast/").fill_null(False)
    has_study_name = pl.col("StudyName").is_not_null() | pl.col("ChapterName").is_not_null()
    is_study = is_broadcast | has_study_name | site.str.contains("lichess.org/study/").fill_null(False)
    exceeds_zone_offset = ((utc_day.cast(pl.Int32) - local_date.cast(pl.Int32)).abs() > 1).fill_null(False)
    is_play_time = ~pl.col("of_a_chapter")
    is_only_date = pl.col("Date").is_null() | (is_broadcast & ~pl.col("Date").str.contains("[0-9]"))
    date = pl.col("date")
    started_at = pl.col("started_at")
    ended_at = _make_timestamp(pl.coalesce("end_date", date), pl.col("end_ms"))
    is_past_midnight = pl.col("end_date").is_null() & (ended_at < started_at)
    ended_at = pl.when(is_past_midnight).then(ended_at + pl.duration(days=1, time_unit="ms")).otherwise(ended_at)
    utc_start = _make_timestamp(date, pl.when(is_play_time).then("utc_ms"))
    date_tag_start = _make_timestamp(local_date, pl.when(pl.col("clock_ms").is_null()).then("date_tag_ms"))
    return [
        {"of_a_chapter": (is_study & ~is_server_game) | exceeds_zone_offset},
        {"start_stamp": pl.coalesce("start_stamp", date_tag_start)},
        {"utc_date": pl.when(is_play_time | is_only_date).then(utc_day)},
        {"date": pl.coalesce(utc_day, pl.col("start_stamp").dt.date(), local_date)},
        {
            "started_at": pl.coalesce(
                utc_start, "start_stamp", _make_timestamp(pl.coalesce(local_date, date), pl.col("clock_ms"))
            )
        },
        {"ended_at": pl.coalesce(ended_at, "end_stamp")},
    ]


def _make_timestamp(date: pl.Expr, milliseconds: pl.Expr) -> pl.Expr:
    """Return an expression for the timestamp `milliseconds` after UTC midnight on `date`."""
    return (date.cast(pl.Int64) * _DAY_MS + milliseconds).cast(TIMESTAMP_DTYPE)


def _parse_timestamps(texts: pl.Series) -> pl.Expr:
    """Parse `texts` that combine date and time, as Cute Chess does: 2024-05-11T19:32:59.310 CEST."""
    if texts.null_count() == len(texts):
        return pl.lit(None, TIMESTAMP_DTYPE)
    parts = texts.str.extract_groups(_TIMESTAMP_PATTERN).struct.unnest()
    return _make_timestamp(
        pl.lit(map_distinct(parts["day"], parse_pgn_date, pl.Date)), pl.lit(parse_utc_milliseconds(parts["time"]))
    )


def _parse_time_in_date(dates: pl.Series) -> pl.Series:
    """Return the UTC milliseconds from midnight of each of `dates` that includes a time and a zone, or else null.

    Midnight is null too: a date picker writes it for a day without a time.
    """
    if not dates.str.contains(":", literal=True).any():
        return pl.Series(dtype=pl.Int64).clear(len(dates))
    parts = dates.str.replace(ZONE_NAME_SUFFIX, "").str.extract_groups(TIME_IN_DATE).struct.unnest()
    is_midnight = pl.col("time").str.contains(r"^[0:.]+$")
    text = pl.col("time") + pl.col("zone")
    is_range = text.str.contains(r"^\d+:\d+\s*-\d+:\d+$")  # 10:00-12:00
    return parse_utc_milliseconds(parts.select(pl.when(~is_midnight, ~is_range).then(text)).to_series())


def _warn_of_ambiguous_dates(unparsed_dates: pl.Series) -> None:
    """Log a warning if any of `unparsed_dates` could have either the day or the month first."""
    ambiguous_dates = unparsed_dates.filter(
        unparsed_dates.str.contains(r"^(?:0?[1-9]|1[0-2])[/-](?:0?[1-9]|1[0-2])[/-][0-9]{4}$")
    )
    if len(ambiguous_dates):
        _logger.warning(
            f"Dates such as {ambiguous_dates[0]} could have the day or the month first, so those games have no date. "
            "Pass `date_order='dmy'` or `date_order='mdy'`."
        )
