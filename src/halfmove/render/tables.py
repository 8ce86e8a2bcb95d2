"""The table block. It holds values, not text, so that one table gives both the printed cells and a data frame."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import polars as pl

from halfmove.render.phrases import format_estimate_parts, format_gain_parts, format_number
from halfmove.stats.intervals import Estimate


class Gain(NamedTuple):
    """A difference from a baseline, positive where the model is better. It reads 'better by 0.012'."""

    estimate: Estimate


class Number(NamedTuple):
    """A cell with a format of its own, for a column whose rows have different units."""

    value: float | Estimate
    spec: str


class FormattedNumber(NamedTuple):
    """A cell that is a number in the frame, and prints as this text."""

    value: float
    text: str


type Cell = str | float | datetime.date | Estimate | Gain | Number | FormattedNumber | None


class Column(NamedTuple):
    """A column's title, number format and name in the data frame."""

    title: str
    spec: str = ""  # the format of its numbers, as ".1%"
    name: str = ""  # in the frame. By default the title, as 'Log loss' gives `log_loss`


type Header = Sequence[str | tuple[str, str] | tuple[str, str, str]]  # titles, or the fields of columns


@dataclass(frozen=True)
class Table:
    """A table whose first column labels the rows. The second line of a text cell is shown in small type."""

    name: str  # its key in `result.tables`
    title: str
    header: Header
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    is_half_width: bool = False  # as for a chart
    is_scrollable: bool = False  # on a page, scrolls in its own pane under a fixed header and first column
    first_card_index: int | None = None  # if set, the rows link to the page's cards from this index on
    wraps_last_column: bool = False  # in a terminal, for a column of sentences
    kind: ClassVar[str] = "table"

    @property
    def columns(self) -> list[Column]:
        """Return the header with each entry expanded to a Column."""
        return [Column(entry) if isinstance(entry, str) else Column(*entry) for entry in self.header]

    @property
    def titles(self) -> list[str]:
        """Return the title of each column."""
        return [column.title for column in self.columns]

    @property
    def is_text(self) -> list[bool]:
        """Return, for each column, whether it holds only text and is therefore left-aligned."""
        return [all(isinstance(row[index], str | None) for row in self.rows) for index in range(len(self.header))]

    @property
    def formatted_rows(self) -> list[list[tuple[str, str]]]:
        """Return each cell as a pair of strings: its value, and its interval or other detail."""
        specs = [column.spec for column in self.columns]
        return [[_format_cell(cell, spec) for cell, spec in zip(row, specs, strict=True)] for row in self.rows]

    @property
    def frame(self) -> pl.DataFrame:
        """Return the unrounded values. The interval of a column `log_loss` is in `log_loss_low` and `log_loss_high`."""
        columns: dict[str, Sequence[Any]] = {}
        for index, (title, _, name) in enumerate(self.columns):
            name = name or "_".join(re.findall(r"\w+", title.lower())) or "name"
            name += f"_{index}" * (name in columns)
            cells = [row[index] for row in self.rows]
            values = [cell[0] if isinstance(cell, Gain | Number | FormattedNumber) else cell for cell in cells]
            columns[name] = [value.value if isinstance(value, Estimate) else value for value in values]
            if any(isinstance(value, Estimate) for value in values):
                columns |= {
                    f"{name}_{bound}": [getattr(value, bound, None) for value in values] for bound in ("low", "high")
                }
        return pl.DataFrame(columns, strict=False)


def _format_cell(cell: Cell, spec: str) -> tuple[str, str]:
    """Return the value and the detail of `cell` as text, with `spec` as the default number format."""
    match cell:
        case None:
            return "", ""
        case bool():
            return "yes" if cell else "no", ""
        case Number():
            return _format_cell(*cell)
        case FormattedNumber():
            return cell.text, ""
        case Gain():
            return format_gain_parts(cell.estimate, spec)
        case Estimate():
            return format_estimate_parts(cell, spec)
        case str() | datetime.date():
            value, _, detail = str(cell).partition("\n")
            return value, detail
    return format_number(cell, spec or ("," if isinstance(cell, Integral) else ",.4g")), ""


def convert_records_to_frame(record_type: type, records: Sequence[Any]) -> pl.DataFrame:
    """Return `records`, dataclasses of `record_type`, as a frame. A nested dataclass becomes a struct, as in JSON."""

    def infer_dtype(hint: Any) -> Any:
        return (
            pl.Struct({record_field.name: infer_dtype(record_field.type) for record_field in fields(hint)})
            if is_dataclass(hint)
            else hint
        )

    return pl.DataFrame(
        [asdict(record) for record in records],
        {record_field.name: infer_dtype(record_field.type) for record_field in fields(record_type)},
    )


def convert_frame_to_records[Record](record_type: type[Record], frame: pl.DataFrame) -> list[Record]:
    """Return each row of `frame` as a dataclass of `record_type`. This inverts `convert_records_to_frame`."""

    def build_record(hint: Any, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return hint(*(build_record(record_field.type, value[record_field.name]) for record_field in fields(hint)))

    return [build_record(record_type, row) for row in frame.iter_rows(named=True)]
