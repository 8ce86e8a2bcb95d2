"""The interval type, and closed-form confidence intervals."""

from dataclasses import dataclass

import numpy as np

from halfmove.runtime.arrays import Array, FloatArray

Z95 = 1.959964  # standard errors on either side of a 95% interval


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its 95% interval, all in the unit of the estimated quantity.

    Attributes:
        value: The point estimate.
        low: The lower bound of the 95% interval.
        high: The upper bound of the 95% interval.
    """

    value: float
    low: float
    high: float


def compute_normal_interval(value: float, standard_error: float) -> Estimate:
    """Return `value` with its 95% Wald interval for `standard_error`."""
    return Estimate(float(value), float(value - Z95 * standard_error), float(value + Z95 * standard_error))


def compute_wilson_interval(successes: Array, trials: Array) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds of Wilson's 95% interval for `successes` in independent `trials`."""
    successes = np.asarray(successes, float)
    trials = np.asarray(trials, float)
    centre = (successes + Z95**2 / 2) / (trials + Z95**2)
    margin = Z95 * np.sqrt(successes * (trials - successes) / trials + Z95**2 / 4) / (trials + Z95**2)
    return (centre - margin).clip(0, 1), (centre + margin).clip(0, 1)


def estimate_proportion(successes: float, trials: int) -> Estimate:
    """Return the proportion of `successes` in independent `trials`, with Wilson's 95% interval."""
    return Estimate(
        float(successes / trials), *map(float, compute_wilson_interval(np.array(successes), np.array(trials)))
    )


def clip_interval(estimate: Estimate, upper_bound: float) -> Estimate:
    """Return `estimate` with its interval clipped to [0, `upper_bound`], which a small-sample correction can exceed."""
    return Estimate(estimate.value, max(estimate.low, 0.0), min(estimate.high, float(upper_bound)))
