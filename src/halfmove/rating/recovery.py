"""Rating deviations as results: every player's latest, or the range that one game allows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Unpack, overload

import polars as pl

from halfmove.formats.schema import RESULTS, SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import open_table_writer
from halfmove.rating import glicko
from halfmove.rating.inputs import get_colour_advantage, parse_result, validate_range, validate_rating
from halfmove.rating.inversion import infer_deviation, solve_pre_game_deviation
from halfmove.rating.sides import extract_player_ratings, iter_games_with_deviations
from halfmove.render.output_paths import CSV_SUFFIXES, check_output_path
from halfmove.render.result import Result
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath, has_any_option

_RATING_KEY = ("player", "account", "speed")  # the columns that identify one rating
_LATEST_VALUES = pl.col("time", "rating", "deviation", "low", "high").last()


@dataclass(frozen=True)
class LatestDeviations(Result):
    """Each player's rating deviation after their last game.

    Attributes:
        players: A row for each account and speed, most played first. The columns are player, speed, games, time,
            rating, deviation, low and high (the deviation's 95% interval), provisional, and account, which is null
            unless the player has several.
        games: The number of games with a usable rating change.
        left_out: The number of other selected games: casual, unfinished, or without a usable change.
        chosen: The players that the view shows, or empty for all.
        top: The number of rows that the view shows.
    """

    players: pl.DataFrame
    games: int
    left_out: int  # selected games that tell nothing: casual, unfinished, or with no change that can be used
    chosen: tuple[str, ...] = field(default=(), metadata={"json": False})  # the view shows these players alone,
    top: int = field(default=20, metadata={"json": False})  # and so many rows


@dataclass(frozen=True)
class DeviationRange(Result):
    """The pre-game deviations consistent with a printed rating change, which is within a point of the true one.

    Attributes:
        deviation: The deviation that gives exactly that change, or None if every deviation does.
        likely: The range for a true change within half a point, as three changes in four are.
        possible: The range for a true change within one point.
        opponent_deviation: The opponent's deviation: given, assumed, or implied by their change.
    """

    deviation: float | None  # gives exactly that change; None if every deviation does
    likely: tuple[float, float]  # within half a point of it, as three changes in four are
    possible: tuple[float, float]
    opponent_deviation: float  # as given, assumed, or implied by the opponent's change


@overload
def deviation(games: Source | Games, output: StrPath | None = None, **options: Unpack[Options]) -> LatestDeviations: ...
@overload
def deviation(
    *,
    ratings: tuple[float, float],
    result: str | float,
    change: float,
    opponent_change: float | None = None,
    opponent_deviation: float | None = None,
    colour: Literal["white", "black"] | None = None,
    against_bot: bool = False,
    chess960: bool = False,
) -> DeviationRange: ...
def deviation(
    games: Source | Games | None = None,
    output: StrPath | None = None,
    *,
    ratings: tuple[float, float] | None = None,
    result: str | float | None = None,
    change: float | None = None,
    opponent_change: float | None = None,
    opponent_deviation: float | None = None,
    colour: Literal["white", "black"] | None = None,
    against_bot: bool = False,
    chess960: bool = False,
    **options: Unpack[Options],
) -> LatestDeviations | DeviationRange:
    """Recover rating deviations from Lichess's rating changes, in a collection of games or in one game.

    Pass either `games`, or the `ratings`, `result` and `change` of one game.

    Args:
        games: The games from which to recover each player's latest deviation.
        output: With `games`, the path of a CSV to write with a row for each game.
        ratings: The player's and the opponent's ratings before the game.
        result: The player's result: win, draw, loss, 1, 0.5 or 0.
        change: The player's printed rating change.
        opponent_change: The opponent's printed change, from which their deviation is inferred.
        opponent_deviation: The opponent's deviation, instead of `opponent_change`. The default is 45.
        colour: The player's colour, which enables Lichess's colour term.
        against_bot: Whether the player is a human against a bot, which halves the change.
        chess960: Whether the game is Chess960, which has no colour term.
        **options: The selection and reading options for `games`.

    Returns:
        LatestDeviations for `games`, or the DeviationRange of one game.

    Raises:
        HalfmoveError: The arguments conflict or are out of range, or no deviation gives `change`.
        TooFewGamesError: No game has a usable rating change.

    Example:
        >>> round(halfmove.rating.deviation(ratings=(1500, 1500), result="loss", change=-6).deviation, 1)
        46.3
    """
    if games is not None:
        single_game_arguments = (ratings, result, change, opponent_change, opponent_deviation, colour)
        if against_bot or chess960 or any(argument is not None for argument in single_game_arguments):
            raise HalfmoveError("There are both games and one game's numbers. Give one or the other.")
        output_path = None if output is None else expand_path(output)
        if output_path is not None:
            check_output_path(output_path, CSV_SUFFIXES)
        return _recover_latest_deviations(open_games(games, **options), output_path)
    if ratings is None or result is None or change is None:
        raise HalfmoveError("Pass games, or the `ratings`, `result` and `change` of one game.")
    if output is not None or has_any_option(options):
        raise HalfmoveError("`output` and the game selection options require games. Omit them for one game.")
    gap = validate_rating(ratings[0]) - validate_rating(ratings[1]) + get_colour_advantage(colour, chess960)
    score = parse_result(result, colour)
    change = _validate_change(change)
    update_fraction = 0.5 if against_bot else 1.0
    resolved_opponent_deviation = _resolve_opponent_deviation(
        gap, score, change / update_fraction, opponent_change, opponent_deviation
    )
    return _compute_deviation_range(gap, score, change, resolved_opponent_deviation, update_fraction)


def _validate_change(change: float) -> float:
    """Return the rating `change` as a float, or raise HalfmoveError if it exceeds Lichess's limit."""
    return validate_range(change, -glicko.MAX_RATING_CHANGE, glicko.MAX_RATING_CHANGE, "A rating change")


def _resolve_opponent_deviation(
    gap: float, score: float, change: float, opponent_change: float | None, opponent_deviation: float | None
) -> float:
    """Return `opponent_deviation` if given, else the one that `opponent_change` implies, else the floor.

    `gap`, `score` and `change` are from the player's viewpoint.
    """
    if opponent_deviation is not None:
        if opponent_change is not None:
            raise HalfmoveError("Pass only one of `opponent_change` and `opponent_deviation`.")
        return validate_range(opponent_deviation, glicko.MIN_DEVIATION, glicko.MAX_DEVIATION, "A Lichess deviation")
    opponent_deviation = glicko.MIN_DEVIATION
    if opponent_change is not None:
        for _ in range(20):  # each depends a little on the other
            player_deviation = infer_deviation(gap, opponent_deviation, score, change)
            opponent_deviation = infer_deviation(-gap, player_deviation, 1 - score, _validate_change(opponent_change))
        _compute_deviation_range(-gap, 1 - score, opponent_change, player_deviation)  # refuses a change that cannot be
    return opponent_deviation


def _compute_deviation_range(
    gap: float, score: float, change: float, opponent_deviation: float, update_fraction: float = 1.0
) -> DeviationRange:
    """Return the deviations that give `change` for `score` at the rating `gap` and `opponent_deviation`.

    `update_fraction` is the fraction of the full change that was applied. An impossible change raises HalfmoveError.
    """
    information, weighted_residual = glicko.compute_evidence(gap, opponent_deviation, score)
    weighted_residual *= update_fraction
    min_change, max_change = sorted(
        glicko.SCALE * weighted_residual / ((glicko.SCALE / limit) ** 2 + information)
        for limit in (1e-9, glicko.MAX_DEVIATION)
    )
    tolerance = 0.02 * abs(change)  # the gain multiplier, and an opponent's deviation that is a little off
    if not min_change - 1 - tolerance < change < max_change + 1 + tolerance or change * weighted_residual < 0:
        allowed = f"which moves a rating by {min_change:+.0f} to {max_change:+.0f}"
        raise HalfmoveError(f"No deviation gives {change:+g} in this game, {allowed}. Check the sign and the result.")
    if weighted_residual == 0:
        full_range = (glicko.MIN_DEVIATION, glicko.MAX_DEVIATION)
        return DeviationRange(None, full_range, full_range, opponent_deviation)

    def solve_deviation(exact_change: float) -> float:
        return solve_pre_game_deviation(exact_change * glicko.SCALE / weighted_residual, information)

    def compute_bounds(margin: float) -> tuple[float, float]:
        bounds = solve_deviation(change - margin), solve_deviation(change + margin)
        return min(bounds), max(bounds)

    return DeviationRange(solve_deviation(change), compute_bounds(0.5), compute_bounds(1.0), opponent_deviation)


def _recover_latest_deviations(games: Games, output: Path | None) -> LatestDeviations:
    """Return each player's latest deviation in `games`, writing a row for each game to the CSV `output` if given."""
    batches = iter_games_with_deviations(games.history)
    if output is None:
        return _summarise_deviations(games, batches)
    games.inputs.check_output_path(output)
    with open_table_writer(output) as write:
        return _summarise_deviations(games, _write_and_yield_batches(batches, games.players, write))


def _write_and_yield_batches(
    batches: Iterable[pl.DataFrame], player_names: pl.Series, write: Callable[[pl.DataFrame], None]
) -> Iterator[pl.DataFrame]:
    """Yield each of `batches` unchanged, after passing its CSV rows, with `player_names`, to `write`."""
    for batch in batches:
        table = batch.select(
            pl.col("time", "speed"),
            *(pl.lit(player_names).gather(pl.col(side)).alias(side) for side in SIDES),
            pl.lit(pl.Series(RESULTS)).gather(pl.col("outcome")).alias("result"),
            *(f"{side}_{name}" for name in ("rating", "deviation", "deviation_after") for side in SIDES),
        )
        write(table)
        yield batch


def _summarise_deviations(games: Games, batches: Iterable[pl.DataFrame]) -> LatestDeviations:
    """Reduce the `batches` of `games` to each account's latest deviation at each speed."""
    latest = []
    used_count = 0
    for batch in batches:
        used_count += len(batch.filter(pl.any_horizontal(pl.col("white_low", "black_low").is_not_null())))
        latest.append(
            extract_player_ratings(batch)
            .drop_nulls("low")
            .group_by(_RATING_KEY)
            .agg(pl.len().alias("games"), _LATEST_VALUES)
        )
        if len(latest) > 16:  # merging bounds memory, which would otherwise hold each player once per batch
            latest = [_merge_latest(latest)]
    if not used_count:
        cause = f"No selected game in {games.label} has a rating change that shows a deviation"
        raise TooFewGamesError(f"{cause}. Give rated Lichess games, with their RatingDiff tags.")
    players = _merge_latest(latest)
    multi_account_players = players.filter(pl.col("account") != pl.col("player"))["player"].unique()
    accounts = {
        account_id: name
        for player in multi_account_players
        for account_id, name in games.identities.get_account_names(player).items()
    }
    players = players.select(
        pl.lit(games.players).gather(pl.col("player")).alias("player"),
        pl.exclude("player", "account"),
        provisional=pl.col("deviation") >= glicko.PROVISIONAL_DEVIATION,
        account=pl.col("account").replace_strict(accounts, default=None, return_dtype=pl.String),
    )
    players = players.sort("games", *_RATING_KEY, descending=[True, False, False, False])
    selected_names = tuple(games.players[games.get_player_id(name)] for name in games.selection.players)
    return LatestDeviations(players, used_count, int(games.history["selected"].sum()) - used_count, selected_names)


def _merge_latest(summaries: list[pl.DataFrame]) -> pl.DataFrame:
    """Merge the time-ordered `summaries`, adding game counts and keeping each rating's last values."""
    return pl.concat(summaries).group_by(_RATING_KEY).agg(pl.col("games").sum(), _LATEST_VALUES)
