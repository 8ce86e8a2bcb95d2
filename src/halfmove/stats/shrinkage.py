"""Shrinkage of a mean toward a prior mean, which counts as a number of pseudo-observations."""

from typing import Any

import numpy as np

from halfmove.runtime.arrays import Array, FloatArray
from halfmove.runtime.jit import inline


@inline
def compute_shrunk_mean(total: Any, count: Any, prior_count: float) -> Any:
    """Return the posterior mean of `count` observations that sum to `total`, with `prior_count` more of value 0.

    It accepts numbers, arrays and Polars expressions, and can be called from a kernel.
    """
    return total / (count + prior_count)


def compute_reliability(count: Any, prior_count: float) -> Any:
    """Return the weight that shrinkage by `prior_count` leaves on the mean of `count` observations."""
    return count / (count + prior_count)


def estimate_split_half_prior(means: FloatArray, counts: Array) -> tuple[float, float, float]:
    """Estimate an empirical Bayes prior from `means` and `counts`, each [half of the data, unit].

    Returns:
        The prior mean, the variance between units (the covariance of the halves) and the variance of one observation
        (from their difference). The third divided by the second is the prior count. Noise can make the second negative.
    """
    weights = 1 / (1 / counts).sum(axis=0)
    between_variance = np.cov(means, aweights=weights)[0, 1]
    within_variance = np.mean(weights * (means[0] - means[1]) ** 2)
    return float(np.average(means.mean(axis=0), weights=weights)), float(between_variance), float(within_variance)
