"""Calibration: whether events forecast at 70% occur 70% of the time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.stats.bootstrap import Clusters, compute_inflation_factor, draw_cluster_weights
from halfmove.stats.intervals import Z95, Estimate, compute_wilson_interval

CALIBRATION_BIN_COUNT = 20


def compute_calibration_bins(probabilities: FloatArray, outcomes: IntArray, class_names: Sequence[str]) -> pl.DataFrame:
    """Return a reliability table of `probabilities` [row, class] against the observed classes `outcomes`.

    It has a row for each class and occupied bin, with the columns outcome (from `class_names`), count, predicted,
    observed, and low and high (Wilson's 95% interval of observed).
    """
    bin_indices = compute_bin_indices(probabilities).ravel()
    counts = np.bincount(bin_indices)
    occupied_bins = np.flatnonzero(counts)
    counts = counts[occupied_bins]
    success_counts = np.bincount(bin_indices, encode_one_hot(probabilities, outcomes).ravel())[occupied_bins]
    low, high = compute_wilson_interval(success_counts, counts)
    return pl.DataFrame(
        {
            "outcome": pl.Series(class_names).gather(occupied_bins // CALIBRATION_BIN_COUNT),
            "count": counts,
            "predicted": np.bincount(bin_indices, probabilities.ravel())[occupied_bins] / counts,
            "observed": success_counts / counts,
            "low": low,
            "high": high,
        }
    )


def estimate_calibration_error(totals: FloatArray, clusters: Clusters, seed: int) -> Estimate:
    """Return the mean absolute difference of forecast and observed frequency over all classes and bins.

    `totals` holds the residual sums [cluster, bin] of `clusters`, which are resampled with `seed`. Noise alone makes
    the error positive on a small sample, so compare it only between forecasts of the same rows.
    """
    sizes = clusters.sizes
    residuals = totals[: len(clusters.sizes)]
    weights = draw_cluster_weights(sizes, seed)
    class_count = residuals.shape[1] // CALIBRATION_BIN_COUNT
    value = float(np.abs(residuals.sum(axis=0)).sum() / (class_count * sizes.sum()))
    resampled_errors = np.abs(weights @ residuals).sum(axis=1) / (class_count * weights @ sizes)
    # Resampling noise biases this error upward, so use its standard deviation instead of percentiles.
    margin = (
        Z95
        * compute_inflation_factor(totals @ np.sign(residuals.sum(axis=0)), clusters)
        * float(resampled_errors.std())
    )
    return Estimate(value, max(value - margin, 0.0), value + margin)


def encode_one_hot(probabilities: FloatArray, outcomes: IntArray) -> BoolArray:
    """Return the class indices `outcomes` as a one-hot mask with the shape of `probabilities`."""
    return outcomes[:, None] == np.arange(probabilities.shape[1])


def compute_bin_indices(probabilities: FloatArray) -> IntArray:
    """Return the bin index of each of `probabilities` [row, class]. Each class has its own range of indices."""
    bin_count = CALIBRATION_BIN_COUNT
    return np.minimum((probabilities * bin_count).astype(np.int64), bin_count - 1) + bin_count * np.arange(
        probabilities.shape[1]
    )
