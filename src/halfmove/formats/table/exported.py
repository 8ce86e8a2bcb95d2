"""The reader for halfmove's CSV export, which restores the same games."""

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions
from halfmove.formats.exported import BAD_VALUE, parse_exported_rows
from halfmove.formats.records import build_rejection_reason
from halfmove.formats.schema import GAME, TAGS, TIMESTAMP_DTYPE
from halfmove.formats.table.columns import normalize_name
from halfmove.formats.table.dates import parse_timestamps
from halfmove.formats.table.layout import TableLayout
from halfmove.formats.table.rows import drop_non_game_rows
from halfmove.runtime.spreadsheets import unescape_csv_formulas

_NUMBER = r"(?:null|-?(?:0|[1-9][0-9]{0,9})(?:\.[0-9]{1,20})?(?:e-?[0-9]{1,2})?)"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u00[0-9a-fA-F]{2})*"'
_PAIR = rf'\{{"name":{_STRING},"value":(?:{_STRING}|null)\}}'


def parse_export_rows(
    rows: pl.DataFrame, layout: TableLayout, date_order: str | None, options: ReadOptions, line_count: int
) -> GameBatch:
    """Parse the exported `rows` in `layout`, which span `line_count` lines, with `options`.

    Dates are in `date_order`. A row with a cell that its column cannot hold is rejected.
    """
    rows = drop_non_game_rows(rows, layout)
    keys = list(map(normalize_name, layout.names))
    column_indices = {name: keys.index(normalize_name(name)) for name in GAME}
    cells = rows.select(
        unescape_csv_formulas(pl.col(str(index))).replace("", None).alias(name)
        for name, index in column_indices.items()
    )
    games = pl.DataFrame([_parse_cells(column, date_order).alias(column.name) for column in cells])
    invalid_column = pl.coalesce(
        pl.when(games[name].is_null() & cells[name].is_not_null()).then(pl.lit(name)) for name in GAME
    )
    is_short = pl.col("cell_count") <= max(column_indices.values())
    is_empty = cells["variant"].is_null()
    reason = build_rejection_reason(
        {"row with too few cells": is_short, "row without a game": is_empty, BAD_VALUE: invalid_column.is_not_null()}
    )
    games = games.with_columns(moves=pl.when(pl.col("plies").is_not_null()).then(pl.col("moves").fill_null([])))
    return parse_exported_rows(
        games.hstack(rows.select("line", "text", reason=reason, detail=invalid_column)), options, line_count
    )


def _parse_cells(cells: pl.Series, date_order: str | None) -> pl.Series:
    """Return `cells` parsed for their column, with dates in `date_order` and null where invalid.

    Numbers and booleans stay text, which `parse_exported_rows` converts.
    """
    dtype = GAME[cells.name]
    if cells.name == "moves":
        return cells.str.extract_all(r"\S+")
    if dtype == pl.String:
        return cells
    cells = cells.str.strip_chars()
    if isinstance(dtype, pl.List):
        item_pattern, json_dtype = (_PAIR, TAGS) if dtype == TAGS else (_NUMBER, pl.List(pl.Float64))
        is_json = cells.str.contains(rf"^\[(?:{item_pattern}(?:,{item_pattern})*)?\]$").fill_null(False)
        return cells.set(~is_json, None).str.json_decode(json_dtype).cast(dtype, strict=False)
    if dtype in (pl.Date, TIMESTAMP_DTYPE):
        return parse_timestamps(cells, date_order)["moment" if dtype == TIMESTAMP_DTYPE else "day"]
    ungrouped_cells = cells.str.replace(r"^(\d{1,3})[,.'\s](\d{3})$", "$1$2") if dtype.is_integer() else cells
    return ungrouped_cells.str.replace(",", ".")
