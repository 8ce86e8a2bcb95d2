"""Parsing of time controls, and inference from a time control and a game's clock readings."""

import re
from functools import lru_cache

import polars as pl

from halfmove.formats.schema import BARE_ZERO

_UNIT = r"(days?|d|hours?|hrs?|h|minutes?|mins?|m|'(?!')|seconds?|secs?|s|''|\")?"
_NUMBER = r"(\d{1,9}(?:\.\d+|,\d\d?(?![\d/]))?)"
_TIME_CONTROL = re.compile(
    r"(g/?)?(?:\d+/)?(?:(\d+)(?:h|hrs?|hours?|:(?=\d\d:\d\d(?:\+|$)))(?=\d))?(?:(\d+):(?=[0-5]\d(?:\+|$)))?"
    rf"{_NUMBER}{_UNIT}(?:(?:/|for)\d+(?:moves)?)?"
    rf"(?:([,;]?\+|\||[,;]?inc){_NUMBER}{_UNIT}[a-z/]*)?(?:[:;,(].*|d\d+)?"
)
_UNIT_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "'": 60, "s": 1, '"': 1}
# Not compact notation: minutes before moves (90/40), a later period's minutes, or a trailing increment.
_PROSE_PATTERN = re.compile(r"^(?:75|[89]0|1[0-5]0)/[34][05]\b|\+\d\d+(?:m|'(?!'))|^[^+|]*[:;,(].*\d(?:s(?!d)|''|\")")
_PRIME_TRANSLATION = str.maketrans({"’": "'", "′": "'", "´": "'", "″": '"', "”": '"'})
_MOVE_WORDS = r"(?:moves?|mvs?|z[uü]ge?n?|coups?|jugadas?|movimientos?|mosse|lances?|zetten|ход\w*)"
_MOVE_COUNTS = re.compile(
    rf"\d+\w{{0,2}}\s*{_MOVE_WORDS}\b|\b{_MOVE_WORDS}\s*\d+|^\s*[2-6][05]\s*/(?=\s*\d)|/\s*[2-6][05]\b(?!\s*['m])"
)
_QUANTITY = re.compile(r"(\+?)\s*(?<![\d.,])(\d{1,6}(?:[.,]\d\d?)?)(?!\d)[\s-]*(''|\"|'|[^\W\d]*)")
_UNIT_WORDS = {
    86_400: r"d(?:ays?|[ií]as?)|tage?n?|jours?",
    3_600: r"h|hrs?|hours?|std|stunden?|heures?|horas?|or[ae]|uur|ч|час\w*",
    60: r"'|m|mn|min\w*|м|мин\w*",
    1: r"''|\"|s|se[ckg]\w*|с|сек\w*",
}
MAX_BASE_MINUTES = 180  # a larger base with no unit is in seconds
_MIN_START_SECONDS = 10
_MAX_START_SECONDS = 4 * 3600
_OPENING_PLIES = 10


@lru_cache(maxsize=4096)
def parse_time_control(text: str) -> tuple[float | None, float | None]:
    """Return the base and increment in seconds of the first period of the time control `text`.

    Bare numbers are seconds; `30|0` and `G/30` are minutes. Both values are None if `text` is unrecognised or untimed,
    as chess.com's `1/0` is.
    """
    text = text[:300].lower().translate(_PRIME_TRANSLATION)
    control = _parse_compact_notation("".join(text.split())) or _parse_prose_control(text)
    return control if control and any(control) else (None, None)


def _parse_compact_notation(text: str) -> tuple[float, float] | None:
    """Return the base and increment in seconds of `text` such as `300+3` or `g/30`, or else None."""
    match = _TIME_CONTROL.fullmatch(text)
    if not match or _PROSE_PATTERN.search(text):
        return None
    game_prefix, hours, minutes, base, base_unit, separator, increment, increment_unit = match.groups()
    is_in_minutes = not minutes and (game_prefix or hours or separator == "|" or re.search(r"[,;](?:sd|g)/?\d", text))
    base_seconds = (
        3600 * int(hours or 0)
        + 60 * int(minutes or 0)
        + _convert_to_seconds(base, base_unit, 60 if is_in_minutes else 1)
    )
    return base_seconds, _convert_to_seconds(increment or "0", increment_unit, 1)


