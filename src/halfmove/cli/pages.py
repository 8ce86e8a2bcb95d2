"""The commands report, event and simulate."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    GamesArgument,
    OptionalGames,
    Output,
    Seed,
    add_game_options,
    drop_none_values,
)
from halfmove.cli.output import print_result

app = typer.Typer()


@app.command("report")
@add_game_options
def write_report(
    games: OptionalGames = None,
    output: Output = Path("report.html"),
    studies: Annotated[
        str | None, typer.Option(help="Comma-separated studies to include, as in overview,odds.", metavar="NAMES")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write every study that the games support as one offline page. Without GAMES, use a simulated league."""
    print_result(halfmove.report(games or None, output, studies=studies, **options), as_json, output)


@app.command("event")
@add_game_options
def analyse_event(
    games: GamesArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Output file: an .html page or an image.")
    ] = None,
    after_round: Annotated[
        int | None, typer.Option(metavar="N", help="Show the event as it stood after round N.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="Total number of rounds, if the file does not state it.")
    ] = None,
    format: Annotated[
        Literal["round-robin", "swiss", "knockout", "match"] | None,
        typer.Option(help="Tournament format. Default: as stated in the file or implied by its pairings."),
    ] = None,
    tiebreaks: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="Tie-breaks in order, by name or FIDE code: buchholz_cut1,DE,ARO/C1; or olympiad."
        ),
    ] = None,
    by_round: Annotated[
        bool, typer.Option("--by-round", help="Simulate a finished event too, for the chances after each round.")
    ] = False,
    title: Annotated[str | None, typer.Option(help="Title of the page. Default: the event name in the games.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show a tournament's standings and tie-breaks, each player's chances, and its upsets."""
    result = halfmove.event(
        games,
        output,
        after_round=after_round,
        rounds=rounds,
        format=format,
        tiebreaks=tiebreaks,
        by_round=by_round,
        title=title,
        seed=seed,
        **options,
    )
    print_result(result, as_json, output)


def _build_effect_option(help: str) -> Any:
    """Return an option with `help`, in the help panel of the simulated effects."""
    return typer.Option(help=help, rich_help_panel="True effects (0 disables one)", show_default=False)


@app.command("simulate")
def simulate_league(
    output: Annotated[Path, typer.Option("--output", "-o", help="Output file, such as league.pgn or league.pgn.zst.")],
    games: Annotated[int | None, typer.Option(help="Number of games. Default: 40,000.")] = None,
    players: Annotated[int | None, typer.Option(help="Number of players. Default: 300.")] = None,
    days: Annotated[int | None, typer.Option(help="Number of days. Default: 180.")] = None,
    start: Annotated[str | None, typer.Option(metavar="DATE", help="Date of the first day.")] = None,
    seed: Seed = 0,
    moves: Annotated[
        bool, typer.Option("--moves/--headers-only", help="Whether to generate moves. Headers alone are much faster.")
    ] = True,
    drift: Annotated[
        float | None, _build_effect_option("Standard deviation of skill drift over 30 days, in rating points.")
    ] = None,
    speed_correlation: Annotated[
        float | None, _build_effect_option("Correlation between bullet and blitz skill, from 0 to 1.")
    ] = None,
    form: Annotated[
        float | None, _build_effect_option("Standard deviation of daily strength, in rating points.")
    ] = None,
    tilt: Annotated[float | None, _build_effect_option("Rating points lost in the game after a loss.")] = None,
    style_groups: Annotated[int | None, _build_effect_option("Number of groups of players who share a style.")] = None,
    white_edge: Annotated[float | None, _build_effect_option("White's advantage in rating points.")] = None,
    s: Annotated[
        float | None, typer.Option("--s", help="Width of the true curve, in rating points; see `odds`.")
    ] = None,
    k: Annotated[float | None, typer.Option("--k", help="Draw weight of the true curve.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a seeded league with known true parameters, in the format of a Lichess dump."""
    settings = drop_none_values(
        games=games,
        players=players,
        days=days,
        start=start,
        seed=seed,
        moves=moves,
        drift=drift,
        speed_correlation=speed_correlation,
        form=form,
        tilt=tilt,
        style_groups=style_groups,
        white_edge=white_edge,
        s=s,
        k=k,
    )
    simulation = halfmove.simulate(output, **settings)
    print_result(simulation.settings if as_json else simulation, as_json, output)
