"""`rating list`: everyone's rating from the results alone."""

import math
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np
import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.rating.inputs import validate_range
from halfmove.rating.whole_history import WholeHistoryFit, fit_whole_history
from halfmove.render.result import Result
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source
from halfmove.runtime.progress import show_progress
from halfmove.stats.intervals import Z95

MAX_GAMES = 10_000_000
DEFAULT_MIN_GAMES = 10


@dataclass(frozen=True)
class RatingList(Result):
    """Ratings fitted to results alone.

    Attributes:
        games: The number of games fitted.
        left_out: The number of selected games without a result or two named players.
        groups: The number of groups of players connected by games. Ratings compare only within a group.
        anchor: The player whose rating is fixed, or None if each group's mean is.
        anchor_rating: The fixed rating.
        white_edge: White's advantage, in rating points.
        players: A row for each player, strongest first within each group, with provisional players after all others.
            The columns are player, rating (value, low and high, as of last_date), games, score (the mean), last_date,
            group, p_above_next (the probability of being stronger than the next player) and provisional.
        simulated: Whether the games are simulated.
        top: The number of players that the view lists.
        min_games: The game count below which a player is provisional.
    """

    games: int
    left_out: int  # selected games with no result, or without two named players
    groups: int
    anchor: str | None  # the player whose rating is fixed. Otherwise it is each group's mean
    anchor_rating: float
    white_edge: float  # in rating points
    players: pl.DataFrame = field(repr=False)
    simulated: bool = False
    top: int = field(default=50, repr=False, metadata={"json": False})
    min_games: int = 1


def rating_list(
    games: Source | Games,
    *,
    anchor: str | float = 1500,
    drift: float = 80,
    top: int = 50,
    min_games: int | None = None,
    **options: Unpack[Options],
) -> RatingList:
    """Rate every player from the results alone. No rating in the games is read.

    Args:
        games: The games to fit, at most 10 million.
        anchor: The mean rating, or one player's rating, as in "NAME=2400".
        drift: The standard deviation of a year's change in strength, in rating points. Pass 0 for engines.
        top: The number of players that the view lists.
        min_games: Players with fewer games are listed separately, without a rank. The default is 10, or half the
            highest game count if that is less, as in one tournament.
        **options: The game selection and reading options.

    Returns:
        Each player's latest rating, with a 95% interval.

    Raises:
        HalfmoveError: A value is out of range, the anchor player has no game, or there are too many games.
        TooFewGamesError: No game is usable, or no player has `min_games` games.

    Example:
        >>> ratings = halfmove.rating.list(games, anchor=2000).players.unnest("rating")
        >>> round(ratings["value"].mean())
        2000
    """
    anchor_name, anchor_rating = _parse_anchor(anchor)
    validate_range(drift, 0, 1000, "`drift`")
    validate_range(top, 1, MAX_GAMES, "`top`")
    if min_games is not None:
        validate_range(min_games, 1, MAX_GAMES, "`min_games`")
    opened_games = open_games(games, **options)
    history = opened_games.history.select(*SIDES, "outcome", "date", "selected").filter("selected")
    usable_games = history.filter(pl.col("outcome").is_not_null(), pl.col("white") != pl.col("black"))
    if usable_games.is_empty():
        raise TooFewGamesError("No selected game has a result and two named players. Give games that do.")
    if len(usable_games) > MAX_GAMES:
        raise HalfmoveError(
            f"A list takes up to {MAX_GAMES:,} games. Select fewer with `speed`, `since` or `min_rating`."
        )
    aggregates = {"games": pl.len(), "score": pl.mean("score"), "last_date": pl.max("date")}
    players = (
        scan_player_games(usable_games, "player", "score", "date")
        .group_by("player")
        .agg(**aggregates)
        .sort("player")
        .collect()
    )
    game_counts = players["games"].to_numpy()
    max_game_count = int(game_counts.max())
    min_games = min_games or min(DEFAULT_MIN_GAMES, math.ceil(max_game_count / 2))
    if min_games > max_game_count:
        raise TooFewGamesError(f"No player has {min_games:,} games. Pass `min_games={max_game_count}` or less.")
    is_provisional = game_counts < min_games
    anchor_index = None if anchor_name is None else players["player"].index_of(opened_games.get_player_id(anchor_name))
    if anchor_name is not None and anchor_index is None:
        raise HalfmoveError(f"{anchor_name} has no finished game among those selected. Choose another `anchor`.")
    white, black = (players["player"].search_sorted(usable_games[side]).to_numpy() for side in SIDES)
    days = usable_games["date"].to_physical().fill_null(strategy="max").fill_null(0).to_numpy()
    with show_progress("Rating the players", None):
        history_fit = fit_whole_history(white, black, usable_games["outcome"].to_numpy(), days, drift)
    groups = _label_components(white, black, len(players))
    ratings, errors = _subtract_anchor(history_fit, groups, anchor_index)
    sections = groups + is_provisional * len(players)
    order = np.lexsort((-ratings, sections))
    bounds = (
        pl.Series(bound_name, anchor_rating + ratings + side * Z95 * errors).round(1)
        for bound_name, side in (("value", 0), ("low", -1), ("high", 1))
    )
    table = players.select(
        opened_games.players.gather(players["player"]).alias("player"),
        pl.struct(*bounds).alias("rating"),
        *aggregates,
        group=groups + 1,
    )[order]
    table = table.with_columns(
        p_above_next=pl.Series(_compute_p_above_next(history_fit, order, sections), nan_to_null=True),
        provisional=is_provisional[order],
    )
    anchor_display_name = (
        None if anchor_name is None else str(opened_games.players[opened_games.get_player_id(anchor_name)])
    )
    counts = len(usable_games), len(history) - len(usable_games), int(groups.max()) + 1
    return RatingList(
        *counts,
        anchor_display_name,
        anchor_rating,
        round(history_fit.edge, 1),
        table,
        opened_games.simulated,
        top,
        min_games,
    )


