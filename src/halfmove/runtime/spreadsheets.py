"""Escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import polars as pl
import polars.selectors as cs

_FORMULA_START = r"'*(?:\s*[=+\-@]|[\t\r\n])"


def escape_csv_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Return `frame` with an apostrophe before each text cell that a spreadsheet would run as a formula."""
    text_columns = (cs.string() | cs.enum() | cs.categorical()).as_expr().cast(pl.String)
    return frame.with_columns(text_columns.str.replace(f"^({_FORMULA_START})", "'$1"))


def unescape_csv_formulas(cells: pl.Expr) -> pl.Expr:
    """Return `cells` without the apostrophes that `escape_csv_formulas` added."""
    return cells.str.replace(f"^'({_FORMULA_START})", "$1")
