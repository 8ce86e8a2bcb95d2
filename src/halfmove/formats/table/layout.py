"""Access to a table's cells by role, independent of its column layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from halfmove.formats.headers.dates import DATE_PATTERN
from halfmove.formats.schema import SIDES
from halfmove.formats.table.columns import SIDE_WORDS
from halfmove.formats.table.dates import DateOrderDetector
from halfmove.formats.table.round_headings import extract_heading_date, extract_heading_round
from halfmove.runtime.spreadsheets import unescape_csv_formulas

DATE_ROLES = ("date", "utc_date", "started_at", "ended_at", "end_date")
MISSING_VALUES = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "null", "NULL", "None", "\\N"]
UNNAMED_PLAYER = "Me"  # the owner of a log that has a colour and an opponent, but no player column
_TIME_ROLES = {"started_at": ("time", "utc_time"), "ended_at": ("end_time",)}  # a time's column may hold the day too
# text, an epoch or an Excel serial day
_CONTAINS_DATE_PATTERN = rf"{DATE_PATTERN}|^[1-9]\d{{8,}}(?:\.\d+)?$|^[3-5]\d{{4}}[.,]\d+$"


@dataclass(frozen=True)
class TableLayout:
    """A table's file name, column names, and column index for each role."""

    source: str
    names: Sequence[str]
    roles: dict[str, int]
    title: str | None = None  # of a pairing list

    @property
    def is_player_view(self) -> bool:
        """Whether a row is one player's view of a game: the player, the colour and the opponent."""
        return "white" not in self.roles

    def select_cell(self, role: str) -> pl.Expr:
        """Return an expression for the cell of `role`, null where it is blank or has no column."""
        side, separator, attribute = role.partition("_")
        perspective_roles = [perspective + separator + attribute for perspective in ("player", "opponent")]
        if side in SIDES and self.roles.keys() & perspective_roles:
            player_cell, opponent_cell = map(self._select_raw_cell, perspective_roles)
            player_cell = player_cell if attribute or "player" in self.roles else pl.lit(UNNAMED_PLAYER)
            return pl.when(self.colour == side).then(player_cell).when(self.colour != side).then(opponent_cell)
        raw_cell = self._select_raw_cell(role)
        if role in _TIME_ROLES:
            times = map(self._select_raw_cell, _TIME_ROLES[role])
            return pl.coalesce(
                raw_cell, *(pl.when(time.str.contains(_CONTAINS_DATE_PATTERN)).then(time) for time in times)
            )
        if any(role in times for times in _TIME_ROLES.values()):
            return pl.when(~raw_cell.str.contains(_CONTAINS_DATE_PATTERN)).then(raw_cell)
        if role in ("round", "date"):
            return pl.coalesce(raw_cell, extract_heading_round() if role == "round" else extract_heading_date())
        return pl.coalesce(raw_cell, pl.lit(self.title, pl.String)) if role == "event" else raw_cell

    @cached_property
    def colour(self) -> pl.Expr:
        """An expression for `white` or `black`. B is Black, unless N (noirs, negras) occurs too."""
        word = self._select_raw_cell("colour").str.to_lowercase().str.replace_many(["ß", "ё"], ["ss", "е"])
        word = pl.when((word == "b") & (word == "n").any()).then(pl.lit("w")).otherwise(word)
        sides = {name: side for side, names in SIDE_WORDS.items() for name in names.split()}
        return word.replace_strict(sides | dict.fromkeys("ns", "black"), default=None)

    def observe_dates(self, detector: DateOrderDetector, rows: pl.DataFrame, lines_before: int) -> None:
        """Pass the dates in `rows`, which follow `lines_before` lines, to `detector`."""
        for dates in rows.select(self.select_cell(role).alias(role) for role in DATE_ROLES):
            if dates.null_count() < len(dates):
                detector.observe_dates(dates, rows["line"] + lines_before)

    def _select_raw_cell(self, role: str) -> pl.Expr:
        """Return an expression for the cleaned text of the column for `role`, or null if there is none."""
        if role not in self.roles:
            return pl.repeat(None, pl.len(), dtype=pl.String)
        text = clean_cell(self.roles[role])
        if role == "round" or role.endswith(("_elo", "_rating_diff", "_score", "result", "_seconds")):
            text = _normalize_digits(text)
        if role.endswith(("_fide_id", "_ai_level", "_seconds")):
            text = text.str.strip_suffix(".0")  # as pandas writes a column with gaps
        return (
            text
            if role in (*SIDES, "player", "opponent", "winner")
            else pl.when(~text.is_in(MISSING_VALUES)).then(text)
        )


def clean_cell(index: int) -> pl.Expr:
    """Return an expression for the column at `index`, stripped and unescaped, or null if it is blank."""
    text = unescape_csv_formulas(pl.col(str(index)).str.replace_all("\xa0", " ", literal=True).str.strip_chars())
    return pl.when(text != "").then(text)


def _normalize_digits(text: pl.Expr) -> pl.Expr:
    """Return `text` with ASCII digits and without scientific notation: 1.85E+03 gives 1850."""
    text = text.str.replace_many([chr(0xFF10 + digit) for digit in range(10)], list("0123456789"))
    number = text.str.extract(r"^(-?[0-9](?:[.,][0-9]+)?[eE][-+]?[0-9]+)$").str.replace(",", ".")
    return pl.coalesce(number.cast(pl.Float64, strict=False).cast(pl.String).str.strip_suffix(".0"), text)
