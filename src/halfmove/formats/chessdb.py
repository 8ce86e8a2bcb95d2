"""ChessDB text: a game a line, with flags that mark its bad fields, and moves such as `W1.e4 B1.e5`."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.lines import iter_line_tasks
from halfmove.formats.records import build_rejection_reason, parse_game_records

_FIELDS_PATTERN = (
    r"^\d+\s+(?<date>\S+)\s+(?<result>\S+)\s+(?<welo>\S+)\s+(?<belo>\S+)\s+(?<plies>\S+)"
    r"(?<flags>(?:\s+[a-z0-9]+_(?:true|false)){10})\s+###\s*"
)
_MOVE_NUMBER_PATTERN = r"[WB][0-9]+\."
_MOVES_PATTERN = rf"^(?:{_MOVE_NUMBER_PATTERN}\S+\s*)*$"


def iter_chessdb_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the ChessDB text in `stream` with `options`."""
    return iter_line_tasks(stream, partial(_parse_batch, options))


def _parse_batch(options: ReadOptions, records: pl.DataFrame, line_count: int) -> GameBatch:
    """Parse the ChessDB lines in `records`, which span `line_count` input lines, with `options`."""
    text = pl.col("text")
    fields = records.filter(~text.str.starts_with("#")).with_columns(
        text.str.extract(r"^([^#]*(?:###)?)").str.extract_groups(_FIELDS_PATTERN).struct.unnest(),
        moves=text.str.splitn("###", 2).struct[1].str.strip_chars(),
    )
    tag_frame = fields.select(
        "line",
        "text",
        reason=build_rejection_reason(_build_rejection_conditions()),
        Result="result",
        Date=pl.when(~_is_flagged("date", "oyrange")).then("date"),
        WhiteElo=pl.when(~_is_flagged("welo")).then("welo"),
        BlackElo=pl.when(~_is_flagged("belo")).then("belo"),
        pgn=pl.col("moves").str.replace_all(_MOVE_NUMBER_PATTERN, ""),
    )
    return parse_game_records(tag_frame, options, line_count)


def _is_flagged(*names: str) -> pl.Expr:
    """Return an expression for whether any of the ChessDB flags `names` marks its field as corrupt."""
    return pl.col("flags").str.contains(rf"\s(?:{'|'.join(names)})_true")


def _build_rejection_conditions() -> dict[str, pl.Expr]:
    """Return the condition for each reason to reject a game, in order of precedence."""
    moves = pl.col("moves")
    return {
        "line that is not in ChessDB's layout": pl.col("flags").is_null(),
        "set-up position that the file does not give": _is_flagged("setup", "fen"),
        "no moves": moves == "",
        "result flagged as bad": _is_flagged("result", "result2"),
        "length flagged as bad": _is_flagged("blen"),
        "oddly formatted moves": ~moves.str.contains(_MOVES_PATTERN),
        "not as many moves as stated": moves.str.count_matches(_MOVE_NUMBER_PATTERN)
        != pl.col("plies").cast(pl.Int64, strict=False),
    }
