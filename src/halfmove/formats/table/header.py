"""Detection of a table's separator and header row, below any title rows."""

import csv
import re
from collections.abc import Iterator, Sequence
from heapq import merge
from typing import NamedTuple

from halfmove.formats.batches import ReadOptions
from halfmove.formats.table.columns import detect_roles, find_missing_roles

_SEPARATORS = ",;\t|"
_SEARCHED_BYTES = 256 << 10
_MAX_HEADER_LINES = 10
_MIN_COLUMNS = 3
_JSON_OR_PGN = re.compile(r'\s*(\{|\[\s*[{"\[\]]|\[\w+\s+")')
_RESULT = re.compile(r"1 ?[-–:] ?0|0 ?[-–:] ?1|(1/2|½) ?[-–:] ?(1/2|½)|draw", re.IGNORECASE)


class Header(NamedTuple):
    """A table's separator and column names, and the number of the header's last line."""

    separator: str
    names: list[str]
    last_line: int
    titles: Sequence[str] = ()  # the lines above it


def is_table(head: bytes, options: ReadOptions) -> bool:
    """Return whether `head`, a file's first bytes, is a table of games given `options`.

    That includes a table whose columns still need a mapping.
    """
    return find_header(head, options) is not None


def find_header(head: bytes, options: ReadOptions) -> Header | None:
    """Return the header of the table in `head`, a file's first bytes, given `options`; or None."""
    text = head[:_SEARCHED_BYTES].decode("utf-8-sig", "ignore")
    if _JSON_OR_PGN.match(text):
        return None
    lines = re.split(r"\r\n|\r|\n", text)
    separator_match = re.match(r'(?i)"?sep=([\t!#-~])', lines[0])
    separators = separator_match[1] if separator_match else _SEPARATORS
    for row in merge(
        *(_iter_header_candidates(lines, separator) for separator in separators), key=lambda row: row.last_line
    ):
        if not find_missing_roles(detect_roles(row.names, options.columns)):
            return row._replace(titles=lines[: row.last_line - 1])
    fallback_headers = (
        _guess_header(list(_iter_header_candidates(lines, separator)), options) for separator in separators
    )
    return max(filter(None, fallback_headers), key=_count_names, default=None)


def _iter_header_candidates(lines: list[str], separator: str) -> Iterator[Header]:
    """Yield each row of `lines`, split at `separator`, that has enough names to be a header."""
    for index, line in enumerate(lines):
        if separator not in line and not line.startswith('"'):
            continue
        following_lines = (line + "\n" for line in lines[index : index + _MAX_HEADER_LINES])
        reader = csv.reader(following_lines, delimiter=separator, skipinitialspace=True)
        try:
            names = [" ".join(name.split()) for name in next(reader)]
        except csv.Error:  # a cell over the field size limit
            continue
        row = Header(separator, names, index + reader.line_num)
        if _count_names(row) >= _MIN_COLUMNS:
            yield row


def _count_names(row: Header) -> int:
    """Return the number of non-empty names in `row`."""
    return sum(map(bool, row.names))


def _guess_header(rows: list[Header], options: ReadOptions) -> Header | None:
    """Return the first of `rows` with the most names, if they look like a table of games; or None.

    Most rows must have its width, and there must be a known column name, a result or a column mapping in `options`.
    """
    if not rows:
        return None
    header = max(rows, key=_count_names)
    same_width_rows = [row for row in rows if len(row.names) == len(header.names)]
    game_roles = detect_roles(header.names, {}).keys() & {"white", "black", "opponent", "result", "winner"}
    has_results = any(_RESULT.fullmatch(cell) for row in same_width_rows for cell in row.names)
    has_mapping = options.columns and len(same_width_rows) > 1
    return header if 2 * len(same_width_rows) > len(rows) and (game_roles or has_results or has_mapping) else None
