"""Per-player habit scores, adjusted for rating and time control and shrunk by each habit's reliability."""

from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.games.candidates import SHARE_BEFORE
from halfmove.games.collection import Games
from halfmove.games.filters import gather_history_columns
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.stats.shrinkage import compute_reliability, compute_shrunk_mean, estimate_split_half_prior
from halfmove.style.clusters.features import TRAITS, measure_traits

MIN_RELIABILITY = 0.4
MIN_PLAYERS = 20
_MIN_CONTEXT_SIDES = 100  # sides; a rarer time control is pooled with the other rare ones of its speed
_MAX_ABSOLUTE_SCORE = 3.5  # Prevents a single outlier from forming a cluster.


class Profiles(NamedTuple):
    """Habit scores of players in id order, in standard deviations between players, and 0 where unknown."""

    players: pl.DataFrame  # player, games, rating, and each kept habit's plain average
    habits: pl.DataFrame  # habit, reliability, kept; the reliability is null if the games do not show the habit
    scores: FloatArray  # [player, kept habit]
    halves: FloatArray  # [earlier or later games, player, kept habit]


def build_player_profiles(games: Games, sides: pl.DataFrame) -> Profiles:
    """Return the habit scores of the players in `sides` of `games`, which has row, colour and player in time order."""
    half = (SHARE_BEFORE >= 0.5).cast(pl.Int64)
    table = _add_context(games, measure_traits(games, sides.select("row", "colour", "player", half=half)))
    ids, player = np.unique(table["player"].to_numpy(), return_inverse=True)
    cell_indices = table["half"].to_numpy() * len(ids) + player
    context = table["context"].to_numpy()
    ratings = _build_rating_covariates(table)
    reliabilities: dict[str, float | None] = {}
    reliable_scores = {}
    for name, trait in TRAITS.items():
        values = table[name].to_numpy()
        known_mask = ~np.isnan(values)
        adjusted = _compute_residuals(
            np.log1p(values[known_mask]) if trait.is_log_scaled else values[known_mask],
            context[known_mask],
            ratings[known_mask],
        )
        sums, counts = (
            np.bincount(cell_indices[known_mask], weights, 2 * len(ids)).reshape(2, -1) for weights in (adjusted, None)
        )
        reliabilities[name], scores = _shrink_scores(sums, counts) if np.any(adjusted) else (None, None)
        if scores is not None:
            reliable_scores[name] = scores
    habits = pl.DataFrame(
        [(name, value, name in reliable_scores) for name, value in reliabilities.items()],
        {"habit": pl.String, "reliability": pl.Float64, "kept": pl.Boolean},
        orient="row",
    )
    players = (
        table.group_by("player").agg(pl.len().alias("games"), pl.col("rating", *reliable_scores).mean()).sort("player")
    )
    stacked = np.stack(list(reliable_scores.values()), axis=-1) if reliable_scores else np.zeros((3, len(ids), 0))
    return Profiles(players, habits, stacked[0], stacked[1:])


def _add_context(games: Games, table: pl.DataFrame) -> pl.DataFrame:
    """Return `table` with both ratings, and an id for each combination of site, time control and colour."""
    time_control_columns = ("base_seconds", "increment_seconds")
    pool_columns = ("scale", "speed", "chess960", "colour")
    history = gather_history_columns(
        games.history, table["row"], "white_rating", "black_rating", *time_control_columns, *pool_columns[:-1]
    )
    is_white = pl.col("colour") == 0
    return (
        table.hstack(history)
        .with_columns(
            pl.when(pl.len().over(*pool_columns, *time_control_columns) >= _MIN_CONTEXT_SIDES).then(
                pl.col(time_control_columns)
            )
        )
        .with_columns(
            context=pl.int_range(pl.len()).min().over(*pool_columns, *time_control_columns).rank("dense").cast(pl.Int64)
            - 1,
            rating=pl.when(is_white).then("white_rating").otherwise("black_rating").cast(pl.Float64),
            opponent=pl.when(is_white).then("black_rating").otherwise("white_rating").cast(pl.Float64),
        )
    )


def _build_rating_covariates(table: pl.DataFrame) -> FloatArray:
    """Return the centred rating, its square and the gap to the opponent for each row of `table`; 0 if unknown."""
    level = (pl.col("rating") - pl.col("rating").mean().over("context")) / 400
    rating_gap = ((pl.col("rating") - pl.col("opponent")) / 400).clip(-2, 2)
    return table.select(level=level, square=level**2, lead=rating_gap).fill_null(0).to_numpy()


def _compute_residuals(values: FloatArray, context: IntArray, ratings: FloatArray) -> FloatArray:
    """Return `values` standardized within each `context`, less their linear regression on `ratings`."""
    if not len(values):
        return values
    counts = np.bincount(context).clip(1)

    def compute_context_means(column: FloatArray) -> Array:
        return (np.bincount(context, column) / counts)[context]

    centred = values - compute_context_means(values)
    standard_deviation = np.sqrt(compute_context_means(centred**2))
    scaled = np.divide(centred, standard_deviation, out=np.zeros_like(centred), where=standard_deviation > 1e-9)
    design = np.column_stack([column - compute_context_means(column) for column in ratings.T])
    return scaled - design @ np.linalg.lstsq(design, scaled)[0]


def _shrink_scores(sums: Array, counts: Array) -> tuple[float | None, FloatArray | None]:
    """Return a habit's reliability and its shrunk scores, from `sums` and `counts` of shape [half, player].

    The scores have rows for all games, the earlier half and the later half. They are None if the reliability is under
    MIN_RELIABILITY, and both values are None if too few players show the habit.
    """
    has_both_halves = (counts > 0).all(axis=0)
    if has_both_halves.sum() < max(MIN_PLAYERS, counts.shape[1] / 4):
        return None, None
    centre, between_variance, within_variance = estimate_split_half_prior(
        sums[:, has_both_halves] / counts[:, has_both_halves], counts[:, has_both_halves]
    )
    if between_variance <= 0:
        return 0.0, None
    prior_games = max(within_variance / between_variance, 1e-9)
    sums = np.vstack([sums.sum(axis=0), sums])
    counts = np.vstack([counts.sum(axis=0), counts])
    mean_reliability = float(compute_reliability(counts[0, has_both_halves], prior_games).mean())
    if mean_reliability < MIN_RELIABILITY:
        return mean_reliability, None
    scores = compute_shrunk_mean(sums - centre * counts, counts, prior_games) / np.sqrt(between_variance)
    return mean_reliability, scores.clip(-_MAX_ABSOLUTE_SCORE, _MAX_ABSOLUTE_SCORE)
