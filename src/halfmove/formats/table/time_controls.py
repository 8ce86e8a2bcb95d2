"""Detection of whether a table's time controls are in seconds, as in PGN, or in minutes."""

import polars as pl

from halfmove.formats.schema import SPEEDS

_UNITLESS_CONTROL_PATTERN = r"^([0-9]{1,6}(?:[.,][0-9]+)?)\s*(?:\+\s*([0-9]{1,4}))?$"
# No site has such controls in seconds, but 15+0 and 60+1 are usual there.
_COMMON_MINUTE_CONTROLS = r"^(?:(?:1[0-4]|2[05]|[45]0)\s*\+\s*\d+|(?:15|30|45|60|75|90|100|120)\s*\+\s*[1-9]\d)$"
_MIN_BASE_SECONDS = 10
_MAX_BASE_MINUTES = 150
_LICHESS_MIN_BASE_SECONDS = 15
_MIN_DURATION_SECONDS = {"blitz": 180, "rapid": 480, "classical": 480}  # seconds, with 40 increments, on either site


def normalize_time_control(control: pl.Expr, minutes: pl.Expr, speed: pl.Expr, online: pl.Expr) -> pl.Expr:
    """Return an expression for PGN's TimeControl in seconds, from `minutes` or else `control`.

    `minutes` is known to be in minutes. `speed` and `online` help to infer the unit of `control`.
    """
    minutes = pl.coalesce(minutes, pl.when(_is_in_minutes(control, speed, online)).then(control))
    base, increment = _split_time_control(minutes)
    seconds = (base * 60).cast(pl.String).str.strip_suffix(".0") + "+" + increment.cast(pl.Int64).cast(pl.String)
    return pl.coalesce(seconds, minutes.str.replace(r"^([\d.]*\d)\s*\+", "${1}min+"), control)


def _is_in_minutes(control: pl.Expr, speed: pl.Expr, online: pl.Expr) -> pl.Expr:
    """Return an expression for whether the base of `control` is in minutes.

    The first conclusive evidence decides: the number, the game's `speed`, whether it is `online`, the rest of the
    column, then convention.
    """
    (base, increment) = _split_time_control(control)
    speed = speed.str.to_lowercase()
    must_be_minutes = (base > 0) & (base < _MIN_BASE_SECONDS)
    must_be_minutes |= (base > 0) & (base < _LICHESS_MIN_BASE_SECONDS) & control.str.contains("+", literal=True)
    must_be_seconds = base > _MAX_BASE_MINUTES
    is_too_fast = base + 40 * increment < speed.replace_strict(_MIN_DURATION_SECONDS, default=None)
    return (
        pl.when(must_be_minutes | must_be_seconds)
        .then(must_be_minutes)
        .when(is_too_fast)
        .then(True)
        .when(online | speed.is_in(SPEEDS[: SPEEDS.index("rapid")]))
        .then(False)
        .when(speed.is_in(["rapid", "classical"]))
        .then(True)
        .when(must_be_minutes.any() != must_be_seconds.any())
        .then(must_be_minutes.any())
        .otherwise(control.str.contains(_COMMON_MINUTE_CONTROLS))
    ) & base.is_not_null()


def _split_time_control(control: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Return expressions for the base and increment of a unitless `control` such as `15+10`."""
    base, increment = (
        control.str.extract(_UNITLESS_CONTROL_PATTERN, group).str.replace(",", ".").cast(pl.Float64) for group in (1, 2)
    )
    return base, increment.fill_null(0)
