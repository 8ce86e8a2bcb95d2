"""The command mistakes."""

from pathlib import Path
from typing import Annotated, Any

import typer

import halfmove
from halfmove.cli.arguments import AsJson, GamesArgument, add_game_options
from halfmove.cli.output import print_lines, print_result
lazy from halfmove.render.result import build_view

app = typer.Typer()


@app.command("mistakes")
@add_game_options
def list_mistakes(
    games: GamesArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file: .csv for a CSV table, or .pgn for the annotated games."),
    ] = None,
    analyse: Annotated[
        int | None,
        typer.Option(metavar="N", help="Number of latest games for the engine. Default: all. 0 disables the engine."),
    ] = None,
    engine: Annotated[
        str | None, typer.Option(metavar="PATH", help="Path of a UCI engine. Default: Stockfish.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """List every inaccuracy, mistake and blunder, with its refutation and a reason."""
    result = halfmove.find_mistakes(games, output, analyse=analyse, engine=engine, **options)
    if output is None or as_json:
        print_result(result, as_json)
    else:
        print_lines(build_view(result).finding, result.judged_by, "", f"Wrote {output}.")
