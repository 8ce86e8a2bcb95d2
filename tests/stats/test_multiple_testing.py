import numpy as np
import pytest

from halfmove.stats.multiple_testing import apply_sidak_correction


def test_apply_sidak_correction_controls_familywise_error_rate() -> None:
    min_p_values = np.random.default_rng(0).random((20_000, 30)).min(axis=1)
    assert np.mean([apply_sidak_correction(p, 30) < 0.05 for p in min_p_values]) == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize(("p", "expected"), [(0, 0), (1e-30, 1e-29), (1, 1)])
def test_apply_sidak_correction_keeps_precision_at_extremes(p: float, expected: float) -> None:
    assert apply_sidak_correction(p, 10) == pytest.approx(expected, rel=1e-9, abs=0)
