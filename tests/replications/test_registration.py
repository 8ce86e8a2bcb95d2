from typing import get_args

from halfmove.forecast import model as forecast_model
from halfmove.live import model as live_model
from halfmove.models.recipes import FORECAST_RECIPES, LIVE_RECIPES, STYLE_RECIPES
from halfmove.replications.forest import model as forest
from halfmove.replications.lightgbm import model as lightgbm
from halfmove.style import model as style_model


def test_register_published_recipes_registers_every_implemented_recipe():
    assert tuple(FORECAST_RECIPES) == lightgbm.RECIPES
    assert tuple(STYLE_RECIPES) == forest.RECIPES
    assert set(forest.RECIPE_COLUMNS) <= set(style_model.RATING_COLUMNS)


def test_recipe_literals_list_the_default_and_the_registered_recipes():
    for study, registry in (forecast_model, FORECAST_RECIPES), (live_model, LIVE_RECIPES), (style_model, STYLE_RECIPES):
        assert get_args(study.Recipe) == (study.DEFAULT_RECIPE, *registry)
