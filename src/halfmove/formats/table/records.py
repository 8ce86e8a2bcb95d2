"""Splitting of delimited text into numbered rows of cells. A stray quote invalidates only one row."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TextIO

import polars as pl

from halfmove.formats.containers.streams import Stream
from halfmove.formats.lines import CUT_OFF, EXCERPT_CHARACTERS, open_text, read_bounded_line
from halfmove.runtime.limits import MAX_GAME_BYTES

TASK_BYTES = 4 << 20
_TASK_CELLS = 1 << 20
_METADATA_COLUMNS = {"line": pl.Int64, "text": pl.String, "cell_count": pl.Int64, "reason": pl.String}

_Row = tuple[str, list[str], str | None]  # the text, the cells and the rejection reason


class RowBatch(NamedTuple):
    """A batch of table rows, with the number of lines and characters that it spans."""

    frame: pl.DataFrame  # `line` (from 1), `text`, `cell_count`, `reason`, and the cells as "0", "1", ...
    line_count: int
    size: int


def split_rows(stream: Stream, separator: str, width: int, skipped_lines: int) -> Iterator[RowBatch]:
    """Yield the rows of `stream` after `skipped_lines`, as `width` cells split at `separator`.

    Batch boundaries depend only on the text.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_GAME_BYTES))
    schema = _METADATA_COLUMNS | dict.fromkeys(map(str, range(width)), pl.String)
    file = open_text(stream)
    rows = []
    line_count = skipped_lines
    size = 0
    for _ in range(skipped_lines):
        read_bounded_line(file)
    for text, cells, reason in _iter_rows(file, separator, width):
        if stream.damage and not text.endswith("\n"):
            reason = reason or CUT_OFF
        text = text.removesuffix("\n")
        retained_cells = [] if reason else cells[:width]
        rows.append((line_count + 1, text, len(cells), reason, *retained_cells, *[""] * (width - len(retained_cells))))
        line_count = line_count + 1 + text.count("\n")
        size = size + 1 + len(text)
        if size >= TASK_BYTES or len(rows) * width >= _TASK_CELLS:
            yield RowBatch(pl.DataFrame(rows, schema, orient="row"), line_count, size)
            rows = []
            line_count = 0
            size = 0
    yield RowBatch(pl.DataFrame(rows, schema, orient="row"), line_count, size)


def _iter_rows(file: TextIO, separator: str, width: int) -> Iterator[_Row]:
    """Yield the rows of `file`, split at `separator`, rejecting those with over `width` cells.

    A quoted cell may span lines only if that gives one well-formed row. Otherwise each line is a row.
    """
    pending_lines: deque[str] = deque()
    while line := pending_lines.popleft() if pending_lines else read_bounded_line(file):
        if len(line.encode()) > MAX_GAME_BYTES:
            yield line[:EXCERPT_CHARACTERS], [], f"row over {MAX_GAME_BYTES >> 20} MiB"
            continue
        cells = next(csv.reader([line.removesuffix("\n") + "\n"], delimiter=separator, skipinitialspace=True))
        if cells and cells[-1].endswith("\n"):
            yield _read_multiline_row(line, pending_lines, file, separator, width)
        else:
            yield line, cells, "row with too many cells" if "".join(cells[width:]).strip() else None


def _read_multiline_row(first_line: str, pending_lines: deque[str], file: TextIO, separator: str, width: int) -> _Row:
    """Return the row of `width` cells, split at `separator`, that starts with `first_line`.

    Further lines come from `pending_lines`, then `file`. If they form no valid row, they return to `pending_lines` and
    `first_line` is rejected.
    """
    consumed_lines = [first_line]

    def iter_lines() -> Iterator[str]:
        size = len(first_line)
        quote_count = 0
        yield first_line
        while (
            size <= MAX_GAME_BYTES
            and quote_count <= 2 * width
            and (line := pending_lines.popleft() if pending_lines else read_bounded_line(file))
        ):
            consumed_lines.append(line)
            size = size + len(line)
            quote_count = quote_count + line.replace('""', "").count('"')
            yield line

    with suppress(csv.Error):
        cells = next(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True, strict=True))
        has_two_stray_quotes = first_line.count(separator) == consumed_lines[-1].count(separator) == width - 1
        if len(cells) >= width and not "".join(cells[width:]).strip() and not has_two_stray_quotes:
            return "".join(consumed_lines), cells, None
    pending_lines.extendleft(reversed(consumed_lines[1:]))
    is_too_long = sum(map(len, consumed_lines)) > MAX_GAME_BYTES
    return (
        first_line,
        [],
        f"quote that is not closed within {MAX_GAME_BYTES >> 20} MiB" if is_too_long else "unclosed quote",
    )
