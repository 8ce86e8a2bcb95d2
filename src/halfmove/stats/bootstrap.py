"""The cluster bootstrap: games of one day, event or player are not independent, so whole clusters are resampled.

Only each cluster's sums are resampled, which costs the same for any number of rows. Where days are too few, the
clusters are pairs of players, and intervals also allow for games that share one player.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import polars as pl
lazy from scipy.special import stdtrit  # slow to import, and a calculator needs no interval

from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.intervals import Z95, Estimate, clip_interval, estimate_proportion

RESAMPLE_COUNT = 2000
MIN_CLUSTERS = 8  # with fewer, the bootstrap variance is unreliable
MAX_CLUSTERS = 1000  # more are merged at random, which leaves them independent
_CLUSTER_UNITS = (
    ("day", ("date",)),
    ("player", ("white", "black")),
    *((column, (column,)) for column in ("player", "event", "game")),
)


@dataclass(frozen=True)
class Clusters:
    """An assignment of rows to the clusters that are resampled as units."""

    unit: str  # "day", "player", "event", "game" or "row"
    labels: IntArray  # each row's cluster, from 0 with none skipped
    player_labels: IntArray | None = None  # [side, row], numbered likewise, where the clusters are pairs of players
    counts: Array | None = None  # frequency weights: how many observations each row stands for, if not one

    @cached_property
    def sizes(self) -> IntArray:
        """Return the number of observations in each cluster."""
        return np.bincount(self.labels, self.counts).astype(np.int64)

    @cached_property
    def player_sizes(self) -> FloatArray:
        """Return the number of observations of each player, or an empty array unless the clusters are pairs."""
        if self.player_labels is None:
            return np.zeros(0, np.int64)
        return np.add(
            *(np.bincount(side_labels, self.counts, self.player_labels.max() + 1) for side_labels in self.player_labels)
        )

    @property
    def observation_count(self) -> int:
        """Return the total number of observations, counting frequency weights."""
        return int(self.sizes.sum())

    def get_observation_rows(self, start: int, stop: int) -> IntArray | slice:
        """Return the row index of each observation from `start` up to, but excluding, `stop`."""
        return (
            slice(start, stop)
            if self.counts is None
            else self._cumulative_counts.searchsorted(np.arange(start, stop), "right")
        )

    @cached_property
    def _cumulative_counts(self) -> IntArray:
        """Return the number of observations up to and including each row."""
        return np.cumsum(np.asarray(self.counts), dtype=np.int64)

    def compute_totals(
        self,
        values: Array,
        rows: IntArray | slice = slice(None),
        column_indices: IntArray | None = None,
        column_count: int = 1,
    ) -> FloatArray:
        """Return the sum of `values` in each cluster, followed by the sum for each player.

        Args:
            values: One value for each of `rows`, or [row, value] if `column_indices` is given.
            rows: The rows that `values` belong to.
            column_indices: The output column of each of `values`. If given, the result is two-dimensional.
            column_count: The number of output columns.
        """

        def sum_by_label(labels: IntArray, label_count: int) -> FloatArray:
            if column_indices is None:
                return np.bincount(labels[rows], values, label_count)
            flat_indices = labels[rows, None].astype(np.int64) * column_count + column_indices
            return np.bincount(flat_indices.ravel(), values.ravel(), label_count * column_count).reshape(
                label_count, column_count
            )

        by_cluster = sum_by_label(self.labels, len(self.sizes))
        if self.player_labels is None:
            return by_cluster
        return np.concatenate(
            [
                by_cluster,
                np.add(*(sum_by_label(side_labels, len(self.player_sizes)) for side_labels in self.player_labels)),
            ]
        )


def choose_clusters(rows: pl.DataFrame, counts: Array | None = None) -> Clusters:
    """Cluster `rows` by the first column that gives enough clusters, or else one cluster per row.

    The columns are tried in this order: `date`; `white` with `black`; `player`, where a row is one side of a game;
    `event`; and `game`, where a game has many rows. Pass all that are available. `counts` holds optional frequency
    weights.
    """
    for unit, columns in _CLUSTER_UNITS:
        if rows.height and set(columns) <= set(rows.columns):
            clusters = (
                _cluster_by_player_pair(rows) if len(columns) == 2 else Clusters(unit, _encode_labels(rows[columns[0]]))
            )
            clusters = replace(clusters, counts=counts)
            if compute_effective_cluster_count(clusters.sizes) >= MIN_CLUSTERS:
                return replace(clusters, labels=merge_excess_clusters(clusters.labels))
    return Clusters("row", merge_excess_clusters(np.arange(rows.height, dtype=np.int32)), counts=counts)


def bootstrap_mean(values: Array, clusters: Clusters, seed: int = 0) -> Estimate:
    """Return the mean of `values`, one per row, with a 95% interval from resampling `clusters` with `seed`.

    If a row stands for several observations, its value is their sum.
    """
    return estimate_mean_from_totals(clusters.compute_totals(values), clusters, seed)


def bootstrap_proportion(successes: Array, clusters: Clusters, seed: int = 0) -> Estimate:
    """Return the proportion of true `successes`, with a 95% interval from resampling `clusters` with `seed`."""
    return estimate_proportion_from_totals(clusters.compute_totals(successes), clusters, seed)


def estimate_mean_from_totals(totals: FloatArray, clusters: Clusters, seed: int) -> Estimate:
    """Return the mean and its 95% interval from `totals`, the per-cluster sums of `clusters`, using `seed`."""
    sizes = clusters.sizes
    sums = totals[: len(clusters.sizes)]
    weights = draw_cluster_weights(sizes, seed)
    mean = float(sums.sum() / sizes.sum())
    resampled_means = weights @ sums / (weights @ sizes)
    low, high = mean + compute_inflation_factor(totals, clusters) * (
        np.quantile(resampled_means, [0.025, 0.975]) - mean
    )
    return Estimate(mean, float(low), float(high))


def estimate_proportion_from_totals(totals: FloatArray, clusters: Clusters, seed: int) -> Estimate:
    """Return a proportion and its 95% interval from `totals`, the per-cluster successes of `clusters`.

    `seed` fixes the resamples. If all rows or none are true, they do not vary, so Wilson's interval is used.
    """
    estimate = clip_interval(estimate_mean_from_totals(totals, clusters, seed), 1)
    observation_count = clusters.observation_count
    if estimate.value in (0, 1):
        return estimate_proportion(estimate.value * observation_count, observation_count)
    return estimate


def compute_inflation_factor(totals: FloatArray, clusters: Clusters) -> float:
    """Return the factor that widens the bootstrap interval of the mean of `totals` over `clusters`.

    It corrects for few clusters. If they are pairs of players, it also scales up to the dyadic cluster-robust variance,
    where that is larger.
    """
    sizes = clusters.sizes
    player_sizes = clusters.player_sizes
    by_cluster, by_player = np.split(totals, [len(sizes)])
    mean = by_cluster.sum() / sizes.sum()
    variance = np.square(by_cluster - mean * sizes).sum()
    # Games between the same two players are in both players' sums, and must count once.
    dyadic_variance = np.square(by_player - mean * player_sizes).sum() - variance
    if not dyadic_variance > variance > 0:
        return _compute_student_correction(sizes)
    # A player who is in every game, as in their own export, says nothing of how players differ.
    return float(np.sqrt(dyadic_variance / variance)) * _compute_student_correction(
        player_sizes * (1 - player_sizes / sizes.sum())
    )


def draw_cluster_weights(sizes: IntArray, seed: int) -> FloatArray:
    """Return `draw_resample_counts` for clusters of `sizes` and `seed`. Fewer than two observations are an error."""
    if sizes.sum() < 2:
        raise TooFewGamesError("An interval needs at least two games. Give more games.")
    return draw_resample_counts(len(sizes), seed)


@lru_cache(maxsize=4)  # every score of a study resamples the same clusters
def draw_resample_counts(cluster_count: int, seed: int) -> FloatArray:
    """Return how often each of `cluster_count` clusters is drawn with `seed`, as [resample, cluster]."""
    drawn_indices = (
        np.random.default_rng(seed).integers(cluster_count, size=(RESAMPLE_COUNT, cluster_count))
        + cluster_count * np.arange(RESAMPLE_COUNT)[:, None]
    )
    return np.bincount(drawn_indices.ravel(), minlength=drawn_indices.size).reshape(drawn_indices.shape).astype(float)


def resample_totals(totals: Array, seed: int = 0) -> Array:
    """Return the sum of `totals` [cluster, ...] as observed in row 0, then in each resample drawn with `seed`."""
    return np.concatenate([totals.sum(axis=0, keepdims=True), draw_resample_counts(len(totals), seed) @ totals])


def compute_percentile_interval(statistics: FloatArray) -> Estimate:
    """Return the observed value `statistics[0]` with the 95% percentile interval of the remaining resamples."""
    return Estimate(float(statistics[0]), *map(float, np.quantile(statistics[1:], [0.025, 0.975])))


def _encode_labels(values: pl.Series) -> IntArray:
    """Return dense labels from 0 for `values`, in sorted order. All nulls share the first label."""
    distinct_values = values.drop_nulls().unique().sort()
    labels = distinct_values.search_sorted(values.fill_null(strategy="min"), "right").set(values.is_null(), 0)
    return labels.cast(pl.Int32).to_numpy() - (not values.has_nulls())


def _cluster_by_player_pair(rows: pl.DataFrame) -> Clusters:
    """Cluster `rows` by unordered pair of `white` and `black`. Each unknown player counts as a new player."""
    names = pl.concat([rows["white"], rows["black"]]).to_physical()
    ids = _encode_labels(names) - names.has_nulls()
    unknown_mask = names.is_null().to_numpy()
    ids[unknown_mask] = ids.max() + 1 + np.arange(unknown_mask.sum())
    players = ids.reshape(2, -1)
    pairs = pl.Series(players.min(axis=0).astype(np.int64) << 32 | players.max(axis=0))
    return Clusters("player", _encode_labels(pairs), merge_excess_clusters(players))


def compute_effective_cluster_count(sizes: Array) -> float:
    """Return Kish's effective number of clusters with `sizes`: one huge cluster and many tiny ones give about 1."""
    return float(float(sizes.sum()) ** 2 / np.square(sizes, dtype=float).sum())


def _compute_student_correction(sizes: Array) -> float:
    """Return the small-sample factor for clusters of `sizes`, which approaches 1 as their number grows."""
    return float(compute_small_sample_factor(compute_effective_cluster_count(sizes)))


def compute_small_sample_factor(cluster_count: Array | float) -> FloatArray:
    """Return the factor on a standard error from `cluster_count` clusters that gives a normal interval 95% coverage."""
    clipped_count = np.maximum(cluster_count, 2)
    return np.sqrt(clipped_count / (clipped_count - 1)) * stdtrit(clipped_count - 1, 0.975) / Z95


def merge_excess_clusters(labels: IntArray) -> IntArray:
    """Return `labels`, with clusters merged at random if there are more than MAX_CLUSTERS."""
    cluster_count = labels.max(initial=0) + 1
    if cluster_count <= MAX_CLUSTERS:
        return labels
    return np.random.default_rng(0).permutation(np.arange(cluster_count, dtype=np.int32) % MAX_CLUSTERS)[labels]
