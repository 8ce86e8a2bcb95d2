"""`rating estimate`: each player's rating, from their moves and clocks alone."""

from dataclasses import dataclass, field
from functools import partial
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.games.scales import check_scale
from halfmove.models.storage import Card
from halfmove.rating.strength.features import COLUMNS, compute_paces, compute_strength_features
from halfmove.rating.strength.model import MIN_PLIES, QualityModel, load_shipped_model
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.options import Options, Scale, Source
from halfmove.runtime.progress import show_progress

MAX_GAMES_PER_PLAYER = 100  # of each player. More would narrow no interval, and would blur a rating that has moved
_FETCH_GAMES = 50_000
_BATCH_GAMES = 250


@dataclass(frozen=True)
class Estimates(Result):
    """Ratings estimated from moves and clocks alone.

    Attributes:
        scale: The rating scale: lichess, chesscom or other.
        games: The number of games used.
        left_out: The number of selected games that are too short or do not start from the standard position.
        players: A row for each player, most games first: player, games and rating (value, with low and high at 95%).
        card: The model's card.
        top: The number of players that the view lists.
    """

    scale: Scale  # lichess, chesscom or other
    games: int
    left_out: int  # selected games that are too short, or do not start from the usual position
    players: pl.DataFrame  # player, games, rating; those with most games first
    card: Card = field(repr=False)
    top: int = field(default=20, repr=False, metadata={"json": False})


def estimate(
    games: Source | Games, *, scale: Scale | None = None, top: int = 20, **options: Unpack[Options]
) -> Estimates:
    """Estimate each player's rating from the moves and clocks of their latest 100 games.

    No rating in the games is read.

    Args:
        games: The games to read.
        scale: The rating scale: lichess, chesscom or other (FIDE). The default is that of the games' site.
        top: The number of players that the view lists.
        **options: The game selection and reading options. `player` limits the estimates to those players.

    Returns:
        Each player's estimated rating, with a 95% interval.

    Raises:
        HalfmoveError: `scale` is unknown, or `top` is less than 1.
        TooFewGamesError: No game of a named player has 10 plies from the standard position.

    Example:
        >>> estimates = halfmove.rating.estimate(games.head(5), scale="lichess")
        >>> estimates.players.columns
        ['player', 'games', 'rating']
    """
    check_scale(scale)
    if top < 1:
        raise HalfmoveError(f"`top` must be at least 1, got {top}.")
    opened_games = open_games(games, **options)
    player_ids = [opened_games.get_player_id(name) for name in opened_games.selection.players] or None
    sides = scan_player_games(
        opened_games.history, "row", "colour", "player", "scale", players=player_ids, where=is_estimable()
    ).collect()
    sides = sides.filter(pl.int_range(pl.len(), 0, -1).over("player") <= MAX_GAMES_PER_PLAYER).drop_nulls("player")
    candidate_count = sides["row"].n_unique()
    sides = add_quality_columns(opened_games, sides)
    if sides.is_empty():
        raise TooFewGamesError(
            f"A rating takes a game of {MIN_PLIES} plies or more from the usual start, by a named player, and none is "
            "selected. Give games with moves."
        )
    card, _, calibrations = load_shipped_model()
    scale = scale or sides["scale"].mode().sort()[0]
    estimates = calibrations[scale].estimate_ratings(sides).sort("games", "value", descending=True, maintain_order=True)
    rating = pl.struct(pl.col("value", "low", "high").round())
    players = estimates.select(opened_games.players.gather(estimates["player"]).alias("player"), "games", rating=rating)
    excluded_count = (
        opened_games.history.select((pl.col("selected") & ~is_estimable()).sum()).item()
        + candidate_count
        - sides["row"].n_unique()
    )
    return Estimates(scale, sides["row"].n_unique(), excluded_count, players, card, top)


def is_estimable() -> pl.Expr:
    """Return the predicate for selected games of at least MIN_PLIES plies that are not Chess960."""
    return pl.col("selected") & (pl.col("plies").fill_null(0) >= MIN_PLIES) & ~pl.col("chess960")


def add_quality_columns(games: Games, sides: pl.DataFrame, model: QualityModel | None = None) -> pl.DataFrame:
    """Add `quality` and `pace` to `sides`, which has a `row` of `games` and a `colour`.

    `model` defaults to the shipped one. Games from a set-up position are dropped.
    """
    rows = sides["row"].unique().sort()
    results = list[pl.DataFrame]()
    fetched = (games.table.fetch_rows(chunk["row"], COLUMNS) for chunk in rows.to_frame().iter_slices(_FETCH_GAMES))
    batches = (batch for chunk in fetched for batch in chunk.filter(pl.col("fen").is_null()).iter_slices(_BATCH_GAMES))
    with show_progress("Reading the moves", len(rows)) as advance, create_thread_executor() as workers:
        for result in workers.map(partial(_score_sides, model or load_shipped_model()[1]), batches):
            results.append(result)
            advance(len(results) * _BATCH_GAMES)
    return sides.join(pl.concat(results), on=["row", "colour"], maintain_order="left") if results else sides.clear()


def _score_sides(model: QualityModel, games: pl.DataFrame) -> pl.DataFrame:
    """Return row, colour, pace and the quality predicted by `model` for both sides of each of `games`."""
    sides = np.arange(2 * len(games))
    return games[sides // 2].select(
        "row",
        colour=(sides % 2).astype(np.int8),
        quality=model.predict_qualities(compute_strength_features(games, model.evaluator)),
        pace=compute_paces(games),
    )
