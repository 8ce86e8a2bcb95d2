"""Result classes of the forecast functions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from halfmove.forecast.model import Model
from halfmove.models.storage import Card
from halfmove.render.result import Result
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import Comparison
from halfmove.stats.splits import Period

# The keys of a comparison. The last replaces CURVE_LABEL if there are too few earlier games to refit the curve.
MODEL_LABEL = "Model"
CURVE_LABEL = "Fitted curve"
ELO_LABEL = "Elo expectation"
SHARES_LABEL = "Result shares"
TRAINING_CURVE_LABEL = "Training games' curve"
# The keys of a prediction's reasons.
RATINGS_REASON = "the rating gap"
COLOUR_REASON = "White's first move"
SKILL_REASON = "results beyond the ratings"
FORM_REASON = "recent form"
SPEEDS_REASON = "ratings at other speeds"
MEETINGS_REASON = "earlier meetings"
HABITS_REASON = "habits, rest and experience"
POOL_REASON = "how earlier games here went"


@dataclass(frozen=True)
class Prediction(Result):
    """The forecast of one game.

    Attributes:
        white: White's name, or rating if no name was given.
        black: Black's name, or rating if no name was given.
        white_rating: White's rating before the game, or None if unrated.
        black_rating: Black's rating before the game, or None if unrated.
        speed: The game's speed, or None if unknown.
        scale: The rating scale: "lichess", "chesscom" or "other".
        p_white: Probability that White wins.
        p_draw: Probability of a draw.
        p_black: Probability that Black wins.
        reasons: Each factor's contribution in rating points, positive in White's favour, largest magnitude first.
    """

    white: str
    black: str
    white_rating: int | None
    black_rating: int | None
    speed: str | None
    scale: str
    p_white: float
    p_draw: float
    p_black: float
    reasons: dict[str, float]


@dataclass(frozen=True)
class RatingBand:
    """Scores of the games whose mean rating is at least `from_rating` and below `to_rating`."""

    from_rating: int
    to_rating: int
    games: int
    log_loss: Estimate
    gain: Estimate  # over the first baseline


@dataclass(frozen=True)
class Scored(Result):
    """Forecasts of a set of games, and their scores against the baselines.

    Attributes:
        card: The card of the model that made the forecasts.
        games: Number of games forecast.
        estimated: Number of those games with an estimated rating, which excludes them from the scores.
        without_history: Number of those games in which a player has no earlier game.
        comparison: Scores of the model and the baselines, or None if fewer than two games can be scored.
        by_rating: A frame with a row for each band of mean rating: `from_rating`, `to_rating`, `games`, `log_loss`, and
            `gain`, the reduction in log loss from the rating curve.
        predictions: A frame with a row for each game, in time order: `event`, `round`, `white`, `black`, `p_white`,
            `p_draw`, `p_black`, `date`, `result`, `estimated`, `game`, `game_id` and the ratings.
    """

    card: Card
    games: int
    estimated: int
    without_history: int
    comparison: Comparison | None
    by_rating: pl.DataFrame
    _iter_prediction_batches: Callable[[], Iterator[pl.DataFrame]] = field(
        repr=False, compare=False, metadata={"json": False}
    )

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row for each game, in time order, with its players, outcome probabilities and result.

        The frame is built in memory on first access. For a whole month of games, pass `output` to `score` instead.
        """
        return pl.concat(self._iter_prediction_batches())


@dataclass(frozen=True)
class Compared(Result):
    """A paired comparison of two forecasts.

    Attributes:
        games: Number of finished games that both forecasts cover.
        gain: Reduction in log loss, with its 95% interval. Positive if the first forecast is better.
        comparison: Scores of both forecasts.
    """

    games: int
    gain: Estimate
    comparison: Comparison


@dataclass(frozen=True)
class Tuned(Result):
    """The result of a hyperparameter search.

    Attributes:
        settings: The best value of each hyperparameter.
        trials: Number of settings evaluated.
        validation_log_loss: Validation log loss with the best settings.
        usual_validation_log_loss: Validation log loss with the default settings.
        test: The period of the test games, which the search never sees.
        comparison: Scores of the best settings, the default settings and the rating curve on the test games.
        model: A model with the best settings, fitted on all the games.
    """

    settings: dict[str, float]
    trials: int
    validation_log_loss: float
    usual_validation_log_loss: float
    test: Period
    comparison: Comparison
    model: Model


@dataclass(frozen=True)
class Evaluation(Result):
    """Scores of the default recipe, trained on the earlier games and tested on the later ones.

    Attributes:
        model: The model fitted on the earlier games.
        test: The period of the test games.
        sampled_from: Number of usable games before sampling.
        comparison: Scores of the model and the baselines on the test games.
        calibration: Predicted probability and observed frequency of each result, in bins.
    """

    model: Model
    test: Period
    sampled_from: int
    comparison: Comparison
    calibration: pl.DataFrame
