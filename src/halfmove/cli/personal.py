"""The commands player, puzzles, prepare and review."""

from pathlib import Path
from typing import Annotated, Any

import typer

import halfmove
from halfmove.cli.arguments import AsJson, OptionalGames, Output, Seed, add_game_options
from halfmove.cli.live import GameOption, GamesOrMoves, MovesOption, RatingsOption, ScaleOption, check_plot_path
from halfmove.cli.output import print_result

app = typer.Typer()

_PLAYER_HELP = "Name of a player in GAMES, or lichess:@NAME, chesscom:@NAME or one player's export."
_ANALYSE_HELP = "Number of latest games for Stockfish, if installed. Default: about a minute's worth. 0 disables it."
NameArgument = Annotated[str, typer.Argument(metavar="NAME", help=_PLAYER_HELP, show_default=False)]
AnalyseOption = Annotated[int | None, typer.Option(metavar="N", help=_ANALYSE_HELP, show_default=False)]
EngineOption = Annotated[str | None, typer.Option(metavar="PATH", help="Path of a UCI engine. Default: Stockfish.")]


def _build_output_option(help: str) -> Any:
    """Return the --output option with `help`."""
    return typer.Option("--output", "-o", help=help, show_default=False)


@app.command("player")
@add_game_options
def write_player_page(
    name: NameArgument,
    games: OptionalGames = None,
    output: Output = Path("player.html"),
    analyse: AnalyseOption = None,
    engine: EngineOption = None,
    repertoire: Annotated[
        Path | None, typer.Option(metavar="PGN", help="PGN file of the opening lines that you intend to play.")
    ] = None,
    timezone: Annotated[
        str, typer.Option(metavar="ZONE", help="Time zone for the time of day, as in Europe/Oslo.")
    ] = "UTC",
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write one player's page: what to work on, strengths, puzzles and openings."""
    page = halfmove.player(
        name,
        games or None,
        output,
        analyse=analyse,
        engine=engine,
        repertoire=repertoire,
        timezone=timezone,
        seed=seed,
        **options,
    )
    print_result(page, as_json, output)


@app.command("puzzles")
@add_game_options
def make_puzzles(
    name: NameArgument,
    games: OptionalGames = None,
    output: Annotated[
        Path | None, _build_output_option("Output file: .html, or .pgn for a Lichess study. Default: puzzles.html.")
    ] = None,
    count: Annotated[int, typer.Option(help="Maximum number of puzzles.")] = 30,
    analyse: AnalyseOption = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Make puzzles from a player's own mistakes."""
    output = output or (None if as_json else Path("puzzles.html"))
    result = halfmove.puzzles(name, games or None, output, count=count, analyse=analyse, engine=engine, **options)
    print_result(result, as_json, output)


@app.command("prepare")
@add_game_options
def prepare_for_opponent(
    opponent: Annotated[str, typer.Argument(metavar="OPPONENT", help=_PLAYER_HELP, show_default=False)],
    games: OptionalGames = None,
    me: Annotated[str | None, typer.Option(metavar="NAME", help="Your own name, account or export.")] = None,
    output: Annotated[Path | None, _build_output_option("Output page. Default: prepare.html.")] = None,
    analyse: Annotated[int | None, typer.Option(metavar="N", help="Pass 0 to prepare without an engine.")] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show an opponent's openings, the lines that you are likely to reach together, and their repeated mistakes."""
    output = output or (None if as_json else Path("prepare.html"))
    result = halfmove.prepare(opponent, games or None, output, me=me, analyse=analyse, engine=engine, **options)
    print_result(result, as_json, output)


@app.command("review")
@add_game_options
def review_game(
    games: GamesOrMoves = None,
    game: GameOption = None,
    moves: MovesOption = None,
    ratings: RatingsOption = None,
    scale: ScaleOption = None,
    output: Annotated[
        Path | None, _build_output_option("Output file: an .html page with a board, or a .png or .svg image.")
    ] = None,
    analyse: Annotated[int | None, typer.Option(metavar="N", help="Pass 0 to review without an engine.")] = None,
    engine: EngineOption = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show the mistakes that decided one game, the better moves, and how hard they were to find."""
    if output is not None:
        check_plot_path(output, games or [])
    result = halfmove.review(
        games or None, moves=moves, game=game, ratings=ratings, scale=scale, analyse=analyse, engine=engine, **options
    )
    if output is not None:
        halfmove.draw(result, output)
    print_result(result, as_json, output)
