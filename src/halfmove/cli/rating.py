"""The commands rating change, history, deviation, estimate and list."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    GamesArgument,
    OptionalGames,
    add_game_options,
    drop_none_values,
    open_games_for_plot,
)
from halfmove.cli.output import print_result
from halfmove.runtime.errors import HalfmoveError
lazy from halfmove.games.predictions import write_table

app = typer.Typer(
    help="Compute rating changes, histories and deviations, and rate players from moves or results alone.",
    no_args_is_help=True,
)

_GLICKO_PANEL = "Glicko-2 and Lichess"
_LICHESS_PANEL = "Lichess only"
_ELO_PANEL = "Elo and FIDE"
_SINGLE_GAME_PANEL = "One game, in place of GAMES"
_COLOUR_HELP = "The first player's colour. It enables White's advantage, which Lichess has counted since 2025-11."
_CHESS960_HELP = "The game was Chess960, where White has no advantage."
_RESULT_HELP = "The first player's result: win, draw or loss, or 1, 0.5 or 0."


def _build_option(help: str, panel: str, metavar: str | None = None) -> Any:
    """Return an option with `help` and `metavar`, listed under the help panel `panel`."""
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar, show_default=False)


@app.command("change")
def compute_rating_change(
    rating: Annotated[float, typer.Argument(metavar="RATING", help="The first player's rating before the game.")],
    opponent: Annotated[
        str, typer.Argument(metavar="OPPONENT", help="The opponent's rating, or several for a period, as in 1400,1550.")
    ],
    result: Annotated[str, typer.Argument(metavar="RESULT", help=f"{_RESULT_HELP} One for each opponent.")],
    system: Annotated[
        Literal["lichess", "glicko2", "elo", "fide"],
        typer.Option(help="Rating system. glicko2 is the textbook Glicko-2."),
    ] = "lichess",
    deviation: Annotated[
        float | None,
        _build_option(
            "The first player's rating deviation. Default: 45, that of an established rating.", _GLICKO_PANEL, "RD"
        ),
    ] = None,
    opponent_deviation: Annotated[
        str | None,
        _build_option("The opponents' rating deviation: one value, or one for each opponent.", _GLICKO_PANEL, "RD"),
    ] = None,
    volatility: Annotated[
        float | None, _build_option("The first player's volatility. Default: 0.06.", _GLICKO_PANEL)
    ] = None,
    opponent_volatility: Annotated[
        float | None, _build_option("The opponent's volatility. Default: 0.06.", _GLICKO_PANEL)
    ] = None,
    tau: Annotated[
        float | None,
        _build_option("Volatility constraint. Default for glicko2: 0.5. Lichess uses 0.75.", _GLICKO_PANEL),
    ] = None,
    colour: Annotated[Literal["white", "black"] | None, _build_option(_COLOUR_HELP, _LICHESS_PANEL)] = None,
    idle_days: Annotated[
        float | None, _build_option("Days since the first player's last game at this speed.", _LICHESS_PANEL)
    ] = None,
    opponent_idle_days: Annotated[
        float | None, _build_option("Days since the opponent's last game at this speed.", _LICHESS_PANEL)
    ] = None,
    gain: Annotated[
        float | None, _build_option("Multiplier for gains only: about 1.005 in blitz. Default: 1.", _LICHESS_PANEL)
    ] = None,
    against_bot: Annotated[
        bool,
        typer.Option(
            "--against-bot", help="Halve the changes of a human's rating and RD.", rich_help_panel=_LICHESS_PANEL
        ),
    ] = False,
    chess960: Annotated[bool, typer.Option("--chess960", help=_CHESS960_HELP, rich_help_panel=_LICHESS_PANEL)] = False,
    k: Annotated[
        float | None,
        _build_option("K-factor. Default: 20. FIDE uses 10 from 2400, and 40 for newcomers and juniors.", _ELO_PANEL),
    ] = None,
    opponent_k: Annotated[
        float | None, _build_option("The opponent's K-factor in elo. Default: the same as --k.", _ELO_PANEL)
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Use FIDE's rapid and blitz rules.", rich_help_panel=_ELO_PANEL)
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Compute both players' new ratings."""
    rating_change = halfmove.rating.change(
        rating,
        _parse_numbers(opponent),
        result.split(","),
        system=system,
        deviation=deviation,
        opponent_deviation=None if opponent_deviation is None else _parse_numbers(opponent_deviation),
        volatility=volatility,
        opponent_volatility=opponent_volatility,
        tau=tau,
        k=k,
        opponent_k=opponent_k,
        fast=fast,
        colour=colour,
        against_bot=against_bot,
        chess960=chess960,
        **drop_none_values(idle_days=idle_days, opponent_idle_days=opponent_idle_days, gain=gain),
    )
    print_result(rating_change, as_json)


