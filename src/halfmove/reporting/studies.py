"""The report's sections, in page order. A new study takes one import and one entry here."""

from collections.abc import Callable
from typing import NamedTuple

from halfmove.games.collection import Games
from halfmove.render.result import Result
lazy from halfmove import forecast, live, lm, odds, style
lazy from halfmove.games.overview import compute_overview
lazy from halfmove.replications.forest import evaluate as evaluate_forest
lazy from halfmove.replications.lightgbm import evaluate as evaluate_lightgbm


class Study(NamedTuple):
    """One section of the report, and the function that computes its result."""

    id: str
    title: str
    # Returns the study's function. The indirection defers the lazy import until the study is selected.
    load_function: Callable[[], Callable[[Games], Result]]
    is_default: bool = True


STUDIES = [
    Study("overview", "The games", lambda: compute_overview),
    Study("odds", "What a rating gap is worth", lambda: odds.evaluate),
    Study("streaks", "Streaks", lambda: odds.evaluate_streaks),
    Study("forecast", "Who will win?", lambda: forecast.evaluate),
    Study("form", "Streaks and the other speed", lambda: forecast.evaluate_form),
    Study("live", "Who is winning now?", lambda: live.evaluate),
    Study("moves", "How predictable are the moves?", lambda: lm.evaluate),
    Study("style", "Who played this game?", lambda: style.evaluate_identification),
    Study("groups", "Clusters of players", lambda: style.evaluate_clusters),
    Study("recipes", "Do more features forecast better?", lambda: evaluate_lightgbm, is_default=False),
    Study("style-recipes", "Do Elo, evals and clocks name the player?", lambda: evaluate_forest, is_default=False),
]
