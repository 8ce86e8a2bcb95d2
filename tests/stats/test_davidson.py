"""Davidson's model and its fitter."""

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from halfmove.stats.davidson import Design, compute_probabilities, fit_logit, stack_logits


def test_compute_probabilities_agrees_for_floats_expressions_and_logits():
    expected = [4 / 6.25, 2 / 6.25, 0.25 / 6.25]
    assert compute_probabilities(4.0, 2.0) == pytest.approx(expected)
    assert pl.select(pl.concat_list(compute_probabilities(pl.lit(4.0), 2.0))).item().to_list() == pytest.approx(
        expected
    )
    assert softmax(stack_logits(np.log(4.0), np.log(2.0))) == pytest.approx(expected)


def test_fit_logit_recovers_the_weights_of_expected_counts():
    gaps = np.linspace(-2, 2, 9)
    counts = 1000 * np.column_stack(compute_probabilities(np.exp(0.9 * gaps + 0.1), np.exp(-1.5)))
    design = Design(np.column_stack([gaps, np.ones(9)]), np.ones((9, 1)))
    assert fit_logit(design, counts, np.zeros(3), np.full(3, np.inf)).weights == pytest.approx([0.9, 0.1, -1.5])
