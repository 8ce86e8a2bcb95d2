"""Reading of halfmove's exports. Moves are replayed; other columns are validated and then unchanged."""

from typing import Any

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions
from halfmove.formats.records import build_rejection_reason, compute_accepted_mask, parse_game_records
from halfmove.formats.schema import GAME, PER_PLY_VALUES, RESULTS, SPEEDS, TIMESTAMP_DTYPE
from halfmove.formats.sites import fill_game_id
from halfmove.runtime.limits import MAX_TAG_NAME_BYTES

EXPORT_SCHEMA = pl.Schema({**GAME, "moves": pl.List(pl.String)})
TAG_NAME_PATTERN = rf"^[A-Za-z0-9_+#=:.-]{{1,{MAX_TAG_NAME_BYTES}}}$"
BAD_VALUE = "value that its column cannot hold"
_MAX_SECONDS = 1e12


def parse_exported_rows(frame: pl.DataFrame, options: ReadOptions, line_count: int) -> GameBatch:
    """Parse the exported games in `frame`, which span `line_count` input lines, with `options`.

    `frame` has `line`, `text` and the columns of schema.GAME, with `moves` as lists of SAN. A column that is not a list
    may be text, and any may be absent. A row with a `reason` is rejected.
    """
    dtypes: dict[str, Any] = {**EXPORT_SCHEMA, "reason": pl.String, "detail": pl.String}
    frame = frame.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in dtypes.items() if name not in frame)
    typed_frame = pl.DataFrame([_cast_column(frame[name], dtype) for name, dtype in EXPORT_SCHEMA.items()])
    invalid_column = _find_invalid_column(frame, typed_frame)
    records = frame.select(
        "line",
        "text",
        reason=build_rejection_reason({BAD_VALUE: invalid_column.is_not_null()}),
        detail=pl.when(pl.col("reason").is_null()).then(invalid_column).otherwise("detail"),
    ).hstack(
        typed_frame.select(
            *PER_PLY_VALUES,
            Variant=pl.col("variant").fill_null("standard"),
            FEN="fen",
            pgn=pl.col("moves").list.join(" "),
        )
    )
    batch = parse_game_records(records, options, line_count)
    return batch._replace(games=_merge_replayed_moves(typed_frame.filter(compute_accepted_mask(batch)), batch.games))


def _cast_column(column: pl.Series, dtype: Any) -> pl.Series:
    """Return `column` as `dtype`, with null where a value cannot be converted."""
    if column.dtype == pl.String and dtype == TIMESTAMP_DTYPE:
        iso_text = column.str.replace(" ", "T").str.replace(r"(:\d\d:[\d.]+)(?:Z| ?UTC)?$", "${1}+00:00")
        return iso_text.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%z", time_unit="ms", time_zone="UTC", strict=False)
    if column.dtype == pl.String and dtype == pl.Date:
        return column.str.to_date("%Y-%m-%d", strict=False)
    if column.dtype == pl.String and dtype == pl.Boolean:
        return column.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None).cast(dtype)
    if column.dtype == pl.String and dtype.is_integer():  # pandas writes 1500.0 in a column with gaps
        column = column.cast(pl.Float64, strict=False)
    try:
        return column.cast(dtype, strict=False)
    except pl.exceptions.PolarsError:
        return pl.Series(column.name, dtype=dtype).clear(len(column))


def _find_invalid_column(raw_frame: pl.DataFrame, typed_frame: pl.DataFrame) -> pl.Series:
    """Return for each row the name of a column that is invalid in `typed_frame`, or null.

    A value of `raw_frame` that became null in `typed_frame` is invalid too.
    """
    item = pl.element()
    is_valid_tag = item.struct["name"].str.contains(TAG_NAME_PATTERN) & item.struct["value"].is_not_null()
    validity_checks = {
        "result": pl.col("result").is_in(RESULTS),
        "speed": pl.col("speed").is_in(SPEEDS),
        "tags": pl.col("tags").list.eval(is_valid_tag.fill_null(False)).list.all(),
        "moves": pl.col("moves").list.eval(item.is_not_null()).list.all(),
        "clocks": pl.col("clocks").list.eval(item.is_between(0, _MAX_SECONDS)).list.all(),
    }
    validity_checks |= {name: pl.col(name) > 0 for name in ("white_elo", "black_elo")}
    validity_checks |= {name: pl.col(name) >= 0 for name in ("base_seconds", "increment_seconds")}
    for name in ("date", "started_at", "ended_at"):
        validity_checks[name] = pl.col(name).cast(pl.Date).is_between(pl.date(999, 1, 1), pl.date(10_000, 12, 31))
    cast_failures = {name: raw_frame[name].is_not_null() & pl.col(name).is_null() for name in EXPORT_SCHEMA}
    names = (
        pl.when(cast_failures[name] | ~validity_checks.get(name, pl.lit(True))).then(pl.lit(name))
        for name in EXPORT_SCHEMA
    )
    return typed_frame.select(pl.coalesce(names)).to_series()


def _merge_replayed_moves(typed_frame: pl.DataFrame, replayed_games: pl.DataFrame) -> pl.DataFrame:
    """Return `typed_frame` with the moves, variant and starting position of `replayed_games`."""
    has_moves = pl.col("moves").is_not_null()  # an export of headers only has none

    def select_per_ply_values(name: str) -> pl.Expr:
        return pl.when(pl.col(name).list.len() == replayed_games["plies"]).then(name).otherwise(replayed_games[name])

    return typed_frame.with_columns(
        fill_game_id(),
        replayed_games["variant"],
        replayed_games["fen"],
        pl.col("tags").fill_null([]),
        **{name: pl.when(has_moves).then(replayed_games[name]) for name in ("plies", "moves")},
        **{name: pl.when(has_moves).then(select_per_ply_values(name)) for name in PER_PLY_VALUES},
    )
