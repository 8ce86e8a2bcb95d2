"""The level of play that a model is asked to imitate, and whether it has seen that level."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from halfmove.formats.schema import SPEEDS
from halfmove.games.scales import DEFAULT_SCALE, SCALES, check_scale
from halfmove.lm.turns import RATING, SCALE, UNKNOWN
from halfmove.models.storage import Card
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale
from halfmove.runtime.text import SCALE_NAMES

MIN_RATING = 100
MAX_RATING = 3500
_MAX_UNSEEN_SHARE = 0.05  # of the moves, without a warning
_MIN_RATINGS_FOR_RANGE = 100  # sides of games, on one rating scale
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Level:
    """A rating on a rating scale, at a speed."""

    rating: int = 1500
    scale: Scale = DEFAULT_SCALE
    speed: str = "blitz"

    def __post_init__(self) -> None:
        """Raise HalfmoveError if the rating or the scale is invalid."""
        if not MIN_RATING <= self.rating <= MAX_RATING:
            raise HalfmoveError(f"`rating` must be from {MIN_RATING} to {MAX_RATING}, got {self.rating}.")
        check_scale(self.scale)

    def to_movers(self, count: int = 1) -> IntArray:
        """Return `count` rows of `Turns.movers` at this level, with an unknown clock."""
        return np.tile([self.rating, SCALES.index(self.scale), SPEEDS.index(self.speed), UNKNOWN], (count, 1))

    def is_in_training_range(self, card: Card) -> bool:
        """Return whether the model of `card` was trained on ratings like this one."""
        return not any(iter_extrapolation_warnings(card, self.to_movers()))

    def warn_if_unseen(self, card: Card) -> None:
        """Log a warning if this level is outside the training range on `card`."""
        for warning in iter_extrapolation_warnings(card, self.to_movers()):
            _log.warning(warning)


def compute_rating_ranges(movers: IntArray) -> dict[str, list[int]]:
    """Return the 0.5% and 99.5% quantiles of the ratings of `movers` on each scale, for a model's card."""
    return {
        scale: [int(quantile) for quantile in np.quantile(ratings, [0.005, 0.995])]
        for scale, ratings in _iter_ratings_by_scale(movers)
        if len(ratings) >= _MIN_RATINGS_FOR_RANGE
    }


def iter_extrapolation_warnings(card: Card, movers: IntArray, move_counts: IntArray | None = None) -> Iterator[str]:
    """Yield a warning for each scale on which many `movers` are outside the rating range on `card`.

    `move_counts` weights the movers. A text model reads no ratings, and gets no warning.
    """
    rating = movers[:, RATING]
    for index, scale in enumerate(SCALES) if card.details["network"] != "text" and len(movers) else ():
        low, high = card.details["ratings"].get(scale, (0, 0))
        is_out_of_range = (movers[:, SCALE] == index) & (rating != UNKNOWN) & ((rating < low) | (rating > high))
        if np.average(is_out_of_range, weights=move_counts) > _MAX_UNSEEN_SHARE:
            training_range = (
                f"{SCALE_NAMES[scale]} ratings of {low} to {high}" if high else f"no {SCALE_NAMES[scale]} ratings"
            )
            yield f"The model learnt from {training_range}. Beyond what it has seen, its idea of a level is a guess."


def _iter_ratings_by_scale(movers: IntArray) -> Iterator[tuple[str, IntArray]]:
    """Yield the name of each rating scale, with the known ratings of `movers` on it."""
    rating = movers[..., RATING]
    scale = movers[..., SCALE]
    return ((name, rating[(scale == index) & (rating != UNKNOWN)]) for index, name in enumerate(SCALES))
