"""Forecast the result of a game before it starts."""

from halfmove.forecast import view as view
from halfmove.forecast.model import Model, load_model
from halfmove.forecast.prediction import predict
from halfmove.forecast.result import Compared, Prediction, Scored, Tuned

# Lazy, so that a forecast from two ratings does not import Numba.
lazy from halfmove.forecast.comparison import compare
lazy from halfmove.forecast.custom_features import features
lazy from halfmove.forecast.form.effects import evaluate_form as evaluate_form
lazy from halfmove.forecast.hyperparameters import tune
lazy from halfmove.forecast.scoring import evaluate as evaluate
lazy from halfmove.forecast.scoring import score
lazy from halfmove.forecast.training import train

__all__ = ["Compared", "Model", "Prediction", "Scored", "Tuned", "load_model", "predict"]
__all__ += ["compare", "features", "score", "train", "tune"]


def __dir__() -> list[str]:
    """Return the public names, including those that are imported lazily."""
    return __all__
