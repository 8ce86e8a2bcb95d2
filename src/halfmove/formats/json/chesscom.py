"""Games from chess.com's API. The PGN inside each is read first, and the other fields fill its gaps."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.json.records import NOT_A_GAME, build_timestamp_tags, decode_records, iter_json_tasks
from halfmove.formats.pgn import faults
from halfmove.formats.records import build_rejection_reason, parse_game_records
from halfmove.formats.schema import SIDES
from halfmove.formats.sites import CHESS_COM, CHESS_COM_DRAWS, CHESS_COM_STANDARD_RULES

_PLAYER_DTYPE = pl.Struct(dict.fromkeys(["username", "rating", "result"], pl.String))
_STRING_FIELDS = "url pgn time_control time_class start_time end_time rated rules initial_setup tournament"
_GAME_DTYPE = pl.Struct({**dict.fromkeys(_STRING_FIELDS.split(), pl.String), **dict.fromkeys(SIDES, _PLAYER_DTYPE)})
_SITE_TAG = r'(?i)\[Site\s*"[^"]*"\s*\][ \t]*\r?\n?'


def iter_chesscom_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the chess.com JSON in `stream` with `options`."""
    return iter_json_tasks(stream, partial(_parse_batch, options))


def _parse_batch(options: ReadOptions, records: pl.DataFrame, line_count: int) -> GameBatch:
    """Parse the chess.com JSON `records`, which span `line_count` input lines, with `options`."""
    # The Site tag is always replaced, because it marks the ratings as post-game.
    games = decode_records(records, _GAME_DTYPE).with_columns(
        pl.col("pgn").str.replace_all(_SITE_TAG, "").str.strip_chars()
    )
    is_other_variant = ~pl.col("rules").is_in([*CHESS_COM_STANDARD_RULES, "chess960"])
    is_not_game = pl.all_horizontal(pl.col("pgn", *SIDES).is_null())
    reason = build_rejection_reason({NOT_A_GAME: is_not_game, faults.REASONS[faults.OTHER_VARIANT]: is_other_variant})
    tag_frame = games.select(
        "line", "text", "pgn", reason, detail=pl.when(is_other_variant).then("rules"), **_build_tags(games)
    )
    return parse_game_records(tag_frame, options, line_count)


def _build_tags(games: pl.DataFrame) -> dict[str, pl.Expr | pl.Series]:
    """Return the value of each PGN tag that the decoded JSON fields of `games` supply."""
    white, black = (pl.col(side).struct for side in SIDES)
    end_tags = build_timestamp_tags(games["end_time"], "EndDate", "EndTime")
    has_date = pl.col("pgn").str.contains(r'(?i)\[UTCDate\s*"').fill_null(False)
    result = pl.coalesce(
        pl.when(white["result"] == "win").then(pl.lit("1-0")),
        pl.when(black["result"] == "win").then(pl.lit("0-1")),
        pl.when(white["result"].is_in(CHESS_COM_DRAWS)).then(pl.lit("1/2-1/2")),
    )
    return {
        "Site": pl.lit(CHESS_COM),
        "White": white["username"],
        "Black": black["username"],
        "WhiteElo": white["rating"],
        "BlackElo": black["rating"],
        "Result": result,
        "Rated": pl.col("rated"),
        "Link": pl.col("url"),
        "Tournament": pl.col("tournament"),
        "TimeControl": pl.col("time_control"),
        "TimeClass": pl.col("time_class"),
        "Variant": pl.when(pl.col("rules") == "chess960").then("rules"),
        "FEN": pl.col("initial_setup").replace("", None),
        "Date": pl.when(pl.col("start_time").is_null() & ~has_date).then(end_tags["EndDate"]),
        **build_timestamp_tags(games["start_time"], "UTCDate", "UTCTime"),
        **end_tags,
    }
