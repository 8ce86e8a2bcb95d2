"""Parsing of dates and times of day in their many formats."""

import datetime
import re
from functools import lru_cache

import polars as pl

_ZONE_NAMES_BY_OFFSET = {
    -8: "PST|Pacific Standard Time",
    -7: "PDT|MST|Pacific Daylight Time|Mountain Standard Time",
    -6: "MDT|Mountain Daylight Time|Central Standard Time",  # CST is China's too, as IST is India's and Ireland's
    -5: "EST|CDT|Central Daylight Time|Eastern Standard Time",
    -4: "EDT|Eastern Daylight Time",
    -3: "BRT|ART",
    0: "|Z|UTC|GMT|WET|GMT Standard Time|Coordinated Universal Time",
    1: "CET|MEZ|BST|WEST|GMT Daylight Time|W. Europe Standard Time|Central Europe Standard Time|Romance Standard Time",
    2: "CEST|MESZ|EET|SAST|W. Europe Daylight Time|Central Europe Daylight Time|Romance Daylight Time",
    3: "EEST|MSK",
    8: "HKT|SGT|AWST|China Standard Time",
    9: "JST|KST",
    10: "AEST",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_ZONE_HOURS = {name: hours for hours, names in _ZONE_NAMES_BY_OFFSET.items() for name in names.split("|")}
# How each month starts in English, German, Dutch, French, Spanish, Portuguese, Italian and Russian.
_MONTH_PREFIXES = (
    *("jan|jän|ene|gen|янв", "feb|f[eé]v|фев", "m[aä]r|ma[ae]|mr[tz]|мар", "apr|avr|abr|апр", "ma[yig]|mei|ма[йя]"),
    *("jun|juin|giu|июн", "jul|juil|lug|июл", "aug|ao[uû]|ago|авг", "se[pt]|сен", "o[ck]t|out|ott|окт", "nov|ноя"),
    "d[eé]c|dez|dic|дек",
)
_WEEKDAY_PREFIXES = ("mardi", "marte", "maandag")  # weekdays that start like a month
_MONTH = rf"(?i:{'|'.join(_MONTH_PREFIXES)})\pL*"
DATE_PATTERN = (  # a date within other text, in any field order
    r"\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./] ?\d\d?[-./] ?(?:\d{4}|\d\d\b)"
    rf"|\d\d?\pL{{0,2}}[-. ]+(?:de )?{_MONTH}[-., ]+(?:de )?(?:\d{{4}}|\d\d\b)"
    rf"|\b{_MONTH}[. ]+\d\d?\pL{{0,2}}[, ]+\d{{4}}"
)
_TWO_DIGIT_YEAR_PIVOT = 1969
# JavaScript ends a date string with the zone's name, which may start like a month: (Marquesas Time).
ZONE_NAME_SUFFIX = r"\s*\([^()]*\)\s*$"
# The time of day in a date tag, as in 2025-02-03T21:15:40.000Z and Mon Feb 03 2025 21:15:40 GMT+0100.
TIME_IN_DATE = (
    r"[T ,]+(?P<time>\d\d?:\d\d(?::[\d.]+)?(?:\s*[AaPp][Mm]\b)?)"
    r"(?P<zone>\s*(?:GMT|UTC)?[-+]\d\d?(?::?\d\d)?\b|\s*(?:Z|[A-Z]{2,4}[TZ]|UTC|MSK)\b)?"
)


def parse_date(text: str, order: str | None) -> datetime.date | None:
    """Return the complete date that `text` gives in numbers or words, or else None.

    `order` is "dmy" or "mdy". If it is None, the day comes first unless that is impossible.
    """
    if len(text) > 60:
        return None
    compact_match = re.fullmatch(r"([0-9]{4})([0-9]{2})([0-9]{2})", text)
    numbers = list(compact_match.groups()) if compact_match else re.findall(r"[0-9]+", text)
    words = [word for word in re.findall(r"[^\W\d_]{3,}", text.lower()) if not word.startswith(_WEEKDAY_PREFIXES)]
    months = [month for word in words for month, prefix in enumerate(_MONTH_PREFIXES, 1) if re.match(prefix, word)]
    is_year_first = bool(numbers) and (len(numbers[0]) == 4 or int(numbers[0]) > 31)
    if len(numbers) == 2 and months:  # the last, since "mar." before it is a Tuesday
        year, day = numbers if is_year_first else reversed(numbers)
        return _make_date(year, months[-1], int(day))
    if len(numbers) != 3 or (months and not re.search(r"\d([./-]) ?\d\d?\1 ?\d", text)):  # as in 5-7 March 2024
        return None
    if is_year_first:
        return _make_date(numbers[0], int(numbers[1]), int(numbers[2]))
    first = int(numbers[0])
    second = int(numbers[1])
    if order == "mdy" or (order is None and second > 12):
        return _make_date(numbers[2], first, second)
    return _make_date(numbers[2], second, first)


@lru_cache(maxsize=4096)
def parse_pgn_date(text: str, order: str | None = None) -> datetime.date | None:
    """Return the date in the tag value `text`, which must have a four-digit year, or else None.

    `order`, "dmy" or "mdy", disambiguates 05/03/2024. Without it, a dotted date is day first.
    """
    text = re.sub(TIME_IN_DATE, " ", re.sub(ZONE_NAME_SUFFIX, "", text[:200])).strip()
    if "?" in text or not re.search(r"\d{4}", text):
        return None
    dmy = parse_date(text, "dmy")
    mdy = parse_date(text, "mdy")
    if dmy == mdy or not (dmy and mdy):
        return dmy or mdy
    return parse_date(text, order) if order or "." in text else None


def _make_date(year: str, month: int, day: int) -> datetime.date | None:
    """Return the date of `year` (two or four digits), `month` and `day`, or None if it is invalid."""
    full_year = _TWO_DIGIT_YEAR_PIVOT + (int(year) - _TWO_DIGIT_YEAR_PIVOT) % 100 if len(year) == 2 else int(year)
    try:
        return datetime.date(full_year, month, day) if full_year >= 1000 else None
    except ValueError, OverflowError:
        return None


def parse_utc_milliseconds(times: pl.Series) -> pl.Series:
    """Return the milliseconds from UTC midnight to each of `times`, such as 18:02:51 or 8:01:58 PDT.

    A time in an unknown zone gives null.
    """
    if times.null_count() == len(times):
        return times.cast(pl.Int64)
    milliseconds = times.str.to_time("%H:%M:%S", strict=False, cache=False).cast(pl.Int64) // 1_000_000
    if milliseconds.null_count() == times.null_count():
        return milliseconds
    pattern = (
        r"^(?<h>[01]?\d|2[0-3]):(?<m>[0-5]\d)(?::(?<s>[0-5]\d(?:\.\d+)?))?\s*(?:(?<half>[AaPp])[Mm]\b)?\s*"
        r"(?<zone>[A-Za-z. ]*?)\s*(?:(?<sign>[-+])(?<shift_h>\d\d?):?(?<shift_m>\d\d)?)?$"
    )
    hour, minute, offset_hours, offset_minutes = (
        pl.col(name).cast(pl.Int64) for name in ("h", "m", "shift_h", "shift_m")
    )
    hour = pl.coalesce(hour % 12 + 12 * pl.col("half").is_in(["P", "p"]).cast(pl.Int64), hour)
    total_offset_minutes = (60 * offset_hours.fill_null(0) + offset_minutes.fill_null(0)) * pl.when(
        pl.col("sign") == "-"
    ).then(-1).otherwise(1)
    minutes = 60 * (hour - pl.col("zone").replace_strict(_ZONE_HOURS, default=None)) + minute - total_offset_minutes
    seconds = pl.col("s").cast(pl.Float64, strict=False).fill_null(0)
    parts = times.str.extract_groups(pattern.replace(r"\d", "[0-9]")).struct.unnest()
    return milliseconds.fill_null(
        parts.select((60_000 * minutes + (1000 * seconds).round()).cast(pl.Int64)).to_series()
    )