def _parse_numbers(text: str) -> list[float]:
    """Parse `text` as a comma-separated list of numbers."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise HalfmoveError(f"{text!r} is not a number. Give one such as 1500, or several as in 1400,1550.") from None


@app.command("history")
@add_game_options
def show_rating_history(
    games: GamesArgument,
    player: Annotated[
        str | None, typer.Option(metavar="NAME", help="Name of the player. Optional for one player's export.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file: plots as .png, .svg or .html, or every game as .csv."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show a player's rating history at each speed."""
    result = halfmove.rating.history(open_games_for_plot(games, output, ".csv", player=player, **options))
    if output and output.suffix.lower() == ".csv":
        write_table(result.ratings, output)
    elif output:
        halfmove.draw(result, output)
    print_result(result, as_json, output)


@app.command("deviation")
@add_game_options
def recover_rating_deviations(
    games: OptionalGames = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Output CSV file, with a row for each game.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Number of rows to show. --json includes all of them.")] = 20,
    ratings: Annotated[
        tuple[float, float] | None,
        _build_option("Both players' ratings before the game.", _SINGLE_GAME_PANEL, "OWN OPPONENT"),
    ] = None,
    result: Annotated[str | None, _build_option(_RESULT_HELP, _SINGLE_GAME_PANEL)] = None,
    change: Annotated[
        float | None, _build_option("The first player's rating change, as the site shows it.", _SINGLE_GAME_PANEL)
    ] = None,
    opponent_change: Annotated[
        float | None,
        _build_option("The opponent's rating change, which determines their deviation.", _SINGLE_GAME_PANEL),
    ] = None,
    opponent_deviation: Annotated[
        float | None, _build_option("The opponent's rating deviation. Default: 45.", _SINGLE_GAME_PANEL, "RD")
    ] = None,
    colour: Annotated[Literal["white", "black"] | None, _build_option(_COLOUR_HELP, _SINGLE_GAME_PANEL)] = None,
    against_bot: Annotated[
        bool,
        typer.Option(
            "--against-bot",
            help="The opponent was a bot, so the change was halved.",
            rich_help_panel=_SINGLE_GAME_PANEL,
        ),
    ] = False,
    chess960: Annotated[
        bool, typer.Option("--chess960", help=_CHESS960_HELP, rich_help_panel=_SINGLE_GAME_PANEL)
    ] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Recover rating deviations (RD) from Lichess's rating changes."""
    player_settings = drop_none_values(
        games=games or None, output=output, ratings=ratings, result=result, change=change, colour=colour
    )
    opponent_settings = drop_none_values(opponent_change=opponent_change, opponent_deviation=opponent_deviation)
    deviations: object = halfmove.rating.deviation(
        **player_settings, **opponent_settings, against_bot=against_bot, chess960=chess960, **options
    )
    print_result(
        replace(deviations, top=top) if isinstance(deviations, halfmove.rating.LatestDeviations) else deviations,
        as_json,
        output,
    )


@app.command("estimate")
@add_game_options
def estimate_ratings(
    games: GamesArgument,
    scale: Annotated[
        Literal["lichess", "chesscom", "other"] | None,
        typer.Option(help="Rating scale; other means FIDE. Default: that of the games' site."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Number of players to show. --json includes all of them.")] = 20,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Estimate each player's rating from their moves and clocks alone."""
    print_result(halfmove.rating.estimate(games, scale=scale, top=top, **options), as_json)


@app.command("list")
@add_game_options
def list_ratings(
    games: GamesArgument,
    anchor: Annotated[
        str, typer.Option(metavar="[NAME=]RATING", help="Fix one player's rating, or else the mean rating.")
    ] = "1500",
    drift: Annotated[
        float, typer.Option(help="Standard deviation of strength drift over a year. Use 0 for engines.")
    ] = 80,
    top: Annotated[int, typer.Option(min=1, help="Number of players to show. --json includes all of them.")] = 50,
    min_games: Annotated[
        int | None,
        typer.Option(min=1, help="Games needed for a rank. By default 10, or half the highest game count if less."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Output file: .csv, or an .html page.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Rate all players from the results alone."""
    rating_list = halfmove.rating.list(
        open_games_for_plot(games, output, ".csv", **options), anchor=anchor, drift=drift, top=top, min_games=min_games
    )
    if output and output.suffix.lower() == ".csv":
        write_table(rating_list.players.unnest("rating").rename({"value": "rating"}), output)
    elif output:
        halfmove.draw(rating_list, output)
    print_result(rating_list, as_json, output)
