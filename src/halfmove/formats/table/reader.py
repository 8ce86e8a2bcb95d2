"""Splitting of a table in a text file into read tasks."""

import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.table.columns import is_export, require_roles
from halfmove.formats.table.dates import DateOrderDetector
from halfmove.formats.table.exported import parse_export_rows
from halfmove.formats.table.header import find_header
from halfmove.formats.table.layout import TableLayout
from halfmove.formats.table.records import RowBatch, split_rows
from halfmove.formats.table.round_headings import attach_headings, find_event_title
from halfmove.formats.table.rows import parse_table_rows
from halfmove.runtime.errors import HalfmoveError, annotate_write_errors
from halfmove.runtime.text import escape_control_characters

MAX_COLUMNS = 1_000


def iter_table_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the delimited table in `stream` with `options`.

    Raises:
        HalfmoveError: The table has no header, lacks a required column, or has over MAX_COLUMNS.
    """
    header = find_header(stream.peek_head(), options)
    source = escape_control_characters(stream.name)
    if header is None:
        raise HalfmoveError(f"{source} has no row of column names. Start it with one, such as White,Black,Result.")
    names = header.names
    while len(names) > MAX_COLUMNS and not names[-1]:  # a spreadsheet may save all of its empty columns
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise HalfmoveError(f"{source} has over {MAX_COLUMNS:,} columns. Delete those that you do not need.")
    is_exported = is_export(names)
    roles = require_roles(names, {} if is_exported else options.columns, stream.name)
    layout = TableLayout(stream.name, names, roles, find_event_title(header.titles))
    row_batches = attach_headings(split_rows(stream, header.separator, len(names), header.last_line), header.titles)
    return iter_row_tasks(row_batches, parse_export_rows if is_exported else parse_table_rows, layout, options)


def iter_row_tasks(
    row_batches: Iterator[RowBatch], parse_rows: Callable[..., GameBatch], layout: TableLayout, options: ReadOptions
) -> Iterator[ReadTask]:
    """Yield a task that calls `parse_rows` on each of `row_batches`, with `layout` and `options`.

    From the first ambiguous date on, rows are spooled to disk until every date has been observed.
    """
    detector = DateOrderDetector()

    def iter_observed_batches() -> Iterator[RowBatch]:
        line_count = 0
        for rows in row_batches:
            layout.observe_dates(detector, rows.frame, line_count)
            line_count += rows.line_count
            yield rows

    remaining_batches = row_batches if options.date_order else iter_observed_batches()
    for first_batch in remaining_batches:
        for rows in (
            _spool_batches(chain([first_batch], remaining_batches)) if detector.has_ambiguous_date else [first_batch]
        ):
            date_order = options.date_order or detector.resolve_order(layout.source)
            yield ReadTask(rows.size, partial(parse_rows, rows.frame, layout, date_order, options, rows.line_count))


def _spool_batches(row_batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    """Yield `row_batches` again, after consuming all of them into a temporary file."""
    with tempfile.SpooledTemporaryFile(16 << 20) as file:
        batch_sizes = []
        for rows in row_batches:
            buffer = io.BytesIO()
            rows.frame.write_ipc(buffer, compression="lz4")
            with annotate_write_errors(tempfile.gettempdir()):
                batch_sizes.append((file.write(buffer.getvalue()), rows.line_count, rows.size))
                file.flush()
        file.seek(0)
        for byte_count, line_count, size in batch_sizes:
            yield RowBatch(pl.read_ipc(file.read(byte_count)), line_count, size)
