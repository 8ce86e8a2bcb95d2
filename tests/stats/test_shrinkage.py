import numpy as np
import pytest

from halfmove.stats.shrinkage import compute_reliability, compute_shrunk_mean, estimate_split_half_prior


def test_estimate_split_half_prior_recovers_prior_and_shrinkage_lowers_error() -> None:
    rng = np.random.default_rng(0)
    truth = rng.normal(1, 0.5, 20_000)
    counts = rng.integers(2, 20, (2, 20_000))
    means = truth + rng.normal(0, 2 / np.sqrt(counts))
    prior_mean, between_variance, within_variance = estimate_split_half_prior(means, counts)
    assert (prior_mean, between_variance, within_variance) == pytest.approx((1, 0.25, 4), rel=0.1)
    shrunk_means = compute_shrunk_mean(
        (means[0] - prior_mean) * counts[0], counts[0], within_variance / between_variance
    )
    assert shrunk_means == pytest.approx(
        (means[0] - prior_mean) * compute_reliability(counts[0], within_variance / between_variance)
    )
    assert np.square(prior_mean + shrunk_means - truth).mean() < np.square(means[0] - truth).mean() / 2
