"""The commands odds fit, game and streak."""

from pathlib import Path
from typing import Annotated, Any

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    GamesArgument,
    Seed,
    add_game_options,
    drop_none_values,
    open_games_for_plot,
)
from halfmove.cli.output import print_result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale

app = typer.Typer(help="Compute the probability of a result from the ratings.", no_args_is_help=True)

RatingScale = Annotated[
    Scale | None,
    typer.Option(help="Rating scale of the ratings. Default: that of --games, or else lichess."),
]


@app.command("fit")
@add_game_options
def fit_odds_curve(
    games: GamesArgument,
    compare: Annotated[
        list[str] | None,
        typer.Option(metavar="GAMES", help="Second source of games to compare with. Repeatable."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Output file for the plots: .png, .svg or .html.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit win : draw : loss = x : k : 1/x, where x = 10^(gap/s), and test richer curves on later games."""
    if compare and "-" in compare and "-" in games:
        raise HalfmoveError("Standard input can be only one of the two sources. Give the other as a file.")
    dataset = open_games_for_plot(games, output, **options)
    result = halfmove.odds.fit(dataset, compare=open_games_for_plot(compare, output, **options) if compare else None)
    if output:
        halfmove.draw(result, output)
    print_result(result, as_json, output)


@app.command("game")
@add_game_options
def compute_game_odds(
    ratings: Annotated[
        list[float] | None, typer.Argument(metavar="[RATING RATING]", help="The player's rating, then the opponent's.")
    ] = None,
    gap: Annotated[float | None, typer.Option(help="The player's rating minus the opponent's.")] = None,
    s: Annotated[
        float | None, typer.Option("--s", help="Width of the curve, in rating points. Default: that of --scale.")
    ] = None,
    k: Annotated[float | None, typer.Option("--k", help="Draw weight of the curve. Default: that of --scale.")] = None,
    scale: RatingScale = None,
    games: Annotated[
        list[str] | None, typer.Option("--games", metavar="GAMES", help="Fit s and k to these games. Repeatable.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Compute the probabilities of a win, a draw and a loss in one game, and the expected score."""
    print_result(
        halfmove.odds.game(ratings or None, gap=gap, s=s, k=k, scale=scale, games=games or None, **options), as_json
    )


def _build_score_option(help: str, *flags: str) -> Any:
    """Return an option with `help` and `flags`, in the help panel of those that apply only to a score."""
    return typer.Option(*flags, help=help, rich_help_panel="For a score", show_default=False)


@app.command("streak")
@add_game_options
def assess_streak(
    subject: Annotated[
        list[str], typer.Argument(metavar="SCORE | GAMES...", help="A score such as 45.5/46, or games to search.")
    ],
    ratings: Annotated[
        tuple[float, float] | None,
        _build_score_option("The player's rating and the opponents' rating. Default: 3300 2950."),
    ] = None,
    scale: RatingScale = None,
    within: Annotated[int | None, _build_score_option("Number of games in a career. Default: 3,500.")] = None,
    field: Annotated[int | None, _build_score_option("Number of players with such a career. Default: 100.")] = None,
    games: Annotated[
        list[str] | None, _build_score_option("Estimate s, k, form and rating error from these games.", "--games")
    ] = None,
    games_a_day: Annotated[
        int | None,
        _build_score_option("Number of games that share one day's form. Default: as in --games, or else 50."),
    ] = None,
    s: Annotated[
        float | None, typer.Option("--s", help="Width of the curve, in rating points; see `odds fit`.")
    ] = None,
    k: Annotated[float | None, typer.Option("--k", help="Draw weight of the curve.")] = None,
    form: Annotated[
        float | None, typer.Option(min=0, help="Standard deviation of daily strength, in rating points.")
    ] = None,
    rating_error: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="Standard deviation of a rating's persistent error. Default: estimated, or else a typical value.",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Estimate how rare a score is. Given games, rank the most surprising runs of --player or of all players."""
    options |= drop_none_values(s=s, k=k, form=form, rating_error=rating_error, seed=seed, games=games or None)
    options |= drop_none_values(ratings=ratings, scale=scale, within=within, field=field, games_a_day=games_a_day)
    print_result(halfmove.odds.streak(subject[0] if len(subject) == 1 else subject, **options), as_json)
