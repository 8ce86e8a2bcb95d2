"""Standard errors for games that are not independent, because the same players keep appearing."""

import numpy as np
import polars as pl

from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.intervals import Estimate, compute_wilson_interval

_GAMES_PER_PARTITION = 4_000_000
_MIN_VARIANCE = 1e-12  # for a result that never occurred


def compute_dyadic_standard_errors(
    information: FloatArray,
    influences: FloatArray,
    white: pl.Series,
    black: pl.Series,
    pattern_indices: IntArray | None = None,
) -> FloatArray:
    """Return each parameter's dyadic cluster-robust standard error: games that share a player may be correlated.

    Args:
        information: The information matrix at the fit.
        influences: The gradient of each game's log likelihood at the fit, [game, parameter].
        white: White's player id in each game. Each null counts as a new player.
        black: Black's player id in each game.
        pattern_indices: Each game's row in `influences`, if that has one row for each distinct pattern.
    """
    inverse_information = np.linalg.inv(information)
    parameter_influences = influences @ inverse_information  # how far a game moves each parameter
    lower_ids, higher_ids = _sort_player_ids(white, black)
    player_count = int(higher_ids.max()) + 1
    partition_count = 1 + len(lower_ids) // _GAMES_PER_PARTITION
    by_player = np.zeros((len(inverse_information), player_count))
    pair_variance = np.zeros(len(inverse_information))
    game_partitions = (lower_ids % partition_count).astype(np.int16)  # keeps all games of a pair in one partition
    for partition in range(partition_count):
        game_indices = np.flatnonzero(game_partitions == partition)
        pairs = lower_ids[game_indices].astype(np.int64) << 32 | higher_ids[game_indices]
        order = np.argsort(pairs)
        pair_offsets = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        game_indices = game_indices[order]
        by_pair = np.add.reduceat(
            parameter_influences[game_indices if pattern_indices is None else pattern_indices[game_indices]],
            pair_offsets,
        )
        pair_variance += np.square(by_pair).sum(axis=0)
        for ids in lower_ids[game_indices[pair_offsets]], higher_ids[game_indices[pair_offsets]]:
            by_player += [np.bincount(ids, sums, player_count) for sums in by_pair.T]
    # Games between the same two players are in both players' sums, and must count once.
    dyadic_variance = np.square(by_player).sum(axis=1) - pair_variance
    # The dyadic estimate collapses to zero when one player is in every game, as in a person's own export.
    return np.sqrt(np.max([dyadic_variance, pair_variance, np.diag(inverse_information)], axis=0))


def estimate_mean_by_player_pair(values: Array, games: pl.DataFrame) -> Estimate:
    """Return the mean of `values`, one for each of `games`, with an interval that allows for repeated players."""
    return bootstrap_mean(values, choose_clusters(games.select("white", "black")))


def compute_proportion_intervals(
    indicators: Array, pattern_indices: IntArray, white: pl.Series, black: pl.Series
) -> tuple[FloatArray, FloatArray]:
    """Return Wilson's 95% bounds on each result's proportion, at the effective number of independent games.

    `indicators` is [pattern, result], `pattern_indices` gives each game's pattern, and `white` and `black` are the
    player ids.
    """
    proportions = np.bincount(pattern_indices, minlength=len(indicators)) @ indicators / len(pattern_indices)
    variances = np.maximum(proportions * (1 - proportions), _MIN_VARIANCE)
    errors = compute_dyadic_standard_errors(
        np.diag(len(pattern_indices) / variances), (indicators - proportions) / variances, white, black, pattern_indices
    )
    effective_game_counts = variances / np.square(errors)
    return compute_wilson_interval(proportions * effective_game_counts, effective_game_counts)


def _sort_player_ids(white: pl.Series, black: pl.Series) -> tuple[IntArray, IntArray]:
    """Return the lower and the higher of each game's ids in `white` and `black`. Each null gets a new id."""
    ids = pl.concat([white, black]).cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
    unknown_mask = ids < 0
    ids[unknown_mask] = ids.max() + 1 + np.arange(unknown_mask.sum())
    return np.minimum(*np.split(ids, 2)), np.maximum(*np.split(ids, 2))
