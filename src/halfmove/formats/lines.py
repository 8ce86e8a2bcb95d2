"""Splitting of a text stream into lines, each of which is a record, in bounded memory."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import TextIO

import polars as pl

from halfmove.formats.batches import GameBatch, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.pgn import faults
from halfmove.runtime.limits import MAX_GAME_BYTES

RecordParser = Callable[[pl.DataFrame, int], GameBatch]  # takes `line`, `text` and `reason`, and the line count

TASK_CHARACTERS = 4 << 20
RECORDS_PER_TASK = 1 << 14
EXCERPT_CHARACTERS = 1 << 10  # retained from a record that is too long
_BLANK_CHARACTERS = "\ufeff\xa0 \t\x00\x0c\x1a"
CUT_OFF = faults.REASONS[faults.CUT_OFF]
TOO_LONG = faults.REASONS[faults.TOO_MANY_BYTES]


def open_text(stream: Stream) -> TextIO:
    """Return `stream` as a text file in which every line ending is a line feed."""
    return io.TextIOWrapper(stream, "utf-8-sig", "replace")


def read_bounded_line(file: TextIO) -> str:
    """Read a line of `file`. An overlong one is truncated to just over MAX_GAME_BYTES characters."""
    line = remainder = file.readline(MAX_GAME_BYTES + 1)
    while len(remainder) > MAX_GAME_BYTES and not remainder.endswith("\n"):
        remainder = file.readline(MAX_GAME_BYTES + 1)
    return line


def iter_line_tasks(stream: Stream, parse_records: RecordParser) -> Iterator[ReadTask]:
    """Yield tasks that each pass a batch of the non-blank lines of `stream` to `parse_records`."""
    file = open_text(stream)
    while text := file.read(TASK_CHARACTERS) + read_bounded_line(file):
        lines = pl.Series("text", [text.removesuffix("\n")]).str.split("\n").explode(empty_as_null=False).to_frame()
        is_truncated = bool(stream.damage) and not text.endswith("\n")
        for start in range(0, len(lines), RECORDS_PER_TASK):
            batch = lines.slice(start, RECORDS_PER_TASK)
            truncated_line = len(lines) - start if is_truncated else 0
            yield ReadTask(
                len(text) * len(batch) // len(lines), partial(_parse_lines, parse_records, batch, truncated_line)
            )


def _parse_lines(parse_records: RecordParser, lines: pl.DataFrame, truncated_line: int) -> GameBatch:
    """Pass `lines` to `parse_records`, rejecting overlong ones and number `truncated_line` (0: none)."""
    text = pl.col("text")
    line = pl.int_range(1, pl.len() + 1)
    is_too_long = text.str.len_bytes() > MAX_GAME_BYTES
    records = lines.select(
        line=line,
        text=pl.when(is_too_long)
        .then(text.str.head(EXCERPT_CHARACTERS))
        .otherwise(text)
        .str.strip_chars(_BLANK_CHARACTERS),
        reason=pl.when(is_too_long).then(pl.lit(TOO_LONG)).when(line == truncated_line).then(pl.lit(CUT_OFF)),
    )
    return parse_records(records.filter(text != ""), len(lines))
