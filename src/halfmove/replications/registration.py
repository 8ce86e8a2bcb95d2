"""Registration of the published recipes. A recipe's module is imported only when a study loads the recipe."""

from halfmove.models.recipes import FORECAST_RECIPES, LIVE_RECIPES, STYLE_RECIPES, TEXT_MODEL_RECIPES, PublishedRecipe
from halfmove.replications import staged_gpt
from halfmove.runtime.extras import require_extra
lazy from halfmove.replications.forest.model import ForestIdentifier, fit_forest_recipe
lazy from halfmove.replications.forest.trees import import_forest_classifier
lazy from halfmove.replications.lightgbm.model import RecipeForecaster, fit_lightgbm_recipe


def register_published_recipes() -> None:
    """Add every published recipe to the registry of its study."""
    FORECAST_RECIPES.update(dict.fromkeys(("ratings", "speeds", "form"), _load_lightgbm_recipe))
    LIVE_RECIPES["lstm"] = _load_lstm_recipe
    STYLE_RECIPES.update(dict.fromkeys(("full", "nine", "full-no-elo", "nine-no-elo"), _load_forest_recipe))
    TEXT_MODEL_RECIPES["staged"] = staged_gpt.SETTINGS


def _load_lightgbm_recipe() -> PublishedRecipe:
    """Return the entry points of the LightGBM forecast recipes."""
    return PublishedRecipe(fit_lightgbm_recipe, RecipeForecaster.from_files)


def _load_forest_recipe() -> PublishedRecipe:
    """Return the entry points of the random forest recipes. Only training needs scikit-learn."""
    return PublishedRecipe(fit_forest_recipe, ForestIdentifier.from_files, import_forest_classifier)


def _load_lstm_recipe() -> PublishedRecipe:
    """Return the entry points of the LSTM, or raise HalfmoveError if PyTorch is missing."""
    with require_extra("The LSTM"):
        from halfmove.replications.lstm.model import LstmModel, fit_lstm
    return PublishedRecipe(fit_lstm, LstmModel.from_files)
