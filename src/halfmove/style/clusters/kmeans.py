"""K-means, with a gap test against a Gaussian null model and a test of split-half stability."""

import warnings
from itertools import combinations

import numpy as np
import polars as pl
from scipy.cluster.vq import kmeans2
lazy from scipy.optimize import linear_sum_assignment

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.progress import iter_with_progress
from halfmove.stats.intervals import estimate_proportion
from halfmove.style.clusters.result import Stability

NULL_SAMPLE_COUNT = 49  # Limits the false positive rate to 1 in 50.
MIN_SIGNIFICANT_GAP = 2  # In standard errors. Uniform data beats the Gaussian samples, but has no gap this large.
_GAP_TEST_RESTARTS = 3
_MAX_ITERATIONS = 10
_PERMUTATION_COUNT = 200
_WINDOW_HALF_WIDTH = 0.2  # As a fraction of the distance between two centres.


def fit_kmeans(points: FloatArray, group_count: int, seed: int, restart_count: int = 20) -> IntArray:
    """Return the cluster of each of `points`, numbered from 0 by decreasing size.

    The best of `restart_count` runs with `group_count` clusters is used, initialized from `seed`.
    """
    rng = np.random.default_rng(seed)
    # A run may leave a cluster empty; another run then has a lower loss.
    with warnings.catch_warnings(action="ignore"):
        fits = [
            kmeans2(points, group_count, _MAX_ITERATIONS, minit="++", check_finite=False, seed=rng)
            for _ in range(restart_count)
        ]
    _, labels = min(fits, key=lambda fit: np.square(points - fit[0][fit[1]]).sum())
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def run_gap_test(points: FloatArray, group_counts: range, seed: int) -> pl.DataFrame:
    """Return, for each of `group_counts`, the gap between the clusters of `points` and its null distribution.

    The null samples are Gaussian with the same covariance, drawn from `seed`. `p` uses the maximum statistic, which
    corrects for testing several counts. `real` is true if the gap is significant and exceeds that of every null sample.
    """
    rng = np.random.default_rng(seed)
    covariance = np.atleast_2d(np.cov(points.T))
    null_samples = rng.multivariate_normal(np.zeros(len(covariance)), covariance, (NULL_SAMPLE_COUNT, len(points)))
    samples = iter_with_progress("Testing the groups", [points, *null_samples])
    gaps = np.array(
        [
            [
                _compute_min_gap(sample, fit_kmeans(sample, group_count, seed, _GAP_TEST_RESTARTS))
                for group_count in group_counts
            ]
            for sample in samples
        ]
    )
    # [the data and then each null sample, group count]
    z_scores = (gaps - gaps.mean(axis=0)) / gaps.std(axis=0).clip(1e-9)
    exceedance_counts = (z_scores[1:].max(axis=1)[:, None] >= z_scores[0]).sum(axis=0)
    low, median, high = np.quantile(gaps[1:], [0.025, 0.5, 0.975], axis=0)
    return pl.DataFrame(
        {"groups": group_counts, "gap": gaps[0], "cloud_gap": median, "cloud_low": low, "cloud_high": high}
        | {
            "p": (1 + exceedance_counts) / (1 + NULL_SAMPLE_COUNT),
            "real": (exceedance_counts == 0) & (gaps[0] > MIN_SIGNIFICANT_GAP),
        }
    )


def _compute_min_gap(points: FloatArray, labels: IntArray) -> float:
    """Return the smallest density deficit midway between two clusters of `points`, in standard errors.

    Compactness would be the wrong statistic: skewed unimodal data gives tighter clusters than Gaussian data, but it has
    no sparse region between them.
    """
    members = [points[labels == group] for group in np.unique(labels)]
    gaps = []
    for first, second in combinations(members, 2):
        start = first.mean(axis=0)
        direction = second.mean(axis=0) - start
        projections = (np.vstack([first, second]) - start) @ direction / (direction @ direction)
        first_count, midpoint_count, second_count = (
            int((abs(projections - centre) < _WINDOW_HALF_WIDTH).sum()) for centre in (0, 0.5, 1)
        )
        gaps.append(
            (min(first_count, second_count) - midpoint_count)
            / np.sqrt(max(min(first_count, second_count) + midpoint_count, 1))
        )
    return float(min(gaps, default=0))


def compute_split_half_stability(halves: FloatArray, group_count: int, seed: int) -> Stability:
    """Return the fraction of players in the same one of `group_count` clusters in both `halves`, and its null value.

    Clusters are matched by optimal assignment. The null value averages permutations of the labels, drawn from `seed`.
    """
    earlier_labels, later_labels = (fit_kmeans(half, group_count, seed) for half in halves)

    def count_agreements(labels: IntArray) -> int:
        table = np.bincount(earlier_labels * group_count + labels, minlength=group_count**2).reshape(
            group_count, group_count
        )
        return int(table[linear_sum_assignment(table, maximize=True)].sum())

    rng = np.random.default_rng(seed)
    agreement_count = count_agreements(later_labels)
    player_count = len(later_labels)
    null_agreement = (
        np.mean([count_agreements(rng.permutation(later_labels)) for _ in range(_PERMUTATION_COUNT)]) / player_count
    )
    return Stability(estimate_proportion(agreement_count, player_count), float(null_agreement))
