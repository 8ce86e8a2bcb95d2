"""Rating updates, rating histories, rating deviations, and ratings estimated from moves or results."""

from halfmove.rating import view as view
from halfmove.rating.calculator import NewRating, RatingChange, change
from halfmove.rating.history_by_speed import RatingHistory, history
from halfmove.rating.lists import RatingList
from halfmove.rating.lists import rating_list as list
from halfmove.rating.recovery import DeviationRange, LatestDeviations, deviation
from halfmove.rating.strength.estimation import Estimates, estimate

__all__ = [
    "DeviationRange",
    "Estimates",
    "LatestDeviations",
    "NewRating",
    "RatingChange",
    "RatingHistory",
    "RatingList",
    "change",
    "deviation",
    "estimate",
    "history",
    "list",
]
