"""The saved form of a forecast model: a card and each rating scale's files. Loading it imports no recipe."""

import json
import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import polars as pl

from halfmove.models.speed_curves import SpeedCurve, read_curves
from halfmove.models.storage import Card, open_model, save_model
from halfmove.render.result import Result
from halfmove.runtime.options import StrPath
from halfmove.runtime.text import SCALE_NAMES
from halfmove.stats.intervals import Estimate
from halfmove.stats.learning_curves import LearningPoint

MODEL_KIND = "forecast"
Recipe = Literal["skill", "ratings", "speeds", "form"]
DEFAULT_RECIPE: Recipe = "skill"
_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class RecalibrationSettings:
    """The parameters of online recalibration, which a model's card stores."""

    block_size: int = 50_000  # the number of games of each speed before the evidence is subsampled
    shrinkage_sd: float = 0.5  # the prior standard deviation of a correction's multiplier, whose prior mean is 1


# The recalibration settings of a saved model whose card has none.
_IMPLICIT_RECALIBRATION = {"block_size": 10_000, "shrinkage_sd": 0.0}


@dataclass(frozen=True)
class ScaleModel:
    """The model for one rating scale."""

    files: dict[str, bytes]  # by suffix
    baselines: dict[str, Any]
    curve: list[float] | None  # the slope, White's edge and ln k. Only the default recipe has curves
    speed_curves: dict[str, SpeedCurve]


@dataclass(frozen=True)
class Model(Result):
    """A trained forecast. It stores no player names: skills are rebuilt from the games that it is given.

    Attributes:
        card: The recipe, training period, validation scores and settings.
        learning_curves: Log loss by training size, for each rating scale that was fitted on a sample.
        own_features: The user's features, each with the mean that replaces a missing value.
        importances: A frame of `scale`, `feature`, `importance`, `low` and `high`: the rise in validation log loss when
            the feature is permuted, with its 95% interval.
        adapts: Whether the model recalibrates itself on the earlier games that it is given.
    """

    card: Card
    _files: dict[str, bytes] = field(repr=False, metadata={"json": False})

    @property
    def learning_curves(self) -> dict[str, tuple[LearningPoint, ...]]:
        """The learning curve of each scale that was fitted on a sample."""
        return {
            scale: tuple(
                LearningPoint(point["games"], Estimate(**point["log_loss"]), Estimate(**point["cost"]))
                for point in curve
            )
            for scale, scale_details in self.card.details["scales"].items()
            if (curve := scale_details.get("learning_curve"))
        }

    @property
    def own_features(self) -> dict[str, float]:
        """The user's features, each with the mean that replaces a missing value."""
        return dict(self.card.details.get("own_features", {}))

    @property
    def importances(self) -> pl.DataFrame:
        """The rise in validation log loss when each feature is permuted: scale, feature, importance, low, high."""
        rows = [
            (scale, name, *estimate.values())
            for scale, scale_details in self.card.details["scales"].items()
            for name, estimate in scale_details.get("importances", {}).items()
        ]
        schema = {"scale": pl.String, "feature": pl.String} | dict.fromkeys(("importance", "low", "high"), pl.Float64)
        return pl.DataFrame(rows, schema, orient="row").sort("scale", -pl.col("importance"))

    @property
    def adapts(self) -> bool:
        """Whether it recalibrates itself on the earlier games at hand. Recipes and format 1 models do not."""
        return bool(self.card.details.get("adapts"))

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the model's files, keyed by file name."""
        return dict(self._files)

    def save(self, output: StrPath) -> None:
        """Save the model in the directory `output`."""
        save_model(output, self.card, self._files)

    @cached_property
    def recalibration_settings(self) -> RecalibrationSettings:
        """The recalibration settings in the card. Raises ValueError or TypeError if they are invalid."""
        settings = RecalibrationSettings(**self.card.details.get("recalibration", _IMPLICIT_RECALIBRATION))
        if not (isinstance(settings.block_size, int) and settings.block_size > 0 and 0 <= settings.shrinkage_sd <= 10):
            raise ValueError(f"block_size must be a positive integer and shrinkage_sd from 0 to 10, got {settings}")
        return settings

    @cached_property
    def scale_models(self) -> dict[str, ScaleModel]:
        """The submodel for each rating scale, in descending order of training games."""
        scale_models = {}
        for scale, scale_details in self.card.details["scales"].items():
            files = select_files_by_prefix(f"{scale}.", self._files)
            curve = json.loads(files["json"]).get("curve")
            scale_models[scale] = ScaleModel(
                files, scale_details["baselines"], curve, read_curves(scale_details.get("speeds", {}))
            )
        return scale_models


def load_model(model: StrPath | Model | None = None) -> Model:
    """Load a saved forecast model, or the default one.

    Args:
        model: A model's directory, a loaded model (returned unchanged), or None for the default model.

    Returns:
        The model.

    Raises:
        HalfmoveError: If the directory is missing or damaged, or holds another kind of model.

    Example:
        >>> halfmove.forecast.load_model().card.recipe
        'skill'
    """
    if isinstance(model, Model):
        return model
    with open_model(model, MODEL_KIND) as (card, files):
        loaded_model = Model(card, files)
        if not loaded_model.scale_models:
            raise ValueError("it has no rating scale")
        # validated here, so that an invalid value is reported as a damaged model
        _ = loaded_model.recalibration_settings
    if model is None:
        _logger.info(f"Using the default forecast: {card.summary()}.")
    return loaded_model


def select_scale_model(model: Model, scale: str, is_rated: bool) -> ScaleModel:
    """Return the submodel of `model` for `scale`, or else the largest, with a warning if `is_rated`."""
    selected_scale = scale if scale in model.scale_models else next(iter(model.scale_models))
    if selected_scale != scale and is_rated:
        _logger.warning(
            f"The model learnt {SCALE_NAMES[selected_scale]} ratings, and these are {SCALE_NAMES[scale]} ratings."
        )
    return model.scale_models[selected_scale]


def select_files_by_prefix(prefix: str, files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the entries of `files` whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): data for name, data in files.items() if name.startswith(prefix)}
