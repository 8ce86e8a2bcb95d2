"""The Parquet reader, for Lichess's games, halfmove's exports and store parts, and other tables.

A row counts as a line.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import DAMAGED, Stream
from halfmove.formats.exported import EXPORT_SCHEMA, TAG_NAME_PATTERN, parse_exported_rows
from halfmove.formats.move_codes import convert_codes_to_san
from halfmove.formats.records import parse_game_records
from halfmove.formats.table.frames import iter_frame_tasks
from halfmove.runtime.errors import HalfmoveError

_ROWS_PER_TASK = 1 << 13
_BUFFER_BYTES = 1 << 20
_LICHESS_COLUMNS = {"White", "Black", "Result", "movetext"}
_EXPORT_COLUMNS = {"game_id", "white", "black", "base_seconds", "moves"}
_READ_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


def iter_parquet_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Yield the tasks that read the Parquet in `stream` with `options`.

    Raises:
        HalfmoveError: The file's metadata is truncated or corrupt.
    """
    with stream.open_seekable() as file:
        try:
            parquet_file = pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
            tasks = _create_tasks(parquet_file, stream, options)
        except (*_READ_ERRORS, pl.exceptions.PolarsError) as error:
            raise HalfmoveError(
                f"{stream.name} is Parquet that is cut short or damaged, so none of it can be read. Get it again."
            ) from error
        yield from tasks


def _create_tasks(parquet_file: Any, stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that suit the schema of `parquet_file`, from `stream`, given `options`."""
    schema = pl.DataFrame(parquet_file.schema_arrow.empty_table()).schema
    frames = _iter_row_batches(parquet_file, stream)
    if set(schema) >= _EXPORT_COLUMNS and schema["moves"] == pl.List:
        return (ReadTask(len(rows), partial(_parse_export_rows, options, rows)) for rows in frames)
    if set(schema) >= _LICHESS_COLUMNS and schema["movetext"] == pl.String and not options.columns:
        return (ReadTask(len(rows), partial(_parse_lichess_rows, options, rows)) for rows in frames)
    return iter_frame_tasks(frames, schema, options, stream.name)


def _iter_row_batches(parquet_file: Any, stream: Stream) -> Iterator[pl.DataFrame]:
    """Yield the rows of `parquet_file` in batches. At corrupt data, record damage on `stream` and stop."""
    try:
        for group_index in range(parquet_file.num_row_groups):
            for rows in parquet_file.iter_batches(_ROWS_PER_TASK, row_groups=[group_index], use_threads=False):
                rows.validate(full=True)
                yield pl.DataFrame(rows)
    except _READ_ERRORS as error:
        if getattr(error, "errno", None) is not None:  # a real I/O error, not corrupt data
            raise
        stream.record_damage(DAMAGED)


def _parse_lichess_rows(options: ReadOptions, rows: pl.DataFrame) -> GameBatch:
    """Parse `rows`, which have a column for each tag and `movetext`, with `options`."""
    tags = [
        _format_tag_column(name, dtype)
        for name, dtype in rows.schema.items()
        if name[:1].isupper() and re.match(TAG_NAME_PATTERN, name) and not dtype.is_nested() and dtype != pl.Binary
    ]
    return _add_rejected_text(
        rows, parse_game_records(_add_line_numbers(rows.select(*tags, pgn="movetext")), options, len(rows))
    )


def _format_tag_column(name: str, dtype: pl.DataType) -> pl.Expr:
    """Return an expression that converts the column `name` of type `dtype` for use as a tag value."""
    if dtype == pl.Time:
        return pl.col(name).dt.to_string("%H:%M:%S%.f")
    return pl.col(name).cast(pl.Date if dtype == pl.Datetime else pl.String)


def _parse_export_rows(options: ReadOptions, rows: pl.DataFrame) -> GameBatch:
    """Parse the `rows` of a halfmove export or store part with `options`."""
    games = rows = rows.select(name for name in EXPORT_SCHEMA if name in rows)
    if rows["moves"].explode(empty_as_null=False).dtype.is_numeric():
        games = convert_codes_to_san(rows)
    return _add_rejected_text(rows, parse_exported_rows(_add_line_numbers(games), options, len(rows)))


def _add_line_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with a `line` number from 1 and a null `text`."""
    return rows.with_row_index("line", 1).with_columns(text=pl.lit(None, pl.String))


def _add_rejected_text(rows: pl.DataFrame, batch: GameBatch) -> GameBatch:
    """Return `batch` with each rejected one of `rows` as JSON `text`, without binary columns."""
    if batch.rejected.is_empty():
        return batch
    texts = rows[batch.rejected["line"] - 1].select(pl.exclude(pl.Binary)).to_struct("text").struct.json_encode()
    return batch._replace(rejected=batch.rejected.with_columns(texts))
