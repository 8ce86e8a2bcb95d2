"""The commands live train, score, show and best."""

import sys
from collections.abc import Iterable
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
from halfmove.cli.output import print_lines, print_result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale
lazy from halfmove.render.game_text import format_ply_updates
lazy from halfmove.render.pictures import check_picture_path, save_view
lazy from halfmove.render.result import build_view

app = typer.Typer(help="Estimate win, draw and loss probabilities move by move.", no_args_is_help=True)

_GAMES_HELP = "A file, a store or any other source of games, or the moves of one game."
GamesOrMoves = Annotated[list[str] | None, typer.Argument(metavar="[GAMES]...", help=_GAMES_HELP)]
GameOption = Annotated[
    str | None,
    typer.Option(
        metavar="ID|N", help="Game id, or 1-based index among the selected games in time order: -1 is the latest."
    ),
]
MovesOption = Annotated[str | None, typer.Option(help='Moves of a typed game, as in "1.e4 e5 2.Nf3".')]
FenOption = Annotated[
    str | None, typer.Option(help="FEN of the position, or of the position from which --moves start.")
]
RatingsOption = Annotated[
    tuple[int, int] | None, typer.Option(metavar="WHITE BLACK", help="Ratings of White and Black in a typed game.")
]
ScaleOption = Annotated[
    Scale | None,
    typer.Option(help="Rating scale of the ratings. Default: the site's, and lichess for a typed game."),
]


@app.command("train")
@add_game_options
def train_model(
    games: GamesArgument,
    output: ModelOutput,
    recipe: Annotated[
        Literal["position", "lstm"],
        typer.Option(help="Model type: the position model, or an LSTM on the moves, which needs PyTorch."),
    ] = "position",
    size: Annotated[Literal["small", "full"] | None, typer.Option(help="Size of the LSTM. Default: small.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Time limit for LSTM training, in minutes. Default: one epoch.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit a model on the selected games."""
    model = halfmove.live.train(games, output, recipe=recipe, size=size, minutes=minutes, seed=seed, **options)
    print_result(model.card if as_json else model, as_json, output)


@app.command("score")
@add_game_options
def score_model(
    games: GamesArgument,
    model: ModelOption = None,
    plies: Annotated[
        str, typer.Option(help="Comma-separated plies after which to predict, or all.", metavar="N,N")
    ] = "20,40,60,80",
    output: CsvOutput = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Predict the result of each game that is still in progress after --plies, and score the predictions."""
    try:
        selected_plies = None if plies == "all" else [int(ply) for ply in plies.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{plies!r} is not a list such as 20,40.", param_hint="--plies") from None
    print_result(halfmove.live.score(games, output, model=model, plies=selected_plies, **options), as_json, output)


@app.command("show")
@add_game_options
def show_game(
    games: GamesOrMoves = None,
    game: GameOption = None,
    moves: MovesOption = None,
    fen: FenOption = None,
    ratings: RatingsOption = None,
    scale: ScaleOption = None,
    follow: Annotated[bool, typer.Option("--follow", help="Track a PGN file that is still being written.")] = False,
    interval: Annotated[float, typer.Option(metavar="SECONDS", help="Polling interval of --follow, in seconds.")] = 1.0,
    model: ModelOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file: a .png or .svg image, or an .html page with a board."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show one game's win, draw and loss probabilities after each move, with both clocks and the turning points."""
    if output is not None:
        check_plot_path(output, games or [])
    options |= {"game": game, "scale": scale, "model": model}
    if follow:
        if not games or len(games) > 1 or (moves, fen, ratings) != (None, None, None):
            raise typer.BadParameter("It takes one PGN file, and no typed game.", param_hint="--follow")
        return _print_updates(halfmove.live.watch(games[0], interval_seconds=interval, **options), output, as_json)
    timeline = halfmove.live.show(games or None, moves=moves, fen=fen, ratings=ratings, **options)
    _save_timeline(timeline, output)
    return print_result(timeline, as_json, output)


@app.command("best")
@add_game_options
def find_best_move(
    games: GamesOrMoves = None,
    moves: MovesOption = None,
    fen: FenOption = None,
    ratings: RatingsOption = None,
    scale: ScaleOption = None,
    game: GameOption = None,
    ply: Annotated[
        int | None, typer.Option(metavar="N", help="Search the position after N plies. Default: the final position.")
    ] = None,
    depth: Annotated[int, typer.Option(help="Search depth in plies, from 1 to 6. A mate in two needs 3.")] = 2,
    model: ModelOption = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the best move and its principal variation, by a search whose leaves the model scores."""
    options |= {"moves": moves, "fen": fen, "ratings": ratings, "scale": scale, "game": game}
    print_result(halfmove.live.best(games or None, ply=ply, depth=depth, model=model, **options), as_json)


def _print_updates(updates: Iterable[halfmove.live.Shown], output: Path | None, as_json: bool) -> None:
    """Print each of `updates` as it arrives and save it to `output`, until the game ends or the user interrupts."""
    previous = None
    try:
        for timeline in updates:
            _save_timeline(timeline, output, ongoing=timeline.result is None)
            if as_json:
                print_result(timeline, as_json)
            elif previous:
                print_lines(*format_ply_updates(timeline.plies, previous.plies))
            else:
                print_lines(timeline.title, timeline.caption, "", *format_ply_updates(timeline.plies, None))
            sys.stdout.flush()
            previous = timeline
    except KeyboardInterrupt:
        if previous and output and output.suffix.lower() == ".html":
            _save_timeline(previous, output)  # Saved as finished, so that the page stops reloading.
        return
    if previous and not as_json:
        print_lines("")
        print_result(previous, as_json)


def check_plot_path(output: Path, games: list[str]) -> None:
    """Raise HalfmoveError if `output` is not a valid plot path, or is one of the sources in `games`."""
    check_picture_path(output)
    if str(output.resolve()) in (str(Path(name).absolute()) for name in games):
        raise HalfmoveError(f"Writing {output} would overwrite the games. Name another file.")


def _save_timeline(timeline: halfmove.live.Shown, output: Path | None, ongoing: bool = False) -> None:
    """Save the view of `timeline` to `output`, if given. With `ongoing`, an HTML page reloads itself."""
    if output is not None:
        save_view(build_view(timeline), output, ongoing=ongoing)
