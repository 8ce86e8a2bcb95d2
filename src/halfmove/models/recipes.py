"""The registries in which a study looks up a published recipe by name, so that it need not import `replications`.

`halfmove.replications.registration` fills them when `halfmove` is imported. This module imports nothing heavy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class PublishedRecipe(NamedTuple):
    """The entry points of a published recipe. Each study defines the arguments of `fit` and its model's protocol.

    Attributes:
        fit: Trains a model.
        from_files: Deserializes a model from the contents of its files, keyed by name.
        check_training_dependencies: Raises HalfmoveError if `fit` needs an extra that is not installed.
    """

    fit: Callable[..., Any]
    from_files: Callable[[dict[str, bytes]], Any]
    check_training_dependencies: Callable[[], object] = lambda: None


# Each value is a loader, which imports the recipe's module when it is called.
FORECAST_RECIPES: dict[str, Callable[[], PublishedRecipe]] = {}
LIVE_RECIPES: dict[str, Callable[[], PublishedRecipe]] = {}
STYLE_RECIPES: dict[str, Callable[[], PublishedRecipe]] = {}
# Each value holds keyword arguments for the settings of a text move model.
TEXT_MODEL_RECIPES: dict[str, dict[str, Any]] = {}
