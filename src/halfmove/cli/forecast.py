"""The commands forecast train, score, predict and tune."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    CsvOutput,
    GamesArgument,
    ModelOption,
    ModelOutput,
    Seed,
    add_game_options,
)
from halfmove.cli.output import print_result
from halfmove.runtime.options import Scale

app = typer.Typer(help="Forecast the result of a game before it starts.", no_args_is_help=True)


@app.command("train")
@add_game_options
def train_model(
    games: GamesArgument,
    output: ModelOutput,
    recipe: Annotated[
        Literal["skill", "ratings", "speeds", "form"],
        typer.Option(help="Model type: the skill model, or LightGBM on 3, 7 or 15 features."),
    ] = "skill",
    with_leaks: Annotated[
        bool, typer.Option("--with-leaks", help="Give a LightGBM recipe features that leak later games.")
    ] = False,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit a model on the selected games."""
    model = halfmove.forecast.train(games, output, recipe=recipe, with_leaks=with_leaks, seed=seed, **options)
    print_result(model.card if as_json else model, as_json, output)


@app.command("score")
@add_game_options
def score_model(
    games: GamesArgument, model: ModelOption = None, output: CsvOutput = None, as_json: AsJson = False, **options: Any
) -> None:
    """Forecast each selected game from the games before it, and score the forecasts."""
    print_result(halfmove.forecast.score(games, output, model=model, **options), as_json, output)


@app.command("predict")
@add_game_options
def predict_game(
    white: Annotated[str, typer.Argument(help="White's name or rating.", show_default=False)],
    black: Annotated[str, typer.Argument(help="Black's name or rating.", show_default=False)],
    games: Annotated[
        list[str] | None, typer.Option("--games", help="Source of the named players' earlier games. Repeatable.")
    ] = None,
    model: ModelOption = None,
    scale: Annotated[
        Scale | None,
        typer.Option(help="Rating scale of the ratings. Default: that of --games, or else lichess."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Predict the win, draw and loss probabilities of one game, with the main contributing factors."""
    print_result(halfmove.forecast.predict(white, black, games or None, model=model, scale=scale, **options), as_json)


@app.command("tune")
@add_game_options
def tune_model(
    games: GamesArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Directory in which to save the best model.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, help="Number of hyperparameter settings to try.")] = 20,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Search the default model's hyperparameters on a validation period."""
    print_result(halfmove.forecast.tune(games, output, trials=trials, seed=seed, **options), as_json, output)
