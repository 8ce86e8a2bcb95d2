"""Parsing of ratings and results in their many formats, once for each distinct value."""

import re
from collections.abc import Callable
from typing import Any

import polars as pl

NO_RESULT = "*"
_WIN_SUFFIX = r"(?: (?:wins?|won|gewinnt|ganan?|gagnent|wint|vince))?(?: (?:by|on) .*)?"
_RESULT_WORDS = {
    "1/2-1/2": r"(?:(?:game )?drawn?|tied?|stalemate|remise?|unentschieden|tablas|empate|nulle|patta|ничья)\b.*"
    r"|d|=(?: ?[-:] ?=)?|0?[.,]5",
    "1-0": rf"(?:white|wei(?:ß|ss)|blancas|blancs|brancas|bianco|wit){_WIN_SUFFIX}|black (?:resign|los[te]).*",
    "0-1": rf"(?:black|schwarz|negras|noirs|pretas|nero|zwart){_WIN_SUFFIX}|white (?:resign|los[te]).*",
    NO_RESULT: r"unknown|none|null|nan|n/?a|ongoing|live|in progress|unfinished|adjourned|aborted|abandoned|cancell?ed"
    r"|postponed|unplayed|not played|bye|(?:double )?forfeit|[01]?f? ?- ?[01]?f?|no result|tbd",
}
MAX_STATED_RATING = 9_999


def map_distinct(column: pl.Series, parse: Callable[[str], Any], dtype: Any) -> pl.Series:
    """Return `parse` of each value of `column` as `dtype`, calling it once for each distinct value.

    Null stays null.
    """
    if column.null_count() == len(column):
        return pl.Series(dtype=dtype).clear(len(column))
    distinct_values = column.drop_nulls().unique()
    parsed_values = pl.Series([parse(value) for value in distinct_values], dtype=dtype)
    return parsed_values.gather(column.cast(pl.Enum(distinct_values)).to_physical())


def parse_integers(column: pl.Series) -> pl.Series:
    """Return the strings of `column` as Int16, with null for those that are not numbers."""
    numbers = column.cast(pl.Int16, strict=False)
    if numbers.null_count() == column.null_count():
        return numbers
    return numbers.fill_null(map_distinct(column.set(numbers.is_not_null(), None), _parse_integer, pl.Int16))


def parse_ratings(column: pl.Series) -> pl.Series:
    """Return the strings of `column` as ratings, with null outside 1 to MAX_STATED_RATING."""
    numbers = parse_integers(column)
    return pl.select(pl.when(numbers.is_between(1, MAX_STATED_RATING)).then(numbers)).to_series()


def _parse_integer(text: str) -> int | None:
    """Return the integer in `text`, or None: 1850.0, 1,850, 1 850, 1850? and 1850 FIDE give 1850."""
    text = re.sub(r"(?<=^\d)[,.'’\s](?=\d{3}(?!\d))", "", text.replace("−", "-"))
    match = re.fullmatch(r"\(?([-+]?\d{1,4}(?:[.,]\d+)?)\s*[?*)]?(?:[^\W\d]{2}.*|[pP])?", text)
    return round(float(match[1].replace(",", "."))) if match else None


def parse_result_words(text: str) -> str | None:
    """Return the result that `text` such as `White wins` states, NO_RESULT for `adjourned`, or None."""
    text = " ".join(text.lower().replace("_", " ").split())[:100].rstrip(".!")
    return next((result for result, words in _RESULT_WORDS.items() if re.fullmatch(words, text)), None)
