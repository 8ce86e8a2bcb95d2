"""One player's rating over time, for each speed."""

import re
from dataclasses import dataclass, field
from typing import Unpack

import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.selected_players import get_single_player
from halfmove.rating.sides import extract_player_ratings, iter_games_with_deviations
from halfmove.render.result import Result
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.options import Options, Source
from halfmove.runtime.text import SCALE_NAMES
from halfmove.stats.intervals import Z95

_SCALE_SUFFIX = re.compile(r" \((lichess|chesscom|other|Lichess|chess\.com)\)")  # a scale, or an account's server


@dataclass(frozen=True)
class RatingHistory(Result):
    """One player's post-game ratings over time.

    Each account has its own ratings; with several, `speed` names the account too. Deviations are null where the games
    have no rating changes.

    Attributes:
        player: The player's name.
        speeds: A row for each speed, most played first: speed, games, since, until, first, lowest, highest, latest and
            deviation.
        ratings: A row for each game: speed, game (its number within the speed), time, rating, deviation, and low and
            high (1.96 deviations either side).
        simulated: Whether the games are simulated.
    """

    player: str
    speeds: pl.DataFrame  # most played first: speed, games, since, until, first, lowest, highest, latest, deviation
    ratings: pl.DataFrame = field(repr=False)  # a row a game: speed, game, time, rating, deviation, low, high
    simulated: bool = False


def history(games: Source | Games, **options: Unpack[Options]) -> RatingHistory:
    """Return one player's rating after each rated game, for each speed.

    Args:
        games: The games to read.
        **options: The game selection and reading options. `player` may be omitted if the games are one player's export.

    Returns:
        The rating series, and a summary for each speed.

    Raises:
        HalfmoveError: The player is unknown or cannot be inferred.
        TooFewGamesError: The player has no rated game.

    Example:
        >>> history = halfmove.rating.history(games, player="sim-0001")
        >>> history.ratings.columns
        ['speed', 'game', 'time', 'rating', 'deviation', 'low', 'high']
    """
    opened_games = open_games(games, **options)
    return build_rating_history(opened_games, get_single_player(opened_games))


def format_pool(speed: str) -> str:
    """Return a RatingHistory's `speed` value for display: "blitz (chesscom)" becomes "blitz, chess.com rating".

    An unknown speed is omitted, so the result may be empty.
    """
    label = _SCALE_SUFFIX.sub(lambda match: f", {SCALE_NAMES.get(match[1], match[1])} rating", speed)
    return label.removeprefix("unknown").removeprefix(", ")


def build_rating_history(games: Games, player_id: int) -> RatingHistory:
    """Build the rating history of `player_id` from `games`. Raise TooFewGamesError if they have no rated game."""
    has_player = pl.any_horizontal(pl.col(SIDES) == player_id)
    # Everyone's games go through the filter, since a change also depends on the opponent's deviation.
    batches = [
        extract_player_ratings(batch.filter(has_player)).filter(player=player_id)
        for batch in iter_games_with_deviations(games.history)
    ]
    ratings = pl.concat(batches)
    name = games.players[player_id]
    if ratings.is_empty():
        raise TooFewGamesError(f"{name} has no rated game with a rating in {games.label}. Choose other games.")
    correspondence_mask = ratings["speed"] == "correspondence"
    if correspondence_mask.any():  # they overlap, and each moves the rating as it ends
        end_times = games.table.fetch_rows(ratings["row"], ["ended_at"])["ended_at"]
        ratings = ratings.with_columns(time=pl.coalesce(pl.when(correspondence_mask).then(end_times), "time"))
        ratings = ratings.sort("time", nulls_last=True, maintain_order=True)
    if ratings["account"].n_unique() > 1:
        accounts = pl.col("account").replace_strict(games.identities.get_account_names(player_id))
        ratings = ratings.with_columns(speed=pl.format("{}, {}", "speed", accounts))
    if ratings.select((pl.col("scale").n_unique().over("account") > 1).any()).item():
        ratings = ratings.with_columns(speed=pl.format("{} ({})", "speed", "scale"))
    rating = pl.col("rating")
    margin = Z95 * pl.col("deviation")
    ratings = ratings.select(
        "speed",
        pl.int_range(1, pl.len() + 1).over("speed").alias("game"),
        pl.col("time", "rating", "deviation"),
        low=(rating - margin).round(1),
        high=(rating + margin).round(1),
    )
    speeds = ratings.group_by("speed").agg(
        games=pl.len(),
        since=pl.col("time").min().dt.date(),
        until=pl.col("time").max().dt.date(),
        first=rating.first(),
        lowest=rating.min(),
        highest=rating.max(),
        latest=rating.last(),
        deviation=pl.col("deviation").last(),
    )
    return RatingHistory(name, speeds.sort("games", "speed", descending=[True, False]), ratings, games.simulated)
