import math

import numba
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from halfmove.rating import glicko
from halfmove.rating.glicko import (
    Glicko,
    apply_evidence,
    apply_game,
    apply_idle_days,
    compute_evidence,
    compute_rating_diff,
)


def test_apply_evidence_matches_glickmans_example():
    games = [(1400, 30, 1), (1550, 100, 0), (1700, 300, 0)]
    information, weighted_residual = np.sum(
        [compute_evidence(1500 - rating, deviation, score) for rating, deviation, score in games], axis=0
    )
    after = apply_evidence(Glicko(1500, 200, 0.06), information, weighted_residual, 0.5, True)
    assert after[:2] == pytest.approx((1464.050671, 151.516524), abs=1e-6)
    assert after.volatility == pytest.approx(0.05999598, abs=1e-8)


def test_apply_game_updates_two_new_players():
    player = Glicko(1500, 350, 0.06)
    winner = apply_game(player, player, 1)
    loser = apply_game(player, player, 0)
    assert (winner.rating, loser.rating) == pytest.approx((1662.21, 1337.79), abs=0.005)
    assert (winner.deviation, loser.deviation) == pytest.approx((290.2305, 290.2305), abs=5e-5)


@pytest.mark.parametrize(
    ("score", "expected"), [(1, (1422.63, 1506.32)), (0, (1389.99, 1568.90)), (0.5, (1406.31, 1537.61))]
)
def test_apply_game_updates_unequal_players(score, expected):
    white = Glicko(1400, 79, 0.06)
    black = Glicko(1550, 110, 0.065)
    ratings = apply_game(white, black, score).rating, apply_game(black, white, 1 - score).rating
    assert ratings == pytest.approx(expected, abs=0.01)


def test_apply_game_omits_volatility_from_rating_change():
    player = Glicko(2431, 45, 0.05)
    opponent = Glicko(2350, 45, 0.05)
    assert apply_game(player, opponent, 1).rating - 2431 == pytest.approx(4.392861, abs=1e-6)
    assert apply_evidence(player, *compute_evidence(81, 45, 1), 0.75, True).rating - 2431 == pytest.approx(
        4.553919, abs=1e-4
    )


@pytest.mark.parametrize(("gap", "score"), [(0, 0.5), (100, 1), (-900, 1), (1500, 0)])
def test_solve_volatility_maximises_posterior(gap, score):
    information, weighted_residual = compute_evidence(gap, 60, score)

    def compute_loss(x):
        variance = (80 / glicko.SCALE) ** 2 + math.exp(x) + 1 / information
        return (
            (x - math.log(0.06**2)) ** 2 / 0.75**2
            + math.log(variance)
            + (weighted_residual / information) ** 2 / variance
        )

    optimum = minimize_scalar(compute_loss, bounds=(-8, -3), options={"xatol": 1e-9}).x
    actual = glicko.solve_volatility(Glicko(1500, 80, 0.06), information, weighted_residual, 0.75)
    assert actual == pytest.approx(math.exp(optimum / 2), rel=1e-6)


def test_apply_idle_days_increases_deviation_up_to_maximum():
    player = Glicko(2000, 50, 0.06)
    assert apply_idle_days(player, 0) == apply_idle_days(player, -3) == player
    assert apply_idle_days(player, 365).deviation == pytest.approx(104.88, abs=0.01)
    assert apply_idle_days(player, 1e6).deviation == 500


def test_apply_game_enforces_lichess_limits():
    established_player = Glicko(1500, 45, 0.06)
    assert apply_game(established_player, established_player, 1).deviation == 45
    assert apply_game(glicko.NEW_PLAYER, Glicko(3000, 45, 0.06), 1).rating == 2200
    assert apply_game(Glicko(402, 90, 0.06), Glicko(420, 90, 0.06), 0).rating == 400
    assert apply_game(Glicko(20_000, 45, 0.06), established_player, 0).volatility == 0.06


def test_apply_game_applies_colour_term_and_gain():
    player = Glicko(1500, 60, 0.06)
    base_change = apply_game(player, player, 1).rating - 1500
    assert apply_game(player, player, 1, gain=1.01).rating - 1500 == pytest.approx(1.01 * base_change)
    assert apply_game(player, player, 0, gain=1.01).rating - 1500 == pytest.approx(-base_change)
    weaker = player._replace(rating=1500 - glicko.WHITE_EDGE)
    assert apply_game(player, player, 0.5, glicko.WHITE_EDGE) == pytest.approx(apply_game(player, weaker, 0.5))
    assert apply_game(player, player, 0.5, glicko.WHITE_EDGE).rating < 1500


def test_compute_rating_diff_truncates_both_ratings():
    assert (compute_rating_diff(1500.9, 1506.1), compute_rating_diff(1500.1, 1494.9)) == (6, -6)


def test_compiled_apply_game_matches_python():
    def apply_game_after_a_week(player, opponent):
        return apply_game(apply_idle_days(player, 7.0), apply_idle_days(opponent, 7.0), 1.0)

    pair = Glicko(1400.0, 79.0, 0.06), Glicko(1550.0, 110.0, 0.065)
    assert numba.njit(apply_game_after_a_week)(*pair) == pytest.approx(apply_game_after_a_week(*pair))
