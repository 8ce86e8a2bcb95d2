"""Corrections for multiple hypothesis tests."""

import math
from collections.abc import Sequence


def apply_sidak_correction(p_value: float, test_count: int) -> float:
    """Return the probability that any of `test_count` independent tests gives a p-value of at most `p_value`.

    It is conservative for correlated tests, and for a small `p_value` is close to Bonferroni's correction.
    """
    return 1.0 if p_value >= 1 else -math.expm1(test_count * math.log1p(-p_value))


def apply_benjamini_hochberg(p_values: Sequence[float], false_discovery_rate: float) -> list[bool]:
    """Return, for each of `p_values`, whether its null hypothesis is rejected at `false_discovery_rate`.

    If every null hypothesis is true, that rate is also the probability of any rejection.
    """
    passing_p_values = [
        p_value
        for rank, p_value in enumerate(sorted(p_values), 1)
        if p_value <= false_discovery_rate * rank / len(p_values)
    ]
    return [p_value <= max(passing_p_values, default=-1) for p_value in p_values]
