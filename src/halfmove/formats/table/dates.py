"""Parsing of a table's dates and times, and detection of its day and month order."""

from dataclasses import dataclass, field
from functools import partial

import polars as pl

from halfmove.formats.headers.dates import parse_date, parse_utc_milliseconds
from halfmove.formats.headers.values import map_distinct
from halfmove.formats.schema import TIMESTAMP_DTYPE
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters

_TIME = (
    r"(?i)(?:T|,?\s+(?:at\s+)?)(?<hour>[0-9]{1,2})(?<rest>:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?)"
    r"\s*(?<half>[ap]\.?m\.?)?\s*(?<zone>[a-z]{0,4})\s*(?<shift>[-+][0-9]{2}(?::?[0-9]{2})?)?"
    r"(?:\s*\([^()]*\))?$"  # JavaScript appends the zone's name
)
_TIMESTAMP_SCHEMA = pl.Schema(
    {"day": pl.Date(), "moment": TIMESTAMP_DTYPE, "zoned": pl.Boolean(), "rounded": pl.Boolean()}
)
_DAY_MS = 86_400_000
_EXCEL_SERIAL_OF_1970 = 25_569
_ROUNDED_EPOCH_STEP_MS = 10**7  # the step of an epoch that a spreadsheet has shown as 1.50421E+12


@dataclass
class DateOrderDetector:
    """Evidence for a table's date order: the first date that is "dmy", "mdy" or "either", with its line."""

    examples: dict[str, str] = field(default_factory=dict)

    @property
    def has_ambiguous_date(self) -> bool:
        """Whether any observed date is valid in both orders."""
        return "either" in self.examples

    def observe_dates(self, dates: pl.Series, lines: pl.Series) -> None:
        """Record the order that each of `dates`, found on `lines`, implies."""
        text_dates = dates.set(dates.cast(pl.Float64, strict=False).is_not_null(), None)
        kinds = map_distinct(_strip_time(text_dates), _classify_date_order, pl.String)
        observations = pl.DataFrame({"kind": kinds, "date": dates, "line": lines}).drop_nulls("kind")
        for kind, date, line in observations.unique("kind", keep="first").iter_rows():
            self.examples.setdefault(kind, f"{date!r} on line {line}")

    def resolve_order(self, source: str) -> str | None:
        """Return the only order that fits the dates, or None if no date is ambiguous.

        Raises:
            HalfmoveError: The dates of the file `source` do not determine the order.
        """
        observed_orders = [order for order in ("dmy", "mdy") if order in self.examples]
        if not self.has_ambiguous_date or len(observed_orders) == 1:
            return observed_orders[0] if self.has_ambiguous_date else None
        explanation = (
            f"{self.examples['dmy']} and {self.examples['mdy']} disagree"
            if observed_orders
            else "no other date settles it"
        )
        cause = (
            f"In {source}, the date {self.examples['either']} is ambiguous: day or month may come first, and "
            f"{explanation}."
        )
        raise HalfmoveError(escape_control_characters(f"{cause} Pass `date_order='dmy'` or `date_order='mdy'`."))


def parse_timestamps(texts: pl.Series, order: str | None) -> pl.DataFrame:
    """Return the `day`, `moment`, `zoned` and `rounded` of each of `texts`, with dates in `order`.

    `moment` is null without an exact time of day. `zoned` is false where UTC was assumed. `rounded` marks an epoch that
    has lost its last digits.
    """
    if not texts.count():
        return _TIMESTAMP_SCHEMA.to_frame().clear(len(texts)).with_columns(pl.col("zoned", "rounded").fill_null(False))
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    numeric_timestamps = _parse_numeric_timestamps(texts, numbers)
    text_dates = texts.set(numeric_timestamps["day"].is_not_null(), None)
    parts = text_dates.str.extract_groups(_TIME).struct.unnest()
    hour = pl.col("hour").cast(pl.Int64)
    meridiem = pl.col("half").str.to_lowercase().str.head(1)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p").cast(pl.Int64))
    zone_offset = pl.col("shift").str.pad_end(5, "0").fill_null("")
    clock = pl.concat_str(hour, pl.col("rest").str.replace(",", "."), pl.col("zone").str.to_uppercase(), zone_offset)
    time_fields = parts.select(clock=clock, zoned=(pl.col("zone") != "") | pl.col("shift").is_not_null())
    day = map_distinct(_strip_time(text_dates), partial(parse_date, order=order), pl.Date)
    timestamp = (day.cast(pl.Int64) * _DAY_MS + parse_utc_milliseconds(time_fields["clock"])).cast(TIMESTAMP_DTYPE)
    return numeric_timestamps.with_columns(
        pl.col("day").fill_null(day),
        pl.col("moment").fill_null(timestamp),
        zoned=pl.col("zoned") | time_fields["zoned"],
    ).with_columns(pl.col("zoned", "rounded").fill_null(False))


def _parse_numeric_timestamps(texts: pl.Series, numbers: pl.Series) -> pl.DataFrame:
    """Return _TIMESTAMP_SCHEMA columns for `numbers`, which were parsed from `texts`.

    A number is an Excel serial day, or an epoch in seconds to nanoseconds. Their ranges are disjoint.
    """
    number = pl.col("number")
    text = pl.col("text")
    is_serial = number.is_between(10_000, 80_000)
    is_epoch = number.is_between(1e8, 5e18)
    unit_ms = (
        pl.when(number < 1e11).then(1e3).when(number < 1e14).then(1.0).when(number < 1e17).then(1e-3).otherwise(1e-6)
    )
    exact_ms = (
        pl.when(is_serial)
        .then(((number - _EXCEL_SERIAL_OF_1970) * 86_400).round() * 1000)
        .when(is_epoch)
        .then(number * unit_ms)
    )
    milliseconds = exact_ms.round().cast(pl.Int64, strict=False)
    is_abbreviated = text.str.contains(r"^\d(?:[.,]\d{0,8})?[eE]") | (number >= 1e11) & (
        milliseconds % _ROUNDED_EPOCH_STEP_MS == 0
    )
    is_rounded = is_epoch & is_abbreviated & (milliseconds % _DAY_MS != 0)
    day = (milliseconds // _DAY_MS).cast(pl.Date, strict=False)
    timestamp = pl.when(~is_rounded).then(milliseconds).cast(TIMESTAMP_DTYPE)
    return pl.DataFrame({"text": texts, "number": numbers}).select(
        day=day,
        moment=pl.when(is_epoch | (milliseconds % _DAY_MS != 0)).then(timestamp),
        zoned=is_epoch,
        rounded=is_rounded,
    )


def _strip_time(texts: pl.Series) -> pl.Series:
    """Return `texts` without any trailing time of day."""
    return texts.str.replace(_TIME, "")


def _classify_date_order(text: str) -> str | None:
    """Return "dmy", "mdy" or "either" for the orders that fit `text`, or None if order is irrelevant."""
    day_first = parse_date(text, "dmy")
    month_first = parse_date(text, "mdy")
    if day_first == month_first:
        return None
    return "either" if day_first and month_first else "dmy" if day_first else "mdy"