def _parse_anchor(anchor: str | float) -> tuple[str | None, float]:
    """Return the player's name in `anchor`, or None, and its rating."""
    name, _, number = str(anchor).rpartition("=")
    try:
        rating = float(number)
    except ValueError:
        rating = math.nan
    if not math.isfinite(rating):
        raise HalfmoveError(f"`anchor` has no rating in {anchor!r}. Pass one such as 1500, or NAME=2400.")
    return name.strip() or None, rating


def _label_components(white: IntArray, black: IntArray, player_count: int) -> IntArray:
    """Label `player_count` players by connected component of the games `white` against `black`, largest first."""
    _, labels = connected_components(
        sparse.coo_array((np.ones(len(white), bool), (white, black)), (player_count, player_count)), False
    )
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])


def _subtract_anchor(
    history_fit: WholeHistoryFit, groups: IntArray, anchor_index: int | None
) -> tuple[FloatArray, FloatArray]:
    """Return each rating in `history_fit` minus its group's anchor, and the standard error of that difference.

    The anchor of each of `groups` is its mean, or the player `anchor_index` if the group contains them.
    """
    weights = 1 / np.bincount(groups)[groups]
    if anchor_index is not None:
        weights[groups == groups[anchor_index]] = 0
        weights[anchor_index] = 1
    if history_fit.covariance is None:
        anchor_covariances = weights * history_fit.variances
    else:
        anchor_covariances = (history_fit.covariance * (groups[:, None] == groups)) @ weights
    variances = (
        history_fit.variances - 2 * anchor_covariances + np.bincount(groups, weights * anchor_covariances)[groups]
    )
    return history_fit.ratings - np.bincount(groups, weights * history_fit.ratings)[groups], np.sqrt(variances.clip(0))


def _compute_p_above_next(history_fit: WholeHistoryFit, order: IntArray, groups: IntArray) -> FloatArray:
    """Return the probability under `history_fit` that each player in `order` is stronger than the next.

    It is NaN for the last player of each of `groups`.
    """
    upper = order[:-1]
    lower = order[1:]
    covariances = 0 if history_fit.covariance is None else history_fit.covariance[upper, lower]
    errors = np.sqrt(history_fit.variances[upper] + history_fit.variances[lower] - 2 * covariances)
    probabilities = ndtr((history_fit.ratings[upper] - history_fit.ratings[lower]) / errors)
    return np.append(np.where(groups[upper] == groups[lower], probabilities, np.nan), np.nan)
