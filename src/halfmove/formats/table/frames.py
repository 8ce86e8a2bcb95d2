"""Reading of a typed table, such as Parquet, in the same way as a text table. Rows count as lines."""

from collections.abc import Iterator

import polars as pl

from halfmove.formats.batches import ReadOptions, ReadTask
from halfmove.formats.export import encode_json_column
from halfmove.formats.table.columns import require_roles
from halfmove.formats.table.layout import TableLayout
from halfmove.formats.table.reader import iter_row_tasks
from halfmove.formats.table.records import RowBatch
from halfmove.formats.table.round_headings import HEADINGS
from halfmove.formats.table.rows import parse_table_rows


def iter_frame_tasks(
    frames: Iterator[pl.DataFrame], schema: pl.Schema, options: ReadOptions, source: str
) -> Iterator[ReadTask]:
    """Return the tasks that read `frames` of `schema`, from the file `source`, with `options`."""
    names = _flatten_structs(schema.to_frame()).columns
    layout = TableLayout(source, names, require_roles(names, options.columns, source))
    return iter_row_tasks(map(_convert_to_rows, frames), parse_table_rows, layout, options)


def _flatten_structs(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with each struct column replaced by its fields, with dotted names."""
    while structs := [column.name for column in frame if column.dtype == pl.Struct]:  # as pandas.json_normalize does
        frame = frame.unnest(structs, separator=".")
    return frame


def _convert_to_rows(frame: pl.DataFrame) -> RowBatch:
    """Return `frame` as a batch of rows of text cells."""
    cells = pl.DataFrame({str(index): _format_cells(column) for index, column in enumerate(_flatten_structs(frame))})
    rows = cells.with_columns(
        text=pl.concat_str(pl.all().fill_null(""), separator=","),
        line=pl.int_range(1, pl.len() + 1),
        cell_count=cells.width,
        **dict.fromkeys(("reason", *HEADINGS), pl.lit(None, pl.String)),
    )
    return RowBatch(rows, len(rows), len(rows))


def _format_cells(column: pl.Series) -> pl.Series:
    """Return `column`, of any dtype, as the text that a CSV file would hold."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime):
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else ""))
    if dtype == pl.List(pl.String):
        return column.list.join(" ")
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype == pl.Duration:
        return column.dt.to_string("iso")
    if dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return column.bin.encode("hex")
    if dtype.is_nested():
        return column.to_frame("v").select(pl.when(pl.col("v").is_not_null()).then(encode_json_column("v"))).to_series()
    return column.cast(pl.String)
