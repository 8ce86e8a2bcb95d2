"""The sheets of an .xlsx workbook as CSV, which the readers of text then recognise by content."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

lazy import fastexcel

from halfmove.formats.containers.streams import Stream
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters

MAX_WORKBOOK_BYTES = 512 << 20  # uncompressed
MAX_SHEET_CELLS = 50_000_000  # the library allocates the whole rectangle that a sheet's values span
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,9})(\d{1,18})["'][^<>]*(?<!/)>""")


def read_sheets(name: str, file: IO[bytes], archive: zipfile.ZipFile) -> Iterator[Stream]:
    """Yield each visible sheet that has values. The only sheet is called `name`, and one of several `name/SHEET`.

    Args:
        name: The name of the workbook.
        file: Its bytes.
        archive: `file`, opened as a zip.

    Raises:
        HalfmoveError: The workbook is damaged, or over MAX_WORKBOOK_BYTES or MAX_SHEET_CELLS.
    """
    try:
        _check_size(name, archive)
        file.seek(0)
        workbook = fastexcel.read_excel(file.read())
        sheets = [workbook.load_sheet(title, header_row=None, dtypes="string") for title in workbook.sheet_names]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HalfmoveError(f"{name} is a damaged workbook. Get it again, or save the sheet as CSV.") from error
    sheets = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    if not sheets:
        yield Stream(name, io.BytesIO().read)
    for sheet in sheets:
        text = sheet.to_polars().write_csv(include_header=False)
        stream = Stream(
            name if len(sheets) == 1 else f"{name}/{escape_control_characters(sheet.name)}",
            io.BytesIO(text.encode()).read,
        )
        stream.workbook = name
        yield stream


def _check_size(name: str, archive: zipfile.ZipFile) -> None:
    """Raise HalfmoveError if reading the workbook `name` in `archive` would exceed a limit."""
    if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise HalfmoveError(f"{name} is a workbook over {MAX_WORKBOOK_BYTES >> 20} MiB. Save the sheet as CSV.")
    for entry in archive.infolist():
        row_count = 0
        columns = set()
        for cell in _FILLED_CELL.finditer(archive.read(entry)):
            columns.add(cell[1])
            row_count = max(row_count, int(cell[2]))
        if row_count * max(map(_parse_column_number, columns), default=0) > MAX_SHEET_CELLS:
            raise HalfmoveError(
                f"{name} has a sheet that spans over {MAX_SHEET_CELLS:,} cells. Delete its stray cells."
            )


def _parse_column_number(letters: bytes) -> int:
    """Return the number of the column named `letters`: 1 for A, 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