def _parse_prose_control(text: str) -> tuple[float, float] | None:
    """Return the base and increment in seconds of a time control `text` in words, or else None.

    In `90 min / 40 moves + 30 min + 30 sec / move` or `90 + 30/40 + 30`, the base is the first duration and the
    increment is the one in seconds.
    """
    durations = [
        (plus, float(number.replace(",", ".")), _parse_unit_seconds(word))
        for plus, number, word in _find_quantities(text)
    ]
    if not any(plus or unit for plus, _, unit in durations):
        return None
    (_, amount, unit), *later_durations = durations
    base = amount * (unit or (60 if amount <= MAX_BASE_MINUTES else 1))
    if (
        unit == 3_600
        and later_durations
        and later_durations[0][::2] == ("", 60)
        and re.search(r"\d\s*[^\W\d]+\s*(?:and )?\d+\s*m", text)
    ):
        base += 60 * later_durations.pop(0)[1]
    increments = [amount for _, amount, unit in later_durations if unit == 1] or [
        amount for plus, amount, unit in later_durations[-1:] if not unit and (plus or "inc" in text) and amount <= 60
    ]
    is_increment_deferred = re.search(r"(?:from|at) move (?!1\b)\d", text) or "delay" in text
    return base, increments[0] if increments and not is_increment_deferred else 0.0


def _find_quantities(text: str) -> list[tuple[str, str, str]]:
    """Return the plus sign, number and unit word of each quantity in `text` that is not a move count."""
    return _QUANTITY.findall(_MOVE_COUNTS.sub(" ", text))


def _parse_unit_seconds(word: str) -> int | None:
    """Return the number of seconds in the time unit `word`, or None if it is not a unit."""
    return next((seconds for seconds, words in _UNIT_WORDS.items() if re.fullmatch(words, word)), None)


def _convert_to_seconds(number: str, unit: str | None, default_unit_seconds: int) -> float:
    """Return `number` of `unit` in seconds, using `default_unit_seconds` if there is no unit."""
    unit_seconds = 1 if unit == "''" else _UNIT_SECONDS[unit[0]] if unit else default_unit_seconds
    return float(number.replace(",", ".")) * unit_seconds


def resolve_bare_clocks() -> pl.Expr:
    """Return an expression for `clocks` that keeps a bare `{0:04:57}` only if it is time remaining.

    Other programs write the time spent on a move, or the time of day, in the same way.
    """
    clocks = pl.col("clocks")
    clock = pl.element()
    bare_seconds = clocks.list.eval((BARE_ZERO - clock).cast(pl.Float64).truediv(100).cast(pl.Float32))
    first_seconds = bare_seconds.list.drop_nulls().list.first()
    is_time_remaining = (
        (2 * clocks.list.drop_nulls().list.len() > pl.col("plies"))
        & first_seconds.is_between(_MIN_START_SECONDS, _MAX_START_SECONDS)
        & (2 * first_seconds >= bare_seconds.list.head(_OPENING_PLIES).list.max())
        & (3 * first_seconds >= pl.col("base_seconds").fill_null(0))
    )
    command_seconds = clocks.list.eval(pl.when(clock >= 0).then(clock))
    return (
        pl.when(clocks.list.max() >= 0).then(command_seconds).when(is_time_remaining).then(bare_seconds).alias("clocks")
    )


def is_base_in_minutes() -> pl.Expr:
    """Return an expression for whether a base time without a unit is in minutes.

    Organisers write `90+30` for 90 minutes, though the standard specifies seconds. The first clock readings decide.
    Without any, minutes are assumed only for controls that nobody plays in seconds over the board.
    """
    base = pl.col("base_seconds")
    increment = pl.col("increment_seconds")
    first_clock_seconds = pl.max_horizontal(pl.col("clocks").list.get(ply, null_on_oob=True) for ply in (0, 1))
    is_confirmed = (
        (first_clock_seconds > 20 * base)
        & (first_clock_seconds > base + 2 * increment)
        & (first_clock_seconds <= 60 * base + 2 * increment + 60)
    )
    is_classical = base.is_between(30, 120) & (increment == 30) & pl.col("game_id").is_null()
    is_likely = is_classical | (pl.col("at_a_board") & (base <= 120) & (increment >= 2))
    is_ambiguous = pl.col("unitless") & (base <= MAX_BASE_MINUTES) & pl.col("lichess_id").is_null()
    return (is_ambiguous & pl.coalesce(is_confirmed, is_likely)).fill_null(False)
