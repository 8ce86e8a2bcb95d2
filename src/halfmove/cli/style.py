"""The commands style train, score, identify and cluster."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    CsvOutput,
    GamesArgument,
    ModelOutput,
    Seed,
    add_game_options,
    drop_none_values,
    open_games_for_plot,
)
from halfmove.cli.output import print_result

app = typer.Typer(help="Identify who played a game, and find players of similar style.", no_args_is_help=True)

StyleModelOption = Annotated[str | None, typer.Option("--model", help="Directory of a model from `style train`.")]


@app.command("train")
@add_game_options
def train_model(
    games: GamesArgument,
    output: ModelOutput,
    players: Annotated[
        Path | None, typer.Option(metavar="FILE", help="File of candidate names, one on each line.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=2, help="Without --players, the number of most active players. Default: 20.")
    ] = None,
    recipe: Annotated[
        Literal["habits", "full", "nine", "full-no-elo", "nine-no-elo"],
        typer.Option(help="Model type: the habits model, or a random forest on ratings, evals and clocks."),
    ] = "habits",
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Train a classifier that distinguishes a set of candidate players."""
    model = halfmove.style.train(games, output, players=players, top=top, recipe=recipe, seed=seed, **options)
    print_result(model.card if as_json else model, as_json, output)


@app.command("score")
@add_game_options
def score_model(
    games: GamesArgument,
    model: StyleModelOption = None,
    output: CsvOutput = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Predict which candidate played each side that a candidate played, and score the predictions."""
    print_result(halfmove.style.score(games, output, model=model, **options), as_json, output)


@app.command("identify")
@add_game_options
def identify_player(
    games: GamesArgument,
    model: StyleModelOption = None,
    side: Annotated[Literal["white", "black"] | None, typer.Option(help="Identify this side of every game.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Estimate which candidate played these games, if any. Choose the side with --player or --side."""
    print_result(halfmove.style.identify(games, model=model, side=side, **options), as_json)


@app.command("cluster")
@add_game_options
def cluster_players(
    games: GamesArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file: the players as .csv, or the map as .png, .svg or .html."),
    ] = None,
    player: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Show this player's group, habits and neighbours.")
    ] = None,
    groups: Annotated[
        int | None, typer.Option(help="Number of clusters, from 2 to 8. Default: chosen from the games.")
    ] = None,
    min_games: Annotated[
        int | None, typer.Option(help="Minimum number of games for a player to be included. Default: 30.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Cluster players by style, test the clusters against a null model, and show a map and nearest neighbours."""
    dataset = open_games_for_plot(games, output, ".csv", **options)
    csv_path = output if output and output.suffix.lower() == ".csv" else None
    result = halfmove.style.cluster(
        dataset, csv_path, groups=groups, seed=seed, **drop_none_values(min_games=min_games, player=player)
    )
    if output and not csv_path:
        halfmove.draw(result, output)
    print_result(result, as_json, output)
