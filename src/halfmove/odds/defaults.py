"""Default curves and rating errors for each rating scale, for use when there are no games to fit."""

import math
from typing import NamedTuple

import polars as pl

from halfmove.games.scales import DEFAULT_SCALE, check_scale
from halfmove.models.speed_curves import get_default_curve, resolve_speed
from halfmove.odds.curve import Curve
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale
from halfmove.runtime.text import SCALE_NAMES

MAX_RATING = 5000


class RatingErrors(NamedTuple):
    """Standard deviations of a rating's error, in rating points."""

    fixed_rating: float  # of a rating that is held fixed
    persistent: float  # of the part that the rating before each game leaves uncorrected


DEFAULT_RATING_ERRORS = {
    "lichess": RatingErrors(60.0, 8.0),
    "chesscom": RatingErrors(76.0, 38.0),
    "other": RatingErrors(156.0, 127.0),
}


class Pool(NamedTuple):
    """The key of a default curve."""

    scale: Scale
    speed: str | None = None
    level: float = math.nan  # the players' mean rating, or NaN if unknown

    @property
    def curve_speed(self) -> str:
        """The speed on which `default_curve` was measured."""
        return resolve_speed(self.scale, self.speed)

    @property
    def default_curve(self) -> Curve:
        """The default curve for this scale and speed, with the draw weight at this level."""
        curve = get_default_curve(*self)
        return Curve(math.log(10) / curve.slope, math.exp(curve.compute_logits(0, self.level)[1]))

    @property
    def description(self) -> str:
        """The pool as text, for example "chess.com ratings around 3125, measured on blitz games"."""
        level = "" if math.isnan(self.level) else f" around {self.level:.0f}"
        return f"{SCALE_NAMES[self.scale]} ratings{level}, measured on {self.curve_speed} games"


def find_main_pool(history: pl.DataFrame) -> Pool:
    """Return the most common scale of the selected games of `history`, with its most common speed and mean level."""
    scale = find_main_scale(history)
    level = (pl.col("white_rating").cast(pl.Float64) + pl.col("black_rating")) / 2
    speeds = history.lazy().filter("selected", scale=scale).group_by("speed").agg(pl.len(), level=level.mean())
    ranked_speeds = speeds.sort("len", "speed", descending=[True, False]).select(
        "speed", pl.col("level").fill_null(math.nan)
    )
    return next((Pool(scale, *row) for row in ranked_speeds.collect(engine="streaming").rows()), Pool(scale))


def cap_rating_error(rating_error: float, curve: Curve) -> float:
    """Return `rating_error` capped at s / 4 of `curve`, since a steep curve implies accurate ratings."""
    return min(rating_error, curve.s / 4)


def check_random_effects(form: float | None, rating_error: float | None) -> None:
    """Raise HalfmoveError unless `form` and `rating_error` are each None or from 0 to MAX_RATING."""
    for name, standard_deviation in ("form", form), ("rating_error", rating_error):
        if standard_deviation is not None and not 0 <= standard_deviation <= MAX_RATING:
            raise HalfmoveError(
                f"`{name}` must be a standard deviation of 0 to {MAX_RATING} points, got {standard_deviation:g}."
            )


def resolve_scale(scale: Scale | None) -> Scale:
    """Return `scale`, or DEFAULT_SCALE for None. Raise HalfmoveError for an unknown scale."""
    check_scale(scale)
    return scale or DEFAULT_SCALE


def find_main_scale(history: pl.DataFrame) -> Scale:
    """Return the most common rating scale among the selected games of `history`."""
    counts = history.lazy().filter("selected").group_by("scale").len().collect(engine="streaming")
    return next(iter(counts.sort("len", "scale", descending=[True, False])["scale"]), DEFAULT_SCALE)
