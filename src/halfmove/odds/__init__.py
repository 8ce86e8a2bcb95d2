"""Win, draw and loss probabilities as a function of the rating gap, and the probability of streaks."""

from halfmove.odds.curve import Curve
from halfmove.odds.rating_gap import view as _rating_gap_view  # noqa: F401
from halfmove.odds.rating_gap.model import OddsFit, fit
from halfmove.odds.rating_gap.model import evaluate as evaluate
from halfmove.odds.rating_gap.prediction import GameOdds, game
from halfmove.odds.runs import view as _runs_view  # noqa: F401
from halfmove.odds.runs.result import FieldRuns, PlayerRuns
from halfmove.odds.streaks import view as _streaks_view  # noqa: F401
from halfmove.odds.streaks.calculator import Streak
from halfmove.odds.streaks.sensitivity import evaluate_streaks as evaluate_streaks
from halfmove.odds.streaks.study import streak

__all__ = ["Curve", "FieldRuns", "GameOdds", "OddsFit", "PlayerRuns", "Streak", "fit", "game", "streak"]
