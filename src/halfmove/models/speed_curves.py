"""A rating curve for each speed, in which stronger players draw more, and the one table of default curves.

A forecast model's card holds the curves that it was trained with, which serve that model only.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halfmove.stats.davidson import stack_logits

ANY_SPEED = "any"
UNKNOWN_SPEED = "unknown"
LEVEL_UNIT = 400  # rating points
_MAX_LEVEL_OFFSET = 2.5  # in LEVEL_UNIT from the reference level; beyond it the draw rate is constant


class SpeedCurve(NamedTuple):
    """Davidson's curve for one speed. The field names are JSON keys in a model's card."""

    slope: float  # log odds for each rating point
    edge: float  # White's, in log odds
    log_k: float  # at the reference level
    draws_by_level: float = 0.0  # the rise in ln k for each LEVEL_UNIT
    usual_level: float = 0.0  # the reference level; a level is the players' mean rating

    def standardise_levels(self, levels: ArrayLike) -> NDArray[Any]:
        """Return the clipped offset of `levels` from the reference level, in LEVEL_UNIT. NaN gives 0."""
        return np.nan_to_num((np.asarray(levels, float) - self.usual_level) / LEVEL_UNIT).clip(
            -_MAX_LEVEL_OFFSET, _MAX_LEVEL_OFFSET
        )

    def compute_logits(self, gaps: ArrayLike, levels: ArrayLike) -> NDArray[Any]:
        """Return the logits [..., outcome] for White's rating advantages `gaps` at the mean ratings `levels`."""
        log_k = self.log_k + self.draws_by_level * self.standardise_levels(levels)
        log_odds = self.slope * np.asarray(gaps, float) + self.edge
        return stack_logits(log_odds, log_k)


class CurveParameters(NamedTuple):
    """The curve of one scale and speed. A level is the two players' mean rating."""

    mean_level: int
    s: float  # at `mean_level` and below
    k: float  # at `mean_level`
    high_level: int  # the 90th percentile. The slope is linear in the level from `mean_level` to here
    high_s: float  # at `high_level` and above
    draws_by_level: float  # the rise in ln k for each LEVEL_UNIT
    edge: float  # White's, in log odds


# The output of tools/fit_default_curves.py.
DEFAULT_CURVES = {
    ("chesscom", "blitz"): CurveParameters(2542, 1146, 0.230, 2838, 822, 0.49, 0.068),  # 222,700 games
    ("lichess", "blitz"): CurveParameters(1612, 1413, 0.091, 2045, 1022, 0.18, 0.039),  # 45,019 games
    ("lichess", "bullet"): CurveParameters(1819, 1139, 0.075, 2164, 945, 0.28, 0.031),  # 64,614 games
    ("lichess", "classical"): CurveParameters(1554, 1355, 0.136, 1970, 1794, 0.30, 0.053),  # 3,213 games
    ("lichess", "rapid"): CurveParameters(1553, 1304, 0.097, 1958, 1134, 0.15, 0.043),  # 53,396 games
    ("lichess", "ultrabullet"): CurveParameters(1471, 849, 0.023, 1680, 853, 0.16, 0.045),  # 942 games
    ("other", "blitz"): CurveParameters(2319, 1460, 0.224, 2523, 782, 0.62, 0.067),  # 69,155 games
    ("other", "classical"): CurveParameters(2224, 1010, 0.941, 2570, 1069, 0.67, 0.076),  # 1,853 games
    ("other", "rapid"): CurveParameters(2382, 1279, 0.612, 2732, 1217, 0.73, 0.076),  # 300 games
}
DEFAULT_SPEEDS = {"lichess": "blitz", "chesscom": "blitz", "other": "classical"}
_SPEED_ORDER = ("ultrabullet", "bullet", "blitz", "rapid", "classical", "correspondence")


def resolve_speed(scale: str, speed: str | None) -> str:
    """Return the speed of `scale` in DEFAULT_CURVES that is nearest to `speed`, or for None the scale's default."""
    if speed is None:
        return DEFAULT_SPEEDS[scale]
    available = [name for name in _SPEED_ORDER if (scale, name) in DEFAULT_CURVES]
    return min(available, key=lambda name: abs(_SPEED_ORDER.index(name) - _SPEED_ORDER.index(speed)))


def get_default_curve(scale: str, speed: str | None, level: float = math.nan) -> SpeedCurve:
    """Return the default curve of `scale` and `speed`, with the slope that it has at `level`.

    Both the slope and k rise with the level. Raising k alone would take wins away from strong favourites.

    Args:
        scale: lichess, chesscom or other.
        speed: See `resolve_speed`.
        level: The players' mean rating. NaN selects the mean level of the games that the curve was fitted to.
    """
    row = DEFAULT_CURVES[scale, resolve_speed(scale, speed)]
    level = row.mean_level if math.isnan(level) else level
    slope = math.log(10) * float(np.interp(level, (row.mean_level, row.high_level), (1 / row.s, 1 / row.high_s)))
    return SpeedCurve(slope, row.edge, math.log(row.k), row.draws_by_level, row.mean_level)


def read_curves(saved_curves: Mapping[str, Any]) -> dict[str, SpeedCurve]:
    """Return the curves by speed from `saved_curves`, their JSON form in a model's card."""
    return {speed: SpeedCurve(**weights) for speed, weights in saved_curves.items()}


def get_speed_curve(curves: Mapping[str, SpeedCurve], speed: str | None) -> SpeedCurve | None:
    """Return the entry of `curves` for `speed`, or else the curve of all speeds, or else None."""
    return curves.get(speed or UNKNOWN_SPEED) or curves.get(ANY_SPEED)
